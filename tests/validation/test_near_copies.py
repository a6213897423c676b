"""Near copies in whole builds: mirrors are found, frames are not judged, and pixels decide what is dropped."""

import numpy as np
import pytest
from PIL import Image

from shardwright.transforms.operations import routing
from support.builds import build, index, save
from support.pages import form, stave
from support.validation import kinds, only, recompressed, scene

pytestmark = pytest.mark.rebuilds

NEAR = "near_leak,near_duplicate"


def left_out(output):
    return {key: row["reason"] for key, row in index(output).items() if row["fate"] != "written"}


def test_mirrored_copies_stay_in_one_split(tmp_path, output):
    for i in range(20):
        save(tmp_path / f"in/a/{i}.png", scene(i, 72, 96))
        save(tmp_path / f"in/a/{i} flipped.png", recompressed(np.flip(scene(i, 72, 96), (1, 0, (0, 1))[i % 3])))
    result = build(tmp_path / "in", output, size=32, split="train=0.5,test=0.5")
    splits = {key: row["split"] for key, row in index(output).items()}
    assert [splits[f"a/{i}.png"] for i in range(20)] == [splits[f"a/{i} flipped.png"] for i in range(20)]
    assert (list(splits.values()).count("test"), only(result, "near_duplicate").count) == (20, 20)


def test_a_mirrored_leak_is_reported_and_dropped_unless_its_class_differs(tmp_path, output):
    for i in range(4):
        save(tmp_path / f"in/train/left/{i}.png", scene(i))
        save(tmp_path / f"in/test/{'left' if i else 'right'}/{i}.png", scene(i)[:, ::-1])
    assert only(build(tmp_path / "in", output), "near_leak").count == 4
    assert "near_leak" not in kinds(build(tmp_path / "in", output, drop=NEAR))
    assert set(left_out(output)) == {f"train/left/{i}.png" for i in (1, 2, 3)}


def test_letterboxed_pages_are_no_copies(tmp_path, output):
    for i in range(24):
        save(tmp_path / f"in/{'test' if i % 4 == 0 else 'train'}/a/{i}.png", stave(i))
    assert not {"near_leak", "near_duplicate"} & set(kinds(build(tmp_path / "in", output)))


def test_one_shape_in_two_colours_is_no_copy(tmp_path, output):
    for name, tint in (("red", (25, -13, 0)), ("green", (-25, 13, 0))):
        save(tmp_path / f"in/a/{name}.png", (scene(0)[..., :1] + np.array(tint)).clip(0, 255).astype(np.uint8))
    assert "near_duplicate" not in kinds(build(tmp_path / "in", output))


@pytest.mark.parametrize(("partition_rows", "workers"), [(1000, 1), (4, 2)])
def test_of_filled_in_forms_only_the_true_copies_are_dropped(tmp_path, output, monkeypatch, partition_rows, workers):
    monkeypatch.setattr(routing, "PARTITION_ROWS", partition_rows)
    for i in range(10):
        save(tmp_path / f"in/{'test' if i < 3 else 'train'}/a/{i}.png", form(1111 * i))
    save(tmp_path / "in/train/a/leak.png", recompressed(form(1111), 90))
    result = build(tmp_path / "in", output, drop=NEAR, workers=workers)
    assert left_out(output) == {"train/a/leak.png": "near_leak: near copy of test/a/1.png"}
    assert not {"near_leak", "near_duplicate"} & set(kinds(result))


def test_a_dropped_image_is_compared_again_although_its_payload_is_gone(tmp_path, output):
    for i in range(4):
        save(tmp_path / f"in/a/{i}.png", scene(i, 96, 96))
    save(tmp_path / "in/a/half.png", scene(0, 72, 72))
    build(tmp_path / "in", output, size=48, drop=NEAR)
    assert build(tmp_path / "in", output, size=48, drop=NEAR).status == "unchanged"
    save(tmp_path / "in/a/large.png", scene(0, 128, 128))
    build(tmp_path / "in", output, size=48, drop=NEAR)
    assert left_out(output) == dict.fromkeys(("a/0.png", "a/half.png"), "near_duplicate: near copy of a/large.png")


def test_a_copy_that_the_crop_hides_is_reported_and_not_dropped(tmp_path, output):
    save(tmp_path / "in/train/a/wide.png", scene(0, 80, 160))
    save(tmp_path / "in/test/a/square.png", scene(0, 100, 100))
    assert only(build(tmp_path / "in", output, size=32, drop=NEAR), "near_leak").count == 1
    assert left_out(output) == {}


def test_padding_that_differs_by_a_pixel_does_not_hide_a_copy(tmp_path, output):
    save(tmp_path / "in/test/a/page.png", form(1))
    save(tmp_path / "in/train/a/page.png", np.asarray(Image.fromarray(form(1)).resize((239, 301))))
    build(tmp_path / "in", output, size=300, fit="pad", drop=NEAR)
    assert list(left_out(output)) == ["train/a/page.png"]


def test_a_drop_of_over_half_blocks_until_it_is_accepted(tmp_path, output):
    for level in (50, 60):
        save(tmp_path / f"in/a/{level}.png", recompressed(scene(0), level))
    assert "dropped" not in kinds(build(tmp_path / "in", tmp_path / "half", drop=NEAR))
    save(tmp_path / "in/a/0.png", scene(0))
    blocked = build(tmp_path / "in", output, drop=NEAR)
    assert (blocked.status, kinds(blocked)["dropped"], only(blocked, "dropped").count) == ("blocked", "error", 2)
    assert build(tmp_path / "in", output, drop=NEAR, accept="dropped").status == "published"
    assert len(left_out(output)) == 2
