"""Raw image datasets to balanced, shuffled, validated TFRecord shards, and back into tf.data."""

import importlib
from typing import TYPE_CHECKING, Any

from shardwright.errors import BuildFailure, ShardwrightError

if TYPE_CHECKING:
    from shardwright.building.result import BuildResult
    from shardwright.dataset import Dataset
    from shardwright.pipelines.driver import build

__version__ = "0.1.0"
__all__ = [
    "BuildFailure",
    "BuildResult",
    "Dataset",
    "ShardwrightError",
    "build",
]

# Loaded on first use, so that importing the package loads neither Beam nor TensorFlow.
_HOMES = {
    "BuildResult": "shardwright.building.result",
    "Dataset": "shardwright.dataset",
    "build": "shardwright.pipelines.driver",
}
_MODULES = ("metrics", "transforms")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
