"""How a picture becomes a payload. Changing any of these decodes every picture again."""

from typing import Literal

from shardwright.options.base import Options, option

Encoding = Literal["raw", "jpeg", "png", "original"]


class ImageOptions(Options):
    size: tuple[int, int] | None = option(None, "Resize to this size.", metavar="N|HxW")
    encoding: Encoding | None = option(None, "What the data feature holds.")
