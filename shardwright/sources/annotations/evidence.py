"""How a format of image files with annotations takes part in recognition, and which of several is meant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from shardwright.errors import ShardwrightError
from shardwright.options.recipe import flag
from shardwright.options.source import SourceOptions
from shardwright.sources import columns
from shardwright.sources.base import Source
from shardwright.sources.doubts import Doubt
from shardwright.sources.formats import Format, Inventory, Reading, refuse_unused, unused_options
from shardwright.sources.layouts.survey import Survey

_ALWAYS_USABLE = ("allow_outside", "annotations_follow")


class Sighting(NamedTuple):
    """What a format has seen of itself. It is cheap to find: whole files are checked when the source is made."""

    example: str  # the path of a file or folder that shows it
    make_source: Callable[[], Source]
    plain: bool = True  # or else it is read only for --format, or for a dataset that has its task already


@dataclass(frozen=True)
class AnnotatedFormat(Format):
    """It claims no names, since its annotations lie among image files. It is asked before the format `folders`."""

    task: str
    find: Callable[[Survey, SourceOptions], Sighting | None]
    expected: str  # what `find` looks for, as in "holds no COCO file with boxes"
    options: tuple[str, ...] = ()  # those that it can use. Any other says that another format is meant

    def reading(self, inventory: Inventory, options: SourceOptions) -> None:
        return None


def _can_use(format: AnnotatedFormat, options: SourceOptions, besides: Sequence[str] = ()) -> bool:
    return not unused_options(options, (*_ALWAYS_USABLE, *format.options, *besides))


def _open(format: AnnotatedFormat, seen: Sighting, options: SourceOptions) -> Source:
    usable = (*_ALWAYS_USABLE, *format.options)
    refuse_unused(options, (*usable, *columns.OPTIONS), f"the {format.name} format")
    if unused := unused_options(options, usable):
        raise ShardwrightError(
            f"{flag(unused[0])} names a column of a table or a container, and the {format.name} format, as in "
            f"{seen.example}, has no columns that are read. Drop it; --group-by takes groups from the images' "
            f"paths. For a label table in place of the {format.task}, give --format folders."
        )
    return seen.make_source()


def annotated_reading(
    inventory: Inventory, options: SourceOptions, formats: Sequence[AnnotatedFormat]
) -> tuple[Reading | None, list[Doubt]]:
    """The reading with annotations, if one is meant, and a warning for each other that was seen."""
    tree, kept = inventory.tree, inventory.tree.context.task
    if options.format:
        asked = [format for format in formats if format.name == options.format]
    else:
        # Asking for columns does not change the task: a format without any is still found, and then refuses.
        asked = [format for format in formats if _can_use(format, options, besides=columns.OPTIONS)]
    found = {format: seen for format in asked if inventory.images and (seen := format.find(inventory.survey, options))}
    if options.format and asked and inventory.images and not found:
        raise ShardwrightError(f"{tree.path} holds no {asked[0].expected}. Check SOURCE, --exclude and --format.")
    meant = [
        format for format, seen in found.items() if options.format or (format.task == kept if kept else seen.plain)
    ]
    chosen = max(meant, key=lambda format: (_can_use(format, options), found[format].plain), default=None)
    others = []
    for format, seen in found.items():
        if format is not chosen and _can_use(format, options):
            advised = f"--format {format.name}"
            why = f", since this dataset keeps its task, {kept}" if kept not in (None, format.task) else ""
            text = f"The {format.task} in {seen.example} are not read{why}. To read them, give {advised}."
            others.append(Doubt(text, (advised,)))
    if not chosen:
        return None, others
    return Reading(chosen.name, inventory.images, partial(_open, chosen, found[chosen], options), decisive=True), others
