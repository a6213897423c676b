"""What decoding leaves out is named, and the options that the warning gives keep it."""

import io
import re
import shlex

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import shardwright
from shardwright.errors import ShardwrightError
from shardwright.images.decoding.probe import probe
from shardwright.images.preparing.process import prepare
from shardwright.images.reject import Unreadable
from shardwright.options.image import ImageOptions
from support.builds import build, index, records

DEEP = np.random.default_rng(0).integers(0, 4096, (10, 12, 13), np.uint16)
BYTES = (DEEP >> 4).astype(np.uint8)
CUT_OUT = np.dstack([BYTES[..., :3], (BYTES[..., 3] > 127) * np.uint8(255)])


def tiff(array, photometric="minisblack", **options):
    tifffile.imwrite(buffer := io.BytesIO(), array, photometric=photometric, **options)
    return buffer.getvalue()


def bands(array, **options):
    return tiff(array, planarconfig="contig", **options)


def pages(array):
    return tiff(np.moveaxis(array, 2, 0))


def with_overview(array):
    with tifffile.TiffWriter(buffer := io.BytesIO()) as file:
        file.write(array)
        file.write(array[::2, ::2], subfiletype=1)
    return buffer.getvalue()


def animation(kind):
    first, second = Image.fromarray(BYTES[..., :3]), Image.fromarray(BYTES[..., 3:6])
    first.save(buffer := io.BytesIO(), kind, save_all=True, append_images=[second])
    return buffer.getvalue()


def png(array):
    return imagecodecs.png_encode(np.ascontiguousarray(array))


def jp2(array, **options):
    return imagecodecs.jpeg2k_encode(np.ascontiguousarray(array), reversible=True, planar=False, **options)


LOSSES = {
    "12 bits in 16": (tiff(DEEP[..., 0]), "depth"),
    "16-bit colour PNG": (png(DEEP[..., :3]), "depth"),
    "12-bit JPEG 2000": (jp2(DEEP[..., :3], bitspersample=12), "depth"),
    "8 bits stretched to 16": (tiff(BYTES[..., 0] * np.uint16(257)), None),
    "8 bits shifted to 16": (tiff(BYTES[..., 0] * np.uint16(256)), None),
    "pages": (pages(BYTES[..., :3]), "pages"),
    "deep pages": (pages(DEEP[..., :2]), "pages,depth"),
    "an overview": (with_overview(BYTES[..., :3]), None),
    "a fourth band": (tiff(BYTES[..., :4], "rgb", extrasamples=[0]), "bands"),
    "padding": (tiff(np.dstack([BYTES[..., :3], BYTES[..., 0] * 0]), "rgb", extrasamples=[0]), None),
    "infrared as alpha": (tiff(BYTES[..., :4], "rgb", extrasamples=[2]), "alpha_band"),
    "a cut-out": (png(CUT_OUT), "alpha"),
    "opaque alpha": (png(np.dstack([BYTES[..., :3], BYTES[..., 0] | 255])), None),
    **{f"animated {kind}": (animation(kind), "frames") for kind in ("GIF", "WEBP", "PNG")},
}


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_is_named(name):
    content, expected = LOSSES[name]
    assert prepare(content, ImageOptions()).discarded == expected
    assert prepare(content, ImageOptions(color="native")).discarded == ("frames" if expected == "frames" else None)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
def test_native_keeps_every_band_of_every_sample_type(dtype):
    array = (DEEP / 7 - 100).astype(int if dtype[0] != "f" else dtype).astype(dtype)
    planes = tiff(np.moveaxis(array, 2, 0), planarconfig="separate", byteorder=">", compression="zlib")
    for content in (bands(array), bands(array, tile=(16, 16)), planes, pages(array)):
        image = prepare(content, ImageOptions(color="native"))
        assert (image.encoding, image.pixels.dtype, image.payload) == ("raw", array.dtype, array.tobytes())


@pytest.mark.parametrize("array", [BYTES[..., :1], BYTES[..., :2], CUT_OUT, DEEP[..., :3]])
def test_native_keeps_the_channels_of_a_png(array):
    assert np.array_equal(prepare(png(array), ImageOptions(color="native")).pixels, array)


def test_native_converts_only_to_a_dtype_that_holds_the_values():
    signed = DEEP.astype("i2") - 1000
    assert np.array_equal(prepare(bands(signed), ImageOptions(color="native", dtype="float32")).pixels, signed)
    with pytest.raises(ShardwrightError, match="cannot hold"):
        prepare(bands(signed), ImageOptions(color="native", dtype="uint16"))


def test_bands_count_towards_the_pixel_limit():
    with pytest.raises(Unreadable, match=r"^over the pixel limit: 10×12×13"):
        prepare(bands(DEEP), ImageOptions(color="native", max_pixels=200))


@pytest.mark.parametrize("codec", ["jp2", "j2k"])
def test_jpeg_2000_is_exact(codec):
    assert np.array_equal(prepare(jp2(BYTES[..., :3], codecformat=codec), ImageOptions()).pixels, BYTES[..., :3])
    deep = jp2(DEEP, codecformat=codec, bitspersample=12)
    assert probe(deep) == ("JPEG2000", 10, 12, 13, 12, "u", 1)
    assert np.array_equal(prepare(deep, ImageOptions(color="native")).pixels, DEEP)
    gray = jp2(DEEP[..., 0], codecformat=codec, bitspersample=12)
    assert np.array_equal(prepare(gray, ImageOptions(color="gray")).pixels, BYTES[..., :1])
    for length in (20, 100, len(gray) - 30):
        with pytest.raises(Unreadable, match=r"^cut off"):
            prepare(gray[:length], ImageOptions())


def test_the_fourth_band_of_a_cmyk_jpeg_2000_is_no_alpha():
    Image.fromarray(BYTES[..., :3]).convert("CMYK").save(buffer := io.BytesIO(), "JPEG2000")
    assert np.array_equal(prepare(buffer.getvalue(), ImageOptions()).pixels, BYTES[..., :3])


def by_pillow(kind):
    Image.new("RGB", (16, 16), "red").save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


UNREAD = {
    **{kind: by_pillow(kind) for kind in ("TGA", "QOI", "PDF")},
    "icon": by_pillow("ICO"),
    "JPEG-LS": imagecodecs.jpegls_encode(BYTES[..., 0].copy()),
    "JPEG XL": imagecodecs.jpegxl_encode(BYTES[..., 0].copy()),
    "JPEG of over 8 bits": imagecodecs.jpeg8_encode(DEEP[..., 0].copy(), bitspersample=12),
    "SVG": b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"><script/></svg>',
    "TIFF of complex numbers": tiff(DEEP[..., 0].astype("c8")),
}


@pytest.mark.parametrize("kind", UNREAD)
def test_a_sound_file_of_an_unread_kind_is_named(kind):
    with pytest.raises(Unreadable, match=f"^unsupported {kind}:"):
        prepare(UNREAD[kind], ImageOptions())


def source(root, write, array, sizes=(10,) * 4):
    arrays = {f"{'ab'[i % 2]}/{i}.tif": np.roll(array, i, 1)[:size] for i, size in enumerate(sizes)}
    for key, pixels in arrays.items():
        (root / key).parent.mkdir(parents=True, exist_ok=True)
        (root / key).write_bytes(write(pixels))
    return arrays


def warnings(result):
    return [anomaly.message for anomaly in result.anomalies if anomaly.kind == "discarded"]


@pytest.mark.parametrize(
    ("write", "array", "options", "flags"),
    [
        (png, DEEP[..., :3], {"size": 8, "fit": "shorter"}, "--dtype uint16 --encoding png"),
        (png, CUT_OUT, {}, "--color native --encoding png"),
        (pages, BYTES[..., :5], {}, "--color native --size 256"),
        (pages, DEEP, {"size": 8, "fit": "pad", "encoding": "png"}, "--color native --encoding raw --background 0"),
    ],
)
@pytest.mark.slow
def test_the_suggested_flags_work(tmp_path, write, array, options, flags):
    source(tmp_path / "in", write, array, sizes=(10, 9, 8, 7))
    (message,) = warnings(build(tmp_path / "in", tmp_path / "out", **options))
    assert re.search(r"build again with (.*?)\.", message)[1] == flags
    words = shlex.split(flags)
    options = options | {name[2:]: value for name, value in zip(words[::2], words[1::2], strict=True)}
    again = build(tmp_path / "in", tmp_path / "out", **options)
    assert (again.status, warnings(again)) == ("published", [])
    dataset = shardwright.Dataset.open(tmp_path / "out")
    assert (dataset.shape[2], dataset.dtype) == (array.shape[2], array.dtype)


@pytest.mark.slow
def test_rebuilds_warn_again_without_decoding(tmp_path):
    source(tmp_path / "in", png, DEEP[..., :1])
    first = build(tmp_path / "in", tmp_path / "out")
    assert warnings(first) == [
        "4 images have more than 8 bits of depth, cut to 8. To keep that, build again with --dtype uint16."
    ]
    assert warnings(build(tmp_path / "in", tmp_path / "out")) == warnings(first)
    (tmp_path / "in/a/new.png").write_bytes(png(BYTES[..., :1]))
    grown = build(tmp_path / "in", tmp_path / "out")
    assert (grown.decoded, warnings(grown)) == (1, warnings(first))
    assert index(tmp_path / "out")["a/0.tif"]["discarded"] == "depth"
    assert not warnings(build(tmp_path / "in", tmp_path / "out", dtype="uint8"))


def test_many_float_bands_go_from_files_to_training(tmp_path):
    arrays = source(tmp_path / "in", bands, np.dstack([DEEP, DEEP]).astype("f4") / 7 - 100)
    refused = build(tmp_path / "in", tmp_path / "out")
    assert refused.status == "blocked"
    assert "--color native" in refused.anomalies[0].message
    assert build(tmp_path / "in", tmp_path / "out", color="native").status == "published"
    assert {r["key"]: r["data"] for r in records(tmp_path / "out")} == {k: a.tobytes() for k, a in arrays.items()}
    (batch,) = shardwright.load(tmp_path / "out", "train", batch_size=4, scale="none", as_dict=True).take(1)
    for key, pixels in zip(batch["key"].numpy(), batch["data"].numpy(), strict=True):
        assert np.array_equal(pixels, arrays[key.decode()])
