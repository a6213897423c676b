"""Every layout of a TIFF gives the samples that were written."""

import io
import itertools

import numpy as np
import pytest
import tifffile

from shardwright.images.reject import Unreadable
from support.images import difference, encoded, prepared, scene

COMPRESSIONS = [(None, None), ("packbits", None), *itertools.product(["lzw", "zlib", "zstd"], [None, True])]
# The photometric interpretation, the samples in a pixel, and what the last of them is.
KINDS = {
    "gray": ("minisblack", 1, None),
    "white is zero": ("miniswhite", 1, None),
    "gray and alpha": ("minisblack", 2, "unassalpha"),
    "rgb": ("rgb", 3, None),
    "rgb and alpha": ("rgb", 4, "unassalpha"),
    "premultiplied": ("rgb", 4, "assocalpha"),
    "rgb and another band": ("rgb", 4, "unspecified"),
    "cmyk": ("separated", 4, None),
}


def tiff(samples, planar=False, **settings):
    if samples.shape[2] == 1:
        samples = samples[..., 0]
    else:
        settings["planarconfig"] = "separate" if planar else "contig"
        samples = np.moveaxis(samples, 2, 0) if planar else samples
    tifffile.imwrite(buffer := io.BytesIO(), samples, **settings)
    return buffer.getvalue()


def layouts():
    for planar, order, pieces in itertools.product([False, True], "<>", [{}, {"rowsperstrip": 5}, {"tile": (16, 16)}]):
        yield {"planar": planar, "byteorder": order, **pieces}
    yield {"bigtiff": True}
    yield {"bigtiff": True, "byteorder": ">", "planar": True}


def on_white(kind, values):
    """What samples from 0 to 1 look like."""
    last = values[..., -1:]
    match kind:
        case "white is zero":
            return 1 - values
        case "gray and alpha" | "rgb and alpha":
            return values[..., :-1] * last + 1 - last
        case "premultiplied":
            return values[..., :-1] + 1 - last
        case "cmyk":
            return (1 - values[..., :3]) * (1 - last)
    return values[..., :3]


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("kind", KINDS)
def test_depth_planes_compression_byte_order_and_tiles(kind, dtype):
    photometric, count, extra = KINDS[kind]
    top = np.iinfo(dtype).max
    samples = np.random.default_rng(0).integers(0, top, (21, 35, count), dtype, endpoint=True)
    if kind == "premultiplied":
        samples = np.minimum(samples, samples[..., 3:])
    expected = np.broadcast_to(on_white(kind, samples / top) * top, (21, 35, 3))
    for layout, (compression, predictor) in itertools.product(layouts(), COMPRESSIONS):
        settings = {**layout, "compression": compression, "predictor": predictor}
        content = tiff(samples, photometric=photometric, extrasamples=extra and [extra], **settings)
        assert difference(prepared(content, dtype=dtype, encoding="raw").pixels, expected) < 0.51, settings
        if dtype == "uint16":
            assert difference(prepared(content, encoding="raw").pixels, expected / 257) < 2, settings


@pytest.mark.parametrize("bits", [1, 2, 4, 10, 12, 14])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_other_depths_fill_the_range(bits, photometric):
    samples = np.random.default_rng(0).integers(0, 2**bits, (21, 35, 1), np.uint16 if bits > 8 else np.uint8)
    expected = samples / (2**bits - 1) if photometric == "minisblack" else 1 - samples / (2**bits - 1)
    for layout in layouts():
        if layout.get("byteorder") == ">" and (bits > 8 or layout.get("bigtiff")):
            continue  # tifffile's writer swaps such samples before it packs them, and Pillow reads no such BigTIFF
        stored = samples.astype(bool) if bits == 1 else samples
        content = tiff(stored, photometric=photometric, bitspersample=bits, **layout)
        assert difference(prepared(content, dtype="uint16", color="gray").pixels, expected * 65535) < 1, layout


@pytest.mark.parametrize("compression", [None, "lzw", "zlib"])
def test_a_palette(compression):
    colors = np.random.default_rng(0).integers(0, 256, (3, 256), np.uint16)
    indexes = scene()[..., :1]
    for layout in list(layouts())[:6]:
        content = tiff(indexes, photometric="palette", colormap=colors * 257, compression=compression, **layout)
        assert difference(prepared(content).pixels, colors.T[indexes[..., 0]]) == 0, layout


@pytest.mark.parametrize("pieces", [{}, {"rowsperstrip": 16}, {"tile": (16, 16)}])
@pytest.mark.parametrize("planar", [False, True])
def test_jpeg_inside(planar, pieces):
    content = tiff(scene(), planar, photometric="rgb", compression="jpeg", **pieces)
    expected = tifffile.imread(io.BytesIO(content))
    assert difference(prepared(content).pixels, np.moveaxis(expected, 0, 2) if planar else expected) <= 1


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_files_of_another_writer(mode, compression):
    image = prepared(encoded(scene(), "TIFF", mode, compression=compression))
    assert image.source_mode == mode
    assert difference(image.pixels, prepared(encoded(scene(), "PNG", mode.replace("CMYK", "RGB"))).pixels) == 0


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint32", "float16", "float32", "float64"])
@pytest.mark.parametrize(("count", "photometric"), [(1, "minisblack"), (3, "rgb")])
def test_samples_without_a_range_are_named(dtype, count, photometric):
    with pytest.raises(Unreadable, match=r"^no range"):
        prepared(tiff(np.ones((5, 6, count), dtype), photometric=photometric))


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits"])
def test_no_layout_hides_a_missing_end(compression):
    for layout in layouts():
        with pytest.raises(Unreadable, match=r"^cut off"):
            prepared(tiff(scene(), photometric="rgb", compression=compression, **layout)[:-20])


@pytest.mark.parametrize(
    ("tag", "change", "cause"),
    [
        ("TileOffsets", lambda offsets: offsets[:-1], "damaged"),
        ("TileByteCounts", lambda lengths: (0, *lengths[1:]), "damaged"),
        ("TileWidth", lambda _: 2**30, "over the pixel limit"),
    ],
)
def test_tiles_that_cannot_be_read_are_not_painted_black(tag, change, cause):
    buffer = io.BytesIO(tiff(scene(), photometric="rgb", compression="zlib", tile=(16, 16)))
    with tifffile.TiffFile(buffer) as file:
        file.pages.first.tags[tag].overwrite(change(file.pages.first.tags[tag].value))
    with pytest.raises(Unreadable, match=f"^{cause}"):
        prepared(buffer.getvalue())
