"""What only an object store has: credentials, paging, and requests that cost time and can fail."""

import itertools
import ssl
import threading
from urllib.parse import urlsplit

import pytest

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format import releases
from shardwright.storage import buckets
from support.certificates import self_signed
from support.scale import SECRET, Proxy, Request, free_port, isolate, proxy

pytestmark = pytest.mark.usefixtures("short_pauses")

KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": SECRET}


def first(count, fault, method=None):
    faults = itertools.repeat(fault, count)
    return lambda request: next(faults, None) if method in (None, request.method) else None


def test_passing_errors_are_retried(s3):
    path = f"{s3.root}/d/f"
    storage.write(path, b"")
    steps = [
        (lambda: storage.write(path, b"content"), None),
        (lambda: storage.read(path), b"content"),
        (lambda: storage.read_ranges([(path, 1, 2)]), [b"on"]),
        (lambda: storage.open_read(path).read(), b"content"),
        (lambda: [entry.size for entry in storage.walk(s3.root)], [7]),
        (lambda: storage.children(s3.root), ([], [f"{s3.root}/d"])),
        (lambda: storage.delete([path]), None),
        (lambda: storage.write_new(path, b"new"), True),
    ]
    for (step, expected), status in zip(steps, itertools.cycle([500, 503, 429])):
        s3.fault, s3.requests = first(3, status), []
        assert step() == expected
        assert len(s3.requests) >= 4


def test_a_download_that_is_cut_off_is_completed(s3):
    data = bytes(range(256)) * 1000
    storage.write(f"{s3.root}/f", data)
    s3.fault = first(2, "cut")
    assert storage.read(f"{s3.root}/f") == data


@pytest.mark.parametrize("fault", ["lost", 409])
def test_a_release_is_published_when_its_first_answer_is_lost_or_a_conflict(s3, fault):
    s3.fault = first(1, fault, "PUT")
    release = releases.Release(number=1, id=releases.new_run_id(), created=releases.now())
    releases.append(s3.root, release)
    assert releases.current(s3.root) == release


@pytest.mark.parametrize(("status", "words"), [(500, "500"), (403, "access was refused")])
def test_a_lasting_error_is_never_taken_for_a_missing_file(s3, status, words):
    path = f"{s3.root}/f"
    storage.write(path, b"x")
    s3.fault = lambda request: status
    steps = [storage.read, storage.stat, storage.children, storage.delete_tree, lambda p: storage.write_new(p, b"")]
    for step in [*steps, lambda p: storage.read_ranges([(p, 0, 1)]), lambda p: storage.delete([p])]:
        with pytest.raises(OSError, match=words) as caught:
            step(path)
        message = str(caught.value)
        assert not isinstance(caught.value, FileNotFoundError)
        assert message.startswith(path) and "\n" not in message and SECRET not in message


def test_reads_are_concurrent(s3):
    paths = [f"{s3.root}/{i}" for i in range(8)]
    for path in paths:
        storage.write(path, path.encode())
    together = threading.Barrier(8, timeout=60)
    s3.fault = lambda request: [together.wait(), None][1]  # answers none until all have asked
    assert [data.decode() for data, _ in storage.read_many(paths)] == paths
    assert storage.read_ranges([(path, 0, 2) for path in paths]) == [b"s3"] * 8


def test_neighbouring_ranges_and_sequential_reads_share_requests(s3):
    path = f"{s3.root}/f"
    storage.write(path, bytes(4_000_000))
    s3.requests.clear()
    storage.read_ranges([(path, start, 700) for start in [*range(0, 1_000_000, 1000), 3_000_000]])
    assert len(s3.requests) == 2
    with storage.open_read(path) as file:
        assert sum(map(len, iter(lambda: file.read(512), b""))) == 4_000_000
    assert len(s3.requests) == 2 + 5


def test_a_stream_never_mixes_two_versions_of_an_object(s3):
    storage.write(f"{s3.root}/f", b"a" * 200_000)
    with storage.open_read(f"{s3.root}/f") as file:
        file.read(10)
        storage.write(f"{s3.root}/f", b"b" * 200_000)
        with pytest.raises(OSError, match="replaced while"):
            file.read()


def test_a_consoles_folder_markers_are_not_files(s3):
    for key in ["d/", "d/cat/", "d/cat/a.png", "d/unused/"]:
        s3.client.put_object(Bucket=s3.bucket, Key=key, Body=b"")
    assert [entry.path for entry in storage.walk(f"{s3.root}/d")] == [f"{s3.root}/d/cat/a.png"]
    assert storage.children(f"{s3.root}/d") == ([], [f"{s3.root}/d/cat", f"{s3.root}/d/unused"])


def test_empty_files_are_told_from_markers_without_a_request_for_each(s3):
    files = sorted(["d/_SUCCESS", "d/a.txt/1.txt", "d/a.txt.gz", "d/z.txt", *(f"d/b/{i}.txt" for i in range(20))])
    for key in [*files, "d/a.txt/", "d/b/", "d/v1.0/"]:
        s3.client.put_object(Bucket=s3.bucket, Key=key, Body=b"")
    assert [entry.path for entry in storage.walk(f"{s3.root}/d")] == [f"{s3.root}/{key}" for key in files]
    # Connecting, the listing, and one more for each of _SUCCESS, a.txt.gz, v1.0 and the last name.
    assert [request.method for request in s3.requests] == ["HEAD", *["GET"] * 5]


def test_a_name_that_is_no_path_is_named(s3):
    s3.client.put_object(Bucket=s3.bucket, Key="d//a.png", Body=b"x")
    for step in (storage.children, storage.delete_tree):
        with pytest.raises(ShardwrightError, match=r"d//.*Rename it"):
            step(f"{s3.root}/d")


def test_a_missing_bucket_is_not_an_empty_one(s3):
    with pytest.raises(ShardwrightError, match="no bucket s3://misspelt"):
        storage.children("s3://misspelt/photos")


def test_a_server_that_is_not_there(monkeypatch):
    url = f"http://127.0.0.1:{free_port()}"
    isolate(monkeypatch, AWS_ENDPOINT_URL=url, AWS_MAX_ATTEMPTS=1)
    with pytest.raises(OSError, match=f"Could not connect.*{url}"):
        storage.stat("s3://bucket/f")


def test_a_profile_gives_the_key_and_the_endpoint(s3, monkeypatch, tmp_path):
    (tmp_path / "config").write_text(f"[profile lab]\nendpoint_url = {s3.url}\n")
    (tmp_path / "keys").write_text("[lab]\naws_access_key_id = from-profile\naws_secret_access_key = dummy\n")
    files = {"AWS_CONFIG_FILE": tmp_path / "config", "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "keys"}
    isolate(monkeypatch, AWS_PROFILE="lab", **files)
    assert buckets.connect("s3", s3.bucket).store.config["endpoint"] == s3.url
    storage.write(f"{s3.root}/f", b"x")
    assert "Credential=from-profile/" in s3.requests[-1].headers["authorization"]

    isolate(monkeypatch, AWS_PROFILE="lap", AWS_ENDPOINT_URL=s3.url, **files)
    with pytest.raises(ShardwrightError, match=r"profile \(lap\) could not be found"):
        storage.stat(f"{s3.root}/f")


def test_a_private_authority_is_trusted_only_where_it_is_named(s3, moto, monkeypatch, tmp_path):
    storage.write(path := f"{s3.root}/f", b"x")
    for name in ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "config").write_text(f"[default]\nca_bundle = {tmp_path}/ca.pem\n")
    key, certificate = self_signed()
    (tmp_path / "ca.pem").write_text(certificate)
    (tmp_path / "server.pem").write_text(key + certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem")

    def secure(upstream):
        server = Proxy(upstream)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = server.url.replace("http", "https")
        return server

    with proxy(moto, secure) as server:
        plain = {"AWS_ENDPOINT_URL": server.url, "AWS_MAX_ATTEMPTS": 1, **KEYS}
        for named in ({"AWS_CA_BUNDLE": tmp_path / "ca.pem"}, {"AWS_CONFIG_FILE": tmp_path / "config"}):
            isolate(monkeypatch, **plain, **named)
            assert storage.read(path) == b"x"
        isolate(monkeypatch, **plain)
        with pytest.raises(OSError, match="goes in AWS_CA_BUNDLE"):
            storage.read(path)
        isolate(monkeypatch, **plain, AWS_CA_BUNDLE=tmp_path / "ca.pam")
        with pytest.raises(ShardwrightError, match=r"no file .*ca\.pam"):
            storage.read(path)
        isolate(monkeypatch, STORAGE_EMULATOR_HOST=server.url)
        with pytest.raises(OSError, match="certificate is not trusted"):
            storage.read("gs://bucket/f")


def test_a_missing_file_of_certificates_does_not_matter_without_tls(s3, monkeypatch, tmp_path):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "gone.pem"))
    storage.write(f"{s3.root}/f", b"x")
    assert storage.read(f"{s3.root}/f") == b"x"


class Gateway(Proxy):
    """An HTTP proxy that answers for store.test and its subdomains, so that no name has to be resolved."""

    def forward(self, request, body):
        url = urlsplit(request.path)
        bucket = url.hostname.removesuffix("store.test").rstrip(".")
        path = (f"/{bucket}" if bucket else "") + url._replace(scheme="", netloc="").geturl()
        return super().forward(Request(request.method, path, request.headers | {"host": "localhost"}), body)


@pytest.mark.parametrize(("style", "start"), [("virtual", "{}.store.test/"), ("path", "store.test/{}")])
def test_a_profile_says_where_the_buckets_name_goes(s3, moto, monkeypatch, tmp_path, style, start):
    (tmp_path / "config").write_text(f"[default]\nendpoint_url = http://store.test\ns3 =\n  addressing_style = {style}")
    with proxy(moto, Gateway) as gateway:
        isolate(
            monkeypatch, AWS_CONFIG_FILE=tmp_path / "config", http_proxy=gateway.url, HTTP_PROXY=gateway.url, **KEYS
        )
        storage.write(f"{s3.root}/d/f", b"x")
        storage.link(f"{s3.root}/d/f", f"{s3.root}/d/g")
        storage.delete([f"{s3.root}/d/f"])
        assert [storage.read(entry.path) for entry in storage.walk(s3.root)] == [b"x"]
    assert all(request.path.startswith(f"http://{start.format(s3.bucket)}") for request in gateway.requests)


def test_requests_are_signed_for_the_buckets_own_region(s3):
    s3.client.create_bucket(Bucket="far-away", CreateBucketConfiguration={"LocationConstraint": "eu-north-1"})
    storage.write("s3://far-away/f", b"x")
    assert "/eu-north-1/s3/" in s3.requests[-1].headers["authorization"]


def test_without_credentials_only_public_objects_can_be_read(s3, monkeypatch):
    for acl in ("public-read", "private"):
        s3.client.put_object(Bucket=s3.bucket, Key=acl, Body=b"x", ACL=acl)
    isolate(monkeypatch, AWS_ENDPOINT_URL=s3.url)
    assert storage.read(f"{s3.root}/public-read") == b"x"
    with pytest.raises(PermissionError, match="No credentials were found"):
        storage.read(f"{s3.root}/private")


def test_google_without_credentials_reads_unsigned_and_refuses_to_write(s3, monkeypatch):
    s3.client.put_object(Bucket=s3.bucket, Key="f", Body=b"x", ACL="public-read")
    isolate(monkeypatch, GOOGLE_BASE_URL=s3.url)  # a plain download is the same request on both stores
    assert storage.read(f"gs://{s3.bucket}/f") == b"x"
    with pytest.raises(PermissionError, match="No credentials were found"):
        storage.write(f"gs://{s3.bucket}/g", b"x")
    assert [(request.method, request.headers.get("authorization")) for request in s3.requests] == [("GET", None)]


def test_a_google_key_file_that_is_missing_is_named(s3, monkeypatch, tmp_path):
    isolate(monkeypatch, GOOGLE_BASE_URL=s3.url, GOOGLE_APPLICATION_CREDENTIALS=tmp_path / "key.json")
    with pytest.raises(ShardwrightError, match=r"key\.json was not found"):
        storage.stat("gs://bucket/f")
