"""A list of splits, read as one."""

import dataclasses
import pickle

import numpy as np
import pytest

from shardwright import Dataset, ShardwrightError
from shardwright.dataset import unwrap
from shardwright.reader.records import Records
from shardwright.reader.scaling import splits_for
from support.builds import build, class_folders
from support.reader import batches, joined, numbered, publish


@pytest.fixture(scope="module")
def folds(tmp_path_factory):
    root = tmp_path_factory.mktemp("folds")
    source = class_folders(root / "in", {"cat": 12, "dog": 12})
    build(source, root / "out", split="fold1=0.25,fold2=0.25,fold3=0.25,test=0.25", encoding="png")
    return Dataset.open(root / "out", 1)


def test_splits_lie_end_to_end_in_the_order_given(folds):
    records = Records.of(unwrap(folds), ["fold3", "Fold1"])
    assert records.files == folds.files("fold3") + folds.files("fold1") == folds.files(["fold3", "fold1"])
    assert folds.steps(["fold3", "fold1"], 5) == -(-records.count // 5)
    assert folds.class_counts(["fold1", "fold2", "fold3", "test"]) == [12, 12]
    assert records.count == folds.counts["fold3"] + folds.counts["fold1"]


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ([], "a name or a list of names"),
        ({"fold1", "fold2"}, "a name or a list of names"),
        ([1, 2], "a name or a list of names"),
        (["fold1", "FOLD1"], "twice"),
        (["fold1", "fold9"], "no split 'fold9'"),
    ],
)
def test_mistakes_are_refused_in_plain_words(folds, split, message):
    with pytest.raises(ShardwrightError, match=message):
        Records.of(unwrap(folds), split)


FOLDS = ["fold1", "fold2", "fold3"]
SHUFFLED = {"shuffle": True, "epochs": 1}


def unit(data, split):
    """By key, the images in [0, 1]."""
    return {record["key"].encode(): record["data"] / 255 for record in data.records(split)}


def figures(data, split):
    images = np.array([*unit(data, split).values()])
    return images.mean((0, 1, 2)), images.std((0, 1, 2))


@pytest.mark.parametrize(
    ("split", "options", "by"),
    [
        (["fold3", "fold1"], SHUFFLED, ["fold1", "fold3"]),
        ("fold2", {}, ["fold1", "fold3"]),
        ("test", {}, FOLDS),
    ],
)
def test_folds_are_read_once_each_and_scaled_without_the_one_that_is_evaluated(folds, split, options, by):
    found = batches(folds, split=split, batch_size=5, scale="dataset", as_dict=True, **options)
    keys, images, (mean, std) = joined(found), unit(folds, split), figures(folds, by)
    assert sorted(keys) == sorted(images)
    np.testing.assert_allclose(joined(found, "data"), [(images[key] - mean) / std for key in keys], atol=1e-4)


def test_the_figures_of_any_splits_can_be_had(folds):
    assert (folds.mean, folds.std) == (None, None)  # those are a train split's
    np.testing.assert_allclose(folds.scaling(["Fold2", "test"]), figures(folds, ["fold2", "test"]))


def with_splits(data, names):
    version = unwrap(data)
    splits = {name: version.split("test").model_copy() for name in names}
    return dataclasses.replace(version, manifest=version.manifest.model_copy(update={"splits": splits}))


@pytest.mark.parametrize(
    ("names", "read", "by"),
    [(FOLDS, FOLDS, FOLDS), (["train", *FOLDS], "fold1", ["train"]), (["validation", "test"], "test", ["validation"])],
)
def test_what_is_evaluated_gives_no_figures(folds, names, read, by):
    assert splits_for(with_splits(folds, names), read, trains=False) == by


def test_folds_that_do_not_show_what_is_trained_on_are_refused(folds):
    with pytest.raises(ShardwrightError, match=r"\.scaling\(\['fold2'\]\)"):
        batches(folds, split="fold2", batch_size=5, scale="dataset", **SHUFFLED)
    for names, read in (("ab", "a"), ("abcd", ["a", "b"])):
        with pytest.raises(ShardwrightError, match="cannot tell which"):
            splits_for(with_splits(folds, names), read, trains=False)


@pytest.mark.parametrize("remainder", ["keep", "pad"])
@pytest.mark.parametrize(
    ("sampled", "read"), [("test", "fold1"), (["fold1", "fold2"], ["fold2", "fold1"]), ("fold1", ["fold1", "fold2"])]
)
def test_a_samplers_numbers_are_refused_by_the_records_of_other_splits(folds, sampled, read, remainder):
    batch = next(iter(folds.sampler(sampled, batch_size=2, remainder=remainder)))
    batch = pickle.loads(pickle.dumps(batch))  # as on its way to a loader's worker
    for take in (folds.records(read).__getitems__, lambda numbers: folds.records(read)[numbers[0]]):
        with pytest.raises(ShardwrightError, match="the same split"):
            take(batch)
    assert [r["key"] for r in folds.records(sampled).__getitems__(batch)] == [
        r["key"] for r in folds.records(sampled)[:2]
    ]


def test_a_sampler_goes_with_any_spelling_of_its_split_but_not_with_a_version_of_another_length(folds, tmp_path):
    (number,) = next(iter(folds.sampler(["Testing"], batch_size=1)))
    assert folds.records("test")[number]["key"] == folds.records("test")[0]["key"]
    shorter, longer = (publish(tmp_path / str(count), numbered(count)) for count in (2, 3))
    with pytest.raises(ShardwrightError, match=r"train \(2 records\).*train \(3 records\)"):
        longer.records().__getitems__(next(iter(shorter.sampler(batch_size=1))))
