"""The versions of Shardwright to time: this one, and a git revision beside it."""

import shutil
import subprocess
import sys
from pathlib import Path

from harness import CACHE, HERE, compile_package

OURS = "Shardwright"
BESIDE = {"metavar": "REVISION", "help": "also time this git revision of Shardwright, such as the last release"}


def _unpacked(revision: str) -> Path:
    git = ["git", "-C", HERE.parent]
    found = subprocess.run([*git, "rev-parse", "--verify", f"{revision}^{{commit}}"], capture_output=True, text=True)
    if found.returncode:
        sys.exit(
            f"--beside {revision}: git finds no such commit in {HERE.parent}. In a shallow clone, run "
            "`git fetch --unshallow`. To do without it, leave out --beside, or run `make bench BESIDE=`."
        )
    commit = found.stdout.strip()
    folder = CACHE / "revisions" / commit
    if not folder.exists():
        shutil.rmtree(partial := folder.with_suffix(".partial"), ignore_errors=True)
        partial.mkdir(parents=True)
        subprocess.run(
            ["tar", "-x", "-C", partial], input=subprocess.check_output([*git, "archive", commit]), check=True
        )
        partial.rename(folder)
    compile_package(folder / "shardwright")
    return folder


def versions(beside: str | None) -> dict[str, dict[str, str]]:
    """Each version's title, and the environment variables with which `harness.build` runs it."""
    if beside is None:
        return {OURS: {}}
    return {OURS: {}, f"{OURS} at {beside}": {"PYTHONPATH": str(_unpacked(beside))}}
