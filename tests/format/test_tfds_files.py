"""The files for TensorFlow Datasets, as far as they can be checked without it. tests/frameworks opens them."""

import json

from shardwright.format import tfds
from shardwright.format.version import Version
from support import builds


def test_a_version_lists_the_files_and_leaves_out_what_tfds_would_misread(tmp_path):
    builds.build(builds.class_folders(tmp_path / "in", {"cat": 2, "dog": 3}), tmp_path / "out")
    manifest, (folder,) = Version.open(tmp_path / "out").manifest, tmp_path.glob("out/versions/*")
    assert {"dataset_info.json", "features.json", "label.labels.txt"} <= set(manifest.files())
    assert json.loads((folder / "dataset_info.json").read_text())["splits"][0]["shardLengths"] == ["5"]
    assert (folder / "label.labels.txt").read_text() == "cat\ndog\n"
    for name in ("two\nlines", " padded", ""):
        assert "label.labels.txt" not in tfds.files(manifest.model_copy(update={"classes": ["cat", name]}), 1)
    assert not tfds.files(manifest.model_copy(update={"splits": {"other": manifest.splits["train"]}}), 1)
