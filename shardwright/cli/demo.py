"""`shardwright demo`: the main job on a packaged sample."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

import click

import shardwright
from shardwright import storage
from shardwright.cli import BLOCKED
from shardwright.cli.build import run_build
from shardwright.errors import ShardwrightError
from shardwright.options.commands import words

_OPTIONS = {"size": 28, "color": "gray", "split": "train=0.8,validation=0.2", "balance": "undersample", "dedupe": True}
_BATCH = 32


@click.command()
@click.argument("output", default="shardwright-demo")
def demo(output: str) -> None:
    """Build and read a small sample dataset, with no network.

    The images go to OUTPUT/images and the dataset to OUTPUT/dataset. OUTPUT is ./shardwright-demo unless given.
    """
    from shardwright.demo import lay_out

    if storage.is_remote(output):
        raise ShardwrightError(f"The demo writes to a local folder, not to {output}.")
    folder = Path(os.path.expanduser(output))
    images, dataset = str(lay_out(folder)), str(folder / "dataset")
    _step(f"1. {images} holds a sample of Fashion-MNIST (Zalando Research, MIT License)")
    click.echo("Ten uneven class folders, with one cut-off file and one duplicate.")

    build = shlex.join(["shardwright", "build", images, dataset, *words(_OPTIONS)])
    _step(f"\n2. {build}")
    # A pool takes longer to start than these images take to decode.
    result = run_build(images, dataset, {**_OPTIONS, "workers": 1})
    if result.status == "blocked":
        sys.exit(BLOCKED)

    _step(f'\n3. shardwright.load({dataset!r}, "train", batch_size={_BATCH})')
    _show_batch(dataset)

    _step("\nTry next")
    for purpose, command in {
        "See the report": f"open {shlex.quote(str(result.report))} in a browser",
        "List the rejects": shlex.join(["shardwright", "index", dataset, "--fate", "rejected"]),
        "Describe it": shlex.join(["shardwright", "info", dataset]),
        "Rebuild": f"add or remove images under {images}, and run step 2 again: only new ones are decoded",
        "Build your own": "shardwright build PHOTOS OUTPUT --size 224 --split train=0.9,validation=0.1",
    }.items():
        click.echo(f"  {purpose:17} {command}")


def _step(text: str) -> None:
    click.secho(text, bold=True)


def _show_batch(path: str) -> None:
    with _native_logs_hidden():
        dataset = shardwright.Dataset.open(path)
        images, labels = next(shardwright.load(dataset, "train", batch_size=_BATCH).as_numpy_iterator())
    click.echo(f"  images   {images.dtype} {images.shape}, from {images.min():g} to {images.max():g}")
    click.echo(f"  labels   {', '.join(dataset.classes[label] for label in labels[:10])}, ...")


@contextlib.contextmanager
def _native_logs_hidden() -> Iterator[None]:
    """TensorFlow writes about processors and absent GPUs to descriptor 2 before it reads its own log settings."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
