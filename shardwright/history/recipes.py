"""The source and the recipe that a dataset was last built from: repeating them, and saying how a build differs."""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

from shardwright.errors import ShardwrightError
from shardwright.format import releases
from shardwright.format.version import Version
from shardwright.history import status
from shardwright.options.commands import ADDED, FRAME, joined, words
from shardwright.options.image import PICKLED
from shardwright.options.labels import label_tables
from shardwright.options.recipe import CORRECTIONS, Recipe, flag, typed
from shardwright.options.validation import lasting

# A DataFrame is saved under its run, which then removes it. Before that it is only named.
_SAVED_FRAME = re.compile(rf"(?:/|\w+://).*/{releases.RUNS}/{releases.RUN_ID.pattern}/labels(?=/DataFrame)")


@dataclass(frozen=True)
class StoredRecipe:
    version: Version
    source: str | None  # None for arrays, for WriteDataset, and for a version from before sources were stored
    options: dict[str, Any]  # as `Recipe.record` gives them
    min_age: float

    @classmethod
    def of(cls, version: Version) -> Self:
        """A run that finds the version up to date may have had another path or other thresholds, and those count."""
        confirmed = [run for run in status.since(version) if run.status == "unchanged" and run.recipe is not None]
        last = confirmed[-1] if confirmed else version.manifest
        options = Recipe.parse({}).record() | (last.recipe or {})  # an option that it predates was at its default
        options.pop("resplit", None)  # once recorded, and never to be repeated
        options["accept"] = lasting(options["accept"])
        if labels := options["labels"]:
            options["labels"] = (
                _SAVED_FRAME.sub("", labels)
                if isinstance(labels, str)
                else [_SAVED_FRAME.sub("", table) for table in labels]
            )
        return cls(version, last.source, options, last.min_age)

    def changes(self, source: str | None, recipe: Recipe) -> list[str]:
        """How a build's source and recipe differ from these, as clauses for a message."""
        moved = (
            [f"the source was {self.source} and is {source}"] if source and self.source not in (None, source) else []
        )
        return moved + [
            f"{flag(name)} was {typed(name, self.options[name])} and is {typed(name, value)}"
            for name, value in recipe.record().items()
            if value != self.options[name]
        ]

    def repeated(
        self, source: str | None, given: Mapping[str, Any], unset: Collection[str], add: bool = False
    ) -> tuple[str, dict[str, Any]]:
        """The source and the options of a rebuild: these, less the `unset` ones, under the `given` ones.

        With `add`, the items of a given list join the stored ones. Those of --accept always do.
        """
        number, defaults = self.version.number, Recipe.parse({}).record() | {"min_age": 0}
        if self.version.manifest.is_spatial and self.options["size"]:
            defaults["fit"] = "pad"
        if unknown := sorted(self.options.keys() - Recipe.model_fields.keys() - {*unset}):
            raise ShardwrightError(
                f"Version {number} was built with {flag(unknown[0])}, which this Shardwright does not have. Upgrade it."
            )
        # Only what a recipe records is taken, whatever else the file holds.
        stored = {name: self.options[name] for name in defaults.keys() & self.options.keys()} | {
            "min_age": self.min_age
        }
        kept: dict[str, Any] = {
            name: stored[name] for name in defaults if name not in {*unset, *given} and stored[name] != defaults[name]
        }
        command = ["shardwright", "rebuild", self.version.root]
        if not (source := source or self.source):
            command += ["--source", "SOURCE", *words({"transform": kept["transform"]} if "transform" in kept else {})]
            raise ShardwrightError(
                f"Version {number} has no stored source: it was built by an earlier Shardwright, or from Python with "
                f"no files. Name the source once, and its stored recipe is used: {shlex.join(command)}"
            )
        if function := kept.get("transform"):
            how = f"If you trust it, name it again: {shlex.join([*command, '--transform', str(function)])}"
            if str(function).startswith(f"{PICKLED}:"):
                how = "It was a function of a script or notebook: build from there, or give it with --transform"
            raise ShardwrightError(
                f"Version {number} was built with a --transform, and a stored recipe never imports code. {how}"
            )
        if any(FRAME.fullmatch(table) for _, table in label_tables(kept.get("labels"))):
            raise ShardwrightError(
                f"Version {number} took its labels from a DataFrame, which is not stored. Give --labels FILE."
            )
        added = {name: given[name] for name in (ADDED if add else ["accept"]) if name in given}
        parsed = Recipe.parse(added).model_dump(mode="json", include={*added})
        options = kept | dict(given)
        options |= {name: joined(None if name in unset else stored[name], more or ()) for name, more in parsed.items()}
        options |= {name: defaults[name] for name in CORRECTIONS if name in unset and name not in given}
        return source, options
