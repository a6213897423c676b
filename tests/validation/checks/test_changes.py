"""The checks against the previous version, on made-up rows and in real builds."""

import shutil

import numpy as np
import pytest

import shardwright
from support.builds import build, class_folders
from support.validation import LABELS, judge, kinds, only

pytestmark = pytest.mark.rebuilds


def test_two_halves_of_one_set_do_not_drift_and_a_changed_half_does(tmp_path, garments):
    images, labels = garments
    first = judge(tmp_path, images[:1500], labels[:1500])
    images, labels = images[1500:3000], labels[1500:3000]
    assert "drift" not in kinds(judge(tmp_path, images, labels, parent=first)[0])
    assert "pixel distribution" in only(judge(tmp_path, images // 2, labels, parent=first)[0], "drift").message
    relabelled = np.where(np.arange(1500) < 400, 3, labels)
    assert "'3' went from" in only(judge(tmp_path, images, relabelled, parent=first)[0], "drift").message


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda p: p[:, :8], "16×16×3 to 8×16×3"), (lambda p: p.astype(np.float32) / 255, "uint8 to float32")],
)
def test_another_shape_or_dtype_blocks_under_the_same_recipe(tmp_path, clean, change, words):
    parent = judge(tmp_path, clean, LABELS)
    found, _ = judge(tmp_path, change(clean), LABELS, parent=parent)
    assert found.blocked
    assert words in only(found, "schema").message
    assert judge(tmp_path, change(clean), LABELS, parent=parent, encoding="raw")[0].anomalies == []


def test_a_smaller_source_blocks_whatever_the_recipe_until_accepted(source, output):
    build(source, output)
    for i in range(5):
        (source / f"cat/00{i}.png").unlink()
    blocked = build(source, output, balance="oversample", exclude="*.gif")
    assert "from 22 to 17" in only(blocked, "shrink").message
    assert (blocked.status, shardwright.Dataset.open(output).version) == ("blocked", 1)
    assert kinds(build(source, output, accept="shrink"))["shrink"] == "warning"
    assert "shrink" not in kinds(build(source, output, accept="shrink"))


def test_a_class_that_is_gone_blocks_whatever_the_recipe(source, output):
    build(source, output)
    shutil.rmtree(source / "eel")
    for options in ({}, {"exclude": "*.gif"}):
        result = build(source, output, **options)
        assert result.status == "blocked"
        assert "'eel'" in only(result, "shrink").message


def test_a_split_that_lost_its_records_blocks(tmp_path, output):
    source = class_folders(tmp_path / "source", {"train/cat": 30, "test/cat": 4})
    build(source, output)
    (source / "test/cat/000.png").write_bytes(b"")
    assert only(build(source, output), "shrink").message.startswith("The test split's record count fell from 4 to 3")


def test_a_changed_recipe_explains_its_own_effects(source, output, tmp_path):
    listed = tmp_path / "exclude.txt"
    listed.write_text("dog/000.png\n")
    options = {"exclude_from": listed}
    build(source, output, **options)
    listed.write_text("eel/*\ndog/00[0-3].png\n")
    for change in ({}, {"balance": "undersample"}, {"split": "train=0.5,test=0.5", "resplit": True}, {"size": 4}):
        options |= change
        result = build(source, output, **options)
        assert result.status == "published"
        assert not {"shrink", "schema", "drift"} & set(kinds(result))
