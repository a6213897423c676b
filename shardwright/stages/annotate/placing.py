"""Putting each annotation on its prepared image. It reads no image, so an edited annotation decodes none.

The features that result are the row's attachment. It goes to a staging file, and Write puts it at the record's end.
The previous version's shards are the cache: an attachment is reused while its description and its image's geometry
are the same.
"""

import uuid
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from shardwright import storage
from shardwright.errors import brief
from shardwright.format import hashing, rows, tfrecord
from shardwright.format.findings import OF_ANNOTATIONS
from shardwright.images.reject import Unreadable
from shardwright.planning.grouping import look_up
from shardwright.sources.base import Unread
from shardwright.stages.annotate import descriptions
from shardwright.stages.prepare.staging import STAGING_BYTES, Preparer
from shardwright.stages.run.previous import Previous

_GEOMETRY = ("source_height", "source_width", "orientation")
NEEDED = ("key", "annotation", "file", "at", *_GEOMETRY)  # to annotate a row
WANTED = (*NEEDED, "fate", "deferred", "chunk")
CHANGED = ("key", "fate", "reason", "split", "numbered")
_FOUND = pa.schema([*rows.ANNOTATED, *rows.ATTACHED, rows.ROW.field("numbered")])
_MATCHED = pa.schema([*map(rows.ROW.field, WANTED), *_FOUND, ("origin", pa.int64())])
_RESULT = pa.schema([*map(rows.ROW.field, ("key", "fate", "reason")), *_FOUND, ("origin", pa.int64())])


def wanted(partition: pa.Table, preparer: Preparer) -> pa.Table:
    """A deferred image has its previous pixels, and Defer gives it the annotation of those."""
    assert preparer.annotator is not None
    current = rows.in_play(partition) & ~rows.mask(partition["deferred"])
    table, method = rows.only(partition.select(WANTED), current), preparer.annotator.method
    stamps = [
        xxhash.xxh3_128_digest(b"%s%r%s" % (method, geometry, descriptions.identity(annotation)))
        for annotation, *geometry in zip(*(table[name].to_pylist() for name in ("annotation", *_GEOMETRY)), strict=True)
    ]
    return rows.put(table, annotation_stamp=pa.array(stamps, rows.HASH))


def stamp_hash(table: pa.Table) -> hashing.Hashes:
    return hashing.of_digests(table["annotation_stamp"])


def can_reuse(previous: Previous) -> bool:
    manifest = previous.manifest()
    return manifest is not None and bool(manifest.annotations) and previous.reuses_payloads


def index_files(_: object, previous: Previous) -> list[str]:
    manifest = previous.manifest()
    return [storage.join(str(previous.folder), name) for name in manifest.index] if manifest else []


def read_known(path: str) -> pa.Table:
    """The attachments in an index file's shard. Reuse reports a file that cannot be read."""
    located = ("key", "label", "features", "store", "store_offset", "payload_size")
    table = rows.read_parquet(path, [*located, "numbered", *rows.ANNOTATED.names], rows.ANNOTATED_INDEX)
    return rows.conform(with_places(table.filter(table["store"].is_valid())), _FOUND)


def with_places(table: pa.Table) -> pa.Table:
    """Rows of an index with the columns of `rows.ATTACHED`. They mean nothing for a row without a record."""
    columns = (column.to_pylist() for column in (table["label"].fill_null(-1), table["key"], table["features"]))
    tails = [len(tfrecord.example_tail(label, key.encode(), kept)) for label, key, kept in zip(*columns, strict=True)]
    offsets = rows.array(table["store_offset"], 0) + rows.array(table["payload_size"], 0) + np.array(tails, np.int64)
    return rows.put(table, attached_store=table["store"], attached_offset=offsets, attached_labels=table["labels"])


def match(wanted: pa.Table | None, known: pa.Table | None) -> pa.Table:
    """The wanted rows, with the columns of the attachment that each can reuse, if any."""
    table = _MATCHED.empty_table() if wanted is None else rows.conform(wanted, _MATCHED)
    found = look_up(table["annotation_stamp"], _FOUND.empty_table() if known is None else known, "annotation_stamp")
    return rows.put(table, **{name: found[name] for name in _FOUND.names if name != "annotation_stamp"})


def reused(matched: pa.Table) -> pa.Table:
    return rows.conform(matched.filter(matched["attached_store"].is_valid()), _RESULT)


def not_reused(matched: pa.Table) -> pa.Table:
    return matched.filter(matched["attached_store"].is_null()).select([*WANTED, "annotation_stamp", "origin"])


def annotate_chunk(table: pa.Table, preparer: Preparer) -> pa.Table:
    """Reads, places and stages these rows' annotations."""
    source, annotator, output = preparer.source, preparer.annotator, preparer.output
    assert source is not None and annotator is not None
    table = table.sort_by([("file", "ascending"), ("at", "ascending"), ("key", "ascending")])
    annotations = source.annotations(descriptions.fetch(table["annotation"].to_pylist(), output))
    results: list[dict[str, Any]] = []
    store, held = "", bytearray()

    def flush() -> None:
        if held and not output.dry_run:
            storage.write(storage.join(output.root, store), bytes(held), durable=False)
        held.clear()

    for row, annotation in zip(table.to_pylist(), annotations, strict=True):
        try:
            if isinstance(annotation, Unread):
                results.append(row | {"fate": annotation.fate, "reason": brief(annotation.reason)})
                continue
            columns, attachment = annotator.columns(annotation, row)
        except Unreadable as error:
            results.append(row | {"fate": "rejected", "reason": brief(str(error))})
            continue
        store = store if held else storage.join(output.staging, f"{uuid.uuid4().hex}.bin")
        where = {"attached_store": store, "attached_offset": len(held), "attached_size": len(attachment)}
        results.append(row | columns | where | {"attached_hash": xxhash.xxh3_128_digest(attachment)})
        held += attachment
        if len(held) >= STAGING_BYTES:
            flush()
    flush()
    return pa.Table.from_pylist(results, _RESULT)


def attach(partition: pa.Table, results: pa.Table | None) -> pa.Table:
    """The rows with the columns of `rows.ANNOTATED` and `rows.ATTACHED`."""
    found = look_up(partition["key"], _RESULT.empty_table() if results is None else results, "key")
    table = rows.put(partition, **{name: found[name] for name in _FOUND.names if name != "numbered"})
    table = rows.put_where(table, found["class_names"].is_valid(), numbered=found["numbered"])
    table = rows.put_where(table, found["fate"].is_valid(), fate=found["fate"], reason=found["reason"], split=None)
    # An input that was left out for a fault of its annotation has that fault as its reason.
    faulty = pc.match_substring_regex(table["reason"], f"^({'|'.join(OF_ANNOTATIONS)}): ")
    alone = pa.ListArray.from_arrays(np.arange(len(table) + 1, dtype=np.int32), table["reason"].combine_chunks())
    return rows.put_where(table, faulty, faults=alone)
