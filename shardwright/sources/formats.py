"""How a format takes part in recognition: it is shown an `Inventory`, and answers with a `Reading` or None."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from shardwright.errors import ShardwrightError
from shardwright.options.recipe import flag
from shardwright.options.source import SourceOptions
from shardwright.sources.base import Source
from shardwright.sources.doubts import Doubt, merged
from shardwright.sources.files import Blob, File, Tree
from shardwright.sources.layouts.survey import Survey

_ENOUGH_IMAGES = 20  # more than the previews that come with a container


@dataclass
class Inventory:
    """A source's files, sorted into kinds. The listing stops early once the source is plainly one of image files."""

    tree: Tree
    required: str | None  # the one format that may read it: from --format, or because SOURCE names its file
    images: list[str] = field(default_factory=list)
    claimed: dict[str, list[File]] = field(default_factory=dict)  # by the format that knows their names
    side_files: list[str] = field(default_factory=list)  # text, tables and the like
    unknown: list[File] = field(default_factory=list)  # files whose names say nothing
    excluded: list[str] = field(default_factory=list)  # what --exclude leaves out, other than images

    @cached_property
    def survey(self) -> Survey:
        """One for all formats, so that no folder is listed for each of them."""
        return Survey(self.tree)

    @property
    def mostly_images(self) -> bool:
        folders = {path.rpartition("/")[0] for path in self.images} - {""}
        return len(self.images) >= _ENOUGH_IMAGES or len(folders) > 1


@dataclass
class Reading:
    """One way to read a source. It is cheap to make: headers, layouts and tables are checked when it is opened."""

    format: str
    paths: Sequence[str]  # the files of the inventory that it explains
    make_source: Callable[[], Source]
    decisive: bool = False  # the options or the files leave no room for another reading
    requested: bool = False  # the options ask for it, so the readings that it beats need no mention
    spare: bool = False  # its files may be a second copy of another container's, so it gives way to any other
    doubts: list[Doubt] = field(default_factory=list)  # they become warnings of the source
    hints: list[Doubt] = field(default_factory=list)  # each is given only if nothing else advises its flag
    tree: Tree | None = None  # of the format `folders`, whose images can be read before the source is opened

    def open(self) -> Source:
        try:
            source = self.make_source()
        except ShardwrightError as error:
            if hints := self._hints_besides(error.flags):
                raise ShardwrightError(str(error), " ".join(map(str, hints))) from error
            raise
        doubts = [*source.remarks.doubts, *self.doubts]
        doubts += self._hints_besides([advised for doubt in doubts for advised in doubt.flags])
        source.format, source.remarks.doubts = self.format, merged(doubts)
        return source

    def _hints_besides(self, advised: Sequence[str]) -> list[Doubt]:
        return [hint for hint in self.hints if set(hint.flags).isdisjoint(advised)]


@dataclass(frozen=True)
class Format(ABC):
    name: str  # what --format takes
    file_names: str  # a pattern for the whole name of a file that it claims
    starts: Callable[[Blob], bool] = field(default=lambda blob: False, kw_only=True)  # tells its files by content

    def claims(self, path: str) -> bool:
        return bool(re.fullmatch(self.file_names, path.rpartition("/")[2], re.IGNORECASE))

    @abstractmethod
    def reading(self, inventory: Inventory, options: SourceOptions) -> Reading | None:
        """How this format would read the source, if it can."""


def unused_options(options: SourceOptions, usable: Iterable[str]) -> list[str]:
    # --dtype also says how images are stored, so it has a meaning for every format.
    usable, fields = {*usable, "format", "dtype"}, SourceOptions.model_fields
    return [name for name in fields if name not in usable and getattr(options, name) != fields[name].default]


def refuse_unused(options: SourceOptions, usable: Iterable[str], what: str) -> None:
    if unused := unused_options(options, usable):
        raise ShardwrightError(f"{flag(unused[0])} has no meaning for {what}. Drop it, or check --format.")
