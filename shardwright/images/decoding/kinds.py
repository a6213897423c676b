"""What a file is, by its first bytes."""

import functools
import importlib
import importlib.util
import re
from typing import Any

from PIL.ImageFile import ImageFile

from shardwright.errors import ShardwrightError
from shardwright.images.reject import Unreadable

# Each format's signature, and the one Pillow plug-in that ever sees such a file, if any.
_FORMATS = {
    # First, since its preamble may be a TIFF's header. An old file has none, and starts with a field of group 2 or 8.
    "DICOM": (rb".{128}DICM|[\x02\x08]\0[\0\x01\x05\x08\x16]\0(?:[A-Z]{2}|.\0\0\0)", ""),
    "JPEG2000": (rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51", ""),
    "JPEG": (rb"\xff\xd8\xff", "PIL.JpegImagePlugin.JpegImageFile"),
    "PNG": (rb"\x89PNG\r\n\x1a\n", "PIL.PngImagePlugin.PngImageFile"),
    "GIF": (rb"GIF8[79]a", "PIL.GifImagePlugin.GifImageFile"),
    "BMP": (rb"BM", "PIL.BmpImagePlugin.BmpImageFile"),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", "PIL.TiffImagePlugin.TiffImageFile"),
    "WEBP": (rb"RIFF....WEBP", "PIL.WebPImagePlugin.WebPImageFile"),
    "PPM": (rb"P[1-6]\s", "PIL.PpmImagePlugin.PpmImageFile"),
    "AVIF": (rb"....ftyp(?:avi[fs]|m[is]f1(?:....){1,5}avi[fs])", "PIL.AvifImagePlugin.AvifImageFile"),
    "HEIC": (rb"....ftyp(?:he[iv][cxms]|m[is]f1)", "pillow_heif.as_plugin.HeifImageFile"),
}
_SIGNATURE = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), s) for name, (s, _) in _FORMATS.items()), re.DOTALL)

# The modules of this package that have `read` and `read_header` for a format. Most workers never load one.
_READERS = {"TIFF": ".tiff", "JPEG2000": ".jpeg2000", "DICOM": ".dicom"}

# Kinds that are not read, so that a sound one is not taken for a damaged image.
_UNSUPPORTED = {
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG XR": rb"II\xbc",
    "Photoshop file": rb"8BPS",
    "GIMP file": rb"gimp xcf",
    "OpenEXR": rb"v/1\x01",
    "Radiance HDR": rb"#\?(RADIANCE|RGBE)",
    "PAM or PFM": rb"P[7fF]\s",
    "QOI": rb"qoif",
    "DDS texture": rb"DDS \|",
    "FITS": rb"SIMPLE  =",
    "NIfTI volume": rb".{344}n[+i]1\0|.{4}n[+i]2\0",
    "HDF5 file": rb"\x89HDF",
    "camera raw file": rb"FUJIFILMCCD|IIR[OS]|MMOR|IIU\0|....ftypcrx ",
    "video": rb"....ftyp|RIFF....AVI |\x1aE\xdf\xa3",
    "PDF": rb"%PDF-",
    "PostScript": rb"%!PS",
    "SVG": rb"(?!.*<html).*<svg\b",
    "archive": rb"PK\x03\x04|\x1f\x8b\x08",
    "icon": rb"\0\0\x01\0[^\0]\0|icns",
    "PCX": rb"\x0a[\0\x02-\x05]\x01[\x01\x02\x04\x08]",
    "TGA": rb".(\0[\x02\x03\x0a\x0b]\0{4}|\x01[\x01\x09].{4}).{9}[\x08\x0f\x10\x18\x20]",
}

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
    for kind, signature in _UNSUPPORTED.items():
        if re.match(signature, content[:1024], re.DOTALL):
            raise unsupported(kind)
    causes = (cause for cause, pattern in _IMPOSTORS.items() if re.search(pattern, content[:1024]))
    raise Unreadable(next(causes, f"not a picture: it starts with {ascii(content[:8])[1:]}"))


def unsupported(kind: str) -> Unreadable:
    return Unreadable(f"unsupported {kind}: this kind of file is not read; convert it to PNG or TIFF")


def _check_installed(format: str) -> None:
    """Without a format's decoder the build stops, since sound images must not become rejects."""
    if format == "DICOM" and not importlib.util.find_spec("pydicom"):
        raise ShardwrightError(
            "The source holds DICOM files, and their decoder is not installed. Run `pip install pydicom` "
            "(the `dicom` extra), or leave those files out with --exclude."
        )
    if format == "HEIC" and not importlib.util.find_spec("pillow_heif"):
        raise ShardwrightError(
            "The source holds HEIC images, and their decoder is not installed. Run `pip install pillow-heif` "
            "(the `heic` extra, whose wheels are under the GPL), or leave those files out with --exclude '*.heic' "
            "--exclude '*.HEIC'."
        )


@functools.cache
def reader(format: str) -> Any:
    """Our own module for the format, or None if Pillow alone reads it. Stops the build if a decoder is missing."""
    _check_installed(format)
    return importlib.import_module(_READERS[format], __package__) if format in _READERS else None


@functools.cache
def plugin(format: str) -> type[ImageFile]:
    module, _, name = _FORMATS[format][1].rpartition(".")
    found: type[ImageFile] = getattr(importlib.import_module(module), name)
    return found


def cut_box(content: bytes) -> bytes | None:
    """The name of the box inside which a HEIC or AVIF file ends, if there is one."""
    at = 0
    while at < len(content):
        length, name = int.from_bytes(content[at : at + 4]), content[at + 4 : at + 8]
        if length == 1:  # a 64-bit length follows
            length = int.from_bytes(content[at + 8 : at + 16])
        if at + length > len(content):
            return name
        at += length or len(content)  # 0 stands for the rest of the file
    return None


def ends_early(content: bytes, format: str) -> bool:
    """Whether a file that could not be decoded lacks the end that its format gives it."""
    match format:
        case "JPEG":
            return content.rfind(b"\xff\xd9") <= content.rfind(b"\xff\xda")
        case "PNG":
            return b"IEND" not in content
        case "JPEG2000":
            return b"\xff\xd9" not in content[-16:]
        case "GIF":
            return not content.endswith(b"\0;")
        case "WEBP":
            return int.from_bytes(content[4:8], "little") + 8 > len(content)
        case "TIFF":  # many writers put the directory last
            return int.from_bytes(content[4:8], "little" if content[0] == ord("I") else "big") >= len(content)
        case "AVIF" | "HEIC":
            return cut_box(content) is not None
    return False
