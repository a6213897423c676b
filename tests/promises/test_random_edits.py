"""Seeded nights of random edits. After each, the rebuild is held against --no-reuse and a model of the source."""

import random

import pytest

from shardwright import Dataset
from support import keeping
from support.builds import build, index, noise, save
from support.history import move, placed, rebuild, run, run_json

pytestmark = pytest.mark.rebuilds

SPLIT = {"split": "train=0.6,validation=0.2,test=0.2"}
GROUPS = {"group_by": r"/g(\d+)-"}
RECIPES = {
    "plain": {},
    "split": SPLIT,
    "all": {**SPLIT, **GROUPS, "balance": "undersample", "dedupe": True},
    "groups": {**SPLIT, **GROUPS},
    "dedupe": {**SPLIT, "dedupe": True},
    "undersample": {"balance": "undersample"},
    "oversample": {**SPLIT, "balance": "oversample"},
    "classes": {**SPLIT, "split_by": "class"},
    "limits": {**SPLIT, "min_per_class": 3, "max_per_class": 4},
}
CLASSES = ["cat", "dog", "emu", "fox", "gnu", "ant", "bee"]
EDITS = [
    "add",
    "add",
    "edit",
    "delete",
    "delete",
    "restore",
    "restore",
    "move",
    "rename",
    "copy",
    "swap",
    "touch",
    "break",
]


def group(key):
    return key[4:].partition("-")[0]


class Source:
    """A folder, and the model of it: `looks` names each key's pixels, with None for an unreadable file."""

    def __init__(self, root, chance):
        self.root, self.chance, self.looks, self.made = root, chance, {}, 0
        self.deleted = {}
        for name in CLASSES[:5] * 8:
            self.write(self.new_key(name))

    def new_key(self, name=None, group=None):
        self.made += 1
        return f"{name or self.chance.choice(CLASSES)}/{group or f'g{self.chance.randrange(40)}'}-{self.made}.png"

    def write(self, key, look=None):
        self.made += 1
        self.looks[key] = look or f"look {self.made}"
        save(self.root / key, noise(self.looks[key]))

    def edit(self):
        key, other = self.chance.sample(sorted(self.looks), 2)
        path = self.root / key
        match self.chance.choice(EDITS):
            case "add":
                self.write(self.new_key())
            case "edit":
                self.write(key)
            case "delete":
                path.unlink()
                if look := self.looks.pop(key):
                    self.deleted[key] = look
            case "restore" if self.deleted:
                old = self.chance.choice(sorted(self.deleted))
                renamed = self.new_key(old[:3], group(old))
                self.write(self.chance.choice([old, renamed]), self.deleted.pop(old))
            case ("move" | "rename") as how:
                new = self.new_key(key[:3] if how == "rename" else None, group(key))
                move(self.root, key, new)
                self.looks[new] = self.looks.pop(key)
            case "copy":
                self.write(self.new_key(self.chance.choice([key[:3], None])), self.looks[key])
            case "swap":
                first, second = self.looks[key], self.looks[other]
                self.write(key, second)
                self.write(other, first)
            case "touch":
                path.touch()
            case "break":
                path.write_bytes(path.read_bytes()[:60])
                self.looks[key] = None


class Memory:
    """Every (key, look, split) that a version has had, oldest first, and the splits that follow from them."""

    def __init__(self, options):
        self.options, self.seen = options, []

    def note(self, rows, looks):
        for key, row in rows.items():
            if row["split"]:
                assert row["split"] in (self.allowed(key, looks[key], rows, looks) or {row["split"]}), key
        self.seen += [(key, looks[key], row["split"]) for key, row in rows.items() if row["split"]]

    def allowed(self, key, look, rows, looks):
        if self.options.get("split_by") == "class":
            return {split for k, _, split in self.seen if k[:3] == key[:3]}
        own = {split for k, known, split in self.seen if (k, known) == (key, look)}
        by_content = {split for _, known, split in self.seen if known == look}
        by_key = {split for k, _, split in self.seen if k == key}
        if own or by_content or by_key or "group_by" not in self.options:
            return own or by_content or by_key
        by_group = {split for k, _, split in self.seen if group(k) == group(key)}
        known = {known for _, known, _ in self.seen}
        joined = {rows[k]["split"] for k in rows if k != key and group(k) == group(key) and looks[k] in known}
        return by_group and by_group | joined


def half_synced_night(source, output, options, memory):
    """Publishes with new images in place of some, which then come back. Gives the looks of the current version."""
    chance, looks, before = source.chance, source.looks, dict(source.looks)
    away = chance.sample([key for key in sorted(looks) if looks[key]], 8)
    for key in away:
        (source.root / key).unlink()
        del looks[key]
        source.write(source.new_key(key[:3]))
    assert build(source.root, output, **options).status == "published"
    memory.note(index(output), looks)
    current = dict(looks)
    if chance.random() < 0.4:
        run("rollback", output)
        current = before
    if chance.random() < 0.5:
        run("prune", output, "--keep", 1, "--older-than", 0)
    for key in away:
        source.write(key, before[key])
    return current


def nights(tmp_path, recipe, seed, count, keep_shards=False):
    chance = random.Random(f"{recipe} {seed}")
    source, output = Source(tmp_path / "photos", chance), tmp_path / "dataset"
    options = {**RECIPES[recipe], "encoding": "raw", "accept": "rejected,shrink,schema,label_change,rollback"}
    options |= {"keep_shards": True, "shards": 12} if keep_shards else {}  # small ones, so that some outlast a night
    build(source.root, output, **options)
    kept = 0
    memory = Memory(options)
    memory.note(index(output), source.looks)
    for _ in range(count):
        old_looks = half_synced_night(source, output, options, memory)
        old, old_rows, old_records = Dataset.open(output), index(output), placed(output)
        for _ in range(chance.randint(1, 12)):
            source.edit()
        options |= chance.choice([{}, {}, {"seed": chance.randrange(9)}, {"shards": chance.randint(1, 3)}])
        options |= {"shards": 12} if keep_shards else {}
        result = (keeping.rebuild if keep_shards else rebuild)(source.root, output, **options)
        kept += result.kept_shards or 0
        classes, rows, records, looks = Dataset.open(output).classes, index(output), placed(output), source.looks

        memory.note(rows, looks)
        assert classes[: len(old.classes)] == old.classes
        assert rows.keys() == looks.keys()
        assert {key for key in rows if rows[key]["fate"] == "rejected"} == {key for key in looks if not looks[key]}
        assert len(records) == sum(row["copies"] or 0 for row in rows.values()) == result.written
        for key, record in records.items():
            assert record["data"] == noise(looks[key.partition("//")[0]]).tobytes()
            assert classes[record["label"]] == key[:3]

        stored = {old_looks[key] for key in old_records if "//" not in key}
        changed = {key for key in looks if old_looks.get(key) != looks[key] or key not in old_looks}
        fresh = {key for key in changed if looks[key] not in stored}
        wanted_back = {key for key in records if key in looks and key not in old_records and key not in changed}
        unseen = {looks[key] for key in fresh if key in records}
        assert len(unseen) <= result.decoded <= len(fresh | wanted_back) + sum(not look for look in looks.values())

        for key in records.keys() & old_records.keys() - changed:
            assert records[key]["split"] == old_records[key]["split"]
        if recipe != "classes":
            for key in changed & records.keys() - old_looks.keys():  # a new name for a known image
                homes = {old_rows[k]["split"] for k in old_looks if old_looks[k] == looks[key]} - {None}
                assert records[key]["split"] in homes or not homes or "group_by" in options

        if result.status == "published":
            found = run_json("diff", output)
            gone = {row["key"] for row in found["removed"]} | {row["from"] for row in found["renamed"]}
            come = {row["key"] for row in found["added"] + found["renamed"]}
            assert gone ^ come == {key for key in records.keys() ^ old_records.keys() if "//" not in key}
        if chance.random() < 0.5:
            run("prune", output, "--keep", 1, "--older-than", 0)
        again = build(source.root, output, **options)
        assert (again.status, again.decoded) == ("unchanged", 0)
    assert bool(kept) == keep_shards


@pytest.mark.parametrize(
    "recipe", [*(pytest.param(name, marks=pytest.mark.slow) for name in ("plain", "split")), "all"]
)
def test_a_few_nights(tmp_path, recipe):
    nights(tmp_path, recipe, seed=0, count=2)


@pytest.mark.slow
def test_a_few_nights_that_keep_shards(tmp_path):
    nights(tmp_path, "oversample", seed=0, count=2, keep_shards=True)


@pytest.mark.slow
@pytest.mark.parametrize("keep_shards", [False, True], ids=["default", "keep-shards"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_many_nights(tmp_path, recipe, keep_shards):
    nights(tmp_path, recipe, seed=1, count=10, keep_shards=keep_shards)
