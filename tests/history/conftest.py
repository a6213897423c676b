from support.history_fixtures import _three_versions, history, output, source  # noqa: F401
