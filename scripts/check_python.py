"""Says in one line why Shardwright cannot be installed for this Python, if so. Runs on old Pythons too."""

import platform
import re
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
# Those for which both TensorFlow and Beam have wheels.
PLATFORMS = {("Linux", "x86_64"), ("Linux", "aarch64"), ("Darwin", "arm64")}


def supported() -> "list[str]":
    """The versions that requires-python allows, oldest first."""
    first, end = re.findall(r'requires-python = ">=3\.(\d+),<3\.(\d+)"', (PROJECT / "pyproject.toml").read_text())[0]
    return [f"3.{minor}" for minor in range(int(first), int(end))]


def problem(version: str, system: str, machine: str) -> "str | None":
    versions = supported()
    if (system, machine) not in PLATFORMS:
        return f"Shardwright needs Linux (x86-64 or arm64) or macOS (arm64), and this Python is for {system} {machine}."
    if version not in versions:
        return (
            f"Shardwright needs Python {versions[0]} to {versions[-1]}, and this is {version}. "
            f"Name another, as in `make demo PYTHON=python{versions[-1]}`."
        )
    return None


if __name__ == "__main__":
    sys.exit(problem(".".join(platform.python_version_tuple()[:2]), platform.system(), platform.machine()))
