"""How much a source may claim, and how it is cut up."""

from collections.abc import Iterator, Sequence

MAX_IMAGE_BYTES = 2**30  # one file, archive member, record or array
MAX_PICKLE_BYTES = 2**30  # a pickle is loaded whole
MAX_TEXT_BYTES = 2**26  # a file of class names or a description
MAX_BOXES_BYTES = 2**24  # the file of one image's boxes, which takes tens of times as much once it is parsed
MAX_TABLE_BYTES = 2**31  # a label table
MAX_FOOTER_BYTES = 2**28  # a Parquet file's metadata
MAX_SCHEMA_DEPTH = 100  # of Parquet's groups. A struct takes one, and a list two
# Every number up to the highest becomes a class. So this is the highest in an annotation, unless a list names it.
MAX_UNNAMED_CLASS = 2**16 - 1

BLOCK_BYTES = 2**24  # read at a time
CHUNK_FILES = 128
CHUNK_FILE_BYTES = 2**25  # about a second of decoding, so that workers finish at about the same time
CHUNK_ARRAYS = 16_384
GZIP_PIECES = 2
PART_FILES = 16 * CHUNK_FILES

# File systems keep time in ticks, of up to 2 s. A file read within a tick of its last change can change again
# under the same stamp.
CLOCK_TICK = 2.0


def rows_per_chunk(row_bytes: float) -> int:
    """How many rows make a chunk: many small images or few large ones, so that chunks are about equal work."""
    return max(1, min(CHUNK_ARRAYS, int(BLOCK_BYTES // max(row_bytes, 1))))


def file_chunks(sizes: Sequence[int | None], seekable: bool) -> Iterator[slice]:
    """Cut a list of files into chunks of about equal work. Files in a stream that cannot seek stay one chunk."""
    start = held = 0
    for end, size in enumerate(sizes, 1):
        held += size or 0
        if end == len(sizes) or (seekable and (end - start == CHUNK_FILES or held >= CHUNK_FILE_BYTES)):
            yield slice(start, end)
            start, held = end, 0


def too_large(size: int) -> str:
    return f"over the size limit: {size:,} bytes, and the limit is {MAX_IMAGE_BYTES:,}"
