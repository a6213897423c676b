"""What a new user is told after the usual first mistakes, and that the advice works."""

import json
import shlex

import pytest
from click.testing import CliRunner

from shardwright import Dataset
from shardwright.cli import shardwright
from shardwright.errors import ShardwrightError
from shardwright.validation.lookalikes import lookalikes
from support.builds import build, class_folders


def invoke(line):
    return CliRunner().invoke(shardwright, shlex.split(line), catch_exceptions=False)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("line", ["build My Photos out", "inspect in --exclude a.gif b.gif", "rebuild My Dataset"])
def test_a_missing_pair_of_quotes_is_named(line):
    done = invoke(line)
    assert done.exit_code == 2 and f"too many: {line.split()[-1]!r}. Put quotes round" in done.stderr


def test_classes_that_look_alike_come_with_the_map_that_merges_them():
    said = lookalikes(["Roses", "roses", "sea gull", "seagull", "owl"])
    assert str(said[0]).endswith("give --class-map 'Roses=roses,sea gull=seagull'.")
    assert str(lookalikes(["cat", "cat "])[0]).endswith("""give --class-map '{"cat ": "cat"}'.""")


def test_following_the_warnings_of_a_first_build(tmp_path):
    class_folders(tmp_path / "in", {"Sea gull": 2, "seagull": 12, "owl": 12})
    said = {anomaly.kind: anomaly.message for anomaly in build("in", "out", size=8, balance="undersample").anomalies}
    assert "The smallest class, 'Sea gull', has 2." in said["balance"]
    merge = said["layout"].partition("give ")[2].removesuffix(".")
    assert "warning" in invoke("inspect in").stdout and "warning" not in invoke(f"inspect in {merge}").stdout
    assert json.loads(invoke(f"rebuild out {merge} --dedupe --workers 1 --json").stdout)["anomalies"] == []
    assert sorted(Dataset.open("out").class_counts("train")) == [0, 12, 12]
    assert "--dedupe: off -> on\n  --class-map: not given -> Sea gull=seagull\n" in invoke("diff out").stdout
    assert "give a shorter --older-than" in invoke("prune out --keep 1").stdout
    assert "give a shorter" not in (pruned := invoke("prune out --keep 1 --older-than 0").stdout)
    assert "Removed version 1" in pruned


def test_a_folder_without_a_version_points_to_the_right_command(tmp_path):
    class_folders(tmp_path / "in", {"cat": 2})
    with pytest.raises(ShardwrightError, match="use `shardwright inspect`"):
        invoke("info in")
    with pytest.raises(ShardwrightError, match="no image to write"):
        build("in", "out", exclude="*")
    with pytest.raises(ShardwrightError, match=r"No build has succeeded there\. `shardwright status"):
        invoke("rebuild out")


def test_inspect_proposes_an_output_that_is_free(tmp_path):
    class_folders(tmp_path / "dataset", {"cat": 2})
    assert json.loads(invoke("inspect dataset --json").stdout)["command"] == "shardwright build dataset dataset2"
