"""Choosing a runner, and what is refused before anything is submitted."""

import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import pytest

from shardwright.errors import ShardwrightError
from shardwright.pipelines.running import local, remote, runners
from shardwright.transforms.operations import engine
from support.scale import free_port, isolate

BUCKET = ["gs://b/photos"]
DATAFLOW = ["--runner=DataflowRunner", "--project=p-test", "--region=r", "--temp_location=gs://b/tmp"]
FLINK = ["--runner=FlinkRunner", "--flink_master=127.0.0.1:1"]


@pytest.fixture(autouse=True)
def nowhere(monkeypatch):
    url = f"http://127.0.0.1:{free_port()}"
    isolate(monkeypatch, STORAGE_EMULATOR_HOST=url)
    return url


@pytest.mark.parametrize(
    ("options", "pooled"),
    [
        ([], True),
        (["--runner", "direct", "--direct_num_workers=1"], True),
        (["--runner=FnApiRunner", "--direct_num_workers=0"], False),
        (["--direct_running_mode=multi_threading"], False),
        (FLINK, False),
    ],
)
def test_only_the_embedded_engine_gets_a_pool(options, pooled):
    with runners.engine(options, 1):
        assert isinstance(engine.current(), local.LocalEngine) == pooled
    assert isinstance(engine.current(), engine.ClusterEngine)


@pytest.mark.parametrize("options", [[], ["--runner=DirectRunner"]])
def test_a_local_job_runs_in_this_thread_whatever_the_programs_own_arguments(options, tmp_path, monkeypatch):
    def note(path):
        Path(path).write_text(str(engine.current().cores))

    monkeypatch.setattr(sys, "argv", ["train.py", "--runner=nonsense"])
    with runners.engine(options, 1):
        assert runners.run(lambda root: root | beam.Create([str(tmp_path / "f")]) | beam.Map(note), options, [])
    assert (tmp_path / "f").read_text() == "1"


@pytest.mark.parametrize("error", [ZeroDivisionError("x"), OSError(28, "full"), KeyboardInterrupt(), SystemExit(143)])
def test_a_local_jobs_exception_keeps_its_type(error):
    def fail(_):
        raise error

    with pytest.raises(type(error)):
        runners.run(lambda root: root | beam.Create([0]) | beam.Map(fail), [], [])


@pytest.mark.parametrize(
    ("options", "paths", "words"),
    [
        (["--runer=FlinkRunner"], [], "Did you mean --runner"),
        (["--balance", "none"], [], "own options go before the --"),
        (["--help"], [], "--help is not an option"),
        (["--runner=Flonk"], [], "Flonk.*FlinkRunner"),
        (["--direct_num_workers=two"], [], "invalid int value: 'two'"),
        (["--direct_running_mode=multi_processing"], [], "--workers"),
        (["--streaming"], [], "batch job"),
        (["--s3_secret_access_key=hush"], [], "AWS_"),
        (["--runner=dataflow", "--region=r"], BUCKET, "--project=ID and --temp_location"),
        ([*DATAFLOW[:2], DATAFLOW[3]], BUCKET, "needs --region=REGION,"),
        ([*DATAFLOW, "--temp_location=tmp"], BUCKET, "needs a gs://"),
        ([*DATAFLOW, "--sdk_container_image=i"], [*BUCKET, "/data/out"], "/data/out is on this machine"),
        ([*DATAFLOW, "--max_workers=3"], BUCKET, "Did you mean --max_num_workers"),
        (DATAFLOW, BUCKET, "would not have Shardwright"),
        (FLINK, BUCKET, "stock Docker image"),
        ([*FLINK, "--environment_config=image"], ["/data"], "/data is on this machine"),
    ],
)
def test_mistakes_are_refused_before_a_graph_is_made(options, paths, words, nowhere):
    with pytest.raises(ShardwrightError, match=words) as caught:
        runners.run(pytest.fail, [*options, f"--dataflow_endpoint={nowhere}"], paths)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "Pipeline j failed in state FAILED: java.lang.RuntimeException: Traceback (most recent call last):\n"
            "  File \"a.py\", line 1, in f\n    g()\n    ^^^\nOSError: disk full [while running 'Write']\n\n"
            "\tat org.apache.Flink.run(Flink.java:1)\nCaused by: java.util.concurrent.ExecutionException",
            "OSError: disk full [while running 'Write']",
        ),
        (
            "Job failed\n\tat a.B\nCaused by: x.Wrapper\n\tat c.D\nCaused by: x.TaskManagerLost: t1",
            "x.TaskManagerLost: t1",
        ),
        ("", "RuntimeError"),
    ],
)
def test_the_root_cause_is_one_line(text, cause):
    assert remote.root_cause(RuntimeError(text)) == cause


def test_a_trimmed_job_loads_no_cloud_client_opens_no_port_and_leaves_logging_alone():
    script = """
import gc, logging, sys, psutil, pyarrow
from shardwright.pipelines.running import runners
runners.trim_imports([])
runners.load_beam()
import apache_beam as beam
def sockets(_):
    print(len(pyarrow.array([1])), psutil.Process().net_connections())
runners.run(lambda root: root | beam.Create([0]) | beam.Map(sockets), [], [])
print({"pandas", "boto3", "google.cloud.storage"} & sys.modules.keys(), logging.root.handlers, gc.isenabled())
"""
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1 []\nset() [] True\n", "")
