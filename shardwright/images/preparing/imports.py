"""The code that a transform may run: the user's own modules that it reaches, and the installed packages that those use.

Imports are read from the source, so one inside a function counts before it has run, and following one runs nothing.
"""

import ast
import importlib.metadata
import importlib.util
import os
import re
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FunctionType, ModuleType

import xxhash

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages())
# The manifest's `libraries` accounts for the standard library's part in a payload, and for ours.
_UNWATCHED = {*sys.stdlib_module_names, "__main__", "", __name__.partition(".")[0]}
_OF_ONE_INSTALLATION = re.compile(r"^\.\./|\.pyc,|\.dist-info/")  # scripts, compiled copies and the installer's notes


class Reach:
    """All that these modules import, directly or through the user's own modules."""

    def __init__(self, names: Iterable[str]) -> None:
        self.own: dict[str, Path] = {}  # by module, each after those that it imports
        self.installed: set[str] = set()  # top-level packages
        self._roots, self._seen = set(names), set[str]()
        importlib.invalidate_caches()  # a file may be newer than Python's listing of its folder
        self._follow(self._roots)

    def _follow(self, names: Iterable[str]) -> None:
        for name in sorted(names):
            top = name.partition(".")[0]
            if name in self._seen or top in _UNWATCHED:
                continue
            self._seen.add(name)
            spec = _find(name)
            if spec and spec.origin and os.path.isfile(spec.origin):
                file, installed = Path(spec.origin), _is_installed(spec.origin)
                if name in self._roots or not installed:  # on a cluster, the transform's own module is installed
                    self._follow({*_imported_by(file, spec.parent or ""), *_held_by(name)})
                if installed:
                    self.installed.add(top)
                    continue
                self.own[name] = file
            self._follow([name.rpartition(".")[0]])  # importing a module runs its package

    def digest(self) -> bytes:
        sources = [xxhash.xxh3_128_hexdigest(self.own[name].read_bytes()) for name in sorted(self.own)]
        return xxhash.xxh3_128_digest(repr((sources, _releases(self.installed))).encode())


def _is_installed(file: str) -> bool:
    inside = file.startswith(tuple(os.path.join(folder, "") for folder in _INSTALLED))
    return inside or bool({"site-packages", "dist-packages"} & set(file.split(os.sep)))


def _find(name: str) -> ModuleSpec | None:
    """None for an optional module that is absent, and for a name inside a module."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if "." not in name:
        return importlib.util.find_spec(name)
    # That function would import the package. The folders of one are all that it takes to find a module in it.
    package_name, _, last = name.rpartition(".")
    folders = (package := _find(package_name)) and package.submodule_search_locations
    if not folders or not (found := PathFinder.find_spec(last, list(folders))):
        return None
    spec = ModuleSpec(name, found.loader, origin=found.origin)
    if found.submodule_search_locations is not None:
        spec.submodule_search_locations = [os.path.join(folder, last) for folder in folders]
    return spec


def _imported_by(file: Path, package: str) -> Iterator[str]:
    """What a file's import statements may name, and its calls such as `import_module("name")`."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gives them when it imports the file
            tree = ast.parse(file.read_bytes() if file.suffix == ".py" else "")
    except (SyntaxError, ValueError):  # it cannot be imported either
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names, level):
                above = package.rsplit(".", level - 1)[0] if level else ""
                base = ".".join(filter(None, (above, module)))
                yield from (base, *(f"{base}.{alias.name}".lstrip(".") for alias in names))
            case ast.Call(ast.Name(call) | ast.Attribute(attr=call), [ast.Constant(str(name)), *_]):
                if call in ("import_module", "__import__"):
                    yield package + name if name.startswith(".") else name


def _held_by(name: str) -> Iterator[str]:
    """The homes of a loaded module's variables, which show what it imported under a name that it worked out."""
    for variable, value in list(vars(sys.modules[name]).items()) if name in sys.modules else ():
        if isinstance(value, FunctionType | type):
            yield str(value.__module__)
        elif isinstance(value, ModuleType) and value.__name__ != f"{name}.{variable}":  # any import may have added that
            yield value.__name__


def _releases(packages: set[str]) -> list[str]:
    """The installer's hash of each file that came with them, which changes even where a version number does not."""
    found: set[str] = set()
    starts = tuple(f"{package}{mark}" for package in packages for mark in "/.")
    for distribution in importlib.metadata.distributions() if packages else ():
        lines = (distribution.read_text("RECORD") or "").splitlines()
        if any(line.startswith(starts) for line in lines):
            found.update(line for line in lines if not _OF_ONE_INSTALLATION.search(line))
        elif not lines and packages & set((distribution.read_text("top_level.txt") or "").split()):  # as on Debian
            found.add(f"{distribution.name} {distribution.version}")
    return sorted(found)
