"""The build's graph. Each stage is a transform in transforms/, with its plain functions in shardwright/stages/."""

import dataclasses

import apache_beam as beam

from shardwright.labels.unlabelled import needs_mark
from shardwright.stages.run import stored_source
from shardwright.stages.scan.opening import Opener
from shardwright.stages.start.settings import Settings
from shardwright.transforms.annotate import Annotate
from shardwright.transforms.correct import Correct
from shardwright.transforms.defer import Defer
from shardwright.transforms.opening import Open
from shardwright.transforms.operations.maps import recording_errors
from shardwright.transforms.plan import Plan
from shardwright.transforms.prepare import Prepare
from shardwright.transforms.publish import FailIfBlocked, Publish
from shardwright.transforms.reuse import Reuse
from shardwright.transforms.scan import Sample, Scan
from shardwright.transforms.unlabelled import MarkUnlabelled
from shardwright.transforms.validate import Validate
from shardwright.transforms.write import Write


def graph(root: beam.Pipeline, build: Settings, opener: Opener | None = None) -> beam.PCollection:
    """With an `opener`, the source is a large one that the launcher has left to the workers."""
    previous, output = build.previous, build.output
    assert build.preparer.source is not None
    source = stored_source.for_workers(build.preparer.source, output)
    preparer = dataclasses.replace(build.preparer, source=source)
    with recording_errors(output.run_folder):
        opened = root | Open(opener) if opener else None
        found = (opened or root) | Scan(source, build.selection, output, bool(preparer.annotator))
        if share := build.plan.options.sample:
            found = found | Sample(share, build.plan.options.seed, output)
        references, memory = found | Reuse(preparer, previous)
        rows = references | Prepare(preparer, build.space)
        rows, corrected = rows | Correct(build.corrections, build.selection, opened)
        if preparer.annotator:
            rows = rows | Annotate(preparer, previous)
        if build.deferral:
            rows = rows | Defer(build.deferral, previous)
        if preparer.annotator and needs_mark(preparer.annotator.features):
            rows = rows | MarkUnlabelled(preparer)
        plan = (rows, memory, corrected) | Plan(build.plan, previous, preparer, opened)
        verdict, findings = plan | Validate(build.checks, previous, preparer)
        written = (plan, verdict, findings, memory) | Write(preparer, build.space, previous)
        return (plan, verdict, written) | Publish(output, previous) | FailIfBlocked()
