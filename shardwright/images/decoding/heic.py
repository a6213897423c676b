"""HEIC's decoder, which is optional because its wheels are under the GPL."""

import contextlib
from importlib import metadata

from shardwright.errors import ShardwrightError

# pi-heif is the same code without the encoder. It is discontinued, but serves where it is already installed.
_DISTRIBUTIONS = ("pillow-heif", "pi-heif")


def decoder() -> dict[str, str]:
    """The name and version of the library in use, or nothing."""
    for name in _DISTRIBUTIONS:
        with contextlib.suppress(metadata.PackageNotFoundError):
            return {name: metadata.version(name)}
    return {}


def package() -> str:
    """The package to import. Without one the build stops, since the images are sound and must not become rejects."""
    for name in decoder():
        return name.replace("-", "_")
    raise ShardwrightError(
        "The source holds HEIC images, and their decoder is not installed. Run `pip install pillow-heif` "
        "(the `heic` extra, whose wheels are under the GPL), or leave those files out with --exclude '*.heic' "
        "--exclude '*.HEIC'."
    )


def lacks_pixels(content: bytes) -> bool:
    """Whether the file ends inside its box of pixels, which libheif may paint over."""
    at = 0
    while at < len(content):
        length, name = int.from_bytes(content[at : at + 4]), content[at + 4 : at + 8]
        if length == 1:
            length = int.from_bytes(content[at + 8 : at + 16])
        if name == b"mdat" and at + length > len(content):
            return True
        at += length or len(content)  # 0 stands for the rest of the file
    return False
