"""The order of a new dataset's classes, and when the splits' sizes get a warning."""

import pyarrow as pa
import pytest

from shardwright.options.plan import BalanceOptions
from shardwright.planning import classes
from shardwright.planning.splits import Shares


def decided(counts, **rules):
    rows = [
        {"class_name": name, "split": split, "numbered": False, "count": n, "leading": n}
        for name, split, n in counts
        if n
    ]
    return classes.decide(pa.Table.from_pylist(rows), classes.ClassRules(**rules), BalanceOptions())


@pytest.mark.parametrize("order", ["-10 -2 0 +1 3 none", "-1.5 -0.25 0.5", "type-2 type-10"])
def test_negative_numbers_sort_as_numbers(order):
    assert decided([(name, "train", 1) for name in sorted(order.split())]).names == order.split()


def test_earlier_ids_stay():
    assert decided([("-1", "train", 1), ("1", "train", 1)], previous=("1", "-1")).names == ["1", "-1"]


@pytest.mark.parametrize(
    ("asked", "sizes", "warns"),
    [
        ((0.8, 0.2), [(2, 0)] * 38 + [(4, 1)] * 4 + [(4, 0)], True),
        ((0.8, 0.2), [(960, 40)], True),
        ((0.8, 0.1, 0.1), [(397, 53, 50), (400, 49, 51)], False),
        ((0.8, 0.2), [(6, 1)], False),
    ],
)
def test_only_a_split_that_is_far_from_its_share_warns(asked, sizes, warns):
    splits = ("train", "test", "validation")[: len(asked)]
    counts = [(f"c{c}", split, n) for c, size in enumerate(sizes) for split, n in zip(splits, size, strict=True)]
    warnings = decided(counts, shares=Shares(splits, asked, 0)).warnings
    assert [warning.kind for warning in warnings] == ["split"] * warns
    assert all("train 96.0%, test 4.0%" in warning.message for warning in warnings)
