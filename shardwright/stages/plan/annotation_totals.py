"""The sums over annotated rows that a manifest needs."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.errors import ShardwrightError
from shardwright.format import rows
from shardwright.format.feature import Feature
from shardwright.planning import class_sets
from shardwright.planning.grouping import total_by


class _Form(NamedTuple):
    key: str  # of an image whose array has it
    dtype: str
    shape: tuple[int | None, ...]
    largest: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.key} has {self.dtype} with {len(self.shape)} {'axis' if len(self.shape) == 1 else 'axes'}"


@dataclass
class AnnotationTotals:
    records: Counter[tuple[str, int]] = field(default_factory=Counter)  # by split and label, as is the next
    amounts: Counter[tuple[str, int]] = field(default_factory=Counter)
    arrays: dict[str, _Form] = field(default_factory=dict)
    most: int = 0  # objects or pixels in one image

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        if not rows.is_annotated(table):
            return cls()
        totals = cls(*class_sets.tally(table))
        written = table.select(["key", "array_forms", "class_amounts"]).filter(rows.array(table["copies"]) > 0)
        amounts, owners = class_sets.members(written, "class_amounts")
        totals.most = int(np.bincount(owners, rows.array(amounts)).max(initial=0))
        forms = written["array_forms"].combine_chunks()
        distinct = pa.table({"form": forms.flatten(), "key": written["key"].take(pc.list_parent_indices(forms))})
        for row in total_by(distinct, ["form"], key="min").to_pylist():
            name, dtype, shape = row["form"].rsplit(" ", 2)
            sides = tuple(int(side) for side in shape.split(",") if side)
            totals._add_array(name, _Form(row["key"], dtype, sides, sides))
        return totals

    def add(self, other: "AnnotationTotals") -> None:
        self.records.update(other.records)
        self.amounts.update(other.amounts)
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
        boxes = {name: (self.most, 4) for name, feature in features.items() if feature.kind == "boxes"}
        return {**boxes, **{name: form.largest for name, form in sorted(self.arrays.items())}}

    def array_features(self) -> dict[str, Feature]:
        return {name: Feature(kind="array", dtype=f.dtype, shape=f.shape) for name, f in sorted(self.arrays.items())}
