"""docs/tutorial.md, followed from top to bottom in a real shell."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.builds import records
from support.manual import ROOT


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows_and_trains_a_model(tmp_path):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    page, recipe, printed = (ROOT / "docs/tutorial.md").read_text("utf-8"), [], []
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language == "toml":  # a later block takes the place of the last line
            recipe[-1:] = block.splitlines()
            (tmp_path / "recipe.toml").write_text("\n".join(recipe))
        elif language == "python":
            (tmp_path / "train.py").write_text(block)
        elif language == "sh":
            done = subprocess.run(
                ["sh", "-ec", block], cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
            )
            asks = block == "shardwright inspect photos\n"
            assert done.returncode == (2 if asks else 0), (block, done.stdout, done.stderr)
            printed.append(done.stderr if asks else done.stdout)
        else:
            for line in block.splitlines():
                assert line.removesuffix(" ...") in printed[-1], printed[-1]

    (accuracy,) = re.findall(r"Test accuracy on version 2: (\d+)%", "".join(printed))
    assert 68 <= int(accuracy) <= 84, accuracy
    before, after = ({record["key"] for record in records(tmp_path / "clothes", "test", n)} for n in (2, 3))
    assert before < after
    assert printed[-1].count("layout:") == 1, printed[-1]  # the one that the page shows
