"""The task's say in a build: which one a dataset keeps, and which options it changes or refuses."""

from shardwright.errors import ShardwrightError
from shardwright.format.manifest import Manifest
from shardwright.labels.features import SHAPE, stored_types
from shardwright.options.recipe import Recipe, flag
from shardwright.options.source import RESERVED_FEATURES
from shardwright.sources.base import Source

_NAME_A_TASK = ("format", "multi_label", "target", "masks")
_OF_IMAGES = ("size", "color", "encoding")
_NEED_ONE_CLASS = {"max_per_class": None, "min_per_class": None, "relabel": None, "split_by": "image"}


def kept_task(recipe: Recipe, parent: Manifest | None) -> str | None:
    """The task that the source must be read for: the dataset's, unless the user names another."""
    if parent is None or any(getattr(recipe, name) not in (None, parent.recipe.get(name)) for name in _NAME_A_TASK):
        return None
    return parent.task


def with_defaults(recipe: Recipe, spatial: bool) -> Recipe:
    """A crop would cut objects off, so boxes and masks are padded unless --fit says otherwise."""
    if spatial and recipe.size and "fit" not in recipe.model_fields_set:
        return recipe.model_copy(update={"fit": "pad"})
    return recipe


def check_options(recipe: Recipe, source: Source) -> None:
    task = source.task
    taken = {*RESERVED_FEATURES, *stored_types(task.features)}
    for option, name in [*(("--arrays", a) for a in source.arrays), *(("--keep-columns", c) for c in source.features)]:
        if name in taken:
            raise ShardwrightError(f"{option}: the records of this dataset have a feature {name!r} already. Rename it.")
        taken |= {name, SHAPE.format(name)}
    for name in _OF_IMAGES if source.vectors else ():
        if getattr(recipe, name) not in (None, "raw", "native"):
            raise ShardwrightError(f"{flag(name)} is for images, and these samples are vectors. Drop it.")
    if task.strata == "class":
        return
    why = f"in the task {task.name} an image has {'no class' if task.strata == 'quantile' else 'several classes'}"
    for name, unset in _NEED_ONE_CLASS.items():
        if getattr(recipe, name) != unset:
            raise ShardwrightError(
                f"{flag(name)} {getattr(recipe, name)} needs one class an image, and {why}. Drop it."
            )
    if recipe.balance != "none" and (recipe.balance, task.strata) != ("oversample", "rarest"):
        remedy = "--balance oversample repeats images by their rarest class" if task.strata == "rarest" else "Drop it"
        raise ShardwrightError(f"--balance {recipe.balance} cannot be exact, since {why}. {remedy}.")
