"""One request to a bucket, tried until it gets an answer. What goes wrong becomes an error of one line.

obstore has one exception for most failures, so their kinds are told apart by its text. The tests provoke each one.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from obstore import exceptions

from shardwright.errors import ShardwrightError
from shardwright.storage import buckets, outages

# Cloud Storage unpacks a gzip-encoded object as it sends it, and so can give no length, no tag and no range of it.
_TRANSCODED = "(content-length|etag) header missing|non-partial response"
# What botocore and google-auth raise when the service that renews a token is out of reach.
_NO_RENEWAL = r"credential provider: (TransportError|\w*Connection\w*Error|\w+TimeoutError)"
# S3 reports these under status 200 for a copy or a multipart upload, and the last under 400.
_PASSING_CODES = ("InternalError", "SlowDown", "RequestTimeout")

Out = TypeVar("Out")


def send(path: str, call: Callable[[Any, str], Out]) -> Out:
    """`call(store, key)` for the store and the key of `path`. It may be called more than once."""
    scheme, _, rest = path.partition("://")
    name, _, key = rest.partition("/")
    return outages.outlast(f"{scheme}://{name}", path, lambda: _attempt(buckets.connect(scheme, name), path, key, call))


def _attempt(bucket: buckets.Bucket, path: str, key: str, call: Callable[[Any, str], Out]) -> Out:
    try:
        return call(bucket.store, key)
    except (FileNotFoundError, exceptions.NotFoundError) as error:
        raise FileNotFoundError(f"{path} does not exist") from error
    except exceptions.AlreadyExistsError as error:
        raise FileExistsError(f"{path} exists") from error
    except exceptions.PreconditionError as error:
        raise OSError(f"{path} was replaced while it was being read.") from error
    except (exceptions.BaseError, OSError, ValueError) as error:
        raise _explained(path, str(error), bucket.anonymous) from error


def _explained(path: str, text: str, anonymous: bool) -> Exception:
    summary, _, details = text.partition("\n\nDebug source")
    if re.search("empty path segment|illegal character sequence|invalid path", summary, re.IGNORECASE):
        return ShardwrightError(
            f"{path}: {summary}. An object's name cannot hold //, a . or .. part, or a control character. Rename it."
        )
    if path.startswith("gs:") and re.search(_TRANSCODED, summary, re.IGNORECASE):
        return gzip_encoded(path)
    # A store's own error document can repeat the access key and the session token, so only its code is kept.
    code = re.search(r"<Code>(\w+)</Code>", summary)
    named = f" ({code[1]})" if code else ""
    if renewal := re.search(_NO_RENEWAL, summary):
        return outages.Unreachable(f"the credentials could not be renewed ({renewal[1]})")
    summary = re.split(r":? *(?:<|\n)", summary)[0]
    status = re.search(r"status code: ((\d+)[\w ]*)", summary)
    if (status and status[2] in ("401", "403")) or buckets.NO_CREDENTIALS in text:
        remedy = buckets.NO_CREDENTIALS if anonymous else "Check the credentials and the bucket's policy"
        return PermissionError(f"{path}: access was refused{named}. {remedy}.")
    if (status and int(status[2]) in buckets.PASSING_STATUSES) or (code and code[1] in _PASSING_CODES):
        return outages.Unavailable(f"the store answered {status[1].strip() if status else 'with an error'}{named}")
    if "HTTP error: " in summary:
        server = re.search(r"https?://[^/\s]+", summary)
        return outages.Unreachable(f"no answer came from {server[0] if server else 'the store'} ({_reason(details)})")
    return OSError(f"{path}: {summary}{named}")


def _reason(details: str) -> str:
    """Why a connection failed, which only the nested causes say."""
    if said := re.search(r'(?:message|error): "([^"]+)"', details):
        return said[1]
    if "Certificate" in details:
        return "its certificate is not trusted"
    return "timed out" if "TimedOut" in details else "the connection broke"


def gzip_encoded(path: str) -> ShardwrightError:
    return ShardwrightError(
        f"{path} appears to be stored with Content-Encoding: gzip, so it cannot be read as the file that it was. "
        "Upload it again without that encoding (for `gcloud storage cp` and `gsutil cp`, without -z or -Z)."
    )
