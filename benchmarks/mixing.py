"""How classes spread over shuffled batches after 30 nights of --keep-shards that each added one class."""

from collections.abc import Iterator
from pathlib import Path

import harness
import inputs
import numpy as np

import shardwright

FIRST, NIGHTS, EACH, BATCH, EPOCHS = 40, 30, 300, 256, 5
CLASSES = FIRST + NIGHTS
SHARDS = 32  # so many that no reshuffle comes between, which is the worst case


def build(source: Path, output: Path, **options: object) -> None:
    result = shardwright.build(source, output, shards=SHARDS, workers=1, **options)
    harness.require(result.status == "published" and not result.reshuffled_because, str(result))


def add_class(source: Path, label: int) -> None:
    images = inputs.fashion_arrays("train")[0][label * EACH :][:EACH]
    np.savez(source / f"train-{label:02d}.npz", x=images, y=np.full(EACH, label))


def loaded(output: Path, **options: object) -> np.ndarray:
    batches = shardwright.load(output, batch_size=BATCH, remainder="drop", scale="none", **options)
    return np.stack([labels for _, labels in batches.as_numpy_iterator()])


def row(title: str, batches: np.ndarray) -> list[str]:
    counts = np.stack([np.bincount(batch, minlength=CLASSES) for batch in batches])
    present = (counts > 0).sum(axis=1)
    return [title, f"{present.mean():.1f}", str(present.min()), f"{counts[:, FIRST:].std():.2f}", str(counts.max())]


def rows() -> Iterator[list[str]]:
    with harness.scratch() as folder:
        (source := folder / "source").mkdir()
        for label in range(CLASSES):
            add_class(source, label)
            if label >= FIRST - 1:
                build(source, folder / "kept", keep_shards=True)
        build(source, folder / "even")
        random, labels = np.random.default_rng(0), np.arange(CLASSES * EACH) // EACH
        epochs = [random.permutation(labels)[: len(labels) // BATCH * BATCH] for _ in range(EPOCHS)]
        yield row("A uniform shuffle, by NumPy", np.reshape(epochs, (-1, BATCH)))
        yield row("`load`, default build", loaded(folder / "even", shuffle=True, epochs=EPOCHS))
        yield row("`load`, kept shards", loaded(folder / "kept", shuffle=True, epochs=EPOCHS))
        yield row("Kept shards, in the order on disk", loaded(folder / "kept"))


if __name__ == "__main__":
    header = ["Order", "Classes a batch", "Fewest", "Deviation of a new class's count", "Most of one class"]
    harness.table(f"{CLASSES} classes of {EACH}, in batches of {BATCH}", header, rows())
