"""How a build runs. These are no part of the recipe that a version records."""

import re

from pydantic import ValidationError, field_validator

from shardwright.options.base import Options, option

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_MAX_DAYS = 1_000_000


def seconds(duration: object) -> object:
    """Seconds from text such as 90, 10m, 12h or 7d. Other values pass through."""
    if not isinstance(duration, str):
        return duration
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smhd]?)", duration.strip().lower()):
        if (total := float(match[1]) * _SECONDS[match[2]]) > _MAX_DAYS * _SECONDS["d"]:
            raise ValueError(f"a duration is at most {_MAX_DAYS}d")
        return total
    raise ValueError("write a duration as 90s, 10m, 12h or 7d")


class RunOptions(Options):
    workers: int | None = option(
        None,
        "Local worker processes, of which at most two a core start.  [default: all cores]",
        metavar="N",
        ge=1,
        le=1024,
    )
    no_reuse: bool = option(False, "Decode every image again, and write a new version.")
    min_age: float = option(
        0,
        "Leave files younger than this to the next run: 90s, 10m.",
        metavar="DURATION",
        ge=0,
        le=_MAX_DAYS * _SECONDS["d"],
    )
    dry_run: bool = option(False, "Say what would be read and written, and change nothing.")

    _parse_min_age = field_validator("min_age", mode="before")(seconds)


def is_dry(value: object) -> bool:
    """Whether this value of `dry_run` asks for one. It is needed before the other options are checked."""
    try:
        return RunOptions.model_validate({"dry_run": value}).dry_run
    except ValidationError:
        return False
