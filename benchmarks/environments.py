"""The other tools' virtual environments, installed once and kept in the cache."""

import subprocess
import sys
from pathlib import Path

from harness import CACHE

_BEAM = ["apache-beam==2.78.0", "google-crc32c", "pillow"]
_BARE_BUILD = ["google-crc32c", "numkong==7.8.7", "pic-scale==0.7.12", "pillow", "xxhash"]
ENVIRONMENTS = {
    "beam": _BEAM,
    "tfds": [*_BEAM, "tensorflow-datasets==4.9.10", "tensorflow==2.21.0", "importlib_resources"],
    "img2dataset": ["img2dataset==1.47.0"],
    "litdata": ["litdata==0.2.76", "pillow"],
    "webdataset": ["webdataset==1.0.2"],  # without PyTorch, which it would import
    "resizer": ["--only-binary=:all:", "cykooz.resizer==4.0.1", "simplejpeg==1.9.0", *_BARE_BUILD],
    "torchvision": ["torchvision==0.29.2"],  # this and Grain are peers in reader.py
    "grain": ["grain==0.2.19", "pillow"],
}


def python_of(environment: str) -> Path:
    folder, wanted = CACHE / "envs" / environment, ENVIRONMENTS[environment]
    python, installed = folder / "bin/python", folder / "installed"
    if not installed.exists() or installed.read_text().split() != wanted:
        print(f"Installing {environment}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
        installed.write_text("\n".join(wanted))
    return python


def has_resizer() -> bool:
    """cykooz.resizer has no wheel for Linux on arm64, and its source needs Rust."""
    try:
        python_of("resizer")
    except subprocess.CalledProcessError:
        return False
    return True
