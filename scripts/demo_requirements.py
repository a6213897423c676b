"""Prints the dependencies but tfx-bsl, which brings Google Cloud's clients and serves only `shardwright validate`."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
for requirement in project["build-system"]["requires"] + project["project"]["dependencies"]:
    if not requirement.startswith("tfx-bsl"):
        print(requirement)
