"""What a build's split options mean for the splits that earlier versions gave."""

from shardwright.errors import ShardwrightError
from shardwright.format.manifest import Manifest
from shardwright.history import draws
from shardwright.options.recipe import Recipe, flag

_SPLIT_OPTIONS = ("split", "split_by", "group_by", "group_column")


def past_of(root: str, number: int, current: Manifest | None, recipe: Recipe, run_id: str) -> draws.Past:
    """The draw that this run belongs to. `current` is the version of release `number`."""
    if current is None or recipe.resplit:
        return draws.Past(run_id if recipe.split else None)
    _check_split_options(current, recipe)
    return draws.past(root, number, current)


def _check_split_options(parent: Manifest, recipe: Recipe) -> None:
    now = recipe.record()
    if parent.recipe.get("split") is None and now["split"] is None:
        return
    for name in _SPLIT_OPTIONS:
        if (before := parent.recipe.get(name)) != now[name]:
            raise ShardwrightError(
                f"{flag(name)} was {_shown(before)} for the current version, and is {_shown(now[name])} now. That "
                "would move images between splits, perhaps from test to train. Use the same value, or add --resplit."
            )


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}={share:g}" for name, share in value.items())
    return "not given" if value is None else repr(value)
