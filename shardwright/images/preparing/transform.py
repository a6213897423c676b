"""--transform: finding a user's function, and calling it."""

import contextlib
import functools
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

import numpy as np
import xxhash

from shardwright.errors import BuildFailure, ShardwrightError, dimensions, is_interruption
from shardwright.images.color import Pixels
from shardwright.images.preparing import user_code
from shardwright.images.preparing.imports import Reach
from shardwright.images.reject import Reject, Unreadable
from shardwright.options.image import PICKLED


@contextlib.contextmanager
def _current_folder_on_path() -> Iterator[None]:
    """While the user's code runs, which may import its neighbours at any time. Workers start in the same folder."""
    # Put it last, so that a user's select.py or transforms.py cannot shadow a library. The closing separator tells our
    # entry from one that the user's code adds.
    sys.path.append(folder := os.path.join(os.getcwd(), ""))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            sys.path.remove(folder)


@contextlib.contextmanager
def _importing(name: str) -> Iterator[None]:
    try:
        with _current_folder_on_path():
            yield
    except ShardwrightError:
        raise
    except BaseException as error:  # a script may call sys.exit() as it loads
        if is_interruption(error):
            raise
        raise ShardwrightError(
            f"--transform {name} cannot be imported: {_describe(error)}. "
            "Its module must be in the current folder or installed, on every worker."
        ) from error


@functools.cache
def load_function(name: str) -> Callable[[Pixels], object]:
    home, _, path = name.partition(":")
    with _importing(name):
        if home == PICKLED:
            return user_code.load(name)
        module = importlib.import_module(home)
    function: object = module
    for part in path.split("."):
        function = getattr(function, part, None)
    if not callable(function):
        raise ShardwrightError(f"--transform {name}: {module.__file__} has no function {path!r}.")
    return function


@contextlib.contextmanager
def named(function: object) -> Iterator[str]:
    """The name of a function that cannot be imported, which holds for a local build inside the block."""
    with contextlib.ExitStack() as stack:
        with _importing(getattr(function, "__name__", "function")):
            name = stack.enter_context(user_code.pickled(function))
        yield name


def digest(name: str) -> str:
    """Of the function's code and its imports. From here on this process runs that code, and no earlier import."""
    load_function.cache_clear()
    before, home = set(sys.modules), name.partition(":")[0]
    function = load_function(name)
    if home == PICKLED:
        return name.rpartition("_")[2]
    with _importing(name):
        user_code.refresh(Reach(module.__name__ for module in _homes(home, function)), before)
        load_function.cache_clear()
        homes = _homes(home, load_function(name))
        imported = Reach(module.__name__ for module in homes).digest()
    files = (getattr(module, "__file__", None) for module in homes)  # these are watched even if they are installed
    return xxhash.xxh3_128_hexdigest(imported + b"".join(Path(file).read_bytes() for file in files if file))


def _homes(home: str, function: Callable[[Pixels], object]) -> list[ModuleType]:
    """The module that is named, and the one that defines the function if it was only imported there."""
    modules = sys.modules[home], inspect.getmodule(inspect.unwrap(function))
    return [module for module in dict.fromkeys(modules) if module]


def apply(name: str, pixels: Pixels, dtype: str | None) -> Pixels:
    """The function's result as H×W×C. It gets a copy, which it may change. With `dtype`, the result must have it."""
    function = load_function(name)
    try:
        with _current_folder_on_path():
            result = function(np.array(pixels, order="C"))
            is_array = hasattr(result, "__array_interface__") or hasattr(result, "__array__")
            array = np.asarray(result if is_array else None)
    except Reject as reason:
        raise Unreadable(f"transform: {reason}".removesuffix(": ")) from None
    except BaseException as error:  # sys.exit() too, which would end the build as if it had succeeded
        if is_interruption(error):
            raise
        raise BuildFailure(
            f"--transform {name} raised {_describe(error)}. To leave an image out, raise shardwright.Reject."
        ) from error
    if array.ndim not in (2, 3) or array.dtype.kind not in "uif":
        found = f"{array.dtype} of shape {dimensions(array.shape)}" if array.ndim else type(result).__name__
        raise ShardwrightError(f"--transform {name} returned {found}. It must return an H×W×C array of numbers.")
    if dtype and array.dtype != dtype:
        raise ShardwrightError(f"--transform {name} returned {array.dtype}. End it with .astype({dtype!r}).")
    return np.atleast_3d(array)


def _describe(error: BaseException) -> str:
    """The error and the user's line that led to it, in place of a traceback that is mostly Beam's."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    places = [f" ({frame.filename}, line {frame.lineno})" for frame in frames if not _is_ours(frame.filename)]
    return f"{type(error).__name__}: {error}".removesuffix(": ") + "".join(places[:1])


def _is_ours(file: str) -> bool:
    return "importlib" in file or file in (__file__, user_code.__file__)
