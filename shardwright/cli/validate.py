"""`shardwright validate`."""

import itertools
import json
import sys
from typing import Any

import click

from shardwright import storage
from shardwright.cli import BLOCKED
from shardwright.cli.display import say
from shardwright.validation.wording import counted, quoted

_LABELS_SHOWN = 20
_EXAMPLES_SHOWN = 3


@click.command()
@click.argument("arguments", nargs=-1, required=True, metavar="DATASET_OR_GLOB... [-- BEAM OPTIONS]")
@click.option("--report", default="shardwright-report", show_default=True, metavar="FOLDER", help="Where to write.")
@click.option("--version", type=int, metavar="N", help="Of a dataset.  [default: the current one]")
@click.option("--shape", metavar="HxWxC", help="What other TFRecords should hold.  [default: the commonest size]")
@click.option("--dtype", metavar="NAME", help="The type of their raw pixels.  [default: uint8]")
@click.option("--workers", type=click.IntRange(1, 1024), metavar="N", help="Local processes.  [default: all cores]")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def validate(
    arguments: tuple[str, ...],
    report: str,
    version: int | None,
    shape: str | None,
    dtype: str | None,
    workers: int | None,
    as_json: bool,
) -> None:
    """Read a dataset, or any data/label/key TFRecords, back with tfx-bsl.

    Finds corrupt records, missing features, data of the wrong size and repeated keys, and exits 3 if there are any.
    """
    from shardwright.pipelines.running import runners

    paths = list(itertools.takewhile(lambda argument: not argument.startswith("--"), arguments))
    if not paths:
        raise click.UsageError("Name a dataset or TFRecord files before the Beam options.")
    beam_options = arguments[len(paths) :]
    click.get_current_context().call_on_close(runners.trim_imports(beam_options))

    from shardwright.pipelines import validate as pipeline
    from shardwright.validation.records.target import Target

    target = Target.find(paths, version, shape, dtype)
    result = pipeline.validate(target, storage.absolute(report), beam_options, workers)
    if result is None:
        click.echo("The job was translated, and not run.", err=True)
        return
    if as_json:
        click.echo(json.dumps(result, indent=1))
    else:
        say(_text(result, target.expected.classes or []))
    if result["status"] == "failed":
        sys.exit(BLOCKED)


def _text(result: dict[str, Any], classes: list[str]) -> str:
    lines = [
        f"{result['status'].title()}: {counted(result['records'], 'record')} in {counted(result['files'], 'file')}."
    ]
    names = {"-1": "unlabelled"} | {str(label): quoted(name) for label, name in enumerate(classes)}
    labels = list(result["labels"].items())
    lines += [
        f"  label {label:>3} {count:>11,}  {names.get(label, '')}".rstrip() for label, count in labels[:_LABELS_SHOWN]
    ]
    if labels[_LABELS_SHOWN:]:
        lines.append(f"  and {counted(len(labels) - _LABELS_SHOWN, 'more label')}")
    for anomaly in result["anomalies"]:
        lines.append(f"{anomaly['severity']}: {anomaly['kind']}: {anomaly['message']}")
        lines += [f"  {example}" for example in anomaly["examples"][:_EXAMPLES_SHOWN]]
    return "\n".join([*lines, f"Report: {result['report']}"])
