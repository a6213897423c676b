"""A graph that is stored and run again, as a classic template or a Flink jar is; and one inside a caller's pipeline."""

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from shardwright import Dataset, ShardwrightError
from shardwright.format import releases
from shardwright.transforms import WriteDataset
from support.builds import class_folders, noise, save


def stored(source, output):
    pipeline = beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner"]))
    listed = beam.FlatMap(lambda _: [(p.name, p.parent.name, p.read_bytes()) for p in source.glob("*/*")])
    _ = pipeline | beam.Impulse() | listed | WriteDataset(output)
    graph = pipeline.to_runner_api(default_environment=beam.transforms.environments.EmbeddedPythonEnvironment.default())
    text = graph.SerializeToString()
    return lambda: FnApiRunner().run_via_runner_api(type(graph).FromString(text), pipeline.options)


def files(output):
    return {p: (p.read_bytes(), p.stat().st_ino) for p in (output / "versions").rglob("*") if p.is_file()}


def test_a_second_run_never_writes_into_the_published_version(tmp_path):
    source, output = class_folders(tmp_path / "in", {"cat": 4}), tmp_path / "out"
    run = stored(source, output)
    run()
    published = files(output)
    run()
    assert files(output) == published
    assert '"unchanged"' in next(output.glob("runs/*/result.json")).read_text()
    save(source / "cat/new.png", noise("new"))
    with pytest.raises(ShardwrightError, match="published version 1"):
        run()
    assert files(output) == published and Dataset.open(output).counts == {"train": 4}


def test_two_runs_with_different_inputs_never_share_a_version_folder(tmp_path, monkeypatch):
    def cut_off(*_):
        raise OSError("cut off")

    source, output = class_folders(tmp_path / "in", {"cat": 4}), tmp_path / "out"
    run = stored(source, output)
    with monkeypatch.context() as patched, pytest.raises(Exception, match="cut off"):
        patched.setattr(releases, "append", cut_off)
        run()
    begun = files(output)
    save(source / "cat/new.png", noise("new"))
    with pytest.raises(ShardwrightError, match="began to write other records"):
        run()
    assert files(output) == begun
    (source / "cat/new.png").unlink()
    run()
    assert Dataset.open(output).counts == {"train": 4}


def test_the_callers_own_tables_keep_their_coder():
    assert not type(beam.coders.registry.get_coder(pa.Table)).__module__.startswith("shardwright")
