"""The commands that look at a dataset know its annotations."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import shardwright
from shardwright import cli
from shardwright.dataset import unwrap
from shardwright.format import tfrecord
from shardwright.format.example import parse_example
from shardwright.format.feature import Feature
from shardwright.history.verify import problems
from shardwright.labels import features, soundness
from shardwright.labels.annotation import Annotation, Object
from shardwright.labels.colours import colour
from shardwright.labels.mask_files import encode_mask
from shardwright.labels.tasks.boxes import Boxes
from support.annotated import build, write
from support.builds import version_folder


def run(*arguments):
    return CliRunner().invoke(cli.shardwright, list(map(str, arguments)), catch_exceptions=False)


def boxes(*labels):
    return Annotation(objects=[Object(label, (5 + n, 5, 30, 30 + n)) for n, label in enumerate(labels)])


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    """Two versions of dark images, the second with a shard kept and one annotation edited."""
    root = tmp_path_factory.mktemp("boxes")
    given = {"train/0.png": boxes("cat", "cat"), "train/1.png": boxes("dog"), "test/2.png": boxes("dog")}
    images = {key: np.random.default_rng(n).integers(0, 30, (40, 40, 3), np.uint8) for n, key in enumerate(given)}
    build(write(root / "in", "boxes", given, images=images), root / "out")
    write(root / "in", "boxes", {"train/1.png": boxes("dog", "dog", "cat")})
    assert build(root / "in", root / "out", keep_shards=True).kept_shards == 1
    return root / "out"


def has_colour(image, label):
    return (np.abs(np.asarray(image.convert("RGB"), int) - colour(label)).max(axis=2) < 110).sum() > 100


def test_info_and_diff_count_objects(output):
    info = json.loads(run("info", output, "--json").stdout)
    assert (info["task"], info["annotations"]["boxes"]["kind"]) == ("boxes", "boxes")
    assert (info["splits"]["train"]["class_counts"], info["splits"]["train"]["annotation_counts"]) == ([2, 1], [3, 2])
    assert re.search(r"train objects.*\n +0 +cat +2 +0 +3 +0\n", run("info", output).stdout)
    diff = json.loads(run("diff", output, "--json").stdout)
    assert [row["key"] for row in diff["reannotated"]] == ["train/1.png"]
    assert diff["annotation_counts"] == {"train/cat": {"from": 2, "to": 3}, "train/dog": {"from": 1, "to": 2}}


def test_the_report_and_show_draw_each_class_in_its_colour(output, tmp_path):
    page = (version_folder(output) / "report.html").read_text()
    assert "train objects" in page
    (encoded,) = set(re.findall(r'base64,([^"]+)" alt="" title="test/2.png', page))
    assert run("show", output, "--class", "dog", "--split", "test", "--output", tmp_path / "a.png").exit_code == 0
    for image in (Image.open(io.BytesIO(base64.b64decode(encoded))), Image.open(tmp_path / "a.png")):
        assert has_colour(image, 1) and not has_colour(image, 0)


def test_audit_says_that_it_needs_classes(output, tmp_path):
    with pytest.raises(shardwright.ShardwrightError, match="task is boxes"):
        run("audit", output, "--embeddings", tmp_path / "none.npz", "--report", tmp_path / "report")


def test_verify_and_validate_find_a_label_that_names_no_class(output, tmp_path):
    assert not list(problems(unwrap(shardwright.Dataset.open(output))))
    copy = shutil.copytree(output, tmp_path / "copy")
    shard = Path(shardwright.Dataset.open(copy).files("test")[0])
    good, bad = (tfrecord.encode_list("box_labels", "int64", [label]) for label in (1, 9))
    shard.write_bytes(tfrecord.frame_all([shard.read_bytes()[tfrecord.HEADER : -tfrecord.FOOTER].replace(good, bad)]))
    (problem,) = problems(unwrap(shardwright.Dataset.open(copy)))
    assert "has the label 9 in 'box_labels'" in problem

    pytest.importorskip("tfx_bsl")
    result = json.loads(run("validate", copy, "--report", tmp_path / "report", "--workers", 1, "--json").stdout)
    assert [anomaly["kind"] for anomaly in result["anomalies"]] == ["annotation"]
    assert result["labels"] == {"0": 2, "1": 1}


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({"boxes": [0.5, 0, 0.4, 1]}, "wrong size, order or range"),
        ({"boxes": [0.0, 0.0, 1.0]}, "cannot be decoded"),
        ({"box_ignore": []}, "differ in length"),
        ({"box_labels": [b"cat"]}, "no int64 list"),
        ({"box_masks": [b"\x89PNG\r\n\x1a\n"]}, "cannot be decoded"),
        ({"box_masks": [encode_mask(np.ones((3, 3), np.uint8))]}, "wrong size"),
        ({"code/shape": [2, 1]}, "wrong size"),
    ],
)
def test_each_kind_of_damage_to_a_record_is_named(changed, said):
    kinds = Boxes(instance_masks=True).features | {"code": Feature(kind="array", dtype="uint8", shape=(None,))}
    values = {"boxes": [[0, 0, 1, 1]], "box_labels": np.array([0]), "box_ignore": [0], "code": np.uint8([1, 2])}
    values["box_masks"] = [encode_mask(np.ones((2, 2), np.uint8))]
    lists = parse_example(tfrecord.example_of(features.encode(values, kinds, [1])))
    assert soundness.amounts(lists, kinds, 2, (2, 2)) == {1: 1}
    changed = {name: list(map(float, found)) if name == "boxes" else found for name, found in changed.items()}
    with pytest.raises(ValueError, match=said):
        soundness.amounts(lists | changed, kinds, 2, (2, 2))
