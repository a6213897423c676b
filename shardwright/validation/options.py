"""The part of a recipe that validation reads: `recipe.part(ValidationOptions)`."""

from shardwright.format.manifest import Manifest
from shardwright.options.base import Options
from shardwright.options.validation import CheckOptions


class ValidationOptions(CheckOptions):
    seed: int
    exclude_from: str | None
    reviewed: str | None
    split_by: str
    resplit: bool
    size: tuple[int, int] | None
    fit: str
    transform: str | None


def same_options(group: type[Options], old: Manifest, new: Manifest) -> bool:
    """Whether two versions agree on the group's recorded options, but for the seed, which changes no count."""
    defaults = group.model_construct().model_dump(mode="json")  # for an option that the old version predates
    names = (name for name in group.model_fields if name != "seed" and name in new.recipe)
    return all(old.recipe.get(name, defaults[name]) == new.recipe[name] for name in names)
