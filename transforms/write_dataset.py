"""The end of a user's own Beam pipeline."""

import os
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.options.image import ImageOptions
from shardwright.options.recipe import Recipe
from shardwright.options.source import SourceOptions
from shardwright.stages import write_dataset
from shardwright.stages.run import Run
from shardwright.stages.select import Naming, exclusions
from shardwright.stages.start import start
from shardwright.transforms.assemble import Assemble
from shardwright.transforms.tables import PlainDoFn, Rows

_BATCH_BYTES, _BATCH_ELEMENTS = 16 * 2**20, 16_384
_NOT_HERE = {*SourceOptions.model_fields, "workers", "min_age", "dry_run"} - {*ImageOptions.model_fields}


class _PrepareElements(PlainDoFn):
    def __init__(self, run: Run, naming: Naming) -> None:
        self._run, self._naming = run, naming

    def start_bundle(self) -> None:
        self._held: list[write_dataset.Element] = []
        self._bytes = 0

    def process(self, element: Any) -> Iterator[pa.Table]:
        self._held.append(write_dataset.check(element, self._run))
        self._bytes += write_dataset.size(self._held[-1])
        if self._bytes >= _BATCH_BYTES or len(self._held) >= _BATCH_ELEMENTS:
            yield from self._flush()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._flush())

    def _flush(self) -> list[pa.Table]:
        held = self._held
        self.start_bundle()
        return write_dataset.prepare_elements(held, self._run, self._naming) if held else []


class WriteDataset(beam.PTransform):
    """Builds and publishes a dataset from a bounded PCollection of (key, label, image).

    A key is unique text. A label is a class name, a label number, or None. An image is a file's bytes, or an H×W or
    H×W×C array. The options are those of `shardwright.build`, but for the ones that describe a source or a local run.
    The result is a PCollection of one `BuildResult`: a blocked build does not fail the pipeline.
    """

    def __init__(self, output: str | os.PathLike[str], **options: Any) -> None:
        if unusable := sorted(_NOT_HERE & options.keys()):
            raise ShardwrightError(f"WriteDataset has no use for {unusable[0]}=: your pipeline reads and runs.")
        self._output, self._recipe = storage.absolute(output), Recipe.parse(options)

    def expand(self, images: beam.PCollection) -> beam.PCollection:
        run = start(self._output, self._recipe)
        naming = Naming.choose(self._recipe.classes, ())
        exclusions(self._recipe.exclude, self._recipe.exclude_from, run.id)
        prepared = (
            images
            | beam.WindowInto(GlobalWindows())
            | "Decode" >> beam.ParDo(_PrepareElements(run, naming)).with_output_types(Rows)
        )
        return prepared | Assemble(None, run, naming)
