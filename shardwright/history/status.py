"""Whether a dataset is being kept up to date."""

import contextlib
import datetime
from dataclasses import dataclass

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format import releases
from shardwright.format.version import Version
from shardwright.history import runs
from shardwright.history.runs import RunResult
from shardwright.history.versions import contents, lacking


@dataclass(frozen=True)
class Status:
    version: Version | None  # the current one
    last_run: RunResult | None  # the last to end
    under_way: RunResult | None  # a later one that has not
    last_success: datetime.datetime | None
    problems: list[str]  # any of them makes the exit status 1


def check(root: str, max_age: float | None) -> Status:
    if not (found := runs.read(root)):
        releases.published(root)  # refuses a folder that is no dataset
    version, problems = None, []
    try:
        version = Version.open(root)
    except ShardwrightError as error:
        problems.append(str(error) if releases.numbers(root) else "No version has been published.")
    if version and (lost := lacking(version.manifest, contents(releases.version_folder(root, version.manifest.id)))):
        problems.append(f"Version {version.number} is incomplete: {lost[0]} is missing or cut short. Rebuild it.")
    last = next((run for run in reversed(found) if run.ended), None)
    if last and not last.succeeded:
        problems.append(
            "The last run was blocked by validation." if last.status == "blocked" else "The last run failed."
        )
    if last and last.report and not storage.stat(last.report):
        last = last.model_copy(update={"report": None})

    # A version is itself the proof of a success, where the runs' results were pruned or not copied.
    successes = [run.finished for run in found if run.succeeded and run.finished]
    successes += [datetime.datetime.fromisoformat(version.manifest.created)] if version else []
    success = max(successes, default=None)
    if success and max_age is not None and age(success) > max_age:
        problems.append("No run has succeeded within --max-age.")
    return Status(version, last, found[-1] if found and not found[-1].ended else None, success, problems)


def age(time: datetime.datetime) -> float:
    return (datetime.datetime.now(datetime.UTC) - time).total_seconds()


def since(version: Version) -> list[RunResult]:
    """The runs that ended with this version as the current one."""
    return [run for run in runs.read(version.root, version.manifest.id[:15]) if run.version == version.number]


def blocked_since(version: Version) -> tuple[RunResult | None, bool]:
    """The last run that was blocked from replacing this version, and whether a later one found it up to date."""
    found: list[RunResult] = []
    with contextlib.suppress(PermissionError):  # a reader of the versions need not be allowed to see the runs
        found = since(version) if version.number == releases.numbers(version.root)[-1] else []
    blocked = [run for run in found if run.status == "blocked"]
    return (blocked[-1], found[-1].succeeded) if blocked else (None, False)


def blocked_last(root: str) -> RunResult | None:
    """The last run that came to a verdict, if it was blocked and no version has been made current since."""
    numbers = releases.numbers(root)
    found: list[RunResult] = []
    with contextlib.suppress(PermissionError):  # a reader of the versions need not be allowed to see the runs
        found = runs.read(root)
    last = next((run for run in reversed(found) if run.succeeded or run.status == "blocked"), None)
    return last if last and last.status == "blocked" and last.version == max(numbers, default=None) else None


def needed(root: str) -> set[str]:
    """The ids of the runs from which `status` and `rebuild` take their answers."""
    found = runs.read(root)
    ended, succeeded = [run for run in found if run.ended], [run for run in found if run.succeeded]
    return {run.id for run in found[-1:] + ended[-1:] + succeeded[-1:]}
