"""What Beam's Flink runner leaves undone: cancelling a job, saying why it failed, and refusing an unknown flag."""

import argparse
import contextlib
import http.client
import json
import re
import time
import urllib.request
import uuid
import zipfile
from typing import Any

_OPTION_CLASSES = re.compile(r"org/apache/beam/(runners/flink|sdk/options)/\w+Options\.class")
_ENDED = ("FINISHED", "FAILED", "CANCELED")
_TIMEOUT = 10  # seconds, for one request
_ARRIVAL = 30  # seconds for which a submitted graph may still be on its way to Flink
_UNANSWERED = (OSError, http.client.HTTPException, ValueError, KeyError)
_METASPACE = "Status.JVM.Memory.Metaspace"
# All that the JobManager knows of a TaskManager's death, whatever its cause.
_LOST = re.compile(
    r"TaskExecutor is shutting down|TaskManager with id .* (no longer reachable|timed out)|remote task manager"
    r"|Lost connection to task manager|slot .* was removed"
)


class FlinkJob:
    """A job as Flink's REST interface knows it. Beam keeps Flink's id to itself, so the job is found by its name."""

    def __init__(self, master: str, name: str | None) -> None:
        self._url = master.strip().rstrip("/") if "://" in master else f"http://{master.strip()}"
        self.name = f"{name or 'shardwright'}-{uuid.uuid4().hex[:8]}"  # or we might cancel another's job
        self._metaspace = (0.0, 0.0)  # the most bytes that a TaskManager was seen to use, and its limit

    def _ask(self, path: str, method: str = "GET") -> Any:
        request = urllib.request.Request(f"{self._url}/v1/{path}", method=method)
        with urllib.request.urlopen(request, timeout=_TIMEOUT) as reply:
            return json.load(reply)

    def _find(self) -> dict[str, Any] | None:
        return next((job for job in self._ask("jobs/overview")["jobs"] if job["name"] == self.name), None)

    def cancel(self) -> None:
        deadline = time.monotonic() + _ARRIVAL
        while not (job := self._find()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"Flink has no job named {self.name} yet")
            time.sleep(0.5)
        if job["state"] not in _ENDED:
            self._ask(f"jobs/{job['jid']}?mode=cancel", "PATCH")

    def failure(self) -> str | None:
        """The stack trace of the job's last failure, if Flink can be asked and has one."""
        try:
            job = self._find()
            entries = self._ask(f"jobs/{job['jid']}/exceptions")["exceptionHistory"]["entries"] if job else []
        except _UNANSWERED:
            return None
        return str(entries[0]["stacktrace"]) if entries else None

    def watch(self) -> None:
        """Notes how full the TaskManagers are. Flink forgets that when one dies, and never learns why it did."""
        with contextlib.suppress(*_UNANSWERED):
            metrics = self._ask(f"taskmanagers/metrics?get={_METASPACE}.Used,{_METASPACE}.Max&agg=max")
            most = {metric["id"]: metric["max"] for metric in metrics}
            self._metaspace = max(self._metaspace, (most[f"{_METASPACE}.Used"], most[f"{_METASPACE}.Max"]))

    def explained(self, cause: str) -> str:
        """The root cause of the job's failure, with what it means where Flink's words leave that open."""
        if "NoResourceAvailableException" in cause:
            return f"Flink had too few free slots. Check that its TaskManagers run, and --parallelism. ({cause})"
        if not _LOST.search(cause):
            return cause
        used, limit = self._metaspace
        if 0 < 0.75 * limit <= used:
            return (
                f"a TaskManager died, most likely of OutOfMemoryError: Metaspace. It had used {used / 2**20:.0f} of "
                f"{limit / 2**20:.0f} MiB, since every job leaves its classes there. Restart the TaskManagers between "
                f"jobs, as the files in launch/flink do, and build again. ({cause})"
            )
        return (
            "a TaskManager was stopped, or died. Its log says why, unless the system killed it for lack of memory. "
            f"Build again, which reuses the finished work. ({cause})"
        )


def add_java_options(jar: str, parser: argparse.ArgumentParser) -> None:
    """The options of a job server that is never started, and so cannot be asked: each has a setter in its jar."""
    with zipfile.ZipFile(jar) as archive:
        classes = b" ".join(archive.read(name) for name in archive.namelist() if _OPTION_CLASSES.fullmatch(name))
    for setter in sorted(set(re.findall(rb"set([A-Z]\w*)", classes))):
        flag = "--" + re.sub(r"(?<!^)(?=[A-Z])", "_", setter.decode()).lower()
        try:
            parser.add_argument(flag, nargs="?")
        except argparse.ArgumentError:  # Python's Beam has it too
            continue
