"""DICOM, through pydicom. Only pixels leave this module: no field of the header does, not even in an error."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi, apply_windowing

from shardwright.images.color import Pixels
from shardwright.images.decoding import dicom_codecs
from shardwright.images.decoding.losses import Loss
from shardwright.images.decoding.raster import Header, Raster, check_samples, mode_of, stretched
from shardwright.images.reject import Unreadable, check_pixels
from shardwright.options.image import ImageOptions

_WHITE = 65535


@contextlib.contextmanager
def _without_details() -> Iterator[None]:
    """pydicom's errors quote the values of fields, and the index stores an error's text."""
    try:
        yield
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # noqa: BLE001 - the bytes are in memory, so this is no I/O error
        if isinstance(error, EOFError) or "less than expected" in str(error):
            raise EOFError("truncated") from None
        raise ValueError("its header or its pixels cannot be read") from None


def _open(content: bytes) -> tuple[Any, Header]:
    file = pydicom.dcmread(io.BytesIO(content), force=True)
    floats = "FloatPixelData" in file or "DoubleFloatPixelData" in file
    if not ("PixelData" in file or floats):
        if "Rows" in file:
            raise EOFError
        raise Unreadable("no pixels: a DICOM report, plan or waveform, or a file that is cut off before its image")
    if "TransferSyntaxUID" not in file.file_meta:  # an old file, which starts without a preamble
        implicit, little = file.original_encoding
        explicit = pydicom.uid.ExplicitVRLittleEndian if little else pydicom.uid.ExplicitVRBigEndian
        file.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian if implicit else explicit
    bands = 3 if file.PhotometricInterpretation == "PALETTE COLOR" else int(file.SamplesPerPixel)
    kind = "f" if floats else "i" if file.PixelRepresentation else "u"
    bits, frames = int(file.get("BitsStored") or file.BitsAllocated), int(file.get("NumberOfFrames") or 1)
    return file, Header("DICOM", int(file.Rows), int(file.Columns), bands, bits, kind, frames)


def read_header(content: bytes) -> Header:
    with _without_details():
        return _open(content)[1]


def read(content: bytes, options: ImageOptions) -> Raster:
    with _without_details():
        file, header = _open(content)
        check_pixels(header.height, header.width, options.max_pixels)
        if options.color == "native":
            check_samples(header, options.max_pixels)
            frames = [_values(dicom_codecs.decode_frame(file, n), file, header, n) for n in range(header.pages)]
            pixels = np.dstack(frames).astype(np.float32 if header.bands == 1 else frames[0].dtype)
            return Raster(pixels, mode_of(pixels.shape[2]))
        stored = dicom_codecs.decode_frame(file, 0)
        pixels, losses = _values(stored, file, header, 0), [Loss.PAGES] * (header.pages > 1)
        if header.bands == 1:
            pixels, clipped = _shown(pixels, _is_padding(stored, file, header), file, header)
            losses += [Loss.WINDOW] * clipped
        elif pixels.itemsize > 2:
            pixels = (pixels >> (header.bits - 16)).astype(np.uint16)
        elif file.SamplesPerPixel > 1:
            pixels = stretched(pixels, header.bits)
        # Spreading 8 bits over a window's 16 adds no depth that could be lost.
        shallow = header.bits <= 8 and options.dtype != "uint16" and pixels.dtype == np.uint16
        pixels = (pixels >> 8).astype(np.uint8) if shallow else pixels
        return Raster(np.atleast_3d(pixels), mode_of(header.bands), losses)


def _values(stored: Pixels, file: Any, header: Header, frame: int) -> Pixels:
    """RGB, or gray in the modality's own unit, such as Hounsfield's."""
    if file.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(stored, file)[..., :3]
    if header.bands > 1:
        return stored
    return apply_modality_lut(stored, _fields(file, frame, "PixelValueTransformationSequence"))


def _fields(file: Any, frame: int, group: str) -> Any:
    """An enhanced file keeps a frame's rescaling and window in a group of its own, or in one that all frames share."""
    own = file.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    holders = [*own, *file.get("SharedFunctionalGroupsSequence", [])]
    return next((holder.get(group)[0] for holder in holders if holder.get(group)), file)


def _is_padding(stored: Pixels, file: Any, header: Header) -> NDArray[np.bool_]:
    """Where the file says that a pixel only fills the frame, as those outside a CT scanner's circle do."""
    kind = "" if header.kind != "f" else "Float" if stored.itemsize == 4 else "DoubleFloat"
    given = [file.get(f"{kind}PixelPadding{field}") for field in ("Value", "RangeLimit")]
    if not isinstance(given[0], int | float):
        return np.zeros(stored.shape, bool)
    ends = np.array([end for end in given if isinstance(end, int | float)])
    if header.kind == "i" and header.bits <= 16:
        ends = ends.astype(np.int16)  # some scanners write a negative value as an unsigned one
    return np.asarray((stored >= ends.min()) & (stored <= ends.max()))


def _shown(values: Pixels, padding: NDArray[np.bool_], file: Any, header: Header) -> tuple[Pixels, bool]:
    """Gray values as a viewer shows them, in 16 bits and with black for padding, and whether that clips some."""
    image = np.zeros(values.shape, np.uint16)
    if padding.all():
        return image, False
    values, fields = values[~padding], _fields(file, 0, "FrameVOILUTSequence")
    if fields.get("VOILUTSequence"):
        entries, first, bits = fields.VOILUTSequence[0].LUTDescriptor
        shown = apply_voi(np.rint(values).astype(np.int64), fields) / (2**bits - 1)
        clipped = values.min() < first or values.max() >= first + (entries or 2**16)
    elif window := _window(fields):
        shown = apply_windowing(values, window) / _WHITE
        clipped = any(beyond.size and np.ptp(beyond) for beyond in (values[shown <= 0], values[shown >= 1]))
    else:
        shown, clipped = _full_range(values, file, header), False
    if file.PhotometricInterpretation == "MONOCHROME1" or file.get("PresentationLUTShape") == "INVERSE":
        shown = 1 - shown
    image[~padding] = np.rint(np.nan_to_num(shown).clip(0, 1) * _WHITE)
    return image, bool(clipped)


def _window(fields: Any) -> Any:
    """The first window, if it is a valid one, set up so that pydicom maps it to 0.._WHITE."""
    if fields.get("WindowCenter") is None or fields.get("WindowWidth") is None:
        return None
    window = pydicom.Dataset()
    window.PhotometricInterpretation, window.BitsStored, window.PixelRepresentation = "MONOCHROME2", 16, 0
    window.add(fields["WindowCenter"])
    window.add(fields["WindowWidth"])
    window.VOILUTFunction = fields.get("VOILUTFunction") or "LINEAR"
    width = float(np.ravel(fields.WindowWidth)[0])
    return window if width >= 1 or (width > 0 and window.VOILUTFunction != "LINEAR") else None


def _full_range(values: Pixels, file: Any, header: Header) -> Pixels:
    """Without a window, 8 bits span all that they could hold, and deeper values the image's lowest to its highest."""
    shallow = header.bits <= 8 and header.kind == "u"
    span = _values(np.arange(2**header.bits), file, header, 0) if shallow else values
    low, high = float(np.nanmin(span)), float(np.nanmax(span))
    return np.asarray((values.astype(np.float64) - low) / ((high - low) or 1))
