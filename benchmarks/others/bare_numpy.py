"""SOURCE OUTPUT: unpacks IDX files, hashes and sums each image, shuffles, and writes TFRecords with their checksums."""

import os
import struct
import sys

import google_crc32c
import numpy as np
import work
import xxhash

source, output = sys.argv[1:]
PIXELS, DIGITS = 784, 8
BLOCK = 2048  # records at a time, which stay in the processor's cache


def each_row(array: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(array).view(f"V{array.shape[1]}").ravel().tolist()


def checksums(contents: list[bytes]) -> np.ndarray:
    """TFRecord's masked CRC-32C of each, as rows of four bytes."""
    crcs = np.fromiter(map(google_crc32c.value, contents), np.uint32, len(contents))
    return ((crcs >> 15 | crcs << 17) + 0xA282EAD8).astype("<u4").view(np.uint8).reshape(-1, 4)


def framed(split: str, rows: np.ndarray, images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A record in each row. The keys are equally long, so all records are one template with three fields filled in."""
    example = work.example(f"{split}:{'#' * DIGITS}", 127, b"\xff" * PIXELS)
    length = struct.pack("<Q", len(example))
    template = length + checksums([length]).tobytes() + example + bytes(4)
    pixels_at, key_at = template.index(b"\xff" * PIXELS), template.index(b"#" * DIGITS)
    records = np.tile(np.frombuffer(template, np.uint8), (len(rows), 1))
    records[:, pixels_at : pixels_at + PIXELS] = images
    records[:, template.index(127, pixels_at)] = labels
    records[:, key_at : key_at + DIGITS] = rows[:, None] // 10 ** np.arange(DIGITS)[::-1] % 10 + ord("0")
    records[:, -4:] = checksums(each_row(records[:, 12:-4]))
    return records


def write(split: str) -> None:
    images = np.frombuffer(work.unpacked(source, f"{split}-images-idx3-ubyte"), np.uint8, offset=16).reshape(-1, PIXELS)
    labels = np.frombuffer(work.unpacked(source, f"{split}-labels-idx1-ubyte"), np.uint8, offset=8)
    order = np.random.default_rng(0).permutation(len(labels))
    with open(f"{output}/{split}.tfrecord", "wb") as shard, open(f"{output}/{split}.index", "wb") as index:
        for rows in np.split(order, range(BLOCK, len(order), BLOCK)):
            block = images[rows]
            index.write(b"".join(map(xxhash.xxh3_128_digest, each_row(block))))
            index.write(block.sum(axis=1, dtype=np.uint32))
            index.write(np.square(block, dtype=np.uint16).sum(axis=1, dtype=np.uint32))
            shard.write(framed(split, rows, block, labels[rows]))


os.mkdir(output)
write("train")
write("t10k")
