"""What every group of options shares."""

import os
import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from shardwright import storage

MAX_COUNT = 2**63 - 1  # counts are 64-bit integers in NumPy and Arrow


class Options(BaseModel):
    """Frozen options that check themselves. Every field also accepts the text that follows its flag."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def option(default: Any, help: str, *, metavar: str | None = None, repeat: bool = False, **limits: Any) -> Any:
    """A field with its help text. With `repeat` the flag may be given several times; `limits` are pydantic's."""
    return Field(default, description=help, json_schema_extra={"metavar": metavar, "repeat": repeat}, **limits)


def fraction(default: float, help: str) -> Any:
    return option(default, help, metavar="FRACTION", ge=0, le=1)


def capturing(pattern: str | None, advice: str) -> str | None:
    """The pattern, which must be a regular expression. One that captures nothing is refused with `advice`."""
    try:
        if pattern is not None and not re.compile(pattern).groups:
            raise ValueError(advice)
    except re.error as error:
        raise ValueError(f"it is not a regular expression: {error}") from error
    return pattern


def _absolute(value: object) -> object:
    return storage.absolute(value) if isinstance(value, str | os.PathLike) else value


def comma_separated(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(name.strip() for text in texts for name in text.split(",") if name.strip())


def _names(value: object) -> object:
    items = [value] if isinstance(value, str) else value
    if isinstance(items, list | tuple) and all(isinstance(item, str) for item in items):
        return comma_separated(items)
    return value


# In a recipe file, a field of this type is relative to that file.
IS_PATH = BeforeValidator(_absolute)
OptionalPath = Annotated[str | None, IS_PATH]
COMMA_SEPARATED = BeforeValidator(_names)
