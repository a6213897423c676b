"""Connecting to a bucket with the credentials and settings that the cloud's own tools would use.

obstore makes the requests, but left to itself it reads no AWS profile, knows only some kinds of Google credentials,
and asks the metadata server even when that is switched off. So each vendor's own library finds the credentials.
"""

import datetime
import functools
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn
from urllib.parse import urlsplit

from obstore.store import GCSStore, S3Store

from shardwright.errors import ShardwrightError
from shardwright.storage import outages

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

# About a second's worth, which spares an upload or a listing from starting again. `outages` does the long waiting.
RETRY: "RetryConfig" = {"max_retries": 5, "retry_timeout": datetime.timedelta(seconds=20)}
PASSING_STATUSES = {408, 429, *range(500, 600)} - {501}  # 501 is for a call that the server does not have
NO_CREDENTIALS = "No credentials were found"


class Bucket(NamedTuple):
    store: S3Store | GCSStore
    anonymous: bool  # no credentials were found, which is enough for a public bucket


def _no_credentials() -> NoReturn:
    raise PermissionError(NO_CREDENTIALS)


# Without a provider, obstore asks the metadata server before it writes to Google, even when told to sign nothing.
_ANONYMOUS: dict[str, Any] = {"skip_signature": True, "credential_provider": _no_credentials}


def _http(endpoint: str) -> "ClientConfig":
    # The default is 30 s for a whole request, which a large object on a slow line cannot meet.
    return {"allow_http": endpoint.startswith("http://"), "timeout": "1h", "read_timeout": "120s"}


def _private_authority(session: Any) -> str | None:
    """The file of certificates that botocore would trust in place of its own."""
    path: str | None = session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
    if path and not os.path.exists(path):
        raise ShardwrightError(
            f"There is no file {path}. Check AWS_CA_BUNDLE, the profile's ca_bundle and REQUESTS_CA_BUNDLE."
        )
    return path if path and os.path.isfile(path) else None


def _head_bucket(client: Any, name: str) -> tuple[str, str]:
    """The bucket's region, and the URL at which botocore asked for it."""
    import botocore.exceptions

    asked: list[str] = []
    client.meta.events.register("before-send.s3", lambda request, **_: asked.append(request.url))
    try:
        reply = client.head_bucket(Bucket=name)["ResponseMetadata"]
    except botocore.exceptions.ClientError as refusal:  # a refusal names the bucket's region too
        reply = refusal.response["ResponseMetadata"]
        if not asked and reply["HTTPStatusCode"] not in PASSING_STATUSES:  # the service that gives credentials refused
            raise
    if reply["HTTPStatusCode"] == 404:
        raise ShardwrightError(f"There is no bucket s3://{name} at {client.meta.endpoint_url}. Check its name.")
    if reply["HTTPStatusCode"] in PASSING_STATUSES:
        raise outages.Unavailable(f"the store answered {reply['HTTPStatusCode']}")
    return reply["HTTPHeaders"].get("x-amz-bucket-region", client.meta.region_name), asked[-1]


def _addressing(client: Any, url: str) -> dict[str, Any]:
    """obstore's settings for the bucket that botocore found at `url`."""
    endpoint = client.meta.endpoint_url
    # Whatever the style, botocore puts the name in the path where it cannot be part of a host's.
    virtual = (client.meta.config.s3 or {}).get("addressing_style") == "virtual" and urlsplit(url).path in ("", "/")
    settings: dict[str, Any] = {"virtual_hosted_style_request": True} if virtual else {}
    if endpoint.removeprefix("https://s3.") not in ("amazonaws.com", f"{client.meta.region_name}.amazonaws.com"):
        settings["endpoint"] = url.rstrip("/") if virtual else endpoint
    return settings


def _s3(name: str) -> Bucket:
    import botocore.config
    import botocore.exceptions
    import botocore.session
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        session = botocore.session.Session()
        anonymous = session.get_credentials() is None
        config = botocore.config.Config(
            signature_version=botocore.UNSIGNED if anonymous else None, connect_timeout=10, retries={"mode": "standard"}
        )
        client = session.create_client("s3", region_name=os.environ.get("AWS_REGION"), config=config)
        authority = _private_authority(session) if client.meta.endpoint_url.startswith("https:") else None
        region, url = _head_bucket(client, name)
    except botocore.exceptions.SSLError as error:
        raise outages.Unreachable(f"{error}. A private authority's certificate goes in AWS_CA_BUNDLE") from error
    except (botocore.exceptions.ConnectionError, botocore.exceptions.HTTPClientError) as error:
        raise outages.Unreachable(str(error).rstrip(".")) from error
    except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError, ValueError) as error:
        raise ShardwrightError(f"s3://{name}: {error}") from error

    settings, http = {"region": region, **_addressing(client, url)}, _http(client.meta.endpoint_url)
    if authority:
        http["root_certificate"] = Path(authority).read_bytes()
    if anonymous:
        settings |= _ANONYMOUS
    else:
        # botocore renews a temporary credential ten minutes or more before it ends.
        settings["credential_provider"] = Boto3CredentialProvider(session, ttl=datetime.timedelta(minutes=7))
    return Bucket(S3Store(name, client_options=http, retry_config=RETRY, **settings), anonymous)


def _google_credentials() -> Any:
    import google.auth
    from obstore.auth.google import GoogleCredentialProvider

    try:
        credentials, _ = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
    except google.auth.exceptions.DefaultCredentialsError as error:
        if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            raise ShardwrightError(f"GOOGLE_APPLICATION_CREDENTIALS: {error.args[0]}") from error
        return None
    return GoogleCredentialProvider(credentials)


def _gcs(name: str) -> Bucket:
    settings: dict[str, Any]
    if endpoint := os.environ.get("STORAGE_EMULATOR_HOST", "").rstrip("/"):
        settings = {"base_url": endpoint, "credential_provider": lambda: {"token": "emulator", "expires_at": None}}
    else:
        endpoint, provider = os.environ.get("GOOGLE_BASE_URL", ""), _google_credentials()  # obstore's own variable
        settings = {"credential_provider": provider} if provider else _ANONYMOUS
    store = GCSStore(name, client_options=_http(endpoint), retry_config=RETRY, **settings)
    return Bucket(store, settings is _ANONYMOUS)


SCHEMES = {"s3": _s3, "gs": _gcs}
_connecting = threading.Lock()


@functools.cache
def _connected(scheme: str, name: str) -> Bucket:
    return SCHEMES[scheme](name)


def connect(scheme: str, name: str) -> Bucket:
    """One client a bucket and process, shared by its threads."""
    with _connecting:
        return _connected(scheme, name)
