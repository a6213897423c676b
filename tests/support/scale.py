"""A real S3 server on loopback, behind a proxy that counts requests and makes some of them fail."""

import contextlib
import http.client
import http.server
import json
import os
import socket
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import botocore.session
import pytest

from shardwright import storage
from shardwright.storage import buckets, outages

ROOT = Path(__file__).parents[2]
SECRET = "dummy-secret-5d41402a"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def server(line, port, log=subprocess.DEVNULL):
    with subprocess.Popen(list(map(str, line)), stdout=log, stderr=log) as process:
        try:
            wait_until(lambda: listening(port) or process.poll() is not None)
            assert process.poll() is None, f"{line} did not start"
            yield process
        finally:
            process.terminate()


class Request(NamedTuple):
    method: str
    path: str
    headers: dict


class _Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, {name.lower(): value for name, value in self.headers.items()})
        self.server.requests.append(request)
        fault = self.server.fault(request)
        if fault == "dropped":
            self.close_connection = True
            return
        if not isinstance(fault, int):
            # moto checks a precondition and writes in two steps, where S3 takes one.
            with self.server.writing if "if-none-match" in request.headers else contextlib.nullcontext():
                status, headers, content = self.server.forward(request, body)
        if fault and fault != "cut":
            content = f"<Error><Code>Injected</Code><Token>{SECRET}</Token></Error>".encode()
            status, headers = 500 if fault == "lost" else fault, [("Content-Length", len(content))]
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        if not any(name.lower() == "content-length" for name, _ in headers):
            self.send_header("Content-Length", len(content))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)
        self.close_connection = fault == "cut"

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


class Proxy(http.server.ThreadingHTTPServer):
    """`fault(request)` gives None or what goes wrong.

    That is a status to answer with, "lost" (done, but answered 500), "cut" (half a body) or "dropped" (no answer).
    """

    request_queue_size = 256

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream, self.requests, self.fault, self.writing = upstream, [], lambda request: None, threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def forward(self, request, body):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.upstream)) as upstream:
            upstream.request(request.method, request.path, body, request.headers)
            reply = upstream.getresponse()
            return reply.status, reply.getheaders(), reply.read()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class GoogleProxy(Proxy):
    """fake-gcs-server lists, reads and deletes through Google's XML API, but uploads only through the JSON one."""

    def forward(self, request, body):
        if request.method != "PUT":
            return super().forward(request, body)
        _, bucket, name = request.path.split("/")
        path = f"/upload/storage/v1/b/{bucket}/o?uploadType=media&name={name}"
        if generation := request.headers.get("x-goog-if-generation-match"):
            path += f"&ifGenerationMatch={generation}"
        with self.writing:
            status, headers, content = super().forward(Request("POST", path, request.headers), body)
        return status, [*headers, ("ETag", json.loads(content).get("etag", ""))], content


@contextlib.contextmanager
def proxy(upstream, kind=Proxy):
    with kind(upstream) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()


def isolate(monkeypatch, **variables):
    """No credentials, settings or metadata server but these, here and in every process started from here."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "STORAGE_EMULATOR")):
            monkeypatch.delenv(name)
    nothing = dict.fromkeys(
        ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "CLOUDSDK_CONFIG"], os.devnull
    )
    # Should a client ever try another host, it meets a closed port here instead.
    closed = f"http://127.0.0.1:{free_port()}"
    fence = {"http_proxy": closed, "https_proxy": closed, "no_proxy": "127.0.0.1,localhost"}
    fence |= {name.upper(): value for name, value in fence.items()}
    for name, value in {
        **nothing,
        **fence,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        **variables,
    }.items():
        monkeypatch.setenv(name, str(value))
    buckets._connected.cache_clear()
    for name, fresh in {"_reached": set(), "_warned_at": {}, "_given_up_at": {}, "_stopping": False}.items():
        monkeypatch.setattr(outages, name, fresh)


@pytest.fixture(scope="session")
def moto():
    port = free_port()
    with server([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port):
        yield port


@pytest.fixture
def s3(moto, monkeypatch):
    """The proxy, with `root` the URL of a new bucket, `bucket` its name, and `client` another library's client."""
    with proxy(moto) as relay:
        isolate(monkeypatch, AWS_ENDPOINT_URL=relay.url, AWS_ACCESS_KEY_ID="dummy", AWS_SECRET_ACCESS_KEY=SECRET)
        relay.client = botocore.session.Session().create_client("s3", endpoint_url=f"http://127.0.0.1:{moto}")
        relay.bucket = f"b{uuid.uuid4().hex}"
        relay.root = f"s3://{relay.bucket}"
        relay.client.create_bucket(Bucket=relay.bucket)
        yield relay


def upload(folder, url):
    for path in folder.rglob("*"):
        if path.is_file():
            storage.write(storage.join(url, path.relative_to(folder).as_posix()), path.read_bytes())
    return url


def shards(output):
    """The current version's shard bytes by name, on any store."""
    from shardwright import Dataset

    dataset = Dataset.open(output)
    paths = [path for split in dataset.counts for path in dataset.files(split)]
    return {"/".join(path.split("/")[-2:]): storage.read(path) for path in paths}
