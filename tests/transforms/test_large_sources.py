"""No list of containers is in the graph, and a new file is fetched once."""

import io
import tarfile
from collections import Counter
from functools import partial

import apache_beam as beam
import numpy as np
import pytest

from shardwright import BuildFailure, storage
from shardwright.pipelines.running import runners
from shardwright.sources.files import Folder
from shardwright.sources.formats import folders
from shardwright.sources.formats.containers.container import ContainerSource
from shardwright.stages.reuse import new_files
from shardwright.stages.run import stored_source
from shardwright.stages.run.output import Output
from shardwright.stages.scan import listing
from support.annotated_folders import with_boxes, with_masks
from support.builds import build, class_folders, noise, save, shard_bytes
from support.images import encoded
from support.scale import upload
from support.sources import opened
from support.store_fixtures import moto, s3  # noqa: F401

pytestmark = pytest.mark.rebuilds

SPLIT = {"split": "train=0.75,test=0.25"}


def test_a_label_pattern_is_tried_only_until_it_matches_in_each_split_in_a_bucket(s3, tmp_path, monkeypatch):  # noqa: F811
    for path in [*(f"train/cat.{i}.png" for i in range(6)), *(f"test/{i}.png" for i in range(4))]:
        save(tmp_path / path, noise(path))
    source, tried, label_in = upload(tmp_path, f"{s3.root}/in"), [], folders.LabelledByPath._label_in
    monkeypatch.setattr(folders.LabelledByPath, "_label_in", lambda *args: tried.append(args[1]) or label_in(*args))
    assert opened(source, label_pattern=r"^([a-z]+)\.").unlabelled == {"test"}
    assert sum(name.startswith("cat") for name in tried) == 1


def test_a_rebuild_fetches_a_new_file_once_and_decodes_no_moved_one(s3, tmp_path, monkeypatch):  # noqa: F811
    # As if the files were old: the stamp of one that was written in the last seconds is not trusted.
    monkeypatch.setattr("shardwright.stages.prepare.fetching.CLOCK_TICK", -1)
    local = class_folders(tmp_path / "in", {"cat": 6, "dog": 4})
    source = upload(local, f"{s3.root}/in")
    build(source, tmp_path / "out", **SPLIT)
    build(local, tmp_path / "local", **SPLIT)

    save(local / "cat/new.png", noise("new"))
    save(local / "dog/000.png", noise("edited"))
    (local / "dog/broken.png").write_bytes(b"\x89PNG\r\n\x1a\n and no more")
    (local / "cat/000.png").rename(local / "cat/moved.png")
    storage.delete([f"{source}/cat/000.png"])
    changed = ["cat/new.png", "dog/000.png", "dog/broken.png", "cat/moved.png"]
    for key in changed:
        storage.write(f"{source}/{key}", (local / key).read_bytes())
    expected = build(local, tmp_path / "local", **SPLIT)

    fetched, read = Counter(), Folder.read
    monkeypatch.setattr(Folder, "read", lambda tree, rows: fetched.update(rows["key"].to_pylist()) or read(tree, rows))
    result = build(source, tmp_path / "out", **SPLIT)
    assert fetched == dict.fromkeys(changed, 1)
    assert (result.decoded, result.fates) == (3, expected.fates)
    assert shard_bytes(tmp_path / "out") == shard_bytes(tmp_path / "local")


def test_a_rebuild_fetches_a_new_container_once_and_decodes_no_moved_image(s3, tmp_path, monkeypatch):  # noqa: F811
    def add(name, numbers):
        np.savez(local / name, x=np.stack([noise(str(i)) for i in numbers]), y=np.array(numbers) % 2)
        storage.write(f"{source}/{name}", (local / name).read_bytes())
        build(local, tmp_path / "local", **SPLIT)

    monkeypatch.setattr("shardwright.stages.prepare.fetching.CLOCK_TICK", -1)
    monkeypatch.setattr(new_files, "HELD_BYTES", 3 * noise("").nbytes)  # so that one chunk is several batches
    (local := tmp_path / "in").mkdir()
    source = f"{s3.root}/in"
    add("a.npz", range(8))
    build(source, tmp_path / "out", **SPLIT)
    add("b.npz", range(6, 16))

    fetched, read = Counter(), ContainerSource.read_blocks
    monkeypatch.setattr(
        ContainerSource, "read_blocks", lambda *args: fetched.update(args[1]["key"].to_pylist()) or read(*args)
    )
    assert build(source, tmp_path / "out", **SPLIT).decoded == 8
    assert len(fetched) == fetched.total() == 10 and all(key.startswith("b.npz") for key in fetched)
    assert shard_bytes(tmp_path / "out") == shard_bytes(tmp_path / "local")


def tars(folder, count):
    folder.mkdir()
    for number in range(count):
        with tarfile.open(folder / f"train-{number:05d}.tar", "w") as tar:
            for name, data in (("a.png", encoded(noise(str(number)), "PNG")), ("a.cls", b"%d" % (number % 2))):
                info = tarfile.TarInfo(name)
                info.size = len(data)
                tar.addfile(info, io.BytesIO(data))
    return folder


def graph_size(source, output, monkeypatch, **options):
    def measure(graph, *_):
        graph(pipeline := beam.Pipeline("FnApiRunner"))
        sizes.append(pipeline.to_runner_api().ByteSize())
        return False

    sizes = []
    monkeypatch.setattr(runners, "run", measure)
    build(source, output, beam_options=["--direct_num_workers=2"], **options)
    return sizes[0]


@pytest.mark.slow
@pytest.mark.parametrize("annotate", [with_masks, partial(with_boxes, corners=200)], ids=["masks", "coco"])
def test_the_graph_holds_no_annotations(tmp_path, monkeypatch, annotate):
    monkeypatch.setattr(stored_source, "INLINE_BYTES", 2**40)
    few, many = (
        graph_size(annotate(class_folders(tmp_path / name, {"images": count})), tmp_path / f"{name}.out", monkeypatch)
        for name, count in {"few": 25, "all": 900}.items()
    )
    assert abs(many - few) < 1000 and opened(tmp_path / "all").annotated


def test_long_parts_travel_by_name(tmp_path, monkeypatch):
    source = opened(class_folders(tmp_path / "in", {"cat": 2, "dog": 2}))
    output = Output(str(tmp_path / "out"), "run", 1, "", "0")
    assert list(listing.parts(None, source, output)) == list(source.parts())
    monkeypatch.setattr(listing, "INLINE_PART_BYTES", 10)
    assert [stored() for stored in listing.parts(None, source, output)] == list(source.parts())


def test_the_graph_does_not_list_the_containers(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_source, "INLINE_BYTES", 0)
    few = tars(tmp_path / "few", 3)
    assert build(few, tmp_path / "built").written == 3 and not list((tmp_path / "built").rglob("*.bin"))
    many = tars(tmp_path / "all", 200)  # the most that a launcher opens
    assert abs(graph_size(many, tmp_path / "two", monkeypatch) - graph_size(few, tmp_path / "one", monkeypatch)) < 1000


def test_a_stored_source_that_was_changed_is_not_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_source, "INLINE_BYTES", 0)
    source = opened(tars(tmp_path / "in", 2))
    stored = stored_source.for_workers(source, Output(str(tmp_path), "run", 1, "", "0"))
    (file,) = tmp_path.rglob("*.bin")
    file.write_bytes(file.read_bytes().replace(b"train-00001", b"train-00002"))
    with pytest.raises(BuildFailure, match="removed or damaged"):
        stored.parts()
