"""The part of a recipe that validation reads: `recipe.part(ValidationOptions)`."""

from collections.abc import Iterable

from shardwright.format.manifest import Manifest
from shardwright.options.base import IS_PATH
from shardwright.options.recipe import Recipe
from shardwright.options.validation import CheckOptions


class ValidationOptions(CheckOptions):
    unset: tuple[str, ...]
    seed: int
    reviewed: str | None
    split_by: str
    resplit: bool
    size: tuple[int, int] | None
    fit: str
    transform: str | None


def same_options(names: Iterable[str], old: Manifest, new: Manifest) -> bool:
    """Whether two versions agree on these recorded options, but for the seed, which changes no count.

    A file counts only by being given. Its path may be another every night, and that explains nothing.
    """
    defaults = Recipe.model_construct().model_dump(mode="json")  # for an option that the old version predates

    def value(manifest: Manifest, name: str) -> object:
        given = manifest.recipe.get(name, defaults[name])
        return bool(given) if IS_PATH in Recipe.model_fields[name].metadata else given

    return all(value(old, name) == value(new, name) for name in names if name != "seed" and name in new.recipe)
