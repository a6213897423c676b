import importlib.util
import io
from pathlib import Path

import numpy as np
import pydicom
import pytest

from shardwright.errors import ShardwrightError
from shardwright.images.decoding import kinds
from shardwright.images.decoding.probe import probe
from shardwright.images.preparing.process import prepare
from shardwright.images.reject import Unreadable
from shardwright.options.image import ImageOptions
from support.builds import build

SAMPLES = Path(pydicom.__file__).parent / "data/test_files"  # they come with the package
STORED = np.array([[0, 824, 864, 1064, 1263, 3000]], np.uint16)
CT = {"RescaleSlope": 1, "RescaleIntercept": -1024, "WindowCenter": [40, 600], "WindowWidth": [400, 2000]}
NAME = "Secret^Name"


def group(**fields):
    item = pydicom.Dataset()
    item.update(fields)
    return item


def dicom(pixels=STORED, photometric="MONOCHROME2", bits=12, **fields):
    file = group(PatientName=NAME, SOPClassUID=pydicom.uid.CTImageStorage, **fields)
    file.set_pixel_data(pixels, photometric, bits)
    file.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def shown(content):
    return prepare(content, ImageOptions(color="gray")).pixels.ravel().tolist()


def test_the_first_window_is_applied_to_rescaled_values():
    assert shown(dicom(**CT)) == [0, 0, 0, 128, 255, 255]
    assert shown(dicom(photometric="MONOCHROME1", **CT)) == [255, 255, 255, 127, 0, 0]
    assert prepare(dicom(**CT), ImageOptions()).discarded == "window,depth"


def test_an_enhanced_file_has_its_window_in_a_group():
    shared = group(PixelValueTransformationSequence=[group(**CT)], FrameVOILUTSequence=[group(**CT)])
    assert shown(dicom(SharedFunctionalGroupsSequence=[shared])) == shown(dicom(**CT))


def test_a_table_takes_the_place_of_a_window():
    table = group(LUTDescriptor=[3, 863, 8])
    table.add_new("LUTData", "US", [10, 100, 200])
    assert shown(dicom(VOILUTSequence=[table])) == [10, 10, 100, 200, 200, 200]


@pytest.mark.parametrize("fields", [{}, {"WindowCenter": 0, "WindowWidth": 0}])
def test_without_a_window_the_whole_range_is_shown(fields):
    assert shown(dicom(**fields)) == [0, 70, 73, 90, 107, 255]
    assert shown(dicom(np.array([[5, 90]], np.uint8), bits=8, **fields)) == [5, 90]


@pytest.mark.parametrize(("slope", "intercept"), [(1, 0), (2, -100)])
@pytest.mark.parametrize("allocated", [np.uint8, np.uint16])
def test_8_bits_without_a_window_stay_as_they_are_under_a_rescaling(slope, intercept, allocated):
    content = dicom(np.array([[100, 110, 120, 130]], allocated), bits=8, RescaleSlope=slope, RescaleIntercept=intercept)
    assert shown(content) == [100, 110, 120, 130]


def padded(values, padding, limit=None, written_as="SS", **fields):
    file = pydicom.dcmread(io.BytesIO(dicom(np.array([values], np.int16), bits=16, **fields)))
    file.add_new("PixelPaddingValue", written_as, padding)
    if limit is not None:
        file.add_new("PixelPaddingRangeLimit", written_as, limit)
    file.save_as(buffer := io.BytesIO())
    return buffer.getvalue()


def test_padding_is_black_and_no_part_of_the_range():
    values, rescaled = [-32768, 0, 1000, 2000], {"RescaleSlope": 1, "RescaleIntercept": -1024}
    assert shown(padded(values, -32768, **rescaled)) == [0, 0, 128, 255]
    assert shown(padded(values, 32768, written_as="US", **rescaled)) == [0, 0, 128, 255]
    assert shown(padded([-3000, -2500, 0, 1000, 2000], -2000, limit=-3000)) == [0, 0, 0, 128, 255]
    assert shown(padded(values, -32768, photometric="MONOCHROME1")) == [0, 255, 128, 0]
    assert shown(padded([5, 5], 5)) == [0, 0]


def test_padding_outside_a_window_is_no_loss():
    content = padded([30000, 0, 1000, 2000], 30000, WindowCenter=1000, WindowWidth=2000)
    assert shown(content) == [0, 0, 128, 255]
    assert "window" not in prepare(content, ImageOptions()).discarded


def test_native_gives_every_frame_in_the_modalitys_unit():
    content = dicom(np.stack([STORED, STORED + 1]), **CT)
    pixels = prepare(content, ImageOptions(color="native")).pixels
    assert pixels.dtype == np.float32
    assert np.array_equal(pixels, np.dstack([STORED - 1024.0, STORED - 1023.0]))
    assert probe(content) == ("DICOM", 1, 6, 1, 12, "u", 2)


@pytest.mark.parametrize(
    ("plain", "other"),
    [
        *(("MR_small", f"MR_small_{k}") for k in ("RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless")),
        ("SC_rgb_rle", "SC_rgb_jpeg_gdcm"),  # lossless JPEG
    ],
)
def test_lossless_compressions_give_the_same_pixels(plain, other):
    images = [prepare((SAMPLES / f"{name}.dcm").read_bytes(), ImageOptions(color="native")) for name in (plain, other)]
    assert images[0].payload == images[1].payload


@pytest.mark.parametrize(("name", "cause"), [("MR_truncated", "cut off"), ("rtplan", "no pixels")])
def test_files_without_an_image_say_why(name, cause):
    with pytest.raises(Unreadable, match=f"^{cause}"):
        prepare((SAMPLES / f"{name}.dcm").read_bytes(), ImageOptions())


def test_no_field_of_the_header_reaches_the_dataset(tmp_path):
    files = {"a/1.dcm": dicom(**CT), "b/IM0001": dicom(), "b/odd.dcm": dicom().replace(b"MONOCHROME2", NAME.encode())}
    for key, content in files.items():
        (tmp_path / "in" / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / key).write_bytes(content)
    result = build(tmp_path / "in", tmp_path / "out", encoding="original", max_rejected=0.5)
    assert (result.written, result.rejected) == (2, 1)
    assert not any(b"Secret" in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    with pytest.raises(Unreadable) as caught:  # the index, which is compressed, has this text
        prepare(files["b/odd.dcm"], ImageOptions())
    assert "Secret" not in str(caught.value)


def test_without_pydicom_the_build_says_what_to_install(monkeypatch):
    kinds.reader.cache_clear()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ShardwrightError, match="pip install pydicom"):
        prepare(dicom(), ImageOptions())
