#!/usr/bin/env python3
"""A standalone Flink cluster on loopback: a JobManager and two TaskManagers, with Python workers and no Docker.

    .venv/bin/python launch/flink/cluster.py .venv/bin/shardwright build photos out --size 128

starts it, runs the command with Beam's options added, and stops it. With no command it prints those options and runs
until Ctrl-C. While it runs, it replaces a TaskManager that has died, and between jobs any process that is filling up
with the classes of past jobs. It needs Java 17 and Maven, and installs the rest under .cache/.
"""

import argparse
import contextlib
import http.client
import importlib.metadata
import json
import os
import queue
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

FLINK = "2.2.1"
MINOR = FLINK.rpartition(".")[0]
JOB_SERVER = f"org.apache.beam:beam-runners-flink-{MINOR}-job-server:{importlib.metadata.version('apache-beam')}"
TASK_MANAGERS = 2
# docs/scale.md gives the reason for each, and kubernetes.yaml has the same kinds.
MEMORY = {
    "jobmanager.memory.process.size": "2500m",
    "jobmanager.memory.jvm-metaspace.size": "1g",
    "taskmanager.memory.process.size": "2g",
    "taskmanager.memory.task.off-heap.size": "512m",
    "taskmanager.memory.managed.size": "128m",
    "state.backend.type": "rocksdb",
}
# Every job leaves its Java classes in the Metaspace of each process. One that holds more than this is replaced.
WORN_BYTES = 128 * 2**20
# Seconds without a job before the JobManager may go. It holds the last job's result, for which Beam asks once a minute.
QUIET = 120
START_TIMEOUT, STOP_TIMEOUT = 300, 60  # seconds
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

LAUNCH = Path(__file__).resolve().parents[1]
CACHE = LAUNCH.parent / ".cache"
LOGS = CACHE / "flink-logs"


def job_server_jar() -> Path:
    if given := os.environ.get("FLINK_JOB_SERVER_JAR"):
        if not os.path.isfile(given):
            sys.exit(f"FLINK_JOB_SERVER_JAR={given} is not a file.")
        return Path(given).resolve()
    jar = CACHE / f"{'-'.join(JOB_SERVER.split(':')[1:])}.jar"
    if not jar.exists() and shutil.which("mvn"):
        subprocess.run(["mvn", "-q", "-B", "dependency:copy", f"-Dartifact={JOB_SERVER}", f"-DoutputDirectory={CACHE}"])
    if not jar.exists():
        sys.exit(f"Maven is missing or could not fetch {JOB_SERVER}. Name a copy of it in FLINK_JOB_SERVER_JAR.")
    return jar


def flink_home() -> Path:
    """Flink's Python packages hold its scripts and jars. They pin an old Beam, so they go elsewhere, and alone."""
    folder = CACHE / f"flink-{FLINK}"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        packages = [f"apache-flink=={FLINK}", f"apache-flink-libraries=={FLINK}"]
        subprocess.run([folder / "bin/pip", "install", "--quiet", "--no-deps", "--no-compile", *packages], check=True)
        (folder / "installed").touch()
    return next(folder.glob("lib/*/site-packages/pyflink"))


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _signal_group(process: subprocess.Popen[bytes], number: int) -> bool:
    """False when nothing is left of the group that the process led."""
    try:
        os.killpg(process.pid, number)
    except (ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
        return False
    return True


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ends a process with all that it started, such as a TaskManager's Python workers or a launcher's job server."""
    _signal_group(process, signal.SIGTERM)
    deadline = time.monotonic() + STOP_TIMEOUT
    while (process.poll() is None or _signal_group(process, 0)) and time.monotonic() < deadline:
        time.sleep(0.1)
    _signal_group(process, signal.SIGKILL)
    process.wait()


class Daemon:
    """One process of Flink's. Its log takes the place of the last one's in the same `seat`, which becomes .old."""

    def __init__(self, role: str, seat: int, settings: dict[str, object]) -> None:
        self.role, self.seat, self.log = role, seat, LOGS / f"{role}-{seat}.out"
        self.id = f"{role}-{uuid.uuid4().hex}"  # it names a temporary folder, which no other cluster may share
        self.has_joined, self.last_seen = False, time.monotonic()
        settings = {**settings, "taskmanager.resource-id": self.id}
        flags = [part for name, value in settings.items() for part in ("-D", f"{name}={value}")]
        line = [str(flink_home() / f"bin/{role}.sh"), "start-foreground", *flags]
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # so worker.py runs in our Python
        environment = {**os.environ, "PATH": path, "FLINK_LOG_DIR": str(LOGS), "FLINK_PID_DIR": str(LOGS)}
        LOGS.mkdir(exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            self.log.replace(self.log.with_suffix(".old"))
        with open(self.log, "wb") as log:
            self.process = subprocess.Popen(line, env=environment, stdout=log, stderr=log, start_new_session=True)

    def trouble(self) -> str | None:
        """How it is lost to the cluster, if it is."""
        if (status := self.process.poll()) is not None:
            what = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        elif time.monotonic() - self.last_seen > START_TIMEOUT:
            what = f"has not answered for {START_TIMEOUT} seconds"
        else:
            return None
        memory = re.search(r"OutOfMemoryError: [\w ]+", self.log.read_text(errors="replace"))
        return f"Flink's {self.role} {self.seat} {what}{f' after {memory[0]}' if memory else ''}."


class Cluster:
    """A JobManager and its TaskManagers. `address` is that of the REST interface and the web page."""

    def __init__(self) -> None:
        port = _free_port()
        self.address = f"127.0.0.1:{port}"
        self.daemons: list[Daemon] = []  # the JobManager first
        self._last_busy = time.monotonic()
        self._settings: dict[str, object] = {
            **dict.fromkeys(["rest.address", "rest.bind-address", "jobmanager.rpc.address"], "127.0.0.1"),
            **dict.fromkeys(["jobmanager.bind-host", "taskmanager.bind-host", "taskmanager.host"], "127.0.0.1"),
            **MEMORY,
            "pekko.ask.timeout": "120s",  # on a busy machine, deploying a job's tasks outlasts the default 10 s
            "rest.port": port,
            "jobmanager.rpc.port": _free_port(),
        }

    def start(self) -> None:
        for seat, role in enumerate(["jobmanager", *["taskmanager"] * TASK_MANAGERS]):
            self.daemons.append(Daemon(role, seat, self._settings))

    def stop(self) -> None:
        while self.daemons:
            _stop(self.daemons.pop().process)

    def is_ready(self) -> bool:
        return all(daemon.has_joined for daemon in self.daemons)

    def tend(self) -> None:
        """Replaces what is lost or worn, and exits if that cannot be done. Call it every second or so."""
        if answer := self._ask("taskmanagers"):
            present = {self.daemons[0].id, *(each["id"] for each in answer["taskmanagers"])}
            for daemon in self.daemons:
                if daemon.id in present:
                    daemon.has_joined, daemon.last_seen = True, time.monotonic()
        for daemon in self.daemons:
            if trouble := daemon.trouble():
                if daemon.role == "jobmanager" or not daemon.has_joined:
                    sys.exit(f"{trouble} Flink cannot run without it. Its log is {daemon.log}.")
                _say(f"{trouble} Starting another. Its log is {daemon.log.with_suffix('.old')}.")
                self._replace([daemon])
        if not self._is_idle():
            self._last_busy = time.monotonic()
        elif time.monotonic() - self._last_busy > QUIET and self._is_worn(self.daemons[0]):
            _say("Restarting Flink, to free the Metaspace that past jobs have taken.")
            self.stop()
            self.start()
        elif (worn := list(filter(self._is_worn, self.daemons[1:]))) and self._is_idle():
            _say("Replacing TaskManagers, to free the Metaspace that past jobs have taken.")
            self._replace(worn)

    def _replace(self, daemons: Sequence[Daemon]) -> None:
        for daemon in daemons:  # all at once, so that the next job is not given one that is about to go
            _signal_group(daemon.process, signal.SIGTERM)
        for daemon in daemons:
            _stop(daemon.process)
            self.daemons[daemon.seat] = Daemon(daemon.role, daemon.seat, self._settings)

    def _is_idle(self) -> bool:
        overview = self._ask("overview")
        return bool(overview) and overview["jobs-running"] == 0  # which counts every job that has not ended

    def _is_worn(self, daemon: Daemon) -> bool:
        path = "jobmanager" if daemon.role == "jobmanager" else f"taskmanagers/{daemon.id}"
        metrics = self._ask(f"{path}/metrics?get=Status.JVM.Memory.Metaspace.Used")
        return bool(metrics) and int(metrics[0]["value"]) > WORN_BYTES

    def _ask(self, path: str) -> Any:
        """None if the JobManager does not answer."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://{self.address}/{path}", timeout=10) as reply:
                return json.load(reply)
        except (OSError, http.client.HTTPException):
            return None


@contextlib.contextmanager
def cluster() -> Iterator[Cluster]:
    if not shutil.which("java"):
        sys.exit("Flink needs Java 17, and there is no `java` on the PATH.")
    flink = Cluster()
    try:
        flink.start()
        while not flink.is_ready():
            time.sleep(0.5)
            flink.tend()
        yield flink
    finally:
        flink.stop()


def beam_options(address: str, jar: Path, worker: Path = LAUNCH / "worker.py") -> list[str]:
    opened = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("lang", "nio", "util")]
    return [
        "--runner=FlinkRunner",
        f"--flink_master={address}",
        f"--flink_version={MINOR}",
        f"--flink_job_server_jar={jar}",
        *(f"--job_server_jvm_properties={flag}" for flag in opened),
        f"--parallelism={TASK_MANAGERS}",
        "--max_bundle_size=4",  # a TaskManager keeps a bundle's output on its heap, and our elements are large
        "--environment_type=PROCESS",
        f"--environment_config={json.dumps({'command': str(worker)})}",
    ]


def supervise(command: Sequence[str], tend: Callable[[], None]) -> int:
    """Runs the command, or with none waits for a signal, and gives the exit status.

    A signal is passed on and the command is waited for, since it needs the cluster to cancel its job.
    """
    received: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in _heeded():
        signal.signal(number, lambda number, _: received.put(number))
    # In a session of its own it gets Ctrl-C once, from us. A second signal would interrupt the cancelling.
    process = subprocess.Popen(command, start_new_session=True) if command else None
    try:
        while not process or process.poll() is None:
            try:
                number = received.get(timeout=1)
            except queue.Empty:
                tend()
                continue
            if not process:
                return 128 + number
            _signal_group(process, signal.SIGTERM if number == signal.SIGHUP else number)
        if process.returncode:
            tend()  # to say so, if it failed because a TaskManager died
        return process.returncode if process.returncode >= 0 else 128 - process.returncode
    finally:
        if process:
            _stop(process)


def _heeded() -> list[int]:
    """Under `nohup`, SIGHUP stays ignored."""
    return [number for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fetch", action="store_true", help="only fetch Beam's job server and Flink")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if (command := arguments.command) and not shutil.which(command[0]):
        parser.error(f"there is no program {command[0]}")
    jar = job_server_jar()
    if arguments.fetch:
        print(jar, flink_home(), sep="\n")
        return 0
    for number in _heeded():
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with cluster() as flink:
        options = beam_options(flink.address, jar)
        if command:
            separator = [] if "--" in command else ["--"]
            return supervise([*command, *separator, *options], flink.tend)
        print(f"Flink is at http://{flink.address} until Ctrl-C. End a command with:")
        print(f"-- {shlex.join(options)}", flush=True)
        return supervise([], flink.tend)


if __name__ == "__main__":
    sys.exit(main())
