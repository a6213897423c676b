"""Connecting to a bucket with the credentials and settings that the cloud's own tools would use.

obstore makes the requests, but left to itself it reads no AWS profile, knows only some kinds of Google credentials,
and asks the metadata server even when that is switched off. So each vendor's own library finds the credentials.
"""

import datetime
import functools
import os
import threading
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from obstore.store import GCSStore, S3Store

from shardwright.errors import ShardwrightError

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

# Pauses grow from 0.1 s to 15 s, so a fault has about a minute to pass.
RETRY: "RetryConfig" = {"max_retries": 12, "retry_timeout": datetime.timedelta(minutes=3)}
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
        try:
            reply = client.head_bucket(Bucket=name)
        except botocore.exceptions.ClientError as refusal:  # a refusal names the bucket's region too
            reply = refusal.response
    except (botocore.exceptions.ConnectionError, botocore.exceptions.HTTPClientError) as error:
        raise OSError(f"s3://{name}: {error}") from error
    except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError, ValueError) as error:
        raise ShardwrightError(f"s3://{name}: {error}") from error
    if reply["ResponseMetadata"]["HTTPStatusCode"] == 404:
        raise ShardwrightError(f"There is no bucket s3://{name} at {client.meta.endpoint_url}. Check its name.")

    endpoint = client.meta.endpoint_url
    settings: dict[str, Any] = {
        "region": reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region", client.meta.region_name)
    }
    if endpoint.removeprefix("https://s3.") not in ("amazonaws.com", f"{client.meta.region_name}.amazonaws.com"):
        settings["endpoint"] = endpoint
    if anonymous:
        settings |= _ANONYMOUS
    else:
        # botocore renews a temporary credential ten minutes or more before it ends.
        settings["credential_provider"] = Boto3CredentialProvider(session, ttl=datetime.timedelta(minutes=7))
    return Bucket(S3Store(name, client_options=_http(endpoint), retry_config=RETRY, **settings), anonymous)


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
