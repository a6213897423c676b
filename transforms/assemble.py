"""Everything between references and a published version."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.building import publish, summary
from shardwright.building.outline import Outline, outline
from shardwright.building.result import BuildResult
from shardwright.building.run import Run
from shardwright.building.select import Naming
from shardwright.draft import Draft, Findings
from shardwright.planning.classes import ClassRules
from shardwright.planning.splits import Shares
from shardwright.sources.base import Source
from shardwright.transforms.plan import AssignSplits, Balance, CountClasses, Dedupe
from shardwright.transforms.prepare import Prepare
from shardwright.transforms.recall import Recall
from shardwright.transforms.tables import Step
from shardwright.transforms.validate import Validate
from shardwright.transforms.write import Write


def _class_rules(run: Run, naming: Naming) -> ClassRules:
    recipe, parent = run.recipe, run.parent
    return ClassRules(
        declared=naming.declared,
        binding=naming.binding,
        previous=tuple(parent.classes) if parent else (),
        previous_splits=tuple(parent.class_splits.items()) if parent and not recipe.resplit else (),
        min_per_class=recipe.min_per_class,
        shares=Shares(tuple(recipe.split), tuple(recipe.split.values()), recipe.seed) if recipe.split else None,
        by_class=recipe.split_by == "class",
    )


def _draft(outline: Outline) -> Draft:
    return outline.draft


def _unchecked(draft: Draft) -> Findings:
    return Findings(draft.warnings)


class Assemble(beam.PTransform):
    """References to one `BuildResult`. Without a source, the rows arrive prepared."""

    def __init__(self, source: Source | None, run: Run, naming: Naming) -> None:
        self._source, self._run, self._naming = source, run, naming

    def expand(self, references: beam.PCollection) -> beam.PCollection:
        source, run, recipe = self._source, self._run, self._run.recipe
        rules = _class_rules(run, self._naming)
        described: tuple[Any, ...] = (dict(source.features), list(source.warnings)) if source else ({}, [])

        rows = references | Recall(source, run) | Prepare(source, run)
        for stage in self._dedupe_and_split(rules):
            rows = rows | stage
        classes = rows | CountClasses(rules, run)
        planned = rows | Balance(classes, recipe.seed)

        outlined = (
            planned
            | Step(summary.summarise, AsSingleton(classes), recipe.seed, output=summary.Summary)
            | beam.CombineGlobally(summary.merge)
            | Step(outline, AsSingleton(classes), run, *described, output=Outline)
        )
        draft = outlined | Step(_draft, output=Draft)
        findings = draft | Step(_unchecked, output=Findings) if recipe.dry_run else (planned, draft) | Validate(run)
        verdict = findings | Step(publish.decide, AsSingleton(outlined), run, output=publish.Verdict)

        written = (planned, classes, outlined, verdict) | Write(source, run)
        return verdict | Step(publish.finish, AsSingleton(outlined), AsList(written), run, output=BuildResult)

    def _dedupe_and_split(self, rules: ClassRules) -> list[beam.PTransform]:
        recipe = self._run.recipe
        dedupe = [Dedupe()] if recipe.dedupe else []
        split = [AssignSplits(rules.shares)] if rules.shares and not rules.by_class else []
        # Copies in different groups may land in different splits, and which is held out decides which is kept.
        grouped = recipe.group_by or (self._source and self._source.grouped)
        return [*split, *dedupe] if grouped else [*dedupe, *split]
