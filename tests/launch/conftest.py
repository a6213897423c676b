from support.history_fixtures import _three_versions, history, output, source  # noqa: F401
from support.store_fixtures import gcs, moto, s3, short_pauses  # noqa: F401
