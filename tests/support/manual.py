"""Reading the manual's examples, and running them as they stand."""

import re
import runpy
import shlex
from pathlib import Path

from click.testing import CliRunner

from shardwright.cli import shardwright

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands(block):
    """The words of each line, as a shell would part them."""
    return [words for line in block.replace("\\\n", "").splitlines() if (words := shlex.split(line, comments=True))]


def run_commands(*shown):
    """Runs the blocks in this process and with one worker, which starts faster. Returns what they printed."""
    printed, lines = "", commands("".join(shown))
    assert lines
    for program, *words in lines:
        words, file = (words[:-2], words[-1]) if ">" in words else (words, None)
        words[1:1] = ["--workers", "1"] * (words[0] in ("build", "rebuild", "audit"))
        done = CliRunner().invoke(shardwright, words, catch_exceptions=False)
        assert (program, done.exit_code) == ("shardwright", 0), (words, done.output)
        printed += done.stdout
        if file:
            Path(file).write_text(done.stdout)
    return printed


def run_code(block, **names):
    Path("shown.py").write_text(block)
    return runpy.run_path("shown.py", names)
