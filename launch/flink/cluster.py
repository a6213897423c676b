#!/usr/bin/env python3
"""A standalone Flink cluster on loopback: a JobManager and two TaskManagers, with Python workers and no Docker.

    .venv/bin/python launch/flink/cluster.py .venv/bin/shardwright build photos out --size 128

starts it, runs the command with Beam's options added, and stops it. With no command it prints those options and runs
until Ctrl-C. It needs Java 17 and Maven, and installs the rest under .cache/.
"""

import argparse
import contextlib
import importlib.metadata
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

FLINK = "2.2.1"
MINOR = FLINK.rpartition(".")[0]
JOB_SERVER = f"org.apache.beam:beam-runners-flink-{MINOR}-job-server:{importlib.metadata.version('apache-beam')}"
TASK_MANAGERS = 2
# Of each TaskManager. docs/scale.md gives the reason for each, and kubernetes.yaml has the same kinds.
MEMORY = {
    "taskmanager.memory.process.size": "2g",
    "taskmanager.memory.task.off-heap.size": "512m",
    "taskmanager.memory.managed.size": "128m",
    "state.backend.type": "rocksdb",
}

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


def _task_managers(address: str) -> int:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"http://{address}/overview", timeout=10) as reply:
        return int(json.load(reply)["taskmanagers"])
    return 0


def _stop(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)  # a TaskManager's Python workers are in its group
    process.wait()


@contextlib.contextmanager
def cluster() -> Iterator[str]:
    """The address of a running cluster's REST interface and web page."""
    if not shutil.which("java"):
        sys.exit("Flink needs Java 17, and there is no `java` on the PATH.")
    home, port = flink_home(), _free_port()
    settings = {
        **dict.fromkeys(["rest.address", "rest.bind-address", "jobmanager.rpc.address"], "127.0.0.1"),
        **dict.fromkeys(["jobmanager.bind-host", "taskmanager.bind-host", "taskmanager.host"], "127.0.0.1"),
        **MEMORY,
        "pekko.ask.timeout": "120s",  # on a busy machine, deploying a job's tasks outlasts the default 10 s
        "rest.port": port,
        "jobmanager.rpc.port": _free_port(),
    }
    flags = [part for name, value in settings.items() for part in ("-D", f"{name}={value}")]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # so worker.py runs in our Python
    environment = {**os.environ, "PATH": path, "FLINK_LOG_DIR": str(LOGS), "FLINK_PID_DIR": str(LOGS)}
    LOGS.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        processes = []
        for i, role in enumerate(["jobmanager", *["taskmanager"] * TASK_MANAGERS]):
            log = stack.enter_context(open(LOGS / f"{role}-{i}.out", "wb"))
            line = [str(home / f"bin/{role}.sh"), "start-foreground", *flags]
            processes.append(subprocess.Popen(line, env=environment, stdout=log, stderr=log, start_new_session=True))
            stack.callback(_stop, processes[-1])
        address, deadline = f"127.0.0.1:{port}", time.monotonic() + 300
        while _task_managers(address) < TASK_MANAGERS:
            if time.monotonic() > deadline or any(process.poll() is not None for process in processes):
                sys.exit(f"Flink did not start. Its logs are in {LOGS}.")
            time.sleep(0.5)
        yield address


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fetch", action="store_true", help="only fetch Beam's job server and Flink")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    jar = job_server_jar()
    if arguments.fetch:
        print(jar, flink_home(), sep="\n")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), cluster() as address:
        options = beam_options(address, jar)
        if command := arguments.command:
            return subprocess.call([*command, *["--"] * ("--" not in command), *options])
        print(f"Flink is at http://{address} until Ctrl-C. End a command with:\n-- {shlex.join(options)}", flush=True)
        while True:
            signal.pause()
    return 130


if __name__ == "__main__":
    sys.exit(main())
