"""How an image becomes a payload. Changing any of these decodes every image again."""

import re
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from shardwright.options.base import MAX_COUNT, Options, option

PICKLED = "__pickled__"  # stands for the module in the name of a transform that cannot be imported

Encoding = Literal["raw", "jpeg", "png", "original"]

MAX_SIDE = 16_384
MAX_PIXELS = 250_000_000  # above the 200 megapixels of the largest phone cameras
_QUALITY = 95


def _whole_numbers(value: object, separator: str) -> list[int]:
    """From text, one number or a list. Empty when any part is something else."""
    parts = value if isinstance(value, list | tuple) else re.split(separator, str(value).strip())
    return [int(part) for part in parts] if all(str(part).isdecimal() for part in parts) else []


class DtypeOption(Options):
    dtype: str | None = option(
        None, "uint16 keeps the depth of 16-bit files. Of raw TFRecords, the type that they hold.", metavar="NAME"
    )

    @field_validator("dtype", mode="before")
    @classmethod
    def _parse_dtype(cls, value: Any) -> str | None:
        if value is None:
            return None
        import numpy as np

        try:
            dtype = np.dtype(value.strip().lower() if isinstance(value, str) else value)
        except (TypeError, ValueError, SyntaxError):
            dtype = np.dtype(object)
        if dtype.kind not in "uif" or dtype.itemsize > 8 or not dtype.isnative:
            raise ValueError("it must be a NumPy integer or floating-point type, such as uint8, uint16 or float32")
        return str(dtype.name)


class ImageOptions(DtypeOption):
    size: tuple[int, int] | None = option(None, "Resize to a square, or to height x width.", metavar="N|HxW")
    fit: Literal["crop", "pad", "stretch", "shorter"] = option(
        "crop",
        "Keep the centre, add borders, distort, or bring the shorter side to --size."
        "  [default: crop; pad with boxes or masks]",
    )
    background: tuple[int, int, int] = option(
        (255, 255, 255), "Fills borders and transparency: a name, #rrggbb or R,G,B.  [default: white]", metavar="COLOR"
    )
    color: Literal["rgb", "gray", "native"] | None = option(
        None, "Channels. native keeps a file's bands, pages and sample type.  [default: rgb; arrays keep theirs]"
    )
    encoding: Encoding | None = option(
        None,
        "What a record holds.  [default: raw for arrays, --color native or a fixed --size, "
        "jpeg for --fit shorter, else original]",
    )
    quality: int = option(_QUALITY, "JPEG quality.", metavar="1..100", ge=1, le=100)
    transform: str | None = option(None, "Apply your function to each decoded image.", metavar="MODULE:FUNCTION")
    max_pixels: int = option(
        MAX_PIXELS, "Reject larger images and masks without decoding them.", metavar="N", ge=1, le=MAX_COUNT
    )

    def encoding_of(self, *, array: bool) -> Encoding:
        if self.encoding:
            return self.encoding
        if self.fit == "shorter" and not array:
            return "png" if self.color == "native" else "jpeg"
        return "raw" if array or self.size or self.color == "native" else "original"

    def dtype_of(self, own: str) -> str:
        """The dtype in which a file with samples of this one is stored."""
        return self.dtype or (own if self.color == "native" else "uint8")

    @field_validator("size", mode="before")
    @classmethod
    def _parse_size(cls, value: object) -> tuple[int, int] | None:
        if value is None:
            return None
        sides = _whole_numbers(value, r"\s*[xX×,]\s*")
        if len(sides) not in (1, 2) or not all(1 <= side <= MAX_SIDE for side in sides):
            raise ValueError(f"write it as 128, or as height and width, 96x128, each from 1 to {MAX_SIDE}")
        return sides[0], sides[-1]

    @field_validator("background", mode="before")
    @classmethod
    def _parse_background(cls, value: object) -> object:
        levels = _whole_numbers(value, r"\s*,\s*")
        if not levels and isinstance(value, str):
            from PIL import ImageColor

            try:
                levels = list(ImageColor.getrgb(value.strip()))
            except ValueError:
                levels = []
        if len(levels) not in (1, 3) or max(levels) > 255:
            raise ValueError("write a name such as black, '#336699', a gray level from 0 to 255, or R,G,B")
        return tuple(levels * (3 // len(levels)))

    @field_validator("fit", "color", "encoding", mode="before")
    @classmethod
    def _one_spelling(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        word = value.strip().lower()
        return {"jpg": "jpeg", "grey": "gray", "grayscale": "gray", "greyscale": "gray"}.get(word, word)

    @field_validator("transform", mode="before")
    @classmethod
    def _parse_transform(cls, value: object) -> object:
        if value is None:
            return None
        if callable(value):
            value = f"{getattr(value, '__module__', '')}:{getattr(value, '__qualname__', '')}"
        module, _, function = str(value).strip().partition(":")
        if module == "__main__":
            raise ValueError("workers cannot import the running script: move the function to a module of its own")
        if module.endswith(".py") or not all(name.isidentifier() for name in f"{module}.{function}".split(".")):
            raise ValueError("name a function at the top level of a module: faces:align is align() in faces.py")
        return f"{module}:{function}"

    @model_validator(mode="after")
    def _check_images(self) -> Self:
        if self.fit != "crop" and self.size is None:
            raise ValueError(f"--fit {self.fit} needs --size")
        if self.fit == "shorter" and self.size and self.size[0] != self.size[1]:
            raise ValueError("--fit shorter takes one number as --size: the length of the shorter side")
        if self.encoding == "original" and self.size:
            raise ValueError("--encoding original keeps each file as it is, and --size changes it: use jpeg or png")
        encoding = self.encoding_of(array=False)
        if self.quality != _QUALITY and encoding in ("raw", "png"):
            raise ValueError(f"--quality is for JPEG, and the encoding is {encoding}: use --encoding jpeg")
        if encoding == "jpeg" and self.dtype not in (None, "uint8"):
            raise ValueError(f"JPEG holds only uint8, not --dtype {self.dtype}: use --encoding raw")
        if self.encoding == "png" and self.dtype not in (None, "uint8", "uint16"):
            raise ValueError(f"PNG holds only uint8 and uint16, not --dtype {self.dtype}: use --encoding raw")
        return self
