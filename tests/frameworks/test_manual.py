"""The code in docs/frameworks.md."""

import contextlib
import json
import os
import re
import subprocess
import sys

import pytest

import shardwright
from support import builds
from support.scale import ROOT, free_port

pytestmark = [pytest.mark.slow, pytest.mark.frameworks]

BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/frameworks.md").read_text(), re.DOTALL)
(DISTRIBUTED,) = (block for block in BLOCKS if "keras.distribution" in block)

# Keras adds the labels up over all processes, which tells what each global batch held.
FIT = """
import json

class Total(keras.metrics.Sum):
    def update_state(self, labels, predicted, sample_weight=None):
        super().update_state(labels)

def totals(batches):
    model = keras.Sequential([keras.Input((10, 12, 3)), keras.layers.Flatten(), keras.layers.Dense(2, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=[Total("total")])
    return model.fit(batches, epochs=4, steps_per_epoch=1, shuffle=False, verbose=0).history["total"]

found = {"own part": totals(train)}
keras.distribution.set_distribution(keras.distribution.DataParallel())
for remainder in ("drop", "keep"):
    whole = shardwright.load("out", batch_size=32, shuffle=True, epochs=None, remainder=remainder)
    try:
        found[remainder] = totals(whole)
    except ValueError as error:
        found[remainder] = str(error)
print(json.dumps(found))
"""


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = builds.class_folders(tmp_path / "photos", {"daisies": 45, "roses": 45})
    builds.build(photos, "out", split="train=0.8,test=0.2")
    return shardwright.Dataset.open("out")


def test_the_page_runs_in_a_notebook(data):
    import nbclient
    import nbformat

    shown = {
        "DataLoader(": "print(tuple(images.shape), 'tensorflow' in __import__('sys').modules)",
        "world_size": "print([len(batch) for batch in batches])",
        "weighted_sampler": "print(len(balanced), tuple(images.shape), weights[numbers].unique().tolist())",
        "data.index()": "print(len(records), len(both))",
        "grain.": "print(images.shape)",
        "tfds.": "print(len(list(half)))",
        "pandas.": "print(int(shardwright.Dataset.open('roses').record('000.png')['data'][:SIDE, :SIDE].max()))",
    }
    blocks, cells = [block for block in BLOCKS if block != DISTRIBUTED], []
    for block, (sign, line) in zip(blocks, shown.items(), strict=True):
        assert sign in block
        cells += [block, line]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook)
    printed = ["".join(o.text for o in cell.outputs if o.get("name") == "stdout") for cell in notebook.cells[1::2]]
    expected = ["(8, 3, 224, 224) False", "[16]", "10 (16, 3, 224, 224) [0.5]", "72 90", "(16, 10, 12, 3)", "36", "0"]
    assert "".join(printed).splitlines() == expected
    assert shardwright.Dataset.open("roses").classes == ["bloom", "bud"]


def test_two_keras_processes_get_the_global_batches_if_the_batch_size_is_known(data):
    shared = {
        "KERAS_BACKEND": "jax",
        "KERAS_DISTRIBUTION_JOB_ADDRESSES": f"127.0.0.1:{free_port()}",
        "KERAS_DISTRIBUTION_NUM_PROCESSES": "2",
    }
    with contextlib.ExitStack() as stack:
        processes = []
        for number in "01":
            environment = os.environ | shared | {"KERAS_DISTRIBUTION_PROCESS_ID": number}
            line = [sys.executable, "-c", DISTRIBUTED + FIT]
            processes.append(stack.enter_context(subprocess.Popen(line, stdout=subprocess.PIPE, env=environment)))
            stack.callback(processes[-1].kill)
        outputs = [process.communicate(timeout=400)[0] for process in processes]
        assert [process.returncode for process in processes] == [0, 0]
    labels = [record["label"] for record in data.records()]
    batches = data.sampler(batch_size=32, shuffle=True, epochs=2, remainder="drop")
    for output in outputs:
        found = json.loads(next(line for line in output.splitlines() if line.startswith(b"{")))
        assert found["own part"] == found["drop"] == [sum(labels[number] for number in batch) for batch in batches]
        assert "batch size" in found["keep"]
