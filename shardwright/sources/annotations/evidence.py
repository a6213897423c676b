"""How a format of image files with annotations takes part in recognition, and which of several is meant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from shardwright.errors import ShardwrightError
from shardwright.options.source import SourceOptions
from shardwright.sources.base import Source
from shardwright.sources.doubts import Doubt
from shardwright.sources.formats import Format, Inventory, Reading, refuse_unused, unused_options
from shardwright.sources.layouts.survey import Survey

_ALWAYS_USABLE = ("allow_outside", "annotations_follow")


class Evidence(NamedTuple):
    """What a format has seen of itself. It is cheap to find: whole files are checked when the source is made."""

    example: str  # the path of a file or folder that shows it
    make_source: Callable[[], Source]
    plain: bool = True  # or else it is read only for --format, or for a dataset that has its task already


@dataclass(frozen=True)
class AnnotatedFormat(Format):
    """It claims no names, since its annotations lie among image files. It is asked before the format `folders`."""

    task: str
    find: Callable[[Survey, SourceOptions], Evidence | None]
    expected: str  # what `find` looks for, as in "holds no COCO file with boxes"
    options: tuple[str, ...] = ()  # those that it can use. Any other says that another format is meant

    def reading(self, inventory: Inventory, options: SourceOptions) -> None:
        return None


def _open(format: AnnotatedFormat, evidence: Evidence, options: SourceOptions) -> Source:
    refuse_unused(options, (*_ALWAYS_USABLE, *format.options), f"the {format.name} format")
    return evidence.make_source()


def annotated_reading(
    inventory: Inventory, options: SourceOptions, formats: Sequence[AnnotatedFormat]
) -> tuple[Reading | None, list[Doubt]]:
    """The reading with annotations, if one is meant, and a warning for each other that was seen."""
    tree, kept = inventory.tree, inventory.tree.context.task
    if options.format:
        asked = [format for format in formats if format.name == options.format]
    else:
        asked = [format for format in formats if not unused_options(options, (*_ALWAYS_USABLE, *format.options))]
    found = [
        (format, seen) for format in asked if inventory.images and (seen := format.find(inventory.survey, options))
    ]
    if options.format and asked and inventory.images and not found:
        raise ShardwrightError(f"{tree.path} holds no {asked[0].expected}. Check SOURCE, --exclude and --format.")
    meant = [(f, seen) for f, seen in found if options.format or (f.task == kept if kept else seen.plain)]
    chosen = min(meant, key=lambda pair: not pair[1].plain, default=None)
    others = []
    for format, seen in found:
        if (format, seen) != chosen:
            flag = f"--format {format.name}"
            why = f", since this dataset keeps its task, {kept}" if kept not in (None, format.task) else ""
            text = f"The {format.task} in {seen.example} are not read{why}. To read them, give {flag}."
            others.append(Doubt(text, (flag,)))
    if not chosen:
        return None, others
    return Reading(chosen[0].name, inventory.images, partial(_open, *chosen, options), decisive=True), others
