"""A pydicom plug-in for the compressions that Pillow lacks. pydicom's own are further installs, one under the GPL."""

import contextlib
from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import pixel_array

from shardwright.images.color import Pixels
from shardwright.images.reject import Unreadable

_NAME = "imagecodecs"
_CODECS: dict[str, Any] = {
    uid.JPEGExtended12Bit: imagecodecs.jpeg8_decode,
    uid.JPEGLossless: imagecodecs.jpeg8_decode,
    uid.JPEGLosslessSV1: imagecodecs.jpeg8_decode,
    uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
    uid.JPEG2000Lossless: imagecodecs.jpeg2k_decode,
    uid.JPEG2000: imagecodecs.jpeg2k_decode,
    uid.HTJ2KLossless: imagecodecs.jpeg2k_decode,
    uid.HTJ2KLosslessRPCL: imagecodecs.jpeg2k_decode,
    uid.HTJ2K: imagecodecs.jpeg2k_decode,
}
# The plug-in for each other compression is named too, so that the pixels do not depend on what else is installed.
_PLUGINS: dict[str, str] = {uid.JPEGBaseline8Bit: "pillow", uid.RLELossless: "pydicom", **dict.fromkeys(_CODECS, _NAME)}

DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, (_NAME,))  # pydicom asks a plug-in for this and `is_available`


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode(data: bytes, runner: Any) -> bytes:
    codec = _CODECS[runner.transfer_syntax]
    # pydicom converts colours as the header says, so libjpeg must leave them alone.
    as_stored = codec is imagecodecs.jpeg8_decode and runner.samples_per_pixel == 3
    pixels = codec(data, colorspace="RGB", outcolorspace="RGB") if as_stored else codec(data)
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return bytes(pixels.tobytes())


def decode_frame(file: Any, frame: int) -> Pixels:
    """The stored values, with colour as RGB."""
    syntax = file.file_meta.TransferSyntaxUID
    if syntax not in (*_PLUGINS, *uid.UncompressedTransferSyntaxes):
        raise Unreadable("unsupported DICOM compression: video, JPEG XL or a vendor's own; decompress the file")
    if syntax in _CODECS:
        with contextlib.suppress(ValueError):  # it is there already
            get_decoder(syntax).add_plugin(_NAME, (__name__, "decode"))
    pixels = pixel_array(file, index=frame, decoding_plugin=_PLUGINS.get(syntax, ""))
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
