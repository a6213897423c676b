"""The user's own code that the other tools and the bare pools share: listing inputs, and Pillow's resize."""

import gzip
import io
import multiprocessing
import os
import pickle
from collections.abc import Callable
from pathlib import Path

CORES = int(os.environ["BENCH_CORES"])


def photos(source: str) -> list[tuple[str, int]]:
    """Key and label."""
    folders = sorted(Path(source).iterdir())
    return [(f"{folder.name}/{name}", label) for label, folder in enumerate(folders) for name in os.listdir(folder)]


def resized(path: str, side: int, draft: bool = False) -> bytes:
    from PIL import Image, ImageOps

    image, buffer = Image.open(path), io.BytesIO()
    if draft:
        image.draft("RGB", (2 * side, 2 * side))
    ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC).save(buffer, "JPEG", quality=95)
    return buffer.getvalue()


def photo(path: str, side: str) -> bytes:
    """The file as it is for the side `copy`, and otherwise resized."""
    return Path(path).read_bytes() if side == "copy" else resized(path, int(side))


def _write_chunk(convert: Callable[[str], bytes], source: str, chunk: list[tuple[str, int]], path: str) -> None:
    with open(path, "wb") as file:
        for key, label in chunk:
            pickle.dump((key, label, convert(f"{source}/{key}")), file)


def in_pool(convert: Callable[[str], bytes], source: str, output: str) -> None:
    """Converts every file. The workers write a file for each chunk, so no image passes between processes."""
    files, count = photos(source), 25 * CORES
    os.mkdir(output)
    chunks = [(convert, source, files[number::count], f"{output}/{number}.pickle") for number in range(count)]
    with multiprocessing.Pool(CORES) as pool:
        pool.starmap(_write_chunk, chunks, chunksize=1)


def unpacked(source: str, name: str) -> bytes:
    (path,) = Path(source).glob(f"{name}*")
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def idx(source: str, split: str) -> list[tuple[str, int, bytes]]:
    """Key, label and pixels."""
    images, labels = (
        unpacked(source, f"{split}-images-idx3-ubyte")[16:],
        unpacked(source, f"{split}-labels-idx1-ubyte")[8:],
    )
    return [(f"{split}:{row}", label, images[784 * row : 784 * (row + 1)]) for row, label in enumerate(labels)]


def _field(number: int, content: bytes) -> bytes:
    length, prefix = len(content), bytearray([number << 3 | 2])
    while length > 127:
        prefix.append(length & 127 | 128)
        length >>= 7
    return bytes([*prefix, length]) + content


def example(key: str, label: int, data: bytes) -> bytes:
    """A tf.train.Example with a label below 128, written directly to spare every worker TensorFlow's import."""
    features = {b"data": (1, data), b"label": (3, bytes([label])), b"key": (1, key.encode())}
    entries = (_field(1, name) + _field(2, _field(kind, _field(1, value))) for name, (kind, value) in features.items())
    return _field(1, b"".join(_field(1, entry) for entry in entries))


def tensorflow_example(key: str, label: int, data: bytes) -> bytes:
    """The same, as people usually write it."""
    import tensorflow as tf

    features = {
        "data": tf.train.Feature(bytes_list=tf.train.BytesList(value=[data])),
        "label": tf.train.Feature(int64_list=tf.train.Int64List(value=[label])),
        "key": tf.train.Feature(bytes_list=tf.train.BytesList(value=[key.encode()])),
    }
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def beam_options():
    """Beam's in-process engine, which needs no download, with a process a core."""
    import grpc._server
    from apache_beam.options.pipeline_options import PipelineOptions

    # It would listen for its workers on every interface.
    listen = grpc._server._Server.add_insecure_port
    grpc._server._Server.add_insecure_port = lambda server, address: listen(
        server, address.replace("[::]", "localhost")
    )
    mode = "multi_processing" if CORES > 1 else "in_memory"
    return PipelineOptions([], runner="FnApiRunner", direct_num_workers=CORES, direct_running_mode=mode)
