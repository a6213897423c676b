"""What a file is, by its first bytes."""

import functools
import importlib
import re

from PIL.ImageFile import ImageFile

from shardwright.images import heic
from shardwright.images.reject import Unreadable

# Each format's signature, and the one Pillow plug-in that ever sees such a file.
_FORMATS = {
    "JPEG": (rb"\xff\xd8\xff", "PIL.JpegImagePlugin.JpegImageFile"),
    "PNG": (rb"\x89PNG\r\n\x1a\n", "PIL.PngImagePlugin.PngImageFile"),
    "GIF": (rb"GIF8[79]a", "PIL.GifImagePlugin.GifImageFile"),
    "BMP": (rb"BM", "PIL.BmpImagePlugin.BmpImageFile"),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", "PIL.TiffImagePlugin.TiffImageFile"),
    "WEBP": (rb"RIFF....WEBP", "PIL.WebPImagePlugin.WebPImageFile"),
    "PPM": (rb"P[1-6]\s", "PIL.PpmImagePlugin.PpmImageFile"),
    "AVIF": (rb"....ftyp(?:avi[fs]|m[is]f1(?:....){1,5}avi[fs])", "PIL.AvifImagePlugin.AvifImageFile"),
    "HEIC": (rb"....ftyp(?:he[iv][cxms]|m[is]f1)", ".as_plugin.HeifImageFile"),
}
_SIGNATURE = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), s) for name, (s, _) in _FORMATS.items()), re.DOTALL)

# What failed downloads and checkouts leave under an image's name.
_IMPOSTORS = {
    "empty": rb"\A\Z",
    "Git LFS pointer: run `git lfs pull`": rb"\Aversion https://git-lfs",
    "HTML: a web page was saved in place of the picture": rb"(?i)<(!doctype html|html|head|body|script)\b",
    "not a picture: it starts with zeros": rb"\A\0{16}",
}

PNG_BITS = 24  # the offset of a PNG's bit depth; its colour type is the next byte


def format_of(content: bytes) -> str:
    if match := _SIGNATURE.match(content):
        return str(match.lastgroup)
    causes = (cause for cause, pattern in _IMPOSTORS.items() if re.search(pattern, content[:1024]))
    raise Unreadable(next(causes, f"not a picture: it starts with {ascii(content[:8])[1:]}"))


@functools.cache
def plugin(format: str) -> type[ImageFile]:
    module, _, name = _FORMATS[format][1].rpartition(".")
    package = heic.package() if format == "HEIC" else None
    found: type[ImageFile] = getattr(importlib.import_module(module, package), name)
    return found


def ends_early(content: bytes, format: str) -> bool:
    """Whether a file that could not be decoded lacks the end that its format gives it."""
    match format:
        case "JPEG":
            return content.rfind(b"\xff\xd9") <= content.rfind(b"\xff\xda")
        case "PNG":
            return b"IEND" not in content
        case "GIF":
            return not content.endswith(b"\0;")
        case "WEBP":
            return int.from_bytes(content[4:8], "little") + 8 > len(content)
        case "TIFF":  # many writers put the directory last
            return int.from_bytes(content[4:8], "little" if content[0] == ord("I") else "big") >= len(content)
        case "AVIF" | "HEIC":  # each box starts with its length; 0 means the rest, and 1 a 64-bit length
            at = 0
            while (length := int.from_bytes(content[at : at + 4])) > 1:
                at += length
            return at > len(content)
    return False
