"""A transform that workers cannot import: one from a notebook or a script, a lambda, a partial or a callable object.

It is pickled, and named by a digest of all that it refers to, so a changed function is another transform.
"""

import contextlib
import dis
import importlib
import importlib.util
import io
import os
import pickle
import re
import sys
import tempfile
import uuid
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import psutil
import xxhash

from shardwright.errors import ShardwrightError
from shardwright.images.preparing.imports import Reach
from shardwright.options.image import PICKLED

_VARIABLE = "SHARDWRIGHT_TRANSFORM_"  # worker processes inherit the environment, which names the pickle's file

# By module, the source that this process is known to run. It holds as long as the spec, which each import replaces.
_loaded: dict[str, tuple[object, bytes]] = {}


def is_importable(function: object) -> bool:
    """Whether its module and name lead back to this very object."""
    module, path = getattr(function, "__module__", None), getattr(function, "__qualname__", "")
    found: object = sys.modules.get(module or "")
    if module == "__main__" or not getattr(found, "__spec__", None):
        return False
    for part in path.split("."):
        found = getattr(found, part, None)
    # A class method is bound anew each time that it is looked up.
    return found is function or (isinstance(getattr(function, "__self__", None), type) and found == function)


def refresh(reach: Reach, imported_before: Container[str]) -> None:
    """Reload the modules that may have been edited since their import, or old code would run under a new digest.

    Those that follow a reloaded one are reloaded too, since they may hold what they took from it.
    """
    stale = False
    for name, file in reach.own.items():
        if (module := sys.modules.get(name)) is None or file.suffix != ".py":
            continue
        source = file.read_bytes()
        spec, known = _loaded.get(name, (None, b""))
        if spec is module.__spec__:
            stale |= known != source
        elif name in imported_before:
            stale |= file.stat().st_ctime > psutil.Process().create_time()
        if stale:
            # Python would trust its compiled copy after an edit that keeps the size and the second.
            with contextlib.suppress(OSError):
                os.remove(importlib.util.cache_from_source(str(file)))
            importlib.reload(module)
        _loaded[name] = module.__spec__, source


def _imported_by(code: CodeType) -> Iterator[str]:
    """What the import statements in some code may name."""
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _imported_by(constant)


class _Survey(cloudpickle.Pickler):
    """Pickles without the places of the code, which differ by cell and kernel, and notes the modules that it meets."""

    def __init__(self, function: object) -> None:
        super().__init__(file := io.BytesIO())
        self.modules: set[str] = set()
        self.dump(function)
        self.content = file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            self.modules.update(_imported_by(value))
            parts = value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_freevars
            counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags
            return tuple, ((*parts, *counts, value.co_exceptiontable),)
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        elif isinstance(value, FunctionType | type):
            self.modules.add(value.__module__ or "")
        return super().reducer_override(value)


def _digest(function: object) -> str:
    before, modules = set(sys.modules), _Survey(function).modules
    refresh(Reach(modules), before)
    return xxhash.xxh3_128_hexdigest(_Survey(function).content + Reach(modules).digest())


@contextlib.contextmanager
def pickled(function: object) -> Iterator[str]:
    """A name under which this process, and those that it starts meanwhile, can `load` the function."""
    try:
        digest, content = _digest(function), cloudpickle.dumps(function)
    except (pickle.PicklingError, TypeError) as error:
        raise ShardwrightError(
            f"transform={function!r} cannot be sent to the workers: {error}. Open files, locks and connections inside "
            "the function, or move it to a module of its own."
        ) from error
    title = re.sub(r"\W", "", getattr(function, "__name__", type(function).__name__), flags=re.ASCII)
    variable = f"{_VARIABLE}{digest}_{uuid.uuid4().hex}"
    with tempfile.NamedTemporaryFile(suffix=".pickle") as file:
        file.write(content)
        file.flush()
        os.environ[variable] = file.name
        try:
            yield f"{PICKLED}:{title}_{digest}"
        finally:
            del os.environ[variable]


def load(name: str) -> Callable[[Any], object]:
    for variable, path in os.environ.copy().items():
        if variable.startswith(f"{_VARIABLE}{name.rpartition('_')[2]}_"):
            function: Callable[[Any], object] = pickle.loads(Path(path).read_bytes())
            return function
    raise ShardwrightError(
        f"--transform {name} was a function in the memory of another Python process. Call shardwright.build with that "
        "function again. For the command line or a cluster, move it to a module and name it as MODULE:FUNCTION."
    )
