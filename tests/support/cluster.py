"""Beam options for a real runner with two Python worker processes, and what those processes did."""

import contextlib
import json
import os
import runpy
import sys
import urllib.request

from apache_beam.runners.portability.portable_runner import PortableRunner

from support.scale import ROOT, free_port, server

ON_FLINK = os.environ.get("SHARDWRIGHT_TEST_RUNNER") == "flink"
PARTITION_ROWS = 300  # so that a small source has several partitions
# A TaskManager keeps the Java classes of every job it has run, and nothing replaces these. The heap stays the same.
_ROOM_FOR_CLASSES = {"taskmanager.memory.jvm-metaspace.size": "1g", "taskmanager.memory.process.size": "2900m"}

# launch/worker.py, which also notes each file that it opens, and dies on opening the one that a test has named.
_WORKER = """#!{python}
import os, runpy, signal, sys

from shardwright.pipelines.running import runners

runners.trim_imports([])  # only to start sooner
folder = {folder!r}
log = os.open(f"{{folder}}/{{os.getpid()}}.opened", os.O_WRONLY | os.O_CREAT)

def note(event, arguments):
    if event == "open" and str(arguments[0]).startswith({watched!r}):
        os.write(log, os.fsencode(arguments[0]) + b"\\n")
        if os.path.islink(f"{{folder}}/fatal") and os.readlink(f"{{folder}}/fatal") in str(arguments[0]):
            os.unlink(f"{{folder}}/fatal")
            {die}

runpy.run_path({boot!r})["provision"]()
from apache_beam.runners.worker import sdk_worker, sdk_worker_main
from shardwright.stages.scan import opening
from shardwright.transforms.operations import routing

routing.PARTITION_ROWS = {rows}
opening.PIECE_FILES, opening.SHARE_PIECES = 100, 1

# Each worker numbers its metrics from 1, and Prism, which keeps one table for all, panics when they clash.
sdk_worker.SHORT_ID_CACHE._last_short_id = os.getpid() << 20
sys.addaudithook(note)
sdk_worker_main.main([])
"""
_KILL_TASK_MANAGER = "os.kill(os.getppid(), signal.SIGKILL)"
# Prism waits for ever if it sees a worker's exit before its dropped connections. exec ends the worker as abruptly as
# SIGKILL does, but leaves a process for Prism to end.
_VANISH = "os.execvp('sleep', ['sleep', '600'])"


class TwoEnvironments(PortableRunner):
    """Prism starts one worker an environment, so this deals the graph's functions out between two equal ones."""

    def run_portable_pipeline(self, pipeline, options):
        self._optimize_pipeline = self._deal
        return super().run_portable_pipeline(pipeline, options)

    def _deal(self, pipeline, options):
        pipeline = PortableRunner._optimize_pipeline(pipeline, options)
        components = pipeline.components
        (first,) = components.environments
        components.environments["second"].CopyFrom(components.environments[first])
        functions = [step for step in components.transforms.values() if step.spec.urn == "beam:transform:pardo:v1"]
        for step in sorted(functions, key=lambda step: step.unique_name)[::2]:
            step.environment_id = "second"
        return pipeline


class Cluster:
    def __init__(self, folder, options, address=None):
        self._folder, self.options, self._address = folder, options, address

    def flink_states(self):
        """Of Flink's jobs, by name."""
        with urllib.request.urlopen(f"http://{self._address}/jobs/overview") as reply:
            return {job["name"]: job["state"] for job in json.load(reply)["jobs"]}

    def opened(self):
        """The files that each worker process has opened since the last call."""
        found = {}
        for log in self._folder.glob("*.opened"):
            found[int(log.stem)] = log.read_text().splitlines()
            log.unlink()
        return found

    def kill_on_opening(self, part_of_path):
        (self._folder / "fatal").symlink_to(part_of_path)

    def has_killed(self):
        return not (self._folder / "fatal").is_symlink()


@contextlib.contextmanager
def start(folder, watched):
    worker = folder / "worker"
    names = {"python": sys.executable, "folder": str(folder), "watched": str(watched), "rows": PARTITION_ROWS}
    die = _KILL_TASK_MANAGER if ON_FLINK else _VANISH
    worker.write_text(_WORKER.format(**names, boot=str(ROOT / "launch/worker.py"), die=die))
    worker.chmod(0o755)
    if ON_FLINK:
        launch = runpy.run_path(str(ROOT / "launch/flink/cluster.py"))
        jar = launch["job_server_jar"]()
        launch["MEMORY"].update(_ROOM_FOR_CLASSES)
        with launch["cluster"]() as flink:
            yield Cluster(folder, launch["beam_options"](flink.address, jar, worker), flink.address)
        return
    port = free_port()
    line = [ROOT / ".cache/bin/prism", f"--job_port={port}", "--serve_http=false"]
    with open(folder / "prism.log", "wb") as log, server(line, port, log):
        options = [f"--runner={__name__}.TwoEnvironments", f"--job_endpoint=127.0.0.1:{port}"]
        environment = ["--environment_type=PROCESS", f"--environment_config={json.dumps({'command': str(worker)})}"]
        yield Cluster(folder, options + environment)
