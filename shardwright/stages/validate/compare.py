"""Reading the earlier rows that validation compares a build's images with. An unchanged build reads none."""

from collections.abc import Iterator

import pyarrow as pa

from shardwright.format import indexes, rows
from shardwright.history import rollbacks
from shardwright.planning.draft import Draft
from shardwright.stages.run.previous import Previous
from shardwright.validation.statistics import comparison
from shardwright.validation.statistics.comparison import Terms


def _terms(draft: Draft, previous: Previous) -> Terms:
    parent = previous.manifest()
    assert parent is not None
    return Terms.of(parent, draft.manifest)


def new_images(partition: pa.Table, draft: Draft, previous: Previous) -> Iterator[pa.Table]:
    if not draft.unchanged:
        yield rows.put(comparison.images(partition, _terms(draft, previous)), origin=partition["partition"][0].as_py())


def index_files(_: object, draft: Draft, previous: Previous) -> list[str]:
    return [] if draft.unchanged else previous.index_files()


def old_images(path: str, draft: Draft, previous: Previous) -> Iterator[pa.Table]:
    try:
        table = indexes.read(path, comparison.COLUMNS)
    except (FileNotFoundError, ValueError):
        return  # Reuse refuses a damaged index, unless the user starts afresh
    yield comparison.images(table, _terms(draft, previous))


def abandoned_images(_: object, draft: Draft, previous: Previous) -> Iterator[pa.Table]:
    return (rollbacks.read_images(previous.root, name) for name in draft.manifest.rollbacks if not draft.unchanged)
