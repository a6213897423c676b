"""--transform: finding a user's function, and calling it."""

import functools
import importlib
import os
import sys
import traceback
from collections.abc import Callable
from types import ModuleType

import numpy as np

from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.images.color import Pixels
from shardwright.images.reject import Reject, Unreadable


def _load_module(name: str) -> ModuleType:
    """The module of `module:function`."""
    # Last, so that a user's own select.py or transforms.py can hide nothing. Workers start in the same folder.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name.partition(":")[0])
    except Exception as error:
        raise ShardwrightError(
            f"--transform {name} cannot be imported: {_describe(error)}. "
            "Its module must be in the current folder or installed, on every worker."
        ) from error


@functools.cache
def load_function(name: str) -> Callable[[Pixels], object]:
    module, path = _load_module(name), name.partition(":")[2]
    function: object = module
    for part in path.split("."):
        function = getattr(function, part, None)
    if not callable(function):
        raise ShardwrightError(f"--transform {name}: {module.__file__} has no function {path!r}.")
    return function


def apply(name: str, pixels: Pixels, dtype: str | None) -> Pixels:
    """The function's result as H×W×C. It gets a copy, which it may change. With `dtype`, the result must have it."""
    function = load_function(name)
    try:
        result = function(np.array(pixels, order="C"))
    except Reject as reason:
        raise Unreadable(f"transform: {reason}".removesuffix(": ")) from None
    except Exception as error:
        raise BuildFailure(
            f"--transform {name} raised {_describe(error)}. To leave a picture out, raise shardwright.Reject."
        ) from error
    array = np.asarray(result if hasattr(result, "__array_interface__") or hasattr(result, "__array__") else None)
    if array.ndim not in (2, 3) or array.dtype.kind not in "uif":
        found = f"{array.dtype} of shape {array.shape}" if array.ndim else type(result).__name__
        raise ShardwrightError(f"--transform {name} returned {found}. It must return an H×W×C array of numbers.")
    if dtype and array.dtype != dtype:
        raise ShardwrightError(f"--transform {name} returned {array.dtype}. End it with .astype({dtype!r}).")
    return np.atleast_3d(array)


def _describe(error: Exception) -> str:
    """The error and the user's line that led to it, in place of a traceback that is mostly Beam's."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    places = [f" ({frame.filename}, line {frame.lineno})" for frame in frames if "importlib" not in frame.filename]
    return f"{type(error).__name__}: {error}{''.join(places[:1])}"
