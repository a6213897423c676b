"""The process-wide settings that decoding depends on. They are ours only while a file is being decoded."""

import contextlib
import logging
import re
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from PIL import Image, ImageFile

# The libraries remark on odd metadata, file by file. An image is either readable or has its cause in the index, and
# that must not depend on whether the caller turns warnings into errors.
_IGNORE = ("ignore", None, Warning, re.compile(r"(PIL|tifffile|pydicom)\."), 0)

_lock = threading.Lock()
_limits: dict[int, int] = {}  # the pixel limit of each thread that is decoding
_undo = contextlib.ExitStack()


@contextlib.contextmanager
def for_decoding(max_pixels: int) -> Iterator[None]:
    """Makes Pillow strict and the libraries quiet, until the last thread leaves. Pillow has only global switches."""
    thread = threading.get_ident()
    with _lock:
        if not _limits:
            _take_over()
        _limits[thread] = max_pixels
        # Pillow's limit guards the canvas that an animation allocates while its header is read.
        ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS = False, max(_limits.values())
    try:
        yield
    finally:
        with _lock:
            del _limits[thread]
            if not _limits:
                _undo.close()


def _take_over() -> None:
    _undo.callback(setattr, ImageFile, "LOAD_TRUNCATED_IMAGES", ImageFile.LOAD_TRUNCATED_IMAGES)
    _undo.callback(setattr, Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
    for logger in map(logging.getLogger, ("tifffile", "PIL.TiffImagePlugin", "pydicom")):
        logger.addFilter(_is_from_another_thread)
        _undo.callback(logger.removeFilter, _is_from_another_thread)
    # Not catch_warnings: it would drop the filters that other threads add meanwhile, and make Python show again each
    # of the caller's warnings that it shows only once.
    filters: Any = warnings.filters
    filters.insert(0, _IGNORE)
    _undo.callback(_discard, filters)


def _discard(filters: list[Any]) -> None:
    for each in (filters, warnings.filters):  # another thread's catch_warnings may have made a copy
        with contextlib.suppress(ValueError):
            each.remove(_IGNORE)  # type: ignore[union-attr]


def _is_from_another_thread(_: logging.LogRecord) -> bool:
    return threading.get_ident() not in _limits
