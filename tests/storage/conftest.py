from support.store_fixtures import gcs, moto, s3, short_pauses  # noqa: F401
