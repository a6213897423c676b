"""A bucket that stops working for a while. Time passes by a clock that only the pauses move."""

import json
import pickle

import pytest

from shardwright import storage
from shardwright.storage import objects, outages
from shardwright.transforms.operations import maps
from support.certificates import self_signed
from support.scale import Proxy, free_port, isolate, proxy

pytestmark = pytest.mark.usefixtures("short_pauses")


@pytest.fixture
def clock(short_pauses):
    return short_pauses


@pytest.fixture(params=["s3", pytest.param("gcs", marks=pytest.mark.slow)])
def store(request):
    return request.getfixturevalue(request.param)


def two_minutes_of(fault, clock):
    end = clock.now + 120
    return lambda request: fault if clock.now < end else None


@pytest.mark.parametrize("fault", [503, "dropped"])
def test_every_request_outlasts_two_minutes(store, clock, fault):
    path = f"{store.root}/d/f"
    storage.write(path, b"")
    steps = [
        (lambda: storage.write(path, b"content"), None),
        (lambda: storage.read(path), b"content"),
        (lambda: storage.stat(path).size, 7),
        (lambda: storage.read_ranges([(path, 1, 2)]), [b"on"]),
        (lambda: storage.open_read(path).read(), b"content"),
        (lambda: [entry.size for entry in storage.walk(store.root)], [7]),
        (lambda: storage.children(store.root), ([], [f"{store.root}/d"])),
        (lambda: storage.delete([path]), None),
        (lambda: storage.write_new(path, b"new"), True),
    ]
    if store.root.startswith("s3:"):  # the other emulator cannot copy
        steps.append((lambda: storage.link(path, f"{path}2"), None))
    for step, expected in steps:
        store.fault, start = two_minutes_of(fault, clock), clock.now
        assert step() == expected
        assert 120 <= clock.now - start < 126


def test_an_upload_in_parts_begins_again(s3, clock, monkeypatch):
    monkeypatch.setattr(objects, "_PART", 5 * 2**20)
    data = bytes(range(256)) * 24_000
    s3.fault = lambda request: 503 if "partNumber=2" in request.path and clock.now < 1 else None
    storage.write(f"{s3.root}/f", data)
    assert clock.now and storage.read(f"{s3.root}/f") == data


class SmallPages(Proxy):
    def forward(self, request, body):
        path = f"{request.path}&max-keys=2" if "list-type" in request.path else request.path
        return super().forward(request._replace(path=path), body)


@pytest.mark.parametrize("fault", [503, "cut"])
@pytest.mark.parametrize("taken", [1, 2, 3, 4])
def test_a_listing_goes_on_where_it_broke_off(s3, moto, clock, monkeypatch, fault, taken):
    files = ["d/a", "d/b.txt", "d/b/1", "d/b/2", "d/c", "d/e", "d/f", "d/g"]
    for key in [*files, "d/b/"]:
        s3.client.put_object(Bucket=s3.bucket, Key=key, Body=b"" if key.endswith("/") else b"x")
    monkeypatch.setattr(objects, "_PAGE", 1 + taken % 3)
    with proxy(moto, SmallPages) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        listing = storage.walk(f"{s3.root}/d")
        found = [next(listing) for _ in range(taken)]
        server.fault = lambda request: fault if clock.now < 1 else None
        found += listing
    assert clock.now and [entry.path for entry in found] == [f"{s3.root}/{key}" for key in files]


@pytest.mark.parametrize(("fault", "cause"), [(503, "answered 503"), ("dropped", "no answer came from http://127")])
def test_a_lasting_outage_is_waited_for_once_and_the_next_one_again(s3, clock, caplog, fault, cause):
    storage.write(path := f"{s3.root}/f", b"x")
    s3.fault = lambda request: fault
    with pytest.raises(OSError, match=rf"^{path}: .*{cause}.* It was tried for 150 seconds\.$"):
        storage.read(path)
    with pytest.raises(OSError, match=cause):
        storage.delete([path])
    assert 150 <= clock.now < 156
    assert caplog.text.count("Trying again") == 1
    s3.fault = lambda request: None
    storage.stat(path)
    s3.fault = two_minutes_of(fault, clock)
    assert storage.read(path) == b"x"


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_first_request_waits_for_a_server_that_says_it_is_busy(s3, clock, monkeypatch, scheme):
    s3.client.put_object(Bucket=s3.bucket, Key="f", Body=b"x", ACL="public-read")
    isolate(monkeypatch, AWS_ENDPOINT_URL=s3.url, AWS_MAX_ATTEMPTS=1, GOOGLE_BASE_URL=s3.url)
    s3.fault = two_minutes_of(503, clock)
    assert storage.read(f"{scheme}://{s3.bucket}/f") == b"x"


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_wrong_address_is_not_waited_for(clock, monkeypatch, scheme):
    url = f"http://127.0.0.1:{free_port()}"
    isolate(monkeypatch, AWS_ENDPOINT_URL=url, AWS_MAX_ATTEMPTS=1, STORAGE_EMULATOR_HOST=url)
    with pytest.raises(OSError, match=f"{url}.*Check the address"):
        storage.stat(f"{scheme}://bucket/f")
    assert clock.now == 0


@pytest.mark.parametrize("status", [400, 401, 403, 501])
def test_a_refusal_is_not_waited_for(s3, clock, status):
    s3.fault = lambda request: status
    with pytest.raises(OSError, match="refused" if status in (401, 403) else str(status)):
        storage.read(f"{s3.root}/f")
    assert clock.now == 0


def test_a_clusters_worker_waits_for_a_bucket_that_only_its_launcher_has_reached(s3, clock, monkeypatch):
    s3.client.put_object(Bucket=s3.bucket, Key="f", Body=b"x", ACL="public-read")
    storage.stat(path := f"{s3.root}/f")
    shipped = pickle.dumps(maps.Apply(storage.read).fn)
    isolate(monkeypatch, AWS_ENDPOINT_URL=s3.url, AWS_MAX_ATTEMPTS=1)  # as in a new process
    s3.fault = two_minutes_of("dropped", clock)
    (step := pickle.loads(shipped)).setup()
    assert list(step.process(path)) == [b"x"]


def test_nothing_waits_once_the_process_is_to_stop(s3, clock):
    storage.write(f"{s3.root}/f", b"x")
    s3.fault = lambda request: outages.stop_waiting() or 503
    with pytest.raises(OSError, match="503"):
        storage.read(f"{s3.root}/f")
    assert clock.now == 0


class Tokens(Proxy):
    """Google's token service."""

    def forward(self, request, body):
        return self.status, [], json.dumps(self.answer).encode()


def test_a_token_service_that_is_down_is_waited_for_and_one_that_refuses_is_not(s3, clock, monkeypatch, tmp_path):
    s3.client.put_object(Bucket=s3.bucket, Key="f", Body=b"x", ACL="public-read")
    key = self_signed()[0]
    with proxy(None, Tokens) as tokens:
        account = {"type": "service_account", "project_id": "p", "client_email": "a@b.test", "private_key": key}
        (tmp_path / "key.json").write_text(json.dumps(account | {"token_uri": tokens.url}))
        isolate(monkeypatch, GOOGLE_BASE_URL=s3.url, GOOGLE_APPLICATION_CREDENTIALS=tmp_path / "key.json")
        outages.trust([f"gs://{s3.bucket}"])
        tokens.status, tokens.answer = 400, {"error": "invalid_grant"}
        with pytest.raises(OSError, match="invalid_grant"):
            storage.read(f"gs://{s3.bucket}/f")
        assert clock.now == 0
        tokens.status, tokens.answer = 200, {"access_token": "t", "expires_in": 3600}
        tokens.fault = two_minutes_of("dropped", clock)
        assert storage.read(f"gs://{s3.bucket}/f") == b"x"
