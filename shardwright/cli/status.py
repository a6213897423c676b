"""`shardwright status`."""

import datetime
import json
import sys
from collections.abc import Iterator
from typing import Any

import click

from shardwright import storage
from shardwright.cli import FAILED
from shardwright.cli.display import say
from shardwright.errors import printable
from shardwright.history.runs import RunResult
from shardwright.history.status import Status, age, check
from shardwright.options.run import seconds

_UNITS = {"d": 86400, "h": 3600, "min": 60}  # in seconds


@click.command()
@click.argument("root", metavar="DATASET", type=storage.absolute)
@click.option(
    "--max-age", type=seconds, metavar="DURATION", help="Fail unless a run has succeeded this recently: 26h, 8d."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(root: str, max_age: float | None, as_json: bool) -> None:
    """Show the current version, and how the last run ended.

    Exit status 1 if that run failed or was blocked, or if none has succeeded within --max-age.
    """
    found = check(root, max_age)
    if as_json:
        click.echo(json.dumps(_document(found), indent=1))
    else:
        say("\n".join(map(printable, _lines(found))))
    if found.problems:
        sys.exit(FAILED)


def run_document(run: RunResult | None) -> dict[str, Any] | None:
    if run is None:
        return None
    return run.model_dump(mode="json", exclude={"source", "recipe", "min_age", "error"}) | {"why": run.why}


def _document(found: Status) -> dict[str, Any]:
    version = found.version
    return {
        "ok": not found.problems,
        "problems": found.problems,
        "version": version and version.number,
        "created": version and version.manifest.created,
        "counts": version and version.counts,
        "last_run": run_document(found.last_run),
        "under_way": run_document(found.under_way),
        "last_success": found.last_success and found.last_success.isoformat(timespec="seconds"),
    }


def when(time: datetime.datetime) -> str:
    passed = max(age(time), 0)
    unit = next((unit for unit, length in _UNITS.items() if passed >= 2 * length), "s")
    return f"{time.astimezone(datetime.UTC):%Y-%m-%d %H:%M:%S} UTC, {passed // _UNITS.get(unit, 1):.0f} {unit} ago"


def _lines(found: Status) -> Iterator[str]:
    yield " ".join(found.problems) or "All is well."
    if version := found.version:
        built = when(datetime.datetime.fromisoformat(version.manifest.created))
        yield f"  version       {version.number}, with {sum(version.counts.values()):,} records, built {built}"
    if run := found.last_run:
        time = f"ended {when(run.finished)}" if run.finished else f"started {when(run.started)}"
        yield f"  last run      {run.status}, {time}"
        yield f"  run id        {run.id}"
        if run.why:
            yield f"  why           {run.why}"
        yield from (f"                {cause}" for anomaly in run.anomalies for cause in anomaly.causes)
        warnings = (anomaly for anomaly in run.anomalies if anomaly.new and anomaly.severity == "warning")
        yield from (f"  new warning   {anomaly.kind}: {anomaly.message}" for anomaly in warnings)
        yield from (f"  recipe        {change}" for change in run.recipe_changes)
        yield from (f"  damaged       {shard} of the version before; written again" for shard in run.damaged_shards)
        if run.reshuffled_because:
            yield f"  reshuffled    {run.reshuffled_because}"
        if run.report:
            yield f"  report        {run.report}"
    else:
        yield "  last run      none has left a result"
    if run := found.under_way:
        state = "running" if run.status == "running" else "running or dead, with no result yet"
        yield f"  under way     {state}, started {when(run.started)}"
    if found.last_success and found.problems:
        yield f"  last success  {when(found.last_success)}"
