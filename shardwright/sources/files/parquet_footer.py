"""The two facts in a Parquet footer that Arrow cannot safely be asked for.

Arrow overflows its stack on a deeply nested schema, and aborts the process when Python asks for a column's damaged
metadata. The footer is in Thrift's compact protocol, and the numbers of its fields are those of parquet.thrift.
Both functions raise ValueError for damage.
"""

from collections.abc import Iterator, Mapping
from typing import Any

_SCHEMA, _CHILDREN = 2, 5
_ROW_GROUPS, _COLUMNS, _METADATA, _STATISTICS, _NULL_COUNT = 4, 1, 3, 12, 3

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT, _UUID = range(1, 14)
_WIDTHS = {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8, _UUID: 16}  # in bytes, as an item of a list
_DEEPEST = 64  # Thrift's own limit

Wanted = Mapping[int, Any]  # by the number of each field to keep, the fields to keep within it


class _Thrift:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def _byte(self) -> int:
        if self._at >= len(self._data):
            raise ValueError("its footer ends too soon")
        self._at += 1
        return self._data[self._at - 1]

    def _unsigned(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            number |= ((byte := self._byte()) & 127) << shift
            if byte < 128:
                return number
        raise ValueError("its footer has too long a number")

    def _signed(self) -> int:
        number = self._unsigned()
        return (number >> 1) ^ -(number & 1)

    def fields(self, wanted: Wanted, depth: int = 0) -> Iterator[tuple[int, Any]]:
        """The wanted fields of a struct, each with its number."""
        number = 0
        while kind := (header := self._byte()) & 15:
            number = number + (header >> 4) if header >> 4 else self._signed()
            value = None if kind in (_TRUE, _FALSE) else self._value(kind, wanted.get(number), depth + 1)
            if number in wanted:
                yield number, value

    def _value(self, kind: int, wanted: Wanted | None, depth: int) -> Any:
        """A whole number, a list or a struct. Anything else is passed over, as are the items of an unwanted list."""
        if depth > _DEEPEST:
            raise ValueError("its footer is nested too deeply")
        if kind in (_I16, _I32, _I64):
            return self._signed()
        if kind == _STRUCT:
            return dict(self.fields(wanted or {}, depth))
        if kind in (_LIST, _SET):
            header = self._byte()
            count = self._count(header >> 4 if header >> 4 < 15 else self._unsigned())
            items = (self._value(header & 15, wanted, depth + 1) for _ in range(count))
            return [item for item in items if wanted is not None]
        if kind == _BINARY or kind in _WIDTHS:
            width = _WIDTHS.get(kind) or self._unsigned()
            self._at += width
            return None
        raise ValueError("its footer has a field of an unknown type")  # Parquet has no maps there

    def _count(self, count: int) -> int:
        if count > len(self._data) - self._at:
            raise ValueError("its footer ends too soon")
        return count


def _inside(value: Any, *steps: int) -> Any:
    """What lies down these fields of structs and places in lists, or None."""
    for step in steps:
        if isinstance(value, list):
            value = value[step] if step < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def _list(footer: bytes, number: int, wanted: Wanted) -> list[Any]:
    _, found = next(_Thrift(footer).fields({number: wanted}), (None, None))
    if not isinstance(found, list):
        raise ValueError("its footer lacks the schema or the row groups")
    return found


def schema_depth(footer: bytes) -> int:
    """The most groups that lie inside each other. The schema comes first, so little of the footer is read."""
    deepest, awaited = 0, list[int]()  # the children that each open group still lacks
    for element in _list(footer, _SCHEMA, {_CHILDREN: {}}):
        while awaited and not awaited[-1]:
            awaited.pop()
        if awaited:
            awaited[-1] -= 1
        if isinstance(children := _inside(element, _CHILDREN), int) and children > 0:
            awaited.append(children)
        deepest = max(deepest, len(awaited))
    return deepest


def null_counts(footer: bytes, column: int) -> list[int | None]:
    """Of one column in each row group. None where the writer did not count."""
    groups = _list(footer, _ROW_GROUPS, {_COLUMNS: {_METADATA: {_STATISTICS: {_NULL_COUNT: {}}}}})
    return [_inside(group, _COLUMNS, column, _METADATA, _STATISTICS, _NULL_COUNT) for group in groups]
