import datetime
import json
import urllib.request

import pytest

from shardwright.storage import buckets, outages
from support.scale import ROOT, GoogleProxy, free_port, isolate, moto, proxy, s3, server  # noqa: F401


@pytest.fixture
def gcs(monkeypatch):
    program = ROOT / ".cache/bin/fake-gcs-server"
    if not program.exists():
        pytest.skip("`make test-gcs` installs the emulator")
    port = free_port()
    host = f"127.0.0.1:{port}"
    line = [program, "-scheme", "http", "-host", "127.0.0.1", "-port", port]
    with proxy(port, GoogleProxy) as relay, server([*line, "-backend", "memory", "-public-host", relay.url[7:]], port):
        isolate(monkeypatch, STORAGE_EMULATOR_HOST=relay.url)
        body, headers = json.dumps({"name": "bucket"}).encode(), {"Content-Type": "application/json"}
        opener = urllib.request.build_opener()  # urlopen would keep this test's proxy for all later ones
        opener.open(urllib.request.Request(f"http://{host}/storage/v1/b", body, headers)).close()
        relay.root = "gs://bucket"
        yield relay


class Clock:
    """Stands in for `time`. A pause moves it on and takes no time."""

    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def short_pauses(monkeypatch):
    """The clock by which this process waits for a bucket."""
    pause = datetime.timedelta(milliseconds=1)
    monkeypatch.setitem(buckets.RETRY, "backoff", {"init_backoff": pause, "max_backoff": 2 * pause, "base": 2})
    monkeypatch.setitem(buckets.RETRY, "max_retries", 1)
    monkeypatch.setattr(outages, "time", clock := Clock())
    return clock
