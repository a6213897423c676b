"""The build's graph."""

import apache_beam as beam

from shardwright.building.run import Run
from shardwright.building.select import Naming
from shardwright.sources.base import Source
from shardwright.transforms.assemble import Assemble
from shardwright.transforms.scan import Scan


def graph(pipeline: beam.Pipeline, source: Source, run: Run, naming: Naming) -> beam.PCollection:
    return pipeline | Scan(source, run, naming) | Assemble(source, run, naming)
