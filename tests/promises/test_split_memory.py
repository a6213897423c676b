"""An image, a group or a class that was away comes back to its split."""

import shutil

import pyarrow.parquet as pq
import pytest
from PIL import Image

from shardwright import ShardwrightError
from shardwright.transforms.operations import routing
from support.builds import build, class_folders, index, version_folder
from support.history import add, age, move, rebuild, run, states
from support.released import as_released

pytestmark = pytest.mark.rebuilds

OPTIONS = {"split": "train=0.6,test=0.4", "encoding": "raw", "accept": "shrink,rejected,schema,rollback"}


def publish(source, output, **options):
    assert build(source, output, **OPTIONS | options).status == "published"
    return splits(output)


def splits(output):
    return {key: row["split"] for key, row in index(output).items() if row["copies"]}


def held_out(found):
    return sorted(key for key in found if found[key] == "test")


def remove(source, keys):
    for key in keys:
        (source / key).unlink()


def stand_ins(source, keys, word="new"):
    """As many new images in the same classes, which fill the places of `keys`."""
    new = [key.replace("/", f"/{word}-") for key in keys]
    add(source, *new)
    return new


def prune(output):
    run("prune", output, "--keep", 1, "--older-than", 0)


@pytest.mark.parametrize("partition", [100_000, 7])
def test_deleted_images_return_by_key_by_content_or_by_pixels(source, output, monkeypatch, partition):
    monkeypatch.setattr(routing, "PARTITION_ROWS", partition)
    away = held_out(publish(source, output))
    remove(source, away)
    stand_ins(source, away)
    publish(source, output)
    publish(source, output, seed=1)
    prune(output)
    assert states(output) == {1: "pruned", 2: "pruned", 3: "available"}
    assert len(list(output.glob("versions/*"))) == 1

    add(source, *away)
    add(source, *away[:2], look="edited")
    for i in (2, 3, 4, 5):
        move(source, away[i], new := f"{away[i]}.renamed.png")
        away[i] = new
    for key in away[4:6]:
        Image.open(source / key).copy().save(source / key, compress_level=0)
    rebuild(source, output, **OPTIONS)
    assert set(away) <= set(held_out(splits(output)))


@pytest.mark.parametrize("how", [{"exclude": "*/0*"}, {"min_age": "1h"}])
@pytest.mark.slow
def test_images_renamed_while_excluded_or_deferred(source, output, how):
    first = publish(source, output)
    for key in first:
        move(source, key, f"{key}.png")
    new = stand_ins(source, first)
    age(source, 7200)
    for key in first:
        (source / f"{key}.png").touch()
    assert publish(source, output, **how).keys() == set(new)
    now = publish(source, output, seed=1)
    assert {key: now[f"{key}.png"] for key in first} == first


@pytest.mark.slow
def test_new_members_join_a_group_that_was_away(tmp_path, output):
    source, groups = tmp_path / "photos", {"group_by": r"/(\d+)"}
    first = publish(class_folders(source, {"cat": 20}), output, **groups)
    remove(source, first)
    add(source, *(f"cat/{i}.png" for i in range(100, 110)))
    publish(source, output, **groups)
    prune(output)
    add(source, *(f"{key}.png" for key in first))
    now = publish(source, output, **groups, seed=1)
    assert {key: now[f"{key}.png"] for key in first} == first


def test_a_copy_returns_to_its_own_split(source, output):
    groups = {"group_by": r"(.*)", "accept": "shrink,leak"}
    for i in range(1, 8):
        shutil.copy(source / "cat/000.png", source / f"cat/{i:03d}.png")
    first = publish(source, output, **groups)
    away = [key for key in held_out(first) if key.startswith("cat")]
    for key in away:
        (source / key).unlink()
    publish(source, output, **groups)
    for key in away:
        shutil.copy(next((source / "cat").iterdir()), source / key)
    assert away
    assert publish(source, output, **groups) == first


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("split_by", [{}, {"split_by": "class"}])
def test_what_a_rollback_abandons_survives_prune(source, output, split_by, released):
    publish(source, output, **split_by)
    add(source, *(f"class{i}/{j}.png" for i in range(10) for j in range(2)))
    second = publish(source, output, **split_by)
    if released:
        as_released(output)
    run("rollback", output)
    prune(output)
    assert states(output)[2] == "available"
    assert publish(source, output, **split_by, seed=1) == second
    prune(output)
    assert states(output) == {1: "pruned", 2: "pruned", 3: "pruned", 4: "available"}


def test_a_damaged_version_can_still_be_rolled_back(source, output):
    first = publish(source, output)
    remove(source, ["cat/000.png"])
    publish(source, output)
    (file,) = version_folder(output).glob("memory/*")
    file.write_bytes(file.read_bytes()[:50])
    add(source, "cat/000.png")
    with pytest.raises(ShardwrightError, match="memory cannot be read"):
        build(source, output, **OPTIONS)
    run("rollback", output)
    assert publish(source, output, seed=1) == first


@pytest.mark.parametrize("released", [False, True])
def test_resplit_forgets(source, output, released):
    first = publish(source, output)
    remove(source, away := held_out(first))
    publish(source, output, resplit=True)
    if released:
        as_released(output)
    add(source, *away)
    now = publish(source, output)
    assert {now[key] for key in away} == {"train", "test"}
    # The memory may repeat a present image whose stamp was too young to trust, but has none from before --resplit.
    tables = map(pq.read_table, version_folder(output).glob("memory/*"))
    assert not {key for table in tables for key in table["key"].to_pylist()} & set(away)


@pytest.mark.slow
def test_a_rollback_over_resplit_returns_to_the_earlier_draw(source, output):
    publish(source, output)
    add(source, *(f"emu/{i}.png" for i in range(20)))
    second = publish(source, output)
    assert publish(source, output, resplit=True, seed=1) != second
    run("rollback", output, 1)
    assert publish(source, output, seed=2) == second


def test_versions_without_a_memory_start_one(source, output):
    away = held_out(publish(source, output))
    remove(source, away)
    stand_ins(source, away)
    second = publish(source, output)
    as_released(output)
    assert publish(source, output) == second
    assert build(source, output, **OPTIONS).status == "unchanged"
    prune(output)
    add(source, *away)
    assert set(away) <= set(held_out(publish(source, output)))
