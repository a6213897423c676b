"""Every flag that a message suggests is typed as it stands, and must give a dataset without that message."""

import ast
import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import shardwright
from shardwright.cli import shardwright as commands
from shardwright.errors import ShardwrightError
from support import sources as make

# A flag with its value, where that is no word of the sentence around it. Flags side by side are one suggestion.
PROSE = r"(?:or|and|if|is|to|for|of|gives?|names|leaves|keeps|drops|[A-Z]+)\b(?![./=\w])"
FLAG = rf"--[a-z0-9-]+ (?!{PROSE})(?:'[^']*'|(?!--)[^\s,]*[^\s,.:])"
SUGGESTION = re.compile(rf"{FLAG}(?: {FLAG})*")


def images(*patterns):
    """For each number {i} and animal {c}, an image, or a mask where the pattern starts with !."""
    paths = (pattern.format(i=i, c=c) for pattern in patterns for i, c in enumerate(["cat", "dog"] * 2))
    return {path.lstrip("!"): make.png(np.tri(10, 12, dtype=np.uint8) if path[0] == "!" else path) for path in paths}


def table(header, row):
    return header + "".join(row.format(i=i, c=c) + "\n" for i, c in enumerate(["cat", "dog"] * 2))


def tiffs(pages):
    files = {}
    for number, image in enumerate(make.noise(2)):
        first, *rest = map(Image.fromarray, pages(image))
        first.save(buffer := io.BytesIO(), "TIFF", save_all=True, append_images=rest)
        files[f"class {'ab'[number]}/1.tif"] = buffer.getvalue()
    return files


ARRAYS = {f"{c}/{i}.npy": make.npy(make.noise(5, 8, 8, seed=i)[..., ord(c) % 3]) for c in "ab" for i in range(2)}
FETCHED = {"0.png": make.png("0"), "0.json": b'{"url": "u", "label": "cat"}'}
# The source's files, and the flags of the first build.
DOUBTFUL = {
    "a split among classes": (images("{c}/{i}.png", "test/{i}.png"), ""),
    "a folder among splits": (images("training_set/{c}/{i}.png", "test_set/{c}/{i}.png", "my extras/{c}/{i}.png"), ""),
    "splits inside classes": (images("{c}/train/{i}.png", "{c}/test/{i}.png"), ""),
    "splits and classes in one name": (images("{c}_train/{i}.png", "{c}_test/{i}.png"), ""),
    "a wrapper with images": (images("all/{c}/{i}.png", "all/{i}.png"), ""),
    "one class": (images("cats/{i}.png"), ""),
    "two levels": (images("wild/{c}/{i}.png", "tame/{c}s/{i}.png"), ""),
    "two parents": (images("wild/{c}/{i}.png", "tame/{c}/{i}.png"), "--layout '*/class'"),
    "batches": (images("batch_1/{c}/{i}.png", "batch_2/{c}/{i}.png"), ""),
    "counted folders": (images("00000/{i}.png", "00001/1{i}.png"), ""),
    "no class": (images("{c}/{i}.png", "no label/{i}.png"), ""),
    "one folder in test": (images("train/{c}/{i}.png", "test/unknown/{i}.png"), ""),
    "mask folders": (images("train/images/{i}.png", "!train/masks/{i}.png"), "--format folders"),
    "mask names": (images("{c}/{i}.png", "!{c}/{i}_mask.png"), ""),
    "masks under a layout": (images("images/{i}.png", "!masks/{i}.png"), "--layout none"),
    "masks beside a table": (
        images("images/{i}.png", "!masks/{i}.png") | {"l.csv": table("", "images/{i}.png,{c}")},
        "--labels in/l.csv",
    ),
    "masks in an archive": ({"a.zip": make.zipped(images("images/{i}.png", "!masks/{i}.png"))}, "--format folders"),
    "numbered archives": ({f"{n}.tar": make.tarred(images(f"{n}-{{i}}.png")) for n in range(2)}, ""),
    "fields of img2dataset": ({"0.tar": make.tarred(FETCHED), "0.parquet": make.parquet({"key": ["0"]})}, ""),
    "long stacks": (
        {f"{c}/{i}.npy": make.npy(make.noise(20, 8, 8, seed=i)[..., ord(c) % 3]) for c in "ab" for i in range(2)},
        "",
    ),
    "short stacks": (ARRAYS, ""),
    "two formats": (
        make.idx_pair("train", make.noise(2)[..., 0], [0, 1]) | {"a.npz": make.npz(x=make.noise(1), y=[0])},
        "",
    ),
    "a table not named": (
        images("{c}/{i}.png") | {"kinds.csv": "file,kind\ncat/0.png,a\ndog/1.png,a\ncat/2.png,b\ndog/3.png,b\n"},
        "",
    ),
    "lists of splits": (images("{c}/{i}.png") | {"train.txt": "cat/0\ndog/1\ncat/2\n", "test.txt": "dog/3\n"}, ""),
    "a table for one split": (
        images("train/{c}/images/{c}{i}.png", "val/images/v{i}.png")
        | {"val/val_annotations.txt": table("", "v{i}.png\t{c}\t0\t1{i}\t9\t2{i}")},
        "",
    ),
    "twelve bits": (tiffs(lambda image: [image[..., 0].astype(np.uint16) * 16]), ""),
    "pages": (tiffs(lambda image: list(image.transpose(2, 0, 1))), ""),
    "pixels in a table": (
        {
            "train.csv": "".join(
                f"{n % 2}," + ",".join(map(str, image.ravel())) + "\n"
                for n, image in enumerate(make.noise(4, 12, 12, 1))
            )
        },
        "",
    ),
}
FOUND_BY_DECODING = ("twelve bits", "pages")


def built(output, flags):
    """The exit status, and the messages about how the source was read."""
    done = CliRunner().invoke(commands, ["build", "in", output, "--workers", "1", "--json", *shlex.split(flags)])
    if isinstance(done.exception, ShardwrightError):
        return 2, [str(done.exception)]
    assert done.exit_code in (0, 3), (flags, done.exception, done.output)
    anomalies = json.loads(done.stdout)["anomalies"]
    return done.exit_code, [a["message"] for a in anomalies if a["kind"] in ("layout", "discarded", "rejected")]


def inspected(output, flags):
    """The same without a pipeline, which is enough for all but what decoding finds."""
    done = CliRunner().invoke(commands, ["inspect", "in", "--json", *shlex.split(flags)])
    if isinstance(done.exception, ShardwrightError):
        return 2, [str(done.exception)]
    assert done.exit_code == 0, (flags, done.exception, done.output)
    found = json.loads(done.stdout)
    assert found["splits"] and "unreadable" not in found["images"]
    return 0, found["doubts"]


@pytest.mark.parametrize(
    ("case", "run"),
    [
        *((case, built if case in FOUND_BY_DECODING else inspected) for case in DOUBTFUL),
        *(pytest.param(case, built, marks=pytest.mark.slow) for case in DOUBTFUL if case not in FOUND_BY_DECODING),
    ],
)
def test_every_suggested_flag_works(tmp_path, monkeypatch, case, run):
    files, flags = DOUBTFUL[case]
    make.write(tmp_path / "in", files)
    monkeypatch.chdir(tmp_path)
    suggested = [(message, found) for message in run("out", flags)[1] for found in SUGGESTION.findall(message)]
    assert suggested
    for number, (message, suggestion) in enumerate(suggested):
        replaces = flags.startswith("--layout") and suggestion.startswith("--layout")
        status, messages = run(f"out{number}", suggestion if replaces else f"{flags} {suggestion}")
        assert status == 0 and not any(later[:60] == message[:60] for later in messages), (suggestion, messages)


def test_every_flag_in_a_message_exists():
    known = {"--help"}
    for name in commands.list_commands(None):
        known.update(flag for option in commands.get_command(None, name).params for flag in option.opts)
    package = Path(shardwright.__file__).parent
    for path in (
        path for room in ("sources", "images", "validation", "planning") for path in (package / room).rglob("*.py")
    ):
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        sentences = " ".join(text for text in texts if "{" not in text)  # which leaves out the report's CSS
        assert set(re.findall(r"(?<![\w(-])--[a-z][a-z0-9-]*[a-z0-9]", sentences)) <= known, path
