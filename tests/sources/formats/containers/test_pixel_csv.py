import gzip
import zipfile

import numpy as np
import pytest

from shardwright.errors import ShardwrightError
from support.builds import build, records
from support.sources import choices, contents, left_out, opened, placed, splits

# Smooth, as photos are.
IMAGES = (np.random.default_rng(0).integers(0, 9, (6, 8, 8, 1)) + np.arange(100, 220, 20)[:, None, None, None]).astype(
    "u1"
)
PIXELS = [f"pixel{i}" for i in range(64)]


def rows(form, separator=",", images=IMAGES):
    return "".join(
        form.format(n=i % 2, i=i, pixels=separator.join(map(str, image.ravel()))) + "\n"
        for i, image in enumerate(images)
    )


DIGITS = f"label,{','.join(PIXELS)}\n" + rows("{n},{pixels}")
FORMS = {
    "digits": DIGITS,
    "no header": rows("{n},{pixels}"),
    "label last": rows("{pixels},{n}"),
    "numbers as names": f",{','.join(map(str, range(64)))},Class\n" + rows("{i},{pixels},{n}"),
    "row and column as names": f"digit,{','.join(f'{i // 8}x{i % 8}' for i in range(64))}\n" + rows("{n},{pixels}"),
    "from a spreadsheet": "\ufeffMy digits\r\n\r\n" + DIGITS.replace(",", ";").replace("\n", "\r\n") + ";;;\r\n",
    "one cell": "emotion, pixels\n" + rows('{n},"{pixels}"', " "),
    "floats": rows("{n}.0\t{pixels}.0", ".0\t"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_images_and_labels(tmp_path, form):
    (tmp_path / "set.csv").write_bytes(FORMS[form].encode())
    for path in (tmp_path, tmp_path / "set.csv"):
        assert np.array_equal(contents(path, shape="8x8"), IMAGES)
        assert [label for _, label in placed(path, shape="8x8").values()] == list("010101")
        assert not opened(path, shape="8x8").remarks.warnings
    with pytest.raises(ShardwrightError, match="give --shape 8x8"):
        opened(tmp_path)


def test_a_competitions_download(tmp_path):
    with zipfile.ZipFile(tmp_path / "digits.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("train.csv", DIGITS)
        archive.writestr("test.csv", ",".join(PIXELS) + "\n" + rows("{pixels}", images=IMAGES[:2] + 1))
        archive.writestr("sample_submission.csv", "ImageId,Label\n1,0\n")
    assert build(tmp_path / "digits.zip", tmp_path / "out", shape="8x8").splits == {"train": 6, "test": 2}
    found = sorted((record["key"], record["data"], record["label"]) for record in records(tmp_path / "out"))
    assert found == [(f"digits.zip:train.csv:{i + 2}", IMAGES[i].tobytes(), i % 2) for i in range(6)]
    assert {record["label"] for record in records(tmp_path / "out", "test")} == {-1}


def test_a_column_gives_the_splits(tmp_path):
    text = "emotion,pixels,Usage\n" + rows("{n},{pixels},Training", " ") + rows("{n},{pixels},PublicTest", " ")
    (tmp_path / "fer.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert splits(tmp_path, shape="8x8") == {"train": 6, "publictest": 6}


def test_bad_rows_are_rejected_one_by_one(tmp_path):
    (tmp_path / "set.csv").write_text(DIGITS + "1," + "5," * 63 + "x\n1,2,3")
    assert left_out(tmp_path, shape="8x8") == {"set.csv:9": ("rejected", "wrong length: 3 cells, and not 65")}
    result = build(tmp_path / "set.csv", tmp_path / "out", shape="8x8", max_rejected=0.5)
    assert (result.written, result.rejected) == (6, 2)


def test_values_are_never_wrapped_or_rounded(tmp_path):
    (tmp_path / "set.csv").write_text(rows("{n},{pixels}", images=IMAGES / 2))
    with pytest.raises(ShardwrightError, match="Give --dtype float32"):
        contents(tmp_path, shape="8x8")
    assert np.array_equal(contents(tmp_path, shape="8x8", dtype="float32"), IMAGES / 2)


def test_the_order_of_channels_is_doubted_until_it_is_given(tmp_path):
    colours = np.concatenate([IMAGES, IMAGES + 1, IMAGES + 2], axis=3)
    (tmp_path / "set.csv").write_text(rows("{n},{pixels}", images=colours.transpose(0, 3, 1, 2)))
    assert choices(tmp_path, shape="8x8x3") == [{"channel_axis": "last"}, {"channel_axis": "first"}]
    assert np.array_equal(contents(tmp_path, shape="8x8x3", channel_axis="first"), colours)
