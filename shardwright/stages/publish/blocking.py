"""A blocked build as a failed job, so that the alerts of the platform that ran it go off."""

import contextlib

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.history.runs import RESULT
from shardwright.stages.publish.result import BuildResult


def fail_if_blocked(result: BuildResult) -> None:
    """For the job, after the run's result is stored."""
    if result.status == "blocked":
        errors = [f"{anomaly.kind}: {anomaly.message}" for anomaly in result.anomalies if anomaly.severity == "error"]
        raise BuildFailure(f"Blocked by validation: nothing was published. {' '.join(errors)} See {result.report}")


def blocked_result(run_folder: str) -> BuildResult | None:
    """For the launcher of a job that has failed: the run's result, if it failed because it was blocked."""
    with contextlib.suppress(OSError, ValueError):  # it has no result, or that of a failed run
        result = BuildResult.model_validate_json(storage.read(storage.join(run_folder, RESULT)))
        return result if result.status == "blocked" else None
    return None
