"""In a real Jupyter kernel."""

import pytest

from support import builds

pytestmark = [pytest.mark.slow, pytest.mark.frameworks]

CELLS = [
    "import shardwright\nLEVEL = 1\ndef fill(image):\n    return image * 0 + LEVEL",
    "shardwright.build('in', 'out', transform=fill, workers=2)",
    "def fill(image):\n    return image * 0 + LEVEL",
    "shardwright.build('in', 'out', transform=fill, workers=1).status",
    "LEVEL = 2\nshardwright.build('in', 'out', transform=fill, workers=1);",
    "data = shardwright.Dataset.open('out')\ndata",
    "int(data.record('cat/000.png')['data'].max())",
]


def test_progress_results_and_a_function_from_a_cell(tmp_path):
    import nbclient
    import nbformat

    builds.class_folders(tmp_path / "in", {"cat": 3, "dog": 2})
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    nbclient.execute(notebook, cwd=str(tmp_path))
    shown = [[output.data["text/plain"] for output in cell.outputs if "data" in output] for cell in notebook.cells]
    assert shown[1][0] == "Found 5, decoded 5 of 5, written 5 of 5"
    assert shown[1][1].startswith("Published version 1.\n  inputs   5: 5 written\n")
    assert shown[3][1] == "'unchanged'"
    assert shown[5][0].startswith(f"Version 2 of {tmp_path}/out\n  images   10×12×3 uint8")
    assert shown[5][0].endswith("  records  train 5\n  classes  2: 'cat', 'dog'")
    assert shown[6] == ["2"]
