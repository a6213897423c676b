"""An interrupted run whose job runs on, and what Flink is asked. test_cluster.py cancels on a real runner."""

import argparse
import http.server
import json
import threading
import zipfile
from types import SimpleNamespace

import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.runner import PipelineRunner

from shardwright.errors import BuildFailure
from shardwright.format import releases
from shardwright.pipelines.running import flink, remote, submission
from support.builds import build, class_folders


class Unstoppable(PipelineRunner):
    """Its job runs when the test says so, whatever the driver has asked."""

    def run_pipeline(self, pipeline, options):
        Unstoppable.finish = lambda: FnApiRunner().run_pipeline(pipeline, options)
        Unstoppable.submitting()
        return self

    def wait_until_finish(self):
        raise RuntimeError("not reached")

    def job_id(self):
        Unstoppable.waiting()

    def cancel(self):
        raise ConnectionError("no answer")


def interrupt():
    raise KeyboardInterrupt


def terminate():
    raise SystemExit(143)


def interrupted_build(tmp_path, monkeypatch, submitting, waiting):
    monkeypatch.setattr(Unstoppable, "submitting", submitting, raising=False)
    monkeypatch.setattr(Unstoppable, "waiting", waiting, raising=False)
    source = class_folders(tmp_path / "source", {"cat": 3, "dog": 3})
    with pytest.raises((KeyboardInterrupt, SystemExit)):
        build(source, tmp_path / "out", size=8, beam_options=[f"--runner={__name__}.Unstoppable"])
    return source, tmp_path / "out"


@pytest.mark.parametrize(("submitting", "waiting"), [(interrupt, None), (int, terminate)])
def test_a_job_that_could_not_be_cancelled_does_not_publish(tmp_path, monkeypatch, caplog, submitting, waiting):
    source, output = interrupted_build(tmp_path, monkeypatch, submitting, waiting)
    assert ("cancelling it failed (no answer)" in caplog.text) == bool(waiting)
    with pytest.raises(BuildFailure, match="was cancelled"):
        Unstoppable.finish()
    assert not releases.numbers(str(output))
    assert json.loads(next(output.glob("runs/*/result.json")).read_text())["error"] == "interrupted"
    again = build(source, output, size=8)
    assert (again.status, again.version, again.decoded) == ("published", 1, 0)


def test_an_interruption_that_comes_too_late_says_so(tmp_path, monkeypatch, caplog):
    _, output = interrupted_build(tmp_path, monkeypatch, lambda: Unstoppable.finish(), interrupt)
    assert "too late" in caplog.text
    assert json.loads(next(output.glob("runs/*/result.json")).read_text())["status"] == "published"


def test_flink_is_asked_to_cancel_our_job_once_it_has_arrived_and_no_other_of_that_name():
    jobs, asked = [{"jid": "theirs", "name": "nightly", "state": "RUNNING"}], []

    class Rest(http.server.BaseHTTPRequestHandler):
        def answer(self):
            asked.append(f"{self.command} {self.path}")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"jobs": jobs}).encode())
            jobs.append({"jid": "ours", "name": job.name, "state": "RUNNING"})

        do_GET = do_PATCH = answer

    with http.server.HTTPServer(("127.0.0.1", 0), Rest) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        job = flink.FlinkJob(f"127.0.0.1:{server.server_port}", "nightly")
        job.cancel()
        server.shutdown()
    assert asked == [*["GET /v1/jobs/overview"] * 2, "PATCH /v1/jobs/ours?mode=cancel"]


SHUT_DOWN = "org.apache.flink.util.FlinkExpectedException: The TaskExecutor is shutting down."


@pytest.mark.parametrize(
    ("used", "cause", "words"),
    [
        (234, SHUT_DOWN, "OutOfMemoryError: Metaspace. It had used 234 of 256 MiB"),
        (80, SHUT_DOWN, "Its log says why"),
        (80, "x.NoResourceAvailableException: Could not acquire the minimum required resources.", "too few free slots"),
        (234, "ZeroDivisionError: division by zero", "FlinkRunner: ZeroDivisionError"),
    ],
)
def test_a_lost_task_manager_is_explained_by_what_was_seen_of_it(used, cause, words):
    watched, name = threading.Event(), "Status.JVM.Memory.Metaspace"

    class Rest(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            answer = {"exceptionHistory": {"entries": [{"stacktrace": f"Failed\nCaused by: {cause}"}]}}
            answer["jobs"] = [{"jid": "ours", "name": job.flink.name}]
            if "/metrics" in self.path:
                answer = [{"id": f"{name}.Used", "max": used * 2.0**20}, {"id": f"{name}.Max", "max": 2.0**28}]
                watched.set()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Rest) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        flags = [
            "--runner=FlinkRunner",
            f"--flink_master=127.0.0.1:{server.server_port}",
            "--environment_type=LOOPBACK",
        ]
        job = submission.Submission(flags, [])
        job.sent, job.pipeline.run = (
            True,
            lambda: SimpleNamespace(wait_until_finish=lambda: watched.wait(60) and "FAILED"),
        )
        with pytest.raises(BuildFailure) as caught:
            remote.run(job, pytest.fail)
        server.shutdown()
    assert words in str(caught.value) and cause in str(caught.value)


def test_a_jars_options_are_read_from_its_setters(tmp_path):
    with zipfile.ZipFile(tmp_path / "server.jar", "w") as jar:
        names = b"\x01\x00\x10setMaxBundleSize\x01\x00\x0esetParallelism\x01"
        jar.writestr("org/apache/beam/runners/flink/FlinkPipelineOptions.class", names)
        jar.writestr("org/apache/beam/runners/flink/FlinkRunner.class", b"\x01\x00\x09setOthers\x01")
    parser = argparse.ArgumentParser()
    parser.add_argument("--parallelism", type=int)
    flink.add_java_options(str(tmp_path / "server.jar"), parser)
    assert vars(parser.parse_args(["--max_bundle_size=9"])) == {"max_bundle_size": "9", "parallelism": None}
