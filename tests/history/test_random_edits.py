"""Seeded nights of random edits. After each, the rebuild is held against --no-reuse and a model of the source."""

import random

import pytest

from shardwright import Dataset
from support.builds import build, index, picture, save
from support.history import move, placed, rebuild, run, run_json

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


class Source:
    """A folder, and the model of it: `looks` names each key's pixels, with None for an unreadable file."""

    def __init__(self, root, chance):
        self.root, self.chance, self.looks, self.made = root, chance, {}, 0
        for name in CLASSES[:5] * 8:
            self.write(self.new_key(name))

    def new_key(self, name=None, group=None):
        self.made += 1
        return f"{name or self.chance.choice(CLASSES)}/{group or f'g{self.chance.randrange(40)}'}-{self.made}.png"

    def write(self, key, look=None):
        self.made += 1
        self.looks[key] = look or f"look {self.made}"
        save(self.root / key, picture(self.looks[key]))

    def edit(self):
        key, other = self.chance.sample(sorted(self.looks), 2)
        path = self.root / key
        match self.chance.choice(["add", "add", "edit", "delete", "move", "rename", "copy", "swap", "touch", "break"]):
            case "add":
                self.write(self.new_key())
            case "edit":
                self.write(key)
            case "delete":
                path.unlink()
                del self.looks[key]
            case ("move" | "rename") as how:
                new = self.new_key(key[:3] if how == "rename" else None, key[4:].partition("-")[0])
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


def nights(tmp_path, recipe, seed, count):
    chance = random.Random(f"{recipe} {seed}")
    source, output = Source(tmp_path / "photos", chance), tmp_path / "dataset"
    options = {**RECIPES[recipe], "encoding": "raw", "accept": "rejected,shrink,schema"}
    build(source.root, output, **options)
    for _ in range(count):
        old, old_looks, old_rows, old_records = Dataset.open(output), dict(source.looks), index(output), placed(output)
        for _ in range(chance.randint(1, 12)):
            source.edit()
        options |= chance.choice([{}, {}, {"seed": chance.randrange(9)}, {"shards": chance.randint(1, 3)}])
        result = rebuild(source.root, output, **options)
        classes, rows, records, looks = Dataset.open(output).classes, index(output), placed(output), source.looks

        assert classes[: len(old.classes)] == old.classes
        assert rows.keys() == looks.keys()
        assert {key for key in rows if rows[key]["fate"] == "rejected"} == {key for key in looks if not looks[key]}
        assert len(records) == sum(row["copies"] or 0 for row in rows.values()) == result.written
        for key, record in records.items():
            assert record["data"] == picture(looks[key.partition("//")[0]]).tobytes()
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
            for key in changed & records.keys() - old_looks.keys():  # a new name for a known picture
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


@pytest.mark.parametrize("recipe", ["plain", "split", "all"])
def test_a_few_nights(tmp_path, recipe):
    nights(tmp_path, recipe, seed=0, count=2)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
def test_many_nights(tmp_path, recipe):
    nights(tmp_path, recipe, seed=1, count=10)
