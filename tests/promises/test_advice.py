"""Every fix is a whole command, which is typed here as it stands."""

import shlex
import shutil

import pytest
from click.testing import CliRunner

from shardwright import Dataset
from shardwright.cli import shardwright as commands
from shardwright.cli.display import wrapped
from shardwright.cli.flags import chosen_options
from shardwright.errors import brief
from shardwright.options.commands import Invocation
from shardwright.options.recipe import Recipe
from shardwright.validation.lookalikes import lookalikes
from support.builds import build, class_folders, index, noise, save
from support.history import add, run
from support.nights import errors, typed
from support.validation import only

pytestmark = pytest.mark.rebuilds


def test_the_fixes_of_one_report_add_up_in_any_order(tmp_path):
    source = class_folders(tmp_path / "in", {"train/cat": 8, "train/dog": 8, "test/cat": 2, "test/dog": 2})
    shutil.copy(source / "test/cat/000.png", source / "train/cat/leak.png")
    save(source / "train/dog/blank.png", noise("blank") * 0)
    output = tmp_path / "my out"
    result = build(source, output, size=8, exclude="*/007.png")
    for kind in ("leak", "quality"):
        last = typed(only(result, kind).fix)
    assert (last["status"], last["anomalies"], Dataset.open(output).shape) == ("published", [], (8, 8, 3))
    assert sum(row["fate"] == "excluded" for row in index(output).values()) == 4

    replaced = typed(f"shardwright rebuild '{output}' --drop quality")
    assert [anomaly["kind"] for anomaly in replaced["anomalies"] if anomaly["severity"] == "error"] == [
        "corrections",
        "held_out",
    ]
    assert "--accept" not in replaced["anomalies"][0]["fix"]
    assert typed(replaced["anomalies"][0]["fix"])["status"] == "unchanged"


def test_a_rename_of_many_classes_with_awkward_names(tmp_path):
    names = [f"fish {number}, Tinca 'tinca' = {'long ' * 8}name" for number in range(30)]
    source, output = class_folders(tmp_path / "in", {f"n{number}": 1 for number in range(30)}), tmp_path / "out"
    build(source, output)
    for number, name in enumerate(reversed(names)):
        (source / f"n{number}").rename(source / name)
    result = build(source, output)
    assert errors(result) == ["shrink"] and "--accept" not in only(result, "shrink").fix
    assert typed(only(result, "shrink").fix)["status"] == "published"
    assert Dataset.open(output).classes == names[::-1]


def test_a_long_mapping_for_lookalikes_is_whole():
    names = [f"{fish} {number}, Tinca's" for number in range(60) for fish in ("Tench", "tench")]
    (warning,) = lookalikes(names)
    (text,) = shlex.split(brief(str(warning)).partition("--class-map ")[2][:-1])
    mapping = Recipe.parse({"class_map": text}).class_map
    assert mapping == dict(zip(names[1::2], names[::2], strict=True))


def test_a_blocked_run_names_its_files_and_is_what_index_and_findings_show(tmp_path):
    source, output = class_folders(tmp_path / "in", {"cat": 3, "dog": 3}), tmp_path / "out"
    for version, name in ((None, "first"), (1, "second")):
        for number in range(2):
            (source / f"cat/{name}{number}.png").write_bytes(b"")
        result = build(source, output, size=8, max_rejected=0.3 if version else 0.1)
        assert (result.status, result.version) == ("blocked", version)
        assert f"cat/{name}0.png: empty" in str(result)
        assert f"cat/{name}1.png,rejected" in run("index", output, "--fate", "rejected")
        assert f"rejected,cat/{name}1.png" in run("findings", output)
        assert not version or name not in run("index", output, "--version", 1) + run("findings", output, "--version", 1)
        assert typed(only(result, "rejected").fix)["status"] == "published"
        assert Dataset.open(output).shape == (8, 8, 3)


def test_warnings_are_marked_when_they_are_new(tmp_path):
    source, output = class_folders(tmp_path / "in", {"cat": 4, "dog": 4}), tmp_path / "out"
    shutil.copy(source / "cat/000.png", source / "cat/copy.png")
    build(source, output)
    add(source, "dog/new.png")
    save(source / "dog/blank.png", noise("blank") * 0)
    result = build(source, output)
    assert {anomaly.kind: anomaly.new for anomaly in result.anomalies} == {"duplicate": False, "quality": True}
    assert "quality: (new)" in str(result) and "new warning   quality" in run("status", output)
    assert not any(anomaly.new for anomaly in build(source, output).anomalies)


def test_a_terminal_does_not_break_a_command():
    line = f"  fix      shardwright rebuild out --add --exclude '{'a long name ' * 9}' --drop leak"
    assert wrapped(line, 40) == line


OPTIONS = {
    "labels": ["train=/a, b.csv", "/c.csv"],
    "multi_label": " ",
    "keep_columns": "x,y",
    "arrays": ["v={stem},.npy"],
    "size": "8x6",
    "fit": "crop",
    "background": "1,2,3",
    "transform": "my.module:f",
    "seed": -1,
    "exclude": ["-a,b", "it's *"],
    "class_map": {"a=b": "c, d"},
    "drop": "leak,quality",
    "sample": 1e-05,
    "split": "train=0.7,test=0.3",
    "group_by": r"p(\d+)",
    "balance": 5,
    "min_age": "10m",
    "resplit": True,
}


@pytest.mark.parametrize("stored", [{}, Recipe.parse({"dedupe": True, "size": 4}).record() | {"source": "/old"}])
def test_a_command_spells_the_whole_recipe(stored):
    recipe = Recipe.parse(OPTIONS)
    _, name, *arguments = shlex.split(Invocation.of("/in", "/out", recipe, stored).repeated({}))
    with CliRunner().isolation(), commands.get_command(None, name).make_context(name, arguments) as context:
        given = chosen_options(context, None, context.params)
    assert (given.pop("source"), given.pop("output"), given.pop("unset", ())) == (
        "/in",
        "/out",
        ("dedupe",) * bool(stored),
    )
    assert Recipe.parse(given).model_dump() == recipe.model_dump()
