"""`shardwright validate`."""

import gzip
import io
import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner
from PIL import Image

from shardwright import ShardwrightError
from shardwright.cli.validate import validate
from shardwright.format import tfrecord
from support.builds import build, class_folders, noise, version_folder


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, text=False):
        line = ["--workers=1", *["--json"] * (not text), *map(str, arguments)]
        ended = CliRunner().invoke(validate, line, catch_exceptions=False)
        return ended.exit_code, ended.stdout if text else json.loads(ended.stdout)

    return run


@pytest.fixture
def tfx_bsl():
    pytest.importorskip("tfx_bsl")


def record(**features):
    return b"".join(tfrecord.frame(tfrecord._field(1, tfrecord.encode_features(features))))


def counts(result):
    return {anomaly["kind"]: anomaly["count"] for anomaly in result["anomalies"]}


def test_a_dataset_passes_untouched_and_fails_once_damaged(tfx_bsl, run, tmp_path):
    source = class_folders(tmp_path / "source", {"train/cat": 5, "train/dog": 3, "test/cat": 2})
    build(source, "out", balance="oversample", size=8)
    version = version_folder("out")
    before = {path: path.read_bytes() for path in version.rglob("*") if path.is_file()}
    status, text = run("out", text=True)
    assert (status, text.splitlines()[0], text.split()[6:10]) == (
        *(0, "Passed: 12 records in 2 files.", ["label", "0", "7", "'cat'"]),
    )
    assert (tmp_path / "shardwright-report/report.html").read_text().count("<img") == 12
    assert before == {path: path.read_bytes() for path in version.rglob("*") if path.is_file()}
    with pytest.raises(ShardwrightError, match="published version"):
        run("out", "--report", version / "again")

    next(version.glob("test/*")).unlink()
    with next(version.glob("train/*")).open("ab") as shard:
        shard.write(record(data=bytes(191), label=2, key="extra"))
    status, result = run("out")
    assert (status, counts(result)) == (3, {"count": 2, "payload_size": 1, "label_range": 1})


def test_every_fault_in_other_peoples_records_is_counted(tfx_bsl, run, tmp_path):
    good = [record(data=bytes(16), label=i % 2 * 7, key=f"k{i}") for i in range(20)]
    flipped = bytearray(good[0])
    flipped[30] ^= 1
    faulty = [
        flipped,
        b"".join(tfrecord.frame(b"\xff\xff")),
        record(data=bytes(16), key="no label"),
        record(data=bytes(16), label="cat", key="text label"),
        record(data=bytes(15), label=0, key="short"),
        record(data=bytes(16), label=0, key=b"k3"),
    ]
    (tmp_path / "a.tfrecord").write_bytes(b"".join([*faulty, *good[10:], good[0][:-3]]))
    (tmp_path / "b.tfrecord").write_bytes(gzip.compress(b"".join(good[:10])))
    status, result = run("*.tfrecord")
    assert (status, result["records"], result["labels"]) == (3, 23, {"0": 12, "7": 10})
    assert counts(result) == {"corrupt": 3, "missing_feature": 2, "repeated_key": 1, "payload_size": 1}
    assert run("b.tfrecord", "--shape", "4x4x1", "--", "--runner=DirectRunner")[0] == 0
    assert counts(run("b.tfrecord", "--shape", "4x4x1", "--dtype", "float32")[1]) == {"payload_size": 10}


def test_encoded_images_may_differ_in_size_but_not_be_cut_off(tfx_bsl, run, tmp_path):
    files = []
    for i, format in enumerate(["JPEG", "PNG", "JPEG"]):
        Image.fromarray(noise("a", 20 + i)).save(file := io.BytesIO(), format)
        files.append(file.getvalue())
    records = [record(data=data, label=0, key=str(i)) for i, data in enumerate([*files, files[0][:-9], b""])]
    (tmp_path / "a").write_bytes(b"".join(records))
    assert counts(run("a")[1]) == {"payload_size": 2}
    assert counts(run("a", "--shape", "20x12x3")[1]) == {"payload_size": 4}


@pytest.mark.parametrize(("content", "kind"), [(b"", "count"), (b"label,file\n0,a.png\n", "corrupt")])
def test_a_file_without_records_fails(tfx_bsl, run, tmp_path, content, kind):
    (tmp_path / "a").write_bytes(content)
    status, result = run("a")
    assert (status, list(counts(result))) == (3, [kind])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["*.none"], "matches no file"), (["a", "--shape=28"], "28x28x1"), (["a", "--version=1"], "for a dataset")],
)
def test_bad_arguments_are_explained(run, tmp_path, arguments, message):
    (tmp_path / "a").touch()
    with pytest.raises(ShardwrightError, match=message):
        run(*arguments)


def test_without_tfx_bsl_it_says_so(run, tmp_path, monkeypatch):
    (tmp_path / "a").touch()
    monkeypatch.setitem(sys.modules, "tfx_bsl.coders.example_coder", None)
    with pytest.raises(ShardwrightError, match="wheels only for Linux x86-64"):
        run("a")


LOAD = """
import json, sys
import tensorflow_data_validation as tfdv
found = []
for folder in sys.argv[1:]:
    statistics = tfdv.load_statistics(folder + "/statistics.pbtxt")
    schema = tfdv.load_schema_text(folder + "/schema.pbtxt")
    ours = tfdv.load_anomalies_text(folder + "/anomalies.pbtxt")
    fitting = tfdv.validate_statistics(statistics, schema)
    tfdv.get_domain(schema, "label").max = 0
    unfitting = tfdv.validate_statistics(statistics, schema)
    found.append([
        tfdv.get_slice_stats(statistics, "train").datasets[0].num_examples,
        [feature.name for feature in tfdv.infer_schema(statistics).feature],
        *(sorted(anomalies.anomaly_info) for anomalies in (ours, fitting, unfitting)),
    ])
    tfdv.get_statistics_html(tfdv.get_slice_stats(statistics, "train"))
print(json.dumps(found))
"""


@pytest.mark.slow
def test_a_real_tfdv_loads_the_protos(tfx_bsl, run, tmp_path):
    python = os.environ.get("SHARDWRIGHT_TFDV_PYTHON")
    if not python:
        pytest.skip("SHARDWRIGHT_TFDV_PYTHON does not name a Python that has tensorflow-data-validation")
    build(class_folders(tmp_path / "source", {"train/cät": 14, "train/dog": 2, "test/cät": 1}), "out")
    run("out")
    line = [python, "-c", LOAD, version_folder("out"), "shardwright-report"]
    ended = subprocess.run(line, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    names = ["data", "label", "key"]
    assert json.loads(ended.stdout) == [[16, names, ["label"], [], ["label"]], [16, names, [], [], ["label"]]]
