"""What a message may quote, and what reaches a terminal."""

import contextlib
import json
import os
import pickle
import pty
import signal
import subprocess
import sys
import termios

import numpy as np
import pytest

from shardwright.cli.display import wrapped
from shardwright.errors import ShardwrightError, brief
from shardwright.format.manifest import Anomaly
from shardwright.options.recipe import Recipe
from support.builds import build, class_folders, command
from support.history import Held
from support.sources import left_out, npz, refusal, write

TITLE = "\x1b]0;title\x07"


@pytest.mark.parametrize("value", ["a b " * 9999, "it's " * 9999, "'\"\\" * 9999, "\x1b" * 9999, b"\xff" * 9999])
def test_a_quotation_is_cut_to_a_line(value):
    text = f"The table's cell {value!r} is no number. Correct it."
    error, warning = (
        pickle.loads(pickle.dumps(ShardwrightError(text))),
        Anomaly(kind="layout", severity="warning", message=text),
    )
    for message in (str(error), warning.message):
        assert len(message) < 150 and message.startswith("The table's cell") and message.endswith("Correct it.")


def test_unquoted_text_is_bounded_and_a_flag_stays_whole():
    assert len(brief("word " * 9999)) <= 1000
    assert brief(flag := f"Give --files '{'folder/' * 30}*'.") == flag


def test_a_coco_file_as_labels_is_not_echoed(tmp_path):
    coco = {"images": [{"id": i, "file_name": f"{i}.png"} for i in range(999)], "info": "word " * 999}
    write(write(tmp_path, ["in/1.png"]), {"coco.json": json.dumps(coco)})
    assert len(refusal(tmp_path / "in", labels=tmp_path / "coco.json").replace(str(tmp_path), "")) < 400


def test_a_reason_in_the_index_is_short_too(tmp_path):
    write(write(tmp_path, ["in/1.png"]), {"l.csv": f"file,label\n1.png,a\n{'x' * 9999},b\n"})
    ((_, reason),) = left_out(tmp_path / "in", labels=tmp_path / "l.csv").values()
    assert len(reason) < 150


@pytest.mark.parametrize(
    ("options", "start"),
    [
        ({"fail_on": ("lek",)}, "--fail-on 'lek': 'lek' is no kind"),
        ({"drop": ("leak", "dups")}, "--drop 'leak' --drop 'dups': "),
        ({"labels": ("",)}, "--labels '': "),
        ({"size": [1, 2, 3]}, "--size '1x2x3': "),
        ({"split": {"train": 0.5}}, "--split 'train=0.5': "),
    ],
)
def test_a_refused_option_is_quoted_as_it_is_typed(options, start):
    with pytest.raises(ShardwrightError) as error:
        Recipe.parse(options)
    assert str(error.value).startswith(start)


def test_a_shape_is_written_as_in_the_manual(tmp_path):
    write(tmp_path, {"data.npz": npz(x_train=np.zeros((5, 8, 9), np.uint8), y_train=[0] * 5)})
    assert "images of 8×9×1, not of --shape 4×4×3" in refusal(tmp_path / "data.npz", shape="4x4x3")


def on_a_terminal(*arguments, width=0):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, width))
    line, shown = [sys.executable, "-P", "-m", "shardwright", *map(str, arguments)], b""
    with subprocess.Popen(line, stdout=theirs, stderr=theirs), contextlib.suppress(OSError):
        os.close(theirs)
        while more := os.read(ours, 4096):
            shown += more
    os.close(ours)
    return shown.decode()


def test_no_command_prints_escape_codes_to_a_terminal(tmp_path):
    output = tmp_path / f"out{TITLE}"
    build(write(tmp_path / "in", [f"a/{TITLE}.png", "b/1.png"]), output)
    for arguments in (("index", output), ("info", output), ("info", output / "missing")):
        shown = on_a_terminal(*arguments)
        assert r"\x1b]0;title\x07" in shown and "\x1b" not in shown and r"\r" not in shown
    assert f"a/{TITLE}.png" in command("index", output).stdout  # a program gets the exact key


def test_a_warning_is_continued_under_its_text_and_a_flag_keeps_its_value():
    line = (
        "  warning  layout: it's odd. Give --exclude 'old photos/*' or --layout class, see /a/path/longer/than/a/line"
    )
    assert wrapped(line, 40).split("\n") == [
        "  warning  layout: it's odd. Give",
        "           --exclude 'old photos/*' or",
        "           --layout class, see",
        "           /a/path/longer/than/a/line",
    ]
    assert wrapped(line, 200) == line


def test_a_terminal_gets_lines_that_fit_and_a_pipe_gets_them_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, ["in/cat/1.png", "in/unsorted/2.png"]))
    for arguments in (("inspect", "in"), ("inspect", "in", "--layout", "colour")):
        shown, piped = on_a_terminal(*arguments, width=50), command(*arguments)
        whole = piped.stdout + piped.stderr
        assert shown.split() == whole.split()
        assert max(map(len, shown.splitlines())) <= 50 < max(map(len, whole.splitlines()))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("at", "said"),
    [
        ("open .*dog/.*png", "No new version has been published. Version 1 is still the current one. The same command"),
        ("os.rename .*runs/.*result", "Version 2 had already been published."),
    ],
)
def test_ctrl_c_says_what_became_of_the_dataset(tmp_path, at, said):
    build(class_folders(tmp_path / "in", {"cat": 3}), tmp_path / "out")
    class_folders(tmp_path / "in", {"dog": 3})
    with Held("build", tmp_path / "in", tmp_path / "out", "--workers", 1, at=at) as held:
        assert held.pid, held.said
        os.killpg(held.process.pid, signal.SIGINT)
        assert held.end() == 130 and f"Stopped by Ctrl-C. {said}" in held.said, held.said
