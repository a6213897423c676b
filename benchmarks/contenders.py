"""The other tools and the bare limits: how each is run, and how its output is read."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import harness
import outputs
from environments import python_of
from harness import CORES, HERE, Contender

# The limits run as Shardwright's workers do. With glibc's defaults, page faults double the time of a bare resize.
_TUNED = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26), "OPENBLAS_NUM_THREADS": "1"}
_BARE_BUILD = _TUNED | {"PYTHONPATH": f"{HERE / 'others'}:{HERE.parent}", "BENCH_PYTHON": sys.executable}


class Other(NamedTuple):
    title: str
    environment: str | None  # None is Shardwright's own, so that a limit has the same libraries
    script: str
    read: Callable[[Path], Iterable[outputs.Record]] = outputs.tfrecords
    cores: int = CORES
    flags: tuple[str, ...] = ()
    env: Mapping[str, str] = {}

    def contender(self, source: Path, work: Sequence[object], check: outputs.Check) -> Contender:
        """`work` is what the script takes after SOURCE and OUTPUT: a side, `copy`, or nothing for arrays."""
        python = python_of(self.environment) if self.environment else sys.executable
        return Contender(
            lambda output: [python, HERE / "others" / self.script, source, output, *work, *self.flags],
            lambda output, _: check(self.read(output)),
            {"PYTHONPATH": str(HERE / "others"), "BENCH_CORES": str(self.cores), **self.env},
        )


def _litdata(folder: Path) -> Iterable[outputs.Record]:
    harness.measure([python_of("litdata"), HERE / "others/with_litdata.py", folder], {"BENCH_CORES": "1"})
    return outputs.pickled(folder)


OTHERS = {
    "tfds": Other("TFDS", "tfds", "with_tfds.py"),
    "beam": Other("plain Beam", "beam", "plain_beam.py"),
    # Small arrays may cost more to send than to encode.
    "solo-beam": Other("plain Beam, one process", "beam", "plain_beam.py", cores=1),
    "usual-beam": Other(
        "plain Beam, one process, with `tf.train.Example`", "tfds", "plain_beam.py", cores=1, flags=("--tensorflow",)
    ),
    "img2dataset": Other("img2dataset", "img2dataset", "with_img2dataset.py", outputs.webdataset),
    "litdata": Other("litdata", "litdata", "with_litdata.py", _litdata),
    "webdataset": Other("WebDataset's `ShardWriter`", "webdataset", "with_webdataset.py", outputs.webdataset),
    "pillow": Other("bare Pillow pool", "beam", "pillow_pool.py", outputs.pickled),
    "draft": Other("bare Pillow pool, with `draft`", "beam", "pillow_pool.py", outputs.pickled, flags=("draft",)),
    "copy-pool": Other("limit: a pool that decodes and copies", None, "copy_pool.py", outputs.pickled, env=_TUNED),
    "resize-pool": Other(
        "limit: a pool of bare library calls", "resizer", "resize_pool.py", outputs.pickled, env=_TUNED
    ),
    "bare-copy": Other("a bare build: measures, shards and Beam", None, "bare_build.py", env=_BARE_BUILD),
    "bare-resize": Other("a bare build: measures, shards and Beam", "resizer", "bare_build.py", env=_BARE_BUILD),
    "numpy": Other("limit: NumPy, one process", None, "bare_numpy.py", env=_TUNED),
}
