"""SOURCE OUTPUT copy|SIDE: the work that any design of a build has, with Shardwright's checks and promises.

Each photo is decoded, hashed and measured, and its payload waits until all have been seen. Then the payloads go into
shuffled TFRecord shards, which are flushed. Beam is loaded once, as lean as Shardwright has it, while the pool already
works. There is no graph, recognition, index, search for copies, statistics or report.
"""

import multiprocessing
import os
import random
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import google_crc32c
import numkong
import simplejpeg
import work
import xxhash

from shardwright.images.measures import content
from shardwright.images.measures.sharpness import sharpness

source, output, side = sys.argv[1:]
if side != "copy":
    import resize_pool

CHUNK, GRIDS, SHARDS = 128, 32, 8
LOAD_BEAM = "from shardwright.pipelines.running import runners; runners.trim_imports([]); runners.load_beam()"

Staged = tuple[str, int, str, int, int]  # key, label, and the file, offset and size of the payload


def prepare(number: int, chunk: list[tuple[str, int]]) -> list[Staged]:
    staged, grids = [], []
    with open(path := f"{output}/staging/{number}", "wb") as file:
        for key, label in chunk:
            payload = Path(source, key).read_bytes()
            xxhash.xxh3_128_digest(payload)
            whole = stored = simplejpeg.decode_jpeg(payload, strict=False)
            if side != "copy":
                payload = resize_pool.encoded(stored := resize_pool.resize(whole))
            xxhash.xxh3_128_digest(stored.data)
            for channel in stored.reshape(-1, 3).T:
                numkong.moments(channel)
            sharpness(stored[None])
            grids.append(content.grid(whole, None))
            staged.append((key, label, path, file.tell(), len(payload)))
            file.write(payload)
    for start in range(0, len(grids), GRIDS):
        content.of_grids(grids[start : start + GRIDS])
    return staged


def checked(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def write(number: int, records: list[Staged]) -> None:
    files = {path: os.open(path, os.O_RDONLY) for path in {record[2] for record in records}}
    with open(f"{output}/{number}.tfrecord", "wb", buffering=2**20) as shard:
        for key, label, path, offset, size in records:
            example = work.example(key, label, os.pread(files[path], size, offset))
            shard.writelines([checked(struct.pack("<Q", len(example))), checked(example)])
        shard.flush()
        os.fsync(shard.fileno())
    for descriptor in files.values():
        os.close(descriptor)


if __name__ == "__main__":
    os.makedirs(f"{output}/staging")
    photos = work.photos(source)
    chunks = [photos[start : start + CHUNK] for start in range(0, len(photos), CHUNK)]
    with multiprocessing.Pool(work.CORES) as pool:
        prepared = pool.starmap_async(prepare, enumerate(chunks), chunksize=1)
        subprocess.run([os.environ["BENCH_PYTHON"], "-c", LOAD_BEAM], check=True)
        records = [record for chunk in prepared.get() for record in chunk]
        random.Random(0).shuffle(records)
        pool.starmap(write, enumerate(records[number::SHARDS] for number in range(SHARDS)), chunksize=1)
    shutil.rmtree(f"{output}/staging")
