"""A pandas DataFrame as `labels=`. It is saved as Parquet, so that workers read it like any other table."""

import sys
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright import storage
from shardwright.options.labels import entries


def _is_frame(value: object) -> bool:
    pandas = sys.modules.get("pandas")  # whoever has a DataFrame has imported it
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def has_frames(labels: object) -> bool:
    return any(_is_frame(table) for _, table in entries(labels))


def _column(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # paths, or numbers among words
        return pa.array([None if gap else str(value) for value, gap in zip(series, series.isna(), strict=True)])


def _parquet(frame: Any) -> bytes:
    frame = frame.to_frame("label" if frame.name is None else frame.name) if frame.ndim == 1 else frame
    # An index holds data if it has a name or text. Otherwise it only numbers the rows.
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    elif frame.index.name is None and frame.index.dtype.kind == "O" and frame.index.nlevels == 1:
        frame = frame.reset_index(names="key", allow_duplicates=True)
    stream = pa.BufferOutputStream()
    pq.write_table(pa.table([_column(series) for _, series in frame.items()], list(map(str, frame.columns))), stream)
    return bytes(stream.getvalue())


def as_files(labels: object, folder: str | None) -> list[object]:
    """The entries of `labels=`, with each DataFrame saved under `folder`. Without one, they are only named."""
    listed = []
    for number, (split, table) in enumerate(entries(labels), 1):
        if _is_frame(table):
            path = storage.join(folder or "/", "DataFrame" if number == 1 else f"DataFrame-{number}")
            if folder:
                storage.write(path, _parquet(table))
            table = path
        listed.append(table if split is None else f"{split}={table}")
    return listed
