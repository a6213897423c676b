"""TIFFs of 8 bits and more, through tifffile. Pillow garbles or refuses many of their layouts."""

import io

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT

from shardwright.images.color import Pixels
from shardwright.images.decoding.kinds import unsupported
from shardwright.images.decoding.losses import Loss
from shardwright.images.decoding.raster import Header, Raster, check_samples, mode_of, no_colours, no_range, stretched
from shardwright.images.reject import check_pixels
from shardwright.options.image import ImageOptions

# Pillow's name for the colours, their number, and the most samples that a pixel may have with its extra ones.
_COLORS: dict[int, tuple[str, int, int]] = {
    PHOTOMETRIC.MINISWHITE: ("L", 1, 2),
    PHOTOMETRIC.MINISBLACK: ("L", 1, 2),
    PHOTOMETRIC.RGB: ("RGB", 3, 6),
    PHOTOMETRIC.SEPARATED: ("CMYK", 4, 6),
}
_SENSOR = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_PILLOW_ONLY = (COMPRESSION.CCITTRLE, COMPRESSION.CCITT_T4, COMPRESSION.CCITT_T6, COMPRESSION.THUNDERSCAN)
_USUAL_TILE = 4096**2  # pixels. A small image may lie in a tile that is larger than --max-pixels.


def _open(content: bytes) -> tifffile.TiffFile:
    return tifffile.TiffFile(io.BytesIO(content), is_scanimage=False, is_lsm=False, is_ndpi=False)


def _pages(file: tifffile.TiffFile) -> tuple[list[tifffile.TiffPage], bool]:
    """The first page and those of its form, and whether there are others besides previews, overviews and masks."""
    first = file.pages.first
    alike, others = [first], False
    try:
        for page in (page.aspage() for page in file.pages[1:]):
            if page.is_reduced or page.is_mask:
                continue
            if (page.shaped, page.dtype) == (first.shaped, first.dtype):
                alike.append(page)
            else:
                others = True
    except Exception:  # noqa: BLE001  # a damaged later page does not cost the image its first
        others = True
    return alike, others


def _header(pages: list[tifffile.TiffPage]) -> Header:
    page = pages[0]
    bands = 3 if page.photometric == PHOTOMETRIC.PALETTE else page.samplesperpixel
    kinds: dict[int, str] = {SAMPLEFORMAT.INT: "i", SAMPLEFORMAT.IEEEFP: "f"}
    bits, kind = int(np.max(page.bitspersample)), kinds.get(page.sampleformat, "u")
    return Header("TIFF", page.imagelength, page.imagewidth, bands, bits, kind, len(pages) * page.imagedepth)


def read_header(content: bytes) -> Header:
    with _open(content) as file:
        return _header(_pages(file)[0])


def read(content: bytes, options: ImageOptions) -> Raster | list[Loss]:
    """The image; or, for Pillow's kinds (palette, under 8 bits, JPEG, YCbCr and Lab), what it leaves out."""
    with _open(content) as file:
        if not file.pages:
            raise ValueError("it has no image directory")
        page, native = file.pages.first, options.color == "native"
        check_pixels(page.imagelength * page.imagedepth, page.imagewidth, options.max_pixels)
        # The first page of a raw photo is a thumbnail, and the sensor's values lie below it.
        if page.photometric in _SENSOR or (page.is_reduced and page.subifds):
            raise unsupported("camera raw file")
        known = page.compression in _PILLOW_ONLY or page.compression in tifffile.TIFF.DECOMPRESSORS
        if isinstance(page.compression, COMPRESSION) and not known:
            raise unsupported(f"TIFF compression {page.compression.name}")
        pages, others = _pages(file)
        header, bits, losses = _header(pages), page.bitspersample, [Loss.FRAMES] * others
        mode, colors, most = _COLORS.get(page.photometric, ("", 0, 0))
        jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
        orientation = page.tags.valueof("Orientation")
        # `bits` is a tuple where the channels differ in depth.
        whole = isinstance(bits, int) and bits >= 8 and page.compression != COMPRESSION.OJPEG
        keepable = whole and bool(mode or (jpeg and page.photometric == PHOTOMETRIC.YCBCR))
        if page.sampleformat in (SAMPLEFORMAT.COMPLEXINT, SAMPLEFORMAT.COMPLEXIEEEFP):
            raise unsupported("TIFF of complex numbers")
        if native and keepable:
            check_samples(header, options.max_pixels)
            samples = np.dstack([_samples(each, len(content), options.max_pixels) for each in pages])
            return Raster(samples, mode_of(samples.shape[2]), losses, orientation)
        if header.pages > 1:
            losses = sorted({*losses, Loss.PAGES if keepable else Loss.FRAMES})
        if isinstance(bits, int) and (header.kind != "u" or bits > 16):
            raise no_range()
        if keepable and mode and page.samplesperpixel > most:
            raise no_colours(page.samplesperpixel)
        if not keepable or jpeg or page.samplesperpixel < colors:
            return losses
        samples = stretched(_samples(page, len(content), options.max_pixels)[..., : page.samplesperpixel], bits)
    pixels, mode, used = _colours(samples, page, mode, colors)
    # A spare sample that is the same everywhere is padding.
    if any(np.ptp(samples[..., band]) for band in range(used, samples.shape[2])):
        losses.append(Loss.BANDS)
    return Raster(pixels, mode, losses, orientation)


def _samples(page: tifffile.TiffPage, size: int, max_pixels: int) -> Pixels:
    """H×W×C as they are stored. The slices of a volume follow each other as channels."""
    check_pixels(page.tilelength * page.tiledepth or 1, page.tilewidth or 1, max(max_pixels, _USUAL_TILE))
    _check_segments(page, size)
    # (planes, depth, H, W, interleaved samples) -> (H, W, depth, samples). Either the planes or the samples are 1.
    stored = page.asarray(squeeze=False, maxworkers=1).transpose(2, 3, 1, 0, 4)
    return stored.reshape(page.imagelength, page.imagewidth, -1)


def _colours(samples: Pixels, page: tifffile.TiffPage, mode: str, colors: int) -> tuple[Pixels, str, int]:
    """Gray or RGB with any alpha, Pillow's name for that, and how many samples went into it."""
    # A fourth sample that nothing describes is alpha, as old programs wrote it.
    extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA if mode == "RGB" else None
    pixels, alpha = samples[..., :colors], samples[..., colors : colors + 1 if extra else colors]
    top = np.iinfo(samples.dtype).max
    if alpha.size and extra == EXTRASAMPLE.ASSOCALPHA:  # the colours are premultiplied by alpha
        pixels = _scaled(np.minimum(pixels, alpha), top, np.maximum(alpha, 1))
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = ~pixels
    elif mode == "CMYK":
        pixels = _scaled(~pixels[..., :3], ~pixels[..., 3:], top)
    if alpha.size:
        return np.concatenate([pixels, alpha], axis=2), mode + "A", colors + 1
    return pixels, "I;16" if mode == "L" and samples.itemsize > 1 else mode, colors


def _check_segments(page: tifffile.TiffPage, size: int) -> None:
    """tifffile fills a strip or tile that the file lacks with zeros."""
    offsets, lengths = page.dataoffsets, page.databytecounts
    if min(len(offsets), len(lengths)) < np.prod(page.chunked):
        raise ValueError("some strips or tiles are missing")
    for offset, length in zip(offsets, lengths, strict=False):
        if offset + length > size:
            raise ValueError("truncated")
        if bool(offset) != bool(length) and not page.is_contiguous:  # both are 0 for the empty tiles of a sparse file
            raise ValueError("a strip or tile has no data")


def _scaled(values: Pixels, times: Pixels | int, over: Pixels | int) -> Pixels:
    return np.asarray((values.astype(np.uint32) * times + over // 2) // over, values.dtype)
