"""One run of a build: what every stage may know about it."""

import contextlib
import functools
import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from shardwright import storage
from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.format import releases
from shardwright.format.manifest import Manifest
from shardwright.options.recipe import Recipe


@dataclass(frozen=True)
class Run:
    id: str  # also names the version that it writes
    created: str
    output: str
    folder: str  # for its staging files and its result
    recipe: Recipe
    parent: Manifest | None  # the version that was current when it began
    parent_number: int  # 0 without one
    preparation: str
    libraries: dict[str, str]
    leftovers: tuple[str, ...] = ()  # the staging folders of killed and blocked runs with the same preparation

    def __reduce__(self) -> tuple[Any, ...]:
        # The graph holds a run many times over, and a manifest grows with its dataset.
        return _restore, ({name: value for name, value in vars(self).items() if name != "parent"}, self.parent_folder)

    @property
    def version_folder(self) -> str:
        return releases.version_folder(self.output, self.id)

    @property
    def parent_folder(self) -> str | None:
        return releases.version_folder(self.output, self.parent.id) if self.parent else None

    def parent_files(self, relative: list[str]) -> list[str]:
        return [storage.join(self.parent_folder, name) for name in relative] if self.parent_folder else []

    @property
    def staging(self) -> str:
        """Relative to the output."""
        return storage.join(releases.RUNS, self.id, staging_name(self.preparation))

    @property
    def pooled(self) -> bool:
        """Whether --split divides everything. After one --resplit, later runs go on that way."""
        return self.recipe.split is not None and (self.recipe.resplit or bool(self.parent and self.parent.pooled))

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Leaves a worker's error where the driver finds it, since no runner carries exceptions back whole."""
        try:
            yield
        except (ShardwrightError, BuildFailure) as error:
            note = {"input": isinstance(error, ShardwrightError), "message": str(error)}
            with contextlib.suppress(OSError):  # the error at hand matters more
                path = storage.join(self.folder, "errors", f"{uuid.uuid4().hex}.json")
                storage.write(path, json.dumps(note).encode(), durable=False)
            raise

    def worker_error(self) -> ShardwrightError | BuildFailure | None:
        files = [entry.path for entry in storage.children(storage.join(self.folder, "errors"))[0]]
        notes = [json.loads(storage.read(path)) for path in files if path.endswith(".json")]
        if not notes:
            return None
        note = min(notes, key=lambda note: (not note["input"], note["message"]))
        return (ShardwrightError if note["input"] else BuildFailure)(note["message"])


_read_manifest = functools.lru_cache(maxsize=1)(Manifest.read)


def _restore(fields: dict[str, Any], parent_folder: str | None) -> Run:
    return Run(**fields, parent=_read_manifest(parent_folder) if parent_folder else None)


def staging_name(preparation: str) -> str:
    return f"staging-{preparation}"
