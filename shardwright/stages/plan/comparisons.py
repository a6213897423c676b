"""What comparing the pixels of two images gave, kept so that a rebuild need not prepare dropped images again.

An answer follows from its question alone, so any run's files serve any other, and deleting them costs only time.
"""

import functools
import uuid
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from shardwright import storage
from shardwright.format import releases, rows
from shardwright.stages.run.output import Output

# Raise this with any change that alters what a comparison gives.
_REVISION = 1
_SCHEMA = pa.schema([("question", pa.uint64()), ("answer", pa.bool_())])  # null where the pixels cannot tell


def _folder(output: Output) -> str:
    return storage.join(output.root, releases.COMPARISONS, f"{output.preparation}-{_REVISION}")


@functools.lru_cache(maxsize=1)
def _read(output: Output) -> pa.Table:
    """Once in each process and run."""
    tables = [_SCHEMA.empty_table()]
    for entry in storage.children(_folder(output))[0]:
        try:
            tables.append(rows.read_parquet(entry.path, _SCHEMA))
        except (FileNotFoundError, ValueError):
            continue  # its pairs are compared again
    return pa.concat_tables(tables)


def known(questions: Sequence[int], output: Output) -> dict[int, bool | None]:
    table = _read(output)
    found = table.filter(pc.is_in(table["question"], pa.array(questions, pa.uint64())))
    return dict(zip(found["question"].to_pylist(), found["answer"].to_pylist(), strict=True))


def keep(answers: dict[int, bool | None], output: Output) -> None:
    if answers and not output.dry_run:
        table = rows.make(_SCHEMA, question=list(answers), answer=list(answers.values()))
        rows.write_parquet(storage.join(_folder(output), f"{uuid.uuid4().hex}.parquet"), table, durable=False)
