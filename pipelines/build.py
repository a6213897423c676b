"""The build's graph."""

import apache_beam as beam

from shardwright.sources.base import Source
from shardwright.stages.run import Run
from shardwright.stages.select import Naming
from shardwright.transforms.assemble import Assemble
from shardwright.transforms.scan import Scan


def graph(pipeline: beam.Pipeline, source: Source, run: Run, naming: Naming) -> beam.PCollection:
    return pipeline | Scan(source, run, naming) | Assemble(source, run, naming)
