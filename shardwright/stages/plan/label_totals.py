"""The sums over the classes and arrays of the records, which a manifest needs."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.errors import ShardwrightError
from shardwright.format import digests, lists, rows
from shardwright.format.feature import Feature, kinds_of
from shardwright.planning.grouping import total_by


class _Form(NamedTuple):
    key: str  # of an image whose array has it
    dtype: str
    shape: tuple[int | None, ...]
    largest: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.key} has {self.dtype} with {len(self.shape)} {'axis' if len(self.shape) == 1 else 'axes'}"


_SUMS = pa.schema([*map(rows.ROW.field, ("split", "label")), ("records", pa.int64()), ("amounts", pa.int64())])


def _summed(table: pa.Table) -> pa.Table:
    return rows.conform(total_by(table, ["split", "label"], records="sum", amounts="sum"), _SUMS)


@dataclass
class LabelTotals:
    sums: pa.Table = field(default_factory=_SUMS.empty_table)  # the records that have a class, and its amount in them
    most: int = 0  # objects or pixels in one image
    arrays: dict[str, _Form] = field(default_factory=dict)

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        names = digests.present(table, ("key", "split", "copies", "labels", "class_amounts", "array_forms"))
        written = rows.only(table.select(names), rows.array(table["copies"]) > 0)
        labels, owners = lists.entries(written["labels"])
        amounts = rows.array(lists.entries(written["class_amounts"])[0]) * rows.mask(labels.is_valid())
        copies = rows.array(written["copies"]).astype(np.int64)[owners]
        each = rows.make(
            _SUMS, split=written["split"].take(owners), label=labels, records=copies, amounts=copies * amounts
        )
        totals = cls(_summed(each.drop_null()), int(np.bincount(owners, amounts).max(initial=0)))
        if "array_forms" in names:
            totals._add_arrays(written)
        return totals

    def by_label(self, split: str, column: str, classes: int) -> list[int]:
        """The `records` or the `amounts` of each class in one split."""
        sums, counts = self.sums.filter(pc.equal(self.sums["split"], split)), np.zeros(classes, np.int64)
        counts[rows.array(sums["label"])] = rows.array(sums[column])
        return list(counts.tolist())

    def _add_arrays(self, written: pa.Table) -> None:
        forms = written["array_forms"].combine_chunks()
        distinct = pa.table({"form": forms.flatten(), "key": written["key"].take(pc.list_parent_indices(forms))})
        for row in total_by(distinct, ["form"], key="min").to_pylist():
            name, dtype, shape = row["form"].rsplit(" ", 2)
            sides = tuple(int(side) for side in shape.split(",") if side)
            self._add_array(name, _Form(row["key"], dtype, sides, sides))

    def add(self, other: "LabelTotals") -> None:
        self.sums = _summed(pa.concat_tables([self.sums, other.sums]))
        self.most = max(self.most, other.most)
        for name, form in other.arrays.items():
            self._add_array(name, form)

    def _add_array(self, name: str, form: _Form) -> None:
        mine = self.arrays.get(name, form)
        if (mine.dtype, len(mine.shape)) != (form.dtype, len(form.shape)):
            raise ShardwrightError(
                f"The arrays of {name!r} differ: {mine}, but {form}. Save them with one dtype and one number of axes; "
                "their lengths may vary."
            )
        shape = tuple(a if a == b else None for a, b in zip(mine.shape, form.shape, strict=True))
        self.arrays[name] = _Form(
            min(mine.key, form.key), form.dtype, shape, tuple(map(max, mine.largest, form.largest))
        )

    def largest(self, features: dict[str, Feature]) -> dict[str, tuple[int, ...]]:
        shapes = {kind.name: shape for kind in kinds_of(features) if (shape := kind.largest(self.most))}
        return shapes | {name: form.largest for name, form in sorted(self.arrays.items())}

    def array_features(self) -> dict[str, Feature]:
        return {name: Feature(kind="array", dtype=f.dtype, shape=f.shape) for name, f in sorted(self.arrays.items())}
