"""Reading one TFRecord file back with tfx-bsl's decoder, as a check that is independent of our own writer."""

import gzip
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import simplejpeg
import xxhash
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl import sketches
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

from shardwright import storage
from shardwright.format import rows, tfrecord
from shardwright.format.example import parse_example
from shardwright.images.decoding import kinds
from shardwright.labels.soundness import amounts
from shardwright.validation.records.target import RecordFile
from shardwright.validation.report.model import RecordFormat
from shardwright.validation.statistics.distribution import binned
from shardwright.validation.statistics.summary import EXAMPLES, Attached, ImageRow, Summary, aggregate
from shardwright.validation.statistics.survey import SAMPLED_CLASSES

FEATURES = {"data": "BYTES", "label": "INT", "key": "BYTES"}

_BATCH_RECORDS = 4096
_BATCH_BYTES = 1 << 24
_MAX_RECORD = 2**31 - 1  # protobuf's limit
_LABELS = 1 << 17  # counted exactly, up to this many different ones
_SIZES = 1024
_SHOWN_PIXELS = 50_000_000  # a larger image is not decoded for the report
_KEYS = 1 << 14  # the distinct count is within about 1%
_SIGNATURES = {"jpeg": b"\xff\xd8\xff", "png": b"\x89PNG\r\n\x1a\n"}
_PNG_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}


class _Record(NamedTuple):
    offset: int
    content: bytes
    label: int = -1  # this and the key are known once it is decoded
    key: bytes = b""


def _decoder() -> Any:
    """Each batch needs a new decoder, because one that has failed once keeps failing."""
    schema = schema_pb2.Schema(feature=[{"name": name, "type": kind} for name, kind in FEATURES.items()])
    return ExamplesToRecordBatchDecoder(schema.SerializeToString())


def scan(file: RecordFile, expected: RecordFormat) -> tuple[Summary, pa.Table | None]:
    """The file's summary, and a table of `key` and `file` with a row for each record that has a key."""
    return _Scan(file, expected).run()


class _Scan:
    def __init__(self, file: RecordFile, expected: RecordFormat) -> None:
        self._file, self._expected = file, expected
        self._summary = Summary()
        self._keys: list[pa.Array] = []
        self._bins: list[pa.Table] = []
        self._read = 0
        self._shown: Counter[int] = Counter()  # images seen, by label

    def run(self) -> tuple[Summary, pa.Table | None]:
        file, summary = self._file, self._summary
        if storage.stat(file.path) is None:
            self._fault("count", None, "is missing")
            return summary, None
        batch: list[_Record] = []
        size = 0
        for record in self._records():
            batch.append(record)
            size += len(record.content)
            if len(batch) >= _BATCH_RECORDS or size >= _BATCH_BYTES:
                self._decode(batch)
                batch, size = [], 0
        self._decode(batch)
        if file.records not in (None, self._read):
            self._fault("count", None, f"holds {self._read:,} records, and the manifest says {file.records:,}")
        if self._bins:
            summary.aggregates["bins"] = aggregate(self._bins)
        keys = rows.put(pa.table({"key": pa.chunked_array(self._keys)}), file=file.path) if self._keys else None
        return summary, keys

    def _fault(self, kind: str, offset: int | None, problem: str) -> None:
        """Counts a fault. Its example has no image, and holds the place and the problem as its key."""
        self._summary.counts[kind] += 1
        if self._summary.counts[kind] <= EXAMPLES:
            where = self._file.path if offset is None else f"{self._file.path}: the record at byte {offset}"
            self._summary.keep(kind, EXAMPLES, [((self._file.path, offset or 0), [ImageRow(f"{where} {problem}")])])

    def _records(self) -> Iterator[_Record]:
        with storage.open_read(self._file.path) as stored:
            head = stored.read(tfrecord.HEADER)
            stored.seek(0)
            # The length of a record of 559,903 bytes looks like gzip's magic number, so rule out a valid header.
            zipped = head.startswith(b"\x1f\x8b\x08") and head != tfrecord._header(int.from_bytes(head[:8], "little"))
            stream = cast(BinaryIO, gzip.open(stored)) if zipped else stored  # noqa: SIM115
            while True:
                start = stream.tell()
                try:
                    for offset, content in tfrecord.read_records(stream, _MAX_RECORD):
                        self._read += 1
                        yield _Record(start + offset, content)
                except tfrecord.CorruptRecord as error:
                    at = start + error.offset
                    if error.problem == "fails its CRC":  # its length was sound, so the next record can be found
                        self._fault("corrupt", at, error.problem)
                        self._read += 1
                        continue
                    lost = ", which ends the reading of this file" if at else ": is this a TFRecord file?"
                    self._fault("corrupt", at, error.problem + lost)
                except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                    self._fault("corrupt", None, f"is damaged gzip: {error}")
                return

    def _decode(self, batch: list[_Record]) -> None:
        if not batch:
            return
        try:
            decoded = _decoder().DecodeBatch([record.content for record in batch])
        except RuntimeError as error:  # one bad record fails the whole batch, so bisect to find it
            if len(batch) > 1:
                self._decode(batch[: len(batch) // 2])
                self._decode(batch[len(batch) // 2 :])
            elif "wrong type" in str(error):
                self._fault(
                    "missing_feature", batch[0].offset, "has a feature of another type than bytes, int64, bytes"
                )
            else:
                self._fault("corrupt", batch[0].offset, "is no tf.train.Example")
            return
        self._examine(batch, decoded)

    def _sketch(self, name: str, kind: Any, size: int, values: pa.Array) -> None:
        topic, held = (name, self._file.split), self._summary.sketches
        if topic not in held:
            held[topic] = kind(size)
        held[topic].AddValues(values)

    def _examine(self, batch: list[_Record], decoded: pa.RecordBatch) -> None:
        split, counts = self._file.split, self._summary.counts
        counts["records", split] += len(batch)
        single = {name: rows.array(pc.list_value_length(decoded[name]), 0) == 1 for name in FEATURES}
        data, labels, keys = (decoded[name].filter(single[name]).flatten() for name in FEATURES)
        for name in FEATURES:
            counts["missing", split, name] += int((~single[name]).sum())
        for at in np.flatnonzero(~np.all(list(single.values()), axis=0)):
            lacking = " or ".join(name for name in FEATURES if not single[name][at])
            self._fault("missing_feature", batch[at].offset, f"has no single value for {lacking}")

        self._keys.append(keys)
        self._sketch("keys", sketches.KmvSketch, _KEYS, keys)
        self._sketch("labels", sketches.MisraGriesSketch, _LABELS, labels.cast(pa.string()))
        label_of = np.full(len(batch), -1)
        label_of[single["label"]] = rows.array(labels)
        if (classes := self._expected.classes) is not None:
            for at in np.flatnonzero((label_of < -1) | (label_of >= len(classes))):
                self._fault("label_range", batch[at].offset, f"has label {label_of[at]}")
        if len(data):
            key_of = dict(zip(np.flatnonzero(single["key"]).tolist(), keys.to_pylist(), strict=True))
            having = np.flatnonzero(single["data"]).tolist()
            records = [batch[at]._replace(label=int(label_of[at]), key=key_of.get(at, b"")) for at in having]
            self._payloads(data, records)

    def _payloads(self, data: pa.Array, records: list[_Record]) -> None:
        expected, summary = self._expected, self._summary
        sizes = rows.array(pc.binary_length(data))
        self._bins.append(binned(pa.repeat(self._file.split, len(data)), {"payload_bytes": sizes.astype(np.float64)}))
        encoded = expected.encoding not in ("raw", "unknown")
        if expected.encoding == "unknown":  # let the majority decide, since raw pixels may start with any bytes
            signed = sum(pc.sum(pc.starts_with(data, signature)).as_py() for signature in _SIGNATURES.values())
            encoded = 2 * signed > len(data)
        summary.counts["encoded" if encoded else "raw"] += len(data)
        if not encoded and expected.raw_size is None:
            self._sketch("sizes", sketches.MisraGriesSketch, _SIZES, pa.array(sizes).cast(pa.string()))
            # The usual size is known only once all files are read, so keep the extremes: any wrong size is among them.
            order = np.argsort(sizes, kind="stable").tolist()
            for topic, sign, some in (("smallest", 1, order[:EXAMPLES]), ("largest", -1, order[::-1][:EXAMPLES])):
                found = ((int(sizes[at]), self._file.path, records[at].offset) for at in some)
                summary.keep(topic, EXAMPLES, (((sign * size, path, offset), []) for size, path, offset in found))
        for record, payload in zip(records, data, strict=True):
            self._payload(record, payload.as_py(), encoded)

    def _payload(self, record: _Record, payload: bytes, encoded: bool) -> None:
        """Checks a record's image and annotations, and keeps it for the gallery if that wants it."""
        expected = self._expected
        shape, problem = expected.shape, None
        if encoded:
            shape, problem = _check_encoded(payload, expected)
        elif expected.raw_size not in (None, len(payload)):
            problem = f"has {len(payload):,} bytes of data, not {expected.raw_size:,}"
        if problem:
            self._fault("payload_size", record.offset, problem)
            return
        present = self._annotations(record, shape)
        if present is None or None in shape or (shape[0] or 0) * (shape[1] or 0) > _SHOWN_PIXELS:
            return
        if shown := list(filter(self._wants, present or [record.label])):
            image = self._image(record, payload, shape, encoded)
            for label in shown:
                self._summary.keep(("class", label), EXAMPLES, [((record.offset, self._file.path), [image])])

    def _annotations(self, record: _Record, shape: Any) -> Counter[int] | None:
        """Checks and counts them. Gives the amount of each class, or None if they are not sound."""
        expected, split, classes = self._expected, self._file.split, len(self._expected.classes or ())
        if not expected.annotations:
            return Counter()
        try:
            found = amounts(parse_example(record.content), expected.annotations, classes, shape[:2])
        except ValueError as error:
            self._fault("annotation", record.offset, str(error))
            return None
        self._summary.counts.update({("having", split, label): 1 for label in found})
        self._summary.counts.update({("amount", split, label): amount for label, amount in found.items()})
        return found

    def _image(self, record: _Record, payload: bytes, shape: Any, encoded: bool) -> ImageRow:
        """Where the payload lies in the file. All that follows it in the record serves as its attachment."""
        start = record.content.find(payload)
        tail = record.content[start + len(payload) :]
        path, at = self._file.path, record.offset + tfrecord.HEADER + start
        attached = Attached(path, at + len(payload), len(tail), xxhash.xxh3_128_digest(tail))
        key = record.key.decode(errors="backslashreplace")
        image = ImageRow(key, self._file.split, None, None, path, at, len(payload), xxhash.xxh3_128_digest(payload))
        height, width, channels = shape
        image = image._replace(height=height, width=width, channels=channels, dtype=self._expected.dtype)
        return image._replace(label=record.label, encoding="original" if encoded else "raw", attached=attached)

    def _wants(self, label: int) -> bool:
        """Whether the gallery wants another image of this label. It shows the first few of the lowest labels."""
        if not -1 <= label < SAMPLED_CLASSES:
            return False
        self._shown[label] += 1
        return self._shown[label] <= EXAMPLES


def _check_encoded(payload: bytes, expected: RecordFormat) -> tuple[Any, str | None]:
    """The shape in an image's header, and what is wrong with it."""
    kind = next((kind for kind, signature in _SIGNATURES.items() if payload.startswith(signature)), None)
    if kind is None or expected.encoding not in (kind, "original", "unknown"):
        wanted = expected.encoding.upper() if expected.encoding in _SIGNATURES else "JPEG or PNG"
        return None, f"holds no {wanted} file"
    if kinds.ends_early(payload, kind.upper()):
        return None, f"holds a {kind.upper()} file that is cut off"
    try:
        if kind == "jpeg":
            height, width, colours, _ = simplejpeg.decode_jpeg_header(payload, strict=False)
            channels = 1 if colours == "Gray" else 3
        else:
            width, height, _, colour_type = struct.unpack_from(">IIBB", payload, 16)
            channels = _PNG_CHANNELS.get(colour_type, 3)
    except (ValueError, struct.error):
        return None, f"holds a {kind.upper()} file with a damaged header"
    # A decoder can convert to any number of channels, so only the sides can be wrong.
    if expected.shape[0] not in (None, height) or expected.shape[1] not in (None, width):
        wanted = f"{expected.shape[0] or 'any'}×{expected.shape[1] or 'any'}"
        return None, f"holds an image of {height}×{width}, not {wanted}"
    return (height, width, expected.shape[2] or channels), None
