"""A folder's subfolders as read-only S3 buckets on loopback, with a delay: slow_s3.py FOLDER SECONDS. Prints its port.

It shares the cores with the reader under test, so it does the least that it can. An emulator would set the pace.
"""

import http.server
import sys
import time
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

ROOT, DELAY = Path(sys.argv[1]).resolve(), float(sys.argv[2])


def listing(bucket: Path, prefix: str, delimiter: str | None) -> bytes:
    entries = set()
    for path in bucket.rglob("*"):
        key = path.relative_to(bucket).as_posix()
        if not path.is_file() or not key.startswith(prefix):
            continue
        if delimiter and (end := key.find(delimiter, len(prefix))) >= 0:
            entries.add(f"<CommonPrefixes><Prefix>{escape(key[: end + 1])}</Prefix></CommonPrefixes>")
        else:
            facts = f"<Size>{path.stat().st_size}</Size><LastModified>2020-01-01T00:00:00Z</LastModified><ETag>0</ETag>"
            entries.add(f"<Contents><Key>{escape(key)}</Key>{facts}</Contents>")
    return f"<ListBucketResult>{''.join(sorted(entries))}</ListBucketResult>".encode()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        time.sleep(DELAY)
        url = urlsplit(self.path)
        path, query = (ROOT / unquote(url.path).strip("/")).resolve(), dict(parse_qsl(url.query))
        if path.parent == ROOT:
            self.answer(200, listing(path, query.get("prefix", ""), query.get("delimiter")))
        elif not path.is_relative_to(ROOT) or not path.is_file():
            self.answer(404, b"")
        elif wanted := self.headers.get("Range"):
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            size = path.stat().st_size
            length = min(last + 1, size) - first
            self.begin(206, length, f"bytes {first}-{first + length - 1}/{size}")
            with open(path, "rb") as file:
                self.connection.sendfile(file, first, length)
        else:
            self.answer(200, path.read_bytes())

    do_HEAD = do_GET

    def answer(self, status: int, body: bytes) -> None:
        self.begin(status, len(body))
        if self.command == "GET":
            self.wfile.write(body)

    def begin(self, status: int, length: int, content_range: str | None = None) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(length))
        self.send_header("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT")
        self.send_header("ETag", "0")
        if content_range:
            self.send_header("Content-Range", content_range)
        self.end_headers()


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    with Server(("127.0.0.1", 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
