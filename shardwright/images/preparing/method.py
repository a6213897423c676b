"""All that decides a payload besides the file and the options, so that a rebuild never mixes two methods."""

import contextlib
import platform
import zlib
from importlib.metadata import PackageNotFoundError, version

from shardwright.images.preparing import transform
from shardwright.options.image import ImageOptions

# Raise this with any change in this package that alters a pixel, a payload's bytes or what is rejected.
REVISION = 3
RULES, TRANSFORM = "picture-rules", "transform"  # the keys of `method` that name no library


def method(options: ImageOptions) -> dict[str, str]:
    """Also fails early where --transform names no function."""
    found = {name: version(name) for name in ("numpy", "pillow", "simplejpeg", "tifffile", "imagecodecs")}
    for optional in ("pillow-heif", "pydicom"):
        with contextlib.suppress(PackageNotFoundError):
            found[optional] = version(optional)
    if options.size:  # the resizer has code for each kind of processor, and each may round differently
        found["pic-scale"] = f"{version('pic-scale')} {platform.machine()}"
    found |= {"zlib": zlib.ZLIB_RUNTIME_VERSION, RULES: str(REVISION)}
    if options.transform:
        found[TRANSFORM] = transform.digest(options.transform)
    return found
