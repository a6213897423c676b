"""A cluster's workers share the listing of a large source, and one of them opens it as the driver would have."""

import bisect
import hashlib
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright import BuildFailure, ShardwrightError, storage
from shardwright.format.manifest import Manifest
from shardwright.options.labels import label_tables
from shardwright.pipelines.running import runners
from shardwright.sources import unopened
from shardwright.sources.files import File, Folder, listed
from shardwright.sources.files.key_ranges import KeyRange
from shardwright.sources.files.listed import Listed, ListedFolder
from shardwright.sources.formats.labels import join
from shardwright.stages.run import late
from shardwright.stages.run.output import Output
from shardwright.stages.scan import opening
from support import boxes
from support import sources as make
from support.builds import build, index, shard_bytes, version_folder
from support.scale import upload
from support.store_fixtures import moto, s3  # noqa: F401

CLUSTER = ["--direct_num_workers=2"]


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(unopened, "LAUNCHER_FILES", 3)
    monkeypatch.setattr(opening, "PIECE_FILES", 3)
    monkeypatch.setattr(opening, "SHARE_PIECES", 1)
    monkeypatch.setattr(listed, "CROWD", 2)


class Keys(Folder):
    """A bucket's keys, for more of them than a test could upload."""

    def __init__(self, keys):
        self.path, self.keys, self.requests = "s3://bucket", keys, 0

    def listing_after(self, path):
        for number, at in enumerate(range(bisect.bisect(self.keys, path), len(self.keys))):
            self.requests += number % 10 == 0
            yield File(self.keys[at])


def by_ranges(tree, piece_files, pieces):
    """The paths in the order of their pieces, and the most that one worker listed."""
    shares, found, most = [KeyRange()], [], 0
    for number in range(1, opening.ROUNDS + 1):
        results = [
            list(share.list(tree, piece_files, None if number == opening.ROUNDS else pieces)) for share in shares
        ]
        most = max([most, *(sum(len(r.files) for r in result if isinstance(r, Listed)) for result in results)])
        found += [r for result in results for r in result if isinstance(r, Listed)]
        shares = [r for result in results for r in result if isinstance(r, KeyRange)]
    return [file.path for piece in sorted(found) for file in piece.files], most


@settings(max_examples=150)
@given(st.sets(st.text("ab/.-é\U0010fffd\U0010ffff", min_size=1, max_size=5), max_size=60), st.integers(1, 5))
def test_key_ranges_give_every_key_once_and_in_order(keys, piece_files):
    assert by_ranges(Keys(sorted(keys)), piece_files, 1)[0] == sorted(keys)


NAMES = {
    "numbered": lambda i: f"photos/IMG_{i:08d}.jpg",
    "unpadded": lambda i: f"{i}.jpg",
    "hashed": lambda i: f"{hashlib.md5(b'%d' % i).hexdigest()}.jpg",
    "classes": lambda i: f"{'train' if i % 10 else 'test'}/n0{1440764 + 7919 * (i % 97)}/{i}.jpg",
}


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_no_worker_lists_more_than_a_small_share_of_a_bucket(name):
    # A hundredth of the real sizes: pages of 10 and pieces of 80, so this stands for three million keys.
    tree = Keys(sorted(["README.md", *map(name, range(30_000))]))
    paths, most = by_ranges(tree, 80, opening.SHARE_PIECES)
    assert paths == tree.keys and most <= len(paths) / 50
    assert tree.requests < 2 * len(paths) / 10


def test_a_store_that_lists_out_of_order_loses_no_key():
    class ByFolder(Keys):
        def listing_after(self, path):
            return (
                File(key)
                for key in sorted(self.keys, key=lambda key: key.split("/"))
                if key.split("/") > path.split("/")
            )

    keys = ["a/1", "a/2", "a/3", "a.csv", "b/1"]
    assert by_ranges(ByFolder(keys), 4, 1)[0] == keys
    with pytest.raises(BuildFailure, match=r"lists 'a\.csv' after 'a/3'"):
        by_ranges(ByFolder(keys), 1, 1)


def shared_listing(tree, scratch):
    output, shares = Output(str(scratch), "run", 1, "", "0"), list(opening.whole(None, tree))
    for number in range(1, opening.ROUNDS + 1):
        last = number == opening.ROUNDS
        shares = [found for share in reversed(shares) for found in opening.list_share(share, tree, output, last)]
    return opening._with_listing(tree, shares)


INSIDE = [
    "0.png",
    "a/1.png",
    "a/b/2.png",
    "a-b/3.png",
    ".git/x",
    *(f"c/{i}/{j}.png" for i in range(4) for j in range(4)),
]
OUTSIDE = ["x/1.png", "x/deep/2.png", "y/3.png", "z/4.png"]
# Each link with its target, and whether several workers can list that.
LINKS = {
    "none": ({}, True),
    "apart": ({"in/m": "out/x", "in/a/k": "out/y", "out/x/deep/n": "out/z", "in/a/f.png": "out/y/3.png"}, True),
    "above, hidden and broken": ({"in/a/up": "in", "in/.h": "out/x", "in/gone": "nothing"}, True),
    "into the source": ({"in/latest": "in/a"}, False),
    "twice": ({"in/a/b/k": "out/x", "in/c/3/k": "out/x"}, False),
    "one in another": ({"in/a/k": "out/x/deep", "in/c/3/k": "out/x"}, False),
    "a loop": ({"in/k": "out/x", "out/x/to": "out/y", "out/y/back": "out/x"}, False),
}


@pytest.mark.parametrize(("links", "shared"), LINKS.values(), ids=LINKS)
def test_a_disk_is_listed_by_several_as_by_one(tmp_path, small_pieces, links, shared):
    make.write(tmp_path, dict.fromkeys([*(f"in/{p}" for p in INSIDE), *(f"out/{p}" for p in OUTSIDE)], b""))
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    tree = shared_listing(folder := Folder(str(tmp_path / "in")), tmp_path / "scratch")
    assert list(tree.listing()) == list(folder.listing())
    assert isinstance(tree, ListedFolder) == shared
    assert not shared or len({piece.listed.order[0] for piece in tree.pieces}) > 4


@pytest.mark.slow
def test_a_listed_bucket_answers_as_the_bucket_does(s3, tmp_path, small_pieces):  # noqa: F811
    flat = [f"flat/{name}.png" for name in [*range(12), "é", "a[1]", "b%20c", "d e+f#"]]
    for path in [*flat, *INSIDE[:4], "flat/inner/1.png", "flat/inner/2.png", "flat.csv", *INSIDE[-8:]]:
        storage.write(f"{s3.root}/in/{path}", b"x")
    s3.client.put_object(Bucket=s3.bucket, Key="in/flat/inner/")
    storage.write(f"{s3.root}/in2/beside.png", b"x")
    for folder in (Folder(s3.root), Folder(f"{s3.root}/in")):
        tree = shared_listing(folder, tmp_path)
        assert list(tree.listing()) == list(folder.listing()) and len(tree.pieces) > 8
    for name in ("", "a/", "c/", "c/3/", "flat/", "flat/inner/", "none/"):
        assert (list(tree.listing(name)), tree.children(name)) == (list(folder.listing(name)), folder.children(name))
    s3.requests.clear()
    assert len(ListedFolder(folder, tree.pieces).children("flat/")[0]) == len(flat) and not s3.requests


def test_a_launcher_sees_a_crowded_folder_whole_only_while_it_has_names_left(s3, monkeypatch):  # noqa: F811
    monkeypatch.setattr(listed, "CROWD", 2)
    monkeypatch.setattr(listed, "GLIMPSED_NAMES", 6)
    for path in [f"{folder}/{name}" for folder in "ab" for name in ("1", "2", "3", "4", "z/5")]:
        storage.write(f"{s3.root}/{path}", b"x")
    folder, glimpsed = Folder(s3.root), listed.GlimpsedFolder(s3.root, None, most=7)
    assert [glimpsed.children(name) for name in ("", "a/")] == [folder.children(name) for name in ("", "a/")]
    assert len(list(glimpsed.listing())) == 7
    assert glimpsed.children("b/") == (folder.children("b/")[0][:2], [])
    assert pickle.loads(pickle.dumps(glimpsed)).children("b/") == folder.children("b/")


@pytest.fixture
def doubtful(tmp_path):
    """A table with groups, kept columns, numbered labels, and faults, beside one that is not read."""
    files = {f"img/{i:02d}.png": make.png(str(i % 14)) for i in range(18)}
    lines = [f"{i},{i % 14 % 2},g{i // 2},{i / 4}\n" for i in [*range(16), 3, 99]]
    tables = {"labels.csv": "".join(["id,label,group,mass\n", *lines]), "more.csv": "id,label\n0,1\n1,0\n"}
    (tmp_path / "classes.txt").write_text("cat\ndog\n")
    return make.write(tmp_path / "in", files | tables)


def test_a_table_that_workers_join_gives_the_local_dataset_and_warnings(doubtful, tmp_path, small_pieces, monkeypatch):
    options = {"labels": doubtful / "labels.csv", "classes": tmp_path / "classes.txt", "keep_columns": "mass"}
    options |= {"split": "train=0.6,test=0.4", "dedupe": True, "max_rejected": 0.5, "sample": 0.9}
    here = build(doubtful, tmp_path / "here", **options)

    def submit(*arguments):
        assert not joins  # by the launcher
        return run(*arguments)

    joins, init, run = [], join.JoinedTables.__init__, runners.run
    monkeypatch.setattr(
        join.JoinedTables, "__init__", lambda *args: joins.append(label_tables(args[2].labels)) or init(*args)
    )
    monkeypatch.setattr(runners, "run", submit)
    there = build(doubtful, tmp_path / "there", beam_options=CLUSTER, **options)
    assert {len(tables) for tables in joins} == {1}
    assert (there.status, there.fates, there.anomalies) == ("published", here.fates, here.anomalies)
    said = " ".join(anomaly.message for anomaly in there.anomalies)
    assert "No table has a row for 2" in said and "more.csv" in said
    assert there.fates["duplicate"] and shard_bytes(tmp_path / "there") == shard_bytes(tmp_path / "here")
    fates = ({key: (r["fate"], r["reason"]) for key, r in index(tmp_path / n).items()} for n in ("here", "there"))
    assert next(fates) == next(fates)
    one, other = (Manifest.read(str(version_folder(tmp_path / name))) for name in ("here", "there"))
    assert (one.recipe, one.features, ["cat", "dog"]) == (other.recipe, other.features, other.classes)
    assert one.reading == other.reading and one.reading["group_column"] == "group"
    assert not list((tmp_path / "there").rglob("*.bin"))


def test_an_error_in_the_table_comes_from_a_worker_in_the_same_words(doubtful, tmp_path, small_pieces):
    messages = []
    for flags in ([], CLUSTER):
        with pytest.raises(ShardwrightError, match="--label-column") as caught:
            build(doubtful, tmp_path / "out", labels=doubtful / "labels.csv", label_column="lable", beam_options=flags)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def launched(source, **options):
    return unopened.if_large(make.requested(source, **options))


def test_the_launcher_opens_only_a_small_source_or_one_that_it_can_refuse(doubtful, monkeypatch):
    assert launched(doubtful, labels=doubtful / "labels.csv") is None
    monkeypatch.setattr(unopened, "LAUNCHER_TABLE_BYTES", 100)
    assert launched(doubtful, labels=doubtful / "labels.csv").grouped
    assert launched(doubtful, labels=doubtful / "lables.csv") is None


def masks(root):
    labels = {
        f"masks/{i}.png": make.png(np.full((10, 12), i % 3, np.uint8) * np.eye(10, 12, dtype=np.uint8))
        for i in range(6)
    }
    return make.write(root, {f"images/{i}.png": make.png(str(i)) for i in range(6)} | labels)


def table(root):
    lines = "".join(f"{i}.png,a|b{i % 2},{i / 4}\n" for i in range(6))
    return make.write(root, {f"{i}.png": make.png(str(i)) for i in range(6)} | {"t.csv": f"file,label,mass\n{lines}"})


def shards(root):
    tars = {f"train-{i:03d}.tar": make.tarred(make.webdataset(make.noise(2, seed=i), [0, 1])) for i in range(5)}
    return make.write(root, tars)


def parquet_lists(root):
    columns = ({"image": make.image_column(make.noise(2, seed=i)), "labels": [["a"], ["a", "b"]]} for i in range(5))
    return make.write(root, {f"train-{i}.parquet": make.parquet(own) for i, own in enumerate(columns)})


@pytest.mark.rebuilds
@pytest.mark.parametrize(
    ("write", "options", "task"),
    [
        (masks, {}, "masks"),
        (table, {"labels": "t.csv", "multi_label": "|"}, "multi-label"),
        (table, {"labels": "t.csv", "target": "mass"}, "regression"),
        (shards, {}, "classes"),
        (parquet_lists, {}, "multi-label"),
        (lambda root: boxes.write(root, boxes.yolo()), {}, "boxes"),
        (lambda root: boxes.write(root, boxes.images() | {"a.json": boxes.coco()}), {}, "boxes"),
    ],
    ids=["masks", "several labels", "regression", "webdataset", "parquet", "yolo", "coco"],
)
def test_workers_open_a_source_of_any_task_and_format(tmp_path, small_pieces, monkeypatch, write, options, task):
    monkeypatch.chdir(source := write(tmp_path / "in"))
    assert launched(source, **options).task.name == task
    build(source, tmp_path / "here", **options)
    assert build(source, tmp_path / "there", beam_options=CLUSTER, **options).status == "published"
    assert shard_bytes(tmp_path / "there") == shard_bytes(tmp_path / "here")
    assert build(source, tmp_path / "there", beam_options=CLUSTER).status == "unchanged"


def test_a_worker_asks_the_questions_that_the_driver_would(tmp_path, small_pieces):
    source, asked = (
        make.write(tmp_path / "in", [f"{kind}/{i}.png" for kind in ("a", "b", "unsorted") for i in "12"]),
        [],
    )
    for flags in ([], CLUSTER):
        with pytest.raises(ShardwrightError) as caught:
            build(source, tmp_path / "out", beam_options=flags)
        asked.append(caught.value.questions)
    assert asked[0] == asked[1] and asked[0][0]["choices"][0]["flags"] == ["--exclude", "unsorted"]


def test_a_worker_that_finds_another_task_names_the_flag(tmp_path, small_pieces):
    lines = "".join(f'{{"file": "{i}.png", "labels": ["a", "b{i % 2}"]}}\n' for i in range(6))
    source = make.write(tmp_path / "in", {f"{i}.png": make.png(str(i)) for i in range(6)} | {"labels.jsonl": lines})
    options = {"labels": source / "labels.jsonl", "beam_options": CLUSTER}
    with pytest.raises(ShardwrightError, match="the task multi-label") as caught:
        build(source, tmp_path / "out", **options)
    assert caught.value.questions[0]["choices"][0]["flags"] == ["--format", "folders", "--multi-label", "|"]
    assert build(source, tmp_path / "out", multi_label="|", **options).status == "published"


def test_settings_that_were_changed_in_staging_are_not_loaded(tmp_path):
    (slot := late.Slot(str(tmp_path / "slot"))).fill(number=3 + 4j)
    assert pickle.loads(pickle.dumps(late.late(slot, "number"))).imag == 4
    with pytest.raises(BuildFailure, match="removed or damaged"):
        late.late(late.Slot(slot.path), "number").imag  # noqa: B018


@pytest.mark.slow
def test_a_pattern_in_a_flat_bucket_costs_the_launcher_no_whole_listing(s3, tmp_path, small_pieces, monkeypatch):  # noqa: F811
    paths = [*(f"train/{name}.{i}.png" for name in ("cat", "Cat", "dog") for i in range(9)), "test/1.png", "test/2.png"]
    source = upload(local := make.write(tmp_path / "in", paths), f"{s3.root}/in")
    here = build(local, tmp_path / "here", label_pattern=r"^(\D+)\.\d")
    asked, children = [], Folder.children
    with monkeypatch.context() as launcher:
        launcher.setattr(Folder, "children", lambda tree, folder: asked.append(folder) or children(tree, folder))
        launcher.setattr(runners, "run", lambda *_: False)
        assert build(source, tmp_path / "none", label_pattern=r"^(\D+)\.\d", beam_options=CLUSTER).status == "submitted"
    assert "train/" not in asked
    there = build(source, tmp_path / "there", label_pattern=r"^(\D+)\.\d", beam_options=CLUSTER)
    assert there.anomalies == here.anomalies and "No name in the test split" in str(there.anomalies)
    assert shard_bytes(tmp_path / "there") == shard_bytes(tmp_path / "here")


@pytest.mark.parametrize(
    ("table", "options", "grouped"),
    [
        ("id,label,group\n" + "1,cat,a\n" * 20_000, {}, True),
        ("My labels\nid;label;Group ID\n1;cat;a\n", {}, True),
        ('{"id": 1, "label": "cat", "group": "a"}\n' * 20_000, {}, True),
        ("id,label,mass\n1,group,2\n", {}, False),
        ("id,group\n1,cat\n", {}, False),
        ("id,group,mass\n1,cat,2\n", {"label_column": "group"}, False),
        ("id,label,group\n1,cat,a\n", {"group_column": "none"}, False),
        ("id,label,patient\n1,cat,a\n", {"group_column": "patient"}, True),
    ],
    ids=["long", "titled", "lines", "a class", "the label", "named as the label", "refused", "named"],
)
def test_a_launcher_tells_from_the_titles_whether_there_are_groups(tmp_path, monkeypatch, table, options, grouped):
    monkeypatch.setattr(unopened, "LAUNCHER_FILES", 0)
    monkeypatch.setattr(unopened, "LAUNCHER_TABLE_BYTES", 1000)
    root = make.write(tmp_path / "in", {"img/1.png": make.png("1"), "my.csv": table})
    assert launched(root, labels=root / "my.csv", **options).grouped == grouped


def test_groups_that_the_launcher_could_not_see_stop_a_deduplicated_split(tmp_path, small_pieces):
    files = {f"img/{i:02d}.png": make.png(str(i % 14)) for i in range(18)}
    lines = [f"img/{i:02d}.png,{'ab'[i % 2]},g{i // 2}\n" for i in range(18)]
    root = make.write(tmp_path / "in", files | {"metadata.csv": "".join(["file_name,label,group\n", *lines])})
    options = {"split": "train=0.6,test=0.4", "dedupe": True}
    with pytest.raises(ShardwrightError, match="Give --group-column NAME"):
        build(root, tmp_path / "there", beam_options=CLUSTER, **options)
    build(root, tmp_path / "there", beam_options=CLUSTER, group_column="group", **options)
    build(root, tmp_path / "here", **options)
    assert shard_bytes(tmp_path / "there") == shard_bytes(tmp_path / "here")
