"""The launch files for Flink, as far as they can be checked without submitting a job."""

import http.server
import json
import operator
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import threading
import urllib.request

import psutil
import pytest
import yaml

from shardwright.cli.build import build
from shardwright.pipelines.running import submission
from support.scale import ROOT, wait_until

LAUNCH = ROOT / "launch"
flink = runpy.run_path(str(LAUNCH / "flink/cluster.py"))


def test_the_image_has_the_locked_beam():
    locked = re.search(r"^apache-beam==(\S+)", (ROOT / "requirements.lock").read_text(), re.MULTILINE)[1]
    assert re.findall(r"_sdk:(\S+)", (LAUNCH / "Dockerfile").read_text()) == [locked]


def test_the_kubernetes_manifests_fit_their_schemas_and_our_command_line():
    from kubernetes_validate import validate

    documents = list(yaml.safe_load_all((LAUNCH / "flink/kubernetes.yaml").read_text()))
    for document in documents:
        validate(document, "1.37", strict=True)
    properties = yaml.safe_load(documents[1]["data"]["FLINK_PROPERTIES"])
    assert properties.keys() >= flink["MEMORY"].keys()
    java_only = operator.methodcaller("add_argument", "--max_bundle_size")
    command = documents[-1]["spec"]["template"]["spec"]["containers"][0]["command"]
    context = build.make_context("build", command[2:])
    for flags in (context.meta["beam_options"], flink["beam_options"]("127.0.0.1:1", "server.jar")):
        assert submission._parse(flags, java_only).flink_version == flink["MINOR"]
        assert type(submission.Submission(flags, [context.params["source"]]).pipeline.runner).__name__ == "FlinkRunner"


def probe(role, address, pod=""):
    """The exit status of a container's liveness probe, which is sent to `address`."""
    documents = list(yaml.safe_load_all((LAUNCH / "flink/kubernetes.yaml").read_text()))
    (deployment,) = (each for each in documents if each["metadata"]["name"] == f"shardwright-{role}")
    command = deployment["spec"]["template"]["spec"]["containers"][0]["livenessProbe"]["exec"]["command"]
    line = [re.sub(r"[\w-]+:8081", address, word) for word in command]
    return subprocess.run(line, env={**os.environ, **documents[1]["data"], "POD": pod}).returncode


@pytest.mark.skipif(not shutil.which("wget"), reason="needs wget, as Flink's image has")
@pytest.mark.parametrize(("role", "path"), [("jobmanager", "jobmanager"), ("taskmanager", "taskmanagers/pod-7")])
def test_kubernetes_restarts_only_a_worn_process_and_only_between_jobs(role, path):
    answers, metric = {}, "Status.JVM.Memory.Metaspace.Used"

    class Rest(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answers.get(self.path, []), separators=(",", ":")).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Rest) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        address, most = f"127.0.0.1:{server.server_port}", flink["WORN_BYTES"]
        for running, used, status in [(0, most + 1, 1), (1, most + 1, 0), (0, most, 0), (0, None, 0)]:
            answers["/overview"] = {"taskmanagers": 2, "jobs-running": running, "jobs-finished": 3}
            answers[f"/{path}/metrics?get={metric}"] = [{"id": metric, "value": str(used)}] if used else []
            assert probe(role, address, "pod-7") == status
        server.shutdown()
    assert probe(role, address, "pod-7") == 0  # no answer


# Like a launcher, it has a server of its own, and something to do when it is told to stop.
COMMAND = """
import os, signal, subprocess, sys
server = subprocess.Popen([sys.executable, "-c", "import signal; signal.pause()"])
signal.pthread_sigmask(signal.SIG_BLOCK, wanted := [signal.SIGINT, signal.SIGTERM])
print(os.getpid(), server.pid, flush=True)
number = signal.sigwait(wanted)
print(number, flush=True)
sys.stdin.readline()
sys.exit(128 + number)
"""
SUPERVISOR = f"""
import runpy, signal, sys
for number in (signal.SIGINT, signal.SIGHUP):  # the tests may have been started with these ignored
    signal.signal(number, signal.SIG_DFL)
sys.exit(runpy.run_path({str(LAUNCH / "flink/cluster.py")!r})["supervise"]([sys.executable, "-c", {COMMAND!r}], int))
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("sent", "got"), [(signal.SIGTERM, 15), (signal.SIGINT, 2), (signal.SIGHUP, 15)])
def test_a_signal_is_passed_on_and_the_command_is_waited_for(sent, got):
    with subprocess.Popen([sys.executable, "-c", SUPERVISOR], **PIPES) as supervisor:
        _, server = map(int, supervisor.stdout.readline().split())
        supervisor.send_signal(sent)
        assert int(supervisor.stdout.readline()) == got and supervisor.poll() is None
        supervisor.stdin.close()
        assert supervisor.wait() == 128 + got
    assert has_ended(server)


def test_a_command_that_is_killed_leaves_no_job_server():
    with subprocess.Popen([sys.executable, "-c", SUPERVISOR], **PIPES) as supervisor:
        command, server = map(int, supervisor.stdout.readline().split())
        os.kill(command, signal.SIGKILL)
        assert supervisor.wait() == 137
    assert has_ended(server)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_the_flink_cluster_is_on_loopback_and_replaces_what_is_lost_or_worn(monkeypatch, capsys):
    def ids():
        wait_until(lambda: cluster.tend() or cluster.is_ready(), 300)
        with urllib.request.urlopen(f"http://{cluster.address}/taskmanagers") as reply:
            return {each["id"] for each in json.load(reply)["taskmanagers"]}

    def replaced(seat, **limits):
        before = cluster.daemons[seat]
        with monkeypatch.context() as patch:
            for name, value in limits.items():
                patch.setitem(cluster.tend.__globals__, name, value)
            wait_until(lambda: cluster.tend() or cluster.daemons[seat] is not before)
        assert {daemon.id for daemon in cluster.daemons[1:]} <= ids() and has_ended(before.process.pid)
        return capsys.readouterr().err

    with flink["cluster"]() as cluster:
        with urllib.request.urlopen(f"http://{cluster.address}/overview") as reply:
            overview = json.load(reply)
        assert (overview["flink-version"], overview["taskmanagers"], overview["slots-total"]) == (flink["FLINK"], 2, 2)
        links = [link for each in cluster.daemons for link in psutil.Process(each.process.pid).net_connections()]
        assert {link.laddr.ip.removeprefix("::ffff:") for link in links if link.status == "LISTEN"} == {"127.0.0.1"}

        cluster.daemons[1].process.kill()
        assert "taskmanager 1 was killed by signal 9. Starting another" in replaced(1)
        assert "Replacing TaskManagers" in replaced(2, WORN_BYTES=1)
        assert "Restarting Flink" in replaced(0, WORN_BYTES=1, QUIET=0)

        started = [daemon.process.pid for daemon in cluster.daemons]
        cluster.daemons[0].process.kill()
        with pytest.raises(SystemExit, match=r"jobmanager 0 was killed by signal 9\. Flink cannot run without it"):
            wait_until(cluster.tend)
    assert all(map(has_ended, started))
