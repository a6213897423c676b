"""Everything between references and a published version."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.planning.draft import Draft
from shardwright.planning.splits import Shares
from shardwright.sources.base import Source
from shardwright.stages import memory, publish, totals
from shardwright.stages.plan import Outline, outline
from shardwright.stages.result import BuildResult
from shardwright.stages.run import Run
from shardwright.stages.select import Naming
from shardwright.transforms.plan import AssignSplits, Balance, CountClasses, Dedupe
from shardwright.transforms.prepare import Prepare
from shardwright.transforms.reuse import Memory, Recall
from shardwright.transforms.tables import Step
from shardwright.transforms.tables.exchange import Total
from shardwright.transforms.validate import Validate
from shardwright.transforms.write import Write
from shardwright.validation.verdict import Verdict


def _draft(outline: Outline) -> Draft:
    return outline.draft


def _unchecked(draft: Draft) -> Verdict:
    return Verdict(draft.warnings)


class Assemble(beam.PTransform):
    """References to one `BuildResult`. Without a source, the rows arrive prepared."""

    def __init__(self, source: Source | None, run: Run, naming: Naming) -> None:
        self._source, self._run, self._naming = source, run, naming

    def expand(self, references: beam.PCollection) -> beam.PCollection:
        source, run, recipe = self._source, self._run, self._run.recipe
        described: tuple[Any, ...] = (dict(source.features), list(source.warnings)) if source else ({}, [])

        past = memory.past(run)
        recall = Recall(source, run, past)
        rows = references | recall | Prepare(source, run)
        for stage in self._dedupe_and_split(recall.memory):
            rows = rows | stage
        classes = rows | CountClasses(self._naming, run, past)
        planned = rows | Balance(classes, recipe.seed)

        outlined = (
            planned
            | Step(totals.summarise, AsSingleton(classes), recipe.seed, output=totals.Summary)
            | Total(totals.merge, outline, AsSingleton(classes), run, past, *described, output=Outline)
        )
        draft = outlined | Step(_draft, output=Draft)
        findings = draft | Step(_unchecked, output=Verdict) if recipe.dry_run else (planned, draft) | Validate(run)
        verdict = findings | Step(publish.decide, AsSingleton(outlined), run, output=publish.Decision)

        written = (planned, classes, outlined, verdict) | Write(source, run, recall.memory)
        return verdict | Step(publish.finish, AsSingleton(outlined), AsList(written), run, output=BuildResult)

    def _dedupe_and_split(self, remembered: Memory | None) -> list[beam.PTransform]:
        recipe = self._run.recipe
        shares = Shares.of(recipe)
        dedupe = [Dedupe()] if recipe.dedupe else []
        split = [AssignSplits(shares, remembered)] if shares and recipe.split_by != "class" else []
        # Copies in different groups may land in different splits, and which is held out decides which is kept.
        grouped = recipe.group_by or (self._source and self._source.grouped)
        return [*split, *dedupe] if grouped else [*dedupe, *split]
