"""Writing a shard: its payloads are gathered by ranged reads, checked, framed and streamed out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.format import releases, rows, tfrecord
from shardwright.format.manifest import Shard
from shardwright.planning.grouping import firsts, look_up
from shardwright.planning.order import Layout
from shardwright.sources.base import Source
from shardwright.stages import memory, pieces, reading
from shardwright.stages.prepare import stage
from shardwright.stages.run import Run

WINDOW_BYTES = 32 * 2**20  # payloads that a worker holds at a time
BLOCK_BYTES = 2**18  # and that it frames at a time, which stay in the processor's cache


@dataclass(frozen=True)
class Written:
    """Files that one attempt finished. Only these are published, never what a listing shows."""

    index: str | None
    split: str = ""
    shard: Shard | None = None
    decoded: int = 0
    memory: str | None = None
    remembered: int = 0  # its rows


def _spans(records: pa.Table, size: int) -> Iterator[slice]:
    """Consecutive records with about `size` bytes of payload."""
    starts = np.unique(np.cumsum(rows.array(records["payload_size"])) // size, return_index=True)[1].tolist()
    return map(slice, starts, [*starts[1:], len(records)])


def _tails(records: pa.Table) -> list[bytes]:
    numbered = pc.binary_join_element_wise(records["key"], records["copy"].cast(pa.string()), "//")
    keys = pc.if_else(pc.equal(records["copy"], 1), records["key"], numbered).cast(pa.binary())
    columns = (rows.array(column).tolist() for column in (records["label"], keys, records["features"]))
    return list(map(tfrecord.example_tail, *columns))


class _Payloads:
    """The payloads of a shard's records. One that is damaged is prepared again from the source."""

    def __init__(self, source: Source | None, run: Run) -> None:
        self._source, self._run = source, run
        self.decoded = 0

    def windows(self, records: pa.Table) -> Iterator[tuple[pa.Table, list[bytes]]]:
        for span in _spans(records, WINDOW_BYTES):
            part = records[span]
            payloads, damaged = self._fetch(part)
            if damaged.any() and self._source:
                again = restore(firsts(part.filter(damaged), "key"), self._source, self._run)
                self.decoded += len(again)
                found = look_up(part["key"], again, "key")
                part = rows.put_where(part, damaged, store=found["store"], store_offset=found["store_offset"])
                payloads, damaged = self._fetch(part)
            if damaged.any():
                raise BuildFailure(f"A staging file under {self._run.folder} was removed or damaged. Build again.")
            yield part, payloads

    def _fetch(self, records: pa.Table) -> tuple[list[bytes], NDArray[np.bool_]]:
        paths = rows.array(pc.binary_join_element_wise(self._run.output, records["store"], "/")).tolist()
        starts, sizes = (rows.array(records[name]).tolist() for name in ("store_offset", "payload_size"))
        payloads = storage.read_ranges(list(zip(paths, starts, sizes, strict=True)))
        hashes = pa.array(map(xxhash.xxh3_128_digest, payloads), rows.HASH, size=len(payloads))
        return payloads, rows.array(pc.not_equal(hashes, records["payload_hash"]))


def restore(table: pa.Table, source: Source, run: Run) -> pa.Table:
    """Prepares these inputs again, and says where their payloads lie now."""
    with run.guard():
        again = pa.concat_tables(stage(*reading.read(rows.put(table, payload_hash=None), source), run))
        found = look_up(table["key"], again, "key")
        changed = ~rows.mask(pc.equal(found["payload_hash"], table["payload_hash"]))
        if changed.any():
            raise BuildFailure(
                f"{table['key'][int(changed.argmax())]} has no stored payload, and no longer gives the one that was "
                "planned: it changed during the build, or --transform is not deterministic. Build again; if that "
                "fails too, add --no-reuse."
            )
    return rows.put(table, store=found["store"], store_offset=found["store_offset"])


def _blocks(records: pa.Table, payloads: _Payloads) -> Iterator[tuple[bytes, list[int], list[int]]]:
    """Framed records a block at a time, with the length of each and the place of its payload in it."""
    for part, window in payloads.windows(records):
        tails = _tails(part)
        for span in _spans(part, BLOCK_BYTES):
            heads = list(map(tfrecord.example_head, map(len, window[span]), map(len, tails[span])))
            examples = list(map(b"".join, zip(heads, window[span], tails[span], strict=True)))
            lengths = [len(example) + tfrecord.HEADER + tfrecord.FOOTER for example in examples]
            yield tfrecord.frame_all(examples), lengths, [tfrecord.HEADER + len(head) for head in heads]


def write_shard(planned: pa.Table, layout: Layout, source: Source | None, run: Run) -> list[Written]:
    """Writes the shard and its offsets, and an index file for each of its pieces."""
    split = planned["split"][0].as_py()
    stem = layout.stem(split, planned["position"][0].as_py())
    name, offsets_name = f"{split}/{stem}.tfrecord", f"offsets/{stem}.offsets"
    store = storage.join(releases.VERSIONS, run.id, name)
    payloads, checksum = _Payloads(source, run), xxhash.xxh3_128()
    count, size, indexes, piece_count = 0, 0, [], pieces.count(planned)
    with (
        run.guard(),
        storage.create(storage.join(run.version_folder, offsets_name)) as offsets,
        storage.create(storage.join(run.version_folder, name)) as file,
    ):
        for number, records in enumerate(pieces.in_order(planned, run)):
            lengths, heads = [size], list[int]()
            for block, block_lengths, block_heads in _blocks(records, payloads):
                lengths += block_lengths
                heads += block_heads
                checksum.update(block)
                file.write(block)
            starts = np.cumsum(lengths)[:-1]
            offsets.write(starts.astype("<u8").tobytes())
            count, size = count + len(records), sum(lengths)

            records = rows.put(records, shard=name, offset=starts, store=store, store_offset=starts + heads)
            first_copies = rows.only(records, pc.equal(records["copy"], 1))
            ending = f"-{number:05d}-of-{piece_count:05d}" if piece_count > 1 else ""
            indexes.append(_write_index(first_copies, run.version_folder, stem + ending))
        offsets.write(size.to_bytes(8, "little"))
    shard = Shard(file=name, count=count, bytes=size, checksum=checksum.hexdigest(), offsets=offsets_name)
    return [Written(indexes[0], split, shard, payloads.decoded), *map(Written, indexes[1:])]


def write_other_rows(table: pa.Table, status: str, run: Run) -> Written | None:
    """The index of one partition's inputs that are in no shard: for a blocked run, all of them."""
    if status not in ("published", "blocked"):
        return None
    stem = f"rows-{table['part'][0].as_py():05d}"
    if status == "published":
        table = table.filter(pc.equal(table["copies"], 0))
    folder = run.version_folder if status == "published" else run.folder
    return Written(_write_index(rows.put(table, store=None, store_offset=None).sort_by("key"), folder, stem))


def write_memory(table: pa.Table, status: str, run: Run) -> Written | None:
    return Written(None, memory=memory.write(table, run), remembered=len(table)) if status == "published" else None


def _write_index(table: pa.Table, folder: str, stem: str) -> str | None:
    if not len(table):
        return None
    name = f"index/{stem}.parquet"
    rows.write_parquet(storage.join(folder, name), rows.conform(reading.for_later_runs(table), rows.INDEX))
    return name
