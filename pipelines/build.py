"""The build's graph. Each stage is a transform in transforms/, with its plain functions in shardwright/stages/."""

import apache_beam as beam

from shardwright.stages.settings import Settings
from shardwright.transforms.plan import Plan
from shardwright.transforms.prepare import Prepare
from shardwright.transforms.publish import Publish
from shardwright.transforms.reuse import Reuse
from shardwright.transforms.scan import Sample, Scan
from shardwright.transforms.tables.maps import recording_errors
from shardwright.transforms.validate import Validate
from shardwright.transforms.write import Write


def graph(root: beam.Pipeline, build: Settings) -> beam.PCollection:
    source, previous, output = build.preparer.source, build.previous, build.output
    assert source is not None
    with recording_errors(output.run_folder):
        found = root | Scan(source, build.selection)
        if share := build.plan.options.sample:
            found = found | Sample(share, build.plan.options.seed, output)
        references, memory = found | Reuse(source, previous, output)
        rows = references | Prepare(build.preparer, build.space)
        plan = (rows, memory) | Plan(build.plan, previous)
        verdict = plan | Validate(build.checks, previous)
        written = (plan, verdict, memory) | Write(build.preparer, build.space, previous)
        return (plan, verdict, written) | Publish(output, previous)
