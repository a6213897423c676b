"""SOURCE OUTPUT copy|SIDE: the work on each photo that Shardwright's checks and promises need, and little else.

Each photo is decoded, hashed and measured, with Shardwright's own arithmetic where stored values must still match. When
all have been seen, the payloads are checked against their hashes, shuffled into TFRecord shards, and flushed. Beam is
loaded once, as lean as Shardwright has it, while the pool already works. There is no graph, recognition, index, search
for copies, statistics or report, and a copied photo is not staged but read again.
"""

import multiprocessing
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numkong
import simplejpeg
import work
import xxhash

from shardwright.format import tfrecord
from shardwright.images.measures import content
from shardwright.images.measures.sharpness import sharpness

source, output, side = sys.argv[1:]
if side != "copy":
    import resize_pool

CHUNK, GRIDS, SHARDS = 128, 32, 8
LOAD_BEAM = "from shardwright.pipelines.running import runners; runners.trim_imports([]); runners.load_beam()"

Stored = tuple[str, int, str, int, int, bytes]  # key, label, and the file, offset, size and hash of the payload


def prepare(number: int, chunk: list[tuple[str, int]]) -> list[Stored]:
    stored, grids = [], []
    with open(staging := f"{output}/staging/{number}", "wb", buffering=2**20) as file:
        for key, label in chunk:
            payload = Path(path := f"{source}/{key}").read_bytes()
            digest, offset = xxhash.xxh3_128_digest(payload), 0
            whole = pixels = simplejpeg.decode_jpeg(payload, strict=False)
            if side != "copy":
                payload = resize_pool.encoded(pixels := resize_pool.resize(whole))
                path, digest, offset = staging, xxhash.xxh3_128_digest(payload), file.tell()
                file.write(payload)
            stored.append((key, label, path, offset, len(payload), digest))
            xxhash.xxh3_128_digest(pixels.data)
            for channel in pixels.reshape(-1, 3).T:
                numkong.moments(channel)
            sharpness(pixels[None])
            grids.append(content.grid(whole, None))
    for start in range(0, len(grids), GRIDS):
        content.of_grids(grids[start : start + GRIDS])
    return stored


def write(number: int, records: list[Stored]) -> None:
    with open(f"{output}/{number}.tfrecord", "wb", buffering=2**20) as shard:
        for key, label, path, offset, size, digest in records:
            descriptor = os.open(path, os.O_RDONLY)
            payload = os.pread(descriptor, size, offset)
            os.close(descriptor)
            assert xxhash.xxh3_128_digest(payload) == digest
            tail = tfrecord.example_tail(label, key.encode(), None)
            shard.writelines(tfrecord.frame(b"".join([tfrecord.example_head(size, len(tail)), payload, tail])))


def flush(number: int) -> None:
    with open(f"{output}/{number}.tfrecord", "rb") as shard:
        os.fsync(shard.fileno())


if __name__ == "__main__":
    os.makedirs(f"{output}/staging")
    photos = work.photos(source)
    chunks = [photos[start : start + CHUNK] for start in range(0, len(photos), CHUNK)]
    with multiprocessing.Pool(work.CORES) as pool:
        prepared = pool.starmap_async(prepare, enumerate(chunks), chunksize=1)
        subprocess.run([os.environ["BENCH_PYTHON"], "-c", LOAD_BEAM], check=True)
        records = [record for chunk in prepared.get() for record in chunk]
        random.Random(0).shuffle(records)
        written = [pool.apply_async(write, (number, records[number::SHARDS])) for number in range(SHARDS)]
        for number, shard in enumerate(written):  # while the pool writes the next ones
            shard.get()
            flush(number)
    shutil.rmtree(f"{output}/staging")
