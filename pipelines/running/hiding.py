"""Keeping a process from loading modules that it has no use for."""

import importlib.abc
import sys
from collections.abc import Callable, Collection


class _Hider(importlib.abc.MetaPathFinder):
    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def hide_modules(names: Collection[str]) -> Callable[[], None]:
    """Makes them look uninstalled, until the function that it returns is called."""
    hider = _Hider(names)
    sys.meta_path.insert(0, hider)
    return lambda: sys.meta_path.remove(hider)


def load_arrow_without_pandas() -> None:
    """Arrow imports pandas to look at its first array, for 0.4 s and 50 MB a process. It asks only once."""
    import pyarrow

    show_again = hide_modules(["pandas"])
    try:
        pyarrow.array([0])
    finally:
        show_again()
