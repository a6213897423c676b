import os
import shutil
import time
from collections import Counter

import numpy as np
import pytest

from shardwright import Dataset, ShardwrightError
from support.builds import build, class_folders, index, noise, save, shard_bytes, version_folder
from support.history import Held, add, age, move, placed, rebuild, run, run_json, snapshot

pytestmark = pytest.mark.rebuilds

SPLIT = "train=0.5,validation=0.25,test=0.25"


def summary(result):
    return result.status, result.version, result.decoded


def splits(output):
    return {key: record["split"] for key, record in placed(output).items()}


def test_nothing_changed_opens_no_image_and_exits_0(source, output):
    age(source, 60)  # the stamp of a file that was written a moment ago is not trusted
    assert summary(build(source, output)) == ("published", 1, 20)
    before = snapshot(output / "versions")
    with Held("build", source, output, "--workers", 1, at=f"open {source}/.*png") as held:
        assert held.pid is None and held.end() == 0
        assert "unchanged" in held.said.lower()
    assert snapshot(output / "versions") == before and Dataset.open(output).version == 1


def test_touched_files_are_not_decoded(source, output):
    (source / "cat/broken.png").write_bytes((source / "cat/000.png").read_bytes()[:60])
    build(source, output)
    age(source, 60)
    assert summary(build(source, output)) == ("unchanged", 1, 0)


def test_a_moved_source_and_output_are_unchanged(source, output, tmp_path):
    build(source, output)
    moved = shutil.copytree(source, tmp_path / "there"), shutil.move(output, tmp_path / "elsewhere")
    assert summary(build(*moved)) == ("unchanged", 1, 0)


def test_only_new_and_edited_images_are_decoded(source, output):
    build(source, output, size=8)
    before = placed(output)
    add(source, "cat/new.png")
    add(source, "dog/000.png", look="edited")
    (source / "dog/001.png").unlink()
    move(source, "dog/002.png", "cat/moved.png")
    assert summary(rebuild(source, output, size=8)) == ("published", 2, 2)
    after = placed(output)
    assert after.keys() ^ before.keys() == {"cat/new.png", "dog/001.png", "dog/002.png", "cat/moved.png"}
    assert (after["cat/moved.png"]["label"], after["cat/moved.png"]["data"]) == (0, before["dog/002.png"]["data"])
    assert [key for key in after.keys() & before.keys() if after[key] != before[key]] == ["dog/000.png"]


def test_an_edit_that_keeps_size_and_time_is_noticed(source, output):
    path = source / "cat/plain.bmp"
    save(path, noise("one"))
    build(source, output, encoding="raw")
    before = path.stat()
    save(path, noise("two"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)
    assert summary(build(source, output, encoding="raw")) == ("published", 2, 1)
    assert placed(output)["cat/plain.bmp"]["data"] == noise("two").tobytes()


def test_a_new_skipped_file_is_a_new_version_with_the_same_shards(source, output):
    build(source, output)
    (source / "cat/notes.txt").write_text("whiskers")
    assert summary(build(source, output)) == ("published", 2, 0)
    assert index(output)["cat/notes.txt"]["fate"] == "skipped"
    assert shard_bytes(output) == shard_bytes(output, 1)


@pytest.mark.parametrize("change", [{"seed": 2}, {"shards": 3}, {"balance": "undersample"}, {"balance": "oversample"}])
def test_planning_options_decode_nothing(history, change):
    run("rollback", history, 2)
    assert summary(rebuild(history.with_name("photos"), history, **{"shards": 2, **change})) == ("published", 5, 0)
    assert shard_bytes(history) != shard_bytes(history, 2)


def test_images_that_balancing_had_left_out_are_decoded_when_wanted(source, output):
    build(source, output, balance="undersample")
    run("prune", output, "--keep", 1, "--older-than", 0)
    assert summary(build(source, output, balance="undersample")) == ("unchanged", 1, 0)
    assert summary(rebuild(source, output)) == ("published", 2, 4)


@pytest.mark.parametrize("change", [{"size": 8}, {"color": "gray"}, {"encoding": "jpeg"}, {"no_reuse": True}])
def test_another_preparation_decodes_everything(history, change):
    assert summary(build(history.with_name("photos"), history, **change)) == ("published", 4, 21)


def damage(path, how, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    if how == "missing":
        path.unlink()
    else:
        path.write_bytes(data[:offset] if how == "cut" else data)


@pytest.mark.parametrize(("how", "lost"), [("flipped", 1), ("cut", 1), ("missing", 10)])
@pytest.mark.parametrize("source_changes", [True, False])
def test_a_damaged_shard_is_never_copied_forward_or_called_unchanged(source, output, how, lost, source_changes):
    build(source, output, shards=2, encoding="raw")
    path = next(version_folder(output).rglob("*.tfrecord"))
    damage(path, how, -200)  # in the last record's 360 bytes of pixels
    if source_changes:
        add(source, "cat/new.png")
    assert summary(build(source, output, shards=2, encoding="raw")) == ("published", 2, lost + source_changes)
    assert all(record["data"] == noise(key).tobytes() for key, record in placed(output).items())
    run("verify", output)


@pytest.mark.parametrize("how", ["flipped", "missing"])
def test_a_damaged_index_never_moves_an_image_to_another_split(source, output, how):
    build(source, output, split=SPLIT)
    path = next(version_folder(output).glob("index/*"))
    damage(path, how, 30)
    with pytest.raises(ShardwrightError, match=path.name):
        build(source, output, split=SPLIT, seed=1)
    assert Dataset.open(output).version == 1


def test_label_ids_never_move(source, output):
    build(source, output)
    shutil.move(source / "cat", source.parent)
    class_folders(source, {"ant": 8})
    rebuild(source, output, accept="schema,shrink")
    assert Dataset.open(output).classes == ["cat", "dog", "ant"]
    assert Dataset.open(output).class_counts() == [0, 12, 8]
    shutil.move(source.parent / "cat", source)
    build(source, output, size=8)
    assert {(key[:3], record["label"]) for key, record in placed(output).items()} == {
        ("cat", 0),
        ("dog", 1),
        ("ant", 2),
    }


def test_an_image_keeps_its_split_until_resplit(source, output):
    build(source, output, split=SPLIT)
    renamed = {key: f"cat/was-{key[-7:]}" if key.startswith("dog/00") else key for key in splits(output)}
    expected = {renamed[key]: split for key, split in splits(output).items()}
    for old, new in renamed.items():
        move(source, old, new)
    add(source, "cat/000.png", "cat/001.png", look="edited")
    rebuild(source, output, split=SPLIT, seed=5, size=8, accept="label_change")
    assert splits(output) == expected
    with pytest.raises(ShardwrightError, match="--resplit"):
        build(source, output, split="train=0.9,test=0.1")
    build(source, output, split=SPLIT, seed=5, size=8, resplit=True)
    assert splits(output) != expected
    assert build(source, output, split=SPLIT, seed=5, size=8).status == "unchanged"


def test_an_image_that_was_left_out_for_a_while_keeps_its_split(source, output):
    build(source, output, split=SPLIT)
    before = splits(output)
    build(source, output, split=SPLIT, exclude="*/00[0-2].png", accept="shrink")
    build(source, output, split=SPLIT, seed=3)
    assert splits(output) == before


def test_new_images_restore_the_proportions(source, output):
    build(source, output, split=SPLIT)
    for key, split in splits(output).items():
        if split == "test":
            (source / key).unlink()
    before = {key: split for key, split in splits(output).items() if split != "test"}
    add(source, *(f"cat/new{i}.png" for i in range(6)), *(f"dog/new{i}.png" for i in range(7)))
    build(source, output, split=SPLIT)
    assert before.items() <= splits(output).items()
    assert [Dataset.open(output).class_counts(name) for name in ("train", "validation", "test")] == [
        [6, 8],
        [3, 4],
        [3, 4],
    ]


def test_new_images_join_their_duplicate(source, output):
    build(source, output, split=SPLIT)
    before = splits(output)
    for key in before:
        save(source / f"{key}.bmp", noise(key))  # the same pixels in other bytes
    build(source, output, split=SPLIT, seed=1)
    assert splits(output) == before | {f"{key}.bmp": split for key, split in before.items()}


def test_new_images_join_their_group(source, output):
    build(source, output, split=SPLIT, group_by=r"/(\d+)")
    before = {key[4:7]: split for key, split in splits(output).items()}
    add(source, *(f"cat/{group}-later.png" for group in before))
    build(source, output, split=SPLIT, group_by=r"/(\d+)", seed=1)
    assert {(key[4:7], split) for key, split in splits(output).items()} == set(before.items())


def test_young_files_are_deferred_and_keep_their_previous_payload(source, output):
    options = {"min_age": "1h", "encoding": "raw"}
    age(source, 7200)
    build(source, output, **options)
    add(source, "cat/new.png")
    add(source, "cat/000.png", look="edited")
    (source / "cat/001.png").write_bytes(b"\x89PNG half")
    (source / "cat/002.png").touch()
    add(source, "cat/old.png")
    os.utime(source / "cat/old.png", (0, 0))

    for status in ("published", "unchanged"):
        result = build(source, output, **options)
        assert (result.status, result.rejected) == (status, 0)
        deferred = {key: row["copies"] or 0 for key, row in index(output).items() if row["fate"] == "deferred"}
        assert deferred == {"cat/new.png": 0, "cat/000.png": 1, "cat/001.png": 1}
        assert all(record["data"] == noise(key).tobytes() for key, record in placed(output).items())

    add(source, "cat/001.png")
    age(source, 7200)
    assert rebuild(source, output, **options).fates["written"] == 22
    assert placed(output)["cat/000.png"]["data"] == noise("cat/000.pngedited").tobytes()


def test_a_deferred_file_never_keeps_a_payload_of_another_preparation(source, output):
    age(source, 7200)
    build(source, output, size=8)
    add(source, "cat/000.png", look="edited")
    build(source, output, size=6, min_age="1h")
    assert index(output)["cat/000.png"]["fate"] == "deferred"
    assert Counter(len(record["data"]) for record in placed(output).values()) == {6 * 6 * 3: 19}


def test_files_that_vanish_or_change_after_the_listing_are_deferred(source, output):
    build(source, output, encoding="raw")
    add(source, "cat/vanishes.png", "cat/grows.png", "cat/stays.png")
    add(source, "dog/000.png", "dog/001.png", look="edited")
    with Held("build", source, output, "--workers", 1, "--encoding", "raw", at=f"open {source}/.*png") as held:
        (source / "cat/vanishes.png").unlink()
        (source / "dog/000.png").unlink()
        add(source, "cat/grows.png", "dog/001.png", look="again")
        assert held.resume() == 0, held.said
    deferred = {key: row["copies"] or 0 for key, row in index(output).items() if row["fate"] == "deferred"}
    assert deferred == {"cat/vanishes.png": 0, "cat/grows.png": 0, "dog/000.png": 1, "dog/001.png": 1}
    assert all(record["data"] == noise(key).tobytes() for key, record in placed(output).items())
    assert rebuild(source, output, encoding="raw").fates["written"] == 21
    assert placed(output)["dog/001.png"]["data"] == noise("dog/001.pngagain").tobytes()


def test_a_dry_run_says_what_would_be_read_and_changes_nothing(source, output, tmp_path):
    first = build(source, output, dry_run=True)
    assert (first.status, first.found, first.decoded, first.written) == ("planned", 20, 20, 20)
    assert not output.exists()
    build(source, output)
    assert build(source, output, dry_run=True).status == "unchanged"
    add(source, "cat/new.png", "dog/000.png", look="edited")
    before = snapshot(tmp_path)
    planned = run_json("build", source, output, "--workers", 1, "--dry-run")
    assert (planned["status"], planned["found"], planned["decoded"], planned["written"]) == ("planned", 21, 2, 21)
    assert snapshot(tmp_path) == before


def test_rows_of_a_rewritten_container_are_reused(tmp_path, output):
    source, images = tmp_path / "set.npz", np.stack([noise(str(i)) for i in range(12)])
    np.savez(source, x=images[:10], y=np.arange(10) % 2)
    build(source, output, size=8)
    assert summary(build(source, output, size=8)) == ("unchanged", 1, 0)
    np.savez(source, x=images, y=np.arange(12) % 2)
    assert summary(rebuild(source, output, size=8)) == ("published", 2, 2)


def test_a_corrected_label_table_decodes_nothing(source, output, tmp_path):
    table = tmp_path / "labels.csv"
    table.write_text(
        "file,label\n" + "".join(f"{p.relative_to(source)},{p.parent.name}\n" for p in source.rglob("*.png"))
    )
    build(source, output, labels=table)
    table.write_text(table.read_text().replace("dog/000.png,dog", "dog/000.png,cat"))
    assert summary(rebuild(source, output, labels=table)) == ("published", 2, 0)
    assert run_json("diff", output)["relabelled"] == [{"key": "dog/000.png", "from": "dog", "to": "cat"}]


def test_the_stamp_of_a_file_read_as_it_was_written_is_not_kept(source, output):
    age(source, 60)
    build(source, output)
    add(source, "cat/new.png")
    os.utime(source / "cat/new.png", (time.time() + 3600,) * 2)  # fresh, however slow this machine is
    assert summary(build(source, output)) == ("published", 2, 1)
    assert [key for key, row in index(output).items() if row["stamp"] is None] == ["cat/new.png"]


def test_a_program_that_logs_gets_no_warning_from_beam(source, output, caplog):
    build(source, output)
    assert build(source, output, seed=1).status == "published"
    assert caplog.messages == []
