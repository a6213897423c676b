"""The cut-offs of --sample, found without gathering a class."""

import numpy as np
import pyarrow as pa
import pytest

from shardwright import ShardwrightError
from shardwright.format import rows
from shardwright.stages.scan import sample

SIZES = {"large": 40_000, "middle": 700, "three": 3, "one": 1}


def decided(tables, share):
    counts = sample.merge_counts(map(sample.count, tables))
    contenders = pa.concat_tables(sample.contenders(table, counts, share, 7) for table in tables)
    return sample.decide(contenders, share), contenders


@pytest.fixture(scope="module")
def tables():
    names = np.repeat(list(SIZES), list(SIZES.values()))
    table = rows.make(rows.SELECTED, key=np.arange(len(names)).astype(str), **rows.one_class(pa.array(names)))
    return [table.take(np.arange(first, len(table), 3)) for first in range(3)]


@pytest.mark.parametrize("share", [0.00001, 0.1, 0.5, 1.0])
def test_the_cut_offs_are_those_of_sorting_each_class_and_few_hashes_meet(tables, share):
    found, contenders = decided(tables, share)
    strata, hashes = sample.tickets(pa.concat_tables(tables), 7)
    for stratum, highest in zip(np.unique(strata), found.hashes, strict=True):
        own = np.sort(hashes[strata == stratum])
        assert highest == own[max(1, int(len(own) * share + 0.5)) - 1]
    assert len(contenders) < 12 * sum(size**0.5 for size in SIZES.values())


def test_keys_that_do_not_hash_evenly_are_refused_and_never_sampled_wrongly():
    with pytest.raises(ShardwrightError, match="do not hash evenly"):
        decided([rows.make(rows.SELECTED, key=["same"] * 40_000)], 0.0001)
