"""SOURCE OUTPUT: the least that a build which checks its files can do. It decodes each, and copies it."""

import json
import sys
from pathlib import Path

import simplejpeg
import work


def checked(path: str) -> bytes:
    content = Path(path).read_bytes()
    if path.endswith(".jpg"):
        simplejpeg.decode_jpeg(content, strict=False)
    elif path.endswith(".png"):
        import imagecodecs

        imagecodecs.png_decode(content)
    elif path.endswith(".json"):
        json.loads(content)
    return content


if __name__ == "__main__":
    work.in_pool(checked, *sys.argv[1:3])
