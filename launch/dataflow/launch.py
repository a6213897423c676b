#!/usr/bin/env python3
"""Builds on Dataflow through a Flex Template, with gcloud.

    launch.py template SETTINGS                                  store the template, once for each image
    launch.py run      SETTINGS SOURCE OUTPUT [build options]    start one build
    launch.py schedule SETTINGS SOURCE OUTPUT [build options]    have Cloud Scheduler start one at each --cron time

UNTESTED against Google Cloud: see docs/scale.md. --print shows the gcloud command and runs nothing.
"""

import argparse
import hashlib
import json
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from shardwright import storage
from shardwright.cli.build import build
from shardwright.errors import ShardwrightError
from shardwright.options.recipe import Recipe

METADATA = Path(__file__).resolve().with_name("metadata.json")


def _bucket_path(text: str) -> str:
    if not storage.is_remote(text):
        raise ShardwrightError(f"{text} is on this machine, where Dataflow cannot reach it. Use a gs:// or s3:// path.")
    return storage.absolute(text)


def _parameters(settings: argparse.Namespace) -> dict[str, str]:
    """Checked here, since a mistake in a schedule would otherwise first show at night, in a launcher's log."""
    context = build.make_context("build", list(settings.build))
    typed = {name: value for name, value in context.params.items() if value}
    if settings.build[:2] != [typed.pop("source", None), typed.pop("output", None)] or "--" in settings.build:
        raise ShardwrightError("After the settings give SOURCE and OUTPUT, then only options of `shardwright build`.")
    for name in typed.keys() & {"config", "labels", "classes", "exclude_from"}:
        _bucket_path(typed[name])
    Recipe.parse({name: value for name, value in typed.items() if name in Recipe.model_fields})
    source, output, *options = settings.build
    parameters = {"source": _bucket_path(source), "output": _bucket_path(output), "sdk_container_image": settings.image}
    return parameters | ({"options": shlex.join(options)} if options else {})


def gcloud_command(settings: argparse.Namespace) -> list[str]:
    if not settings.folder.startswith("gs://"):
        raise ShardwrightError(f"--folder {settings.folder}: Dataflow needs a gs://BUCKET/FOLDER here.")
    template, temporary = storage.join(settings.folder, "template.json"), storage.join(settings.folder, "tmp")
    project = f"--project={settings.project}"
    if settings.action == "template":
        flags = [f"--image={settings.image}", "--sdk-language=PYTHON", f"--metadata-file={METADATA}"]
        return ["gcloud", "dataflow", "flex-template", "build", template, project, *flags]

    parameters, account = _parameters(settings), settings.service_account
    # Dataflow runs one job of a name at a time, so builds of one dataset cannot overlap.
    name = f"shardwright-{hashlib.sha256(parameters['output'].encode()).hexdigest()[:10]}"
    if settings.action == "run":
        pairs = "^;;^" + ";;".join(f"{key}={value}" for key, value in parameters.items())  # --split holds commas
        flags = [f"--region={settings.region}", f"--template-file-gcs-location={template}", f"--parameters={pairs}"]
        flags += [f"--temp-location={temporary}", f"--staging-location={temporary}"]
        flags += [f"--service-account-email={account}"]
        return ["gcloud", "dataflow", "flex-template", "run", name, project, *flags]

    environment = {"tempLocation": temporary, "stagingLocation": temporary, "serviceAccountEmail": account}
    launch = {"jobName": name, "containerSpecGcsPath": template, "parameters": parameters, "environment": environment}
    place = f"projects/{settings.project}/locations/{settings.region}"
    flags = [f"--location={settings.region}", f"--schedule={settings.cron}", "--http-method=POST"]
    flags += [f"--uri=https://dataflow.googleapis.com/v1b3/{place}/flexTemplates:launch"]
    flags += ["--headers=Content-Type=application/json", f"--message-body={json.dumps({'launchParameter': launch})}"]
    flags += [f"--oauth-service-account-email={account}"]
    return ["gcloud", "scheduler", "jobs", "create", "http", name, project, *flags]


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    settings = argparse.ArgumentParser(add_help=False)
    settings.add_argument("--project", required=True, help="the project's id")
    settings.add_argument("--image", required=True, help="built from launch/Dockerfile, and pushed")
    settings.add_argument("--folder", required=True, help="gs://BUCKET/FOLDER, for the template and temporary files")
    settings.add_argument("--print", action="store_true")
    job = argparse.ArgumentParser(add_help=False, parents=[settings])
    job.add_argument("--region", required=True)
    job.add_argument("--service-account", required=True, help="runs the workers, and starts scheduled jobs")
    job.add_argument("build", nargs=argparse.REMAINDER, metavar="SOURCE OUTPUT [build options]")
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("template", parents=[settings])
    actions.add_parser("run", parents=[job])
    actions.add_parser("schedule", parents=[job]).add_argument("--cron", default="0 2 * * *", help="in UTC")
    given = parser.parse_args(arguments)
    try:
        command = gcloud_command(given)
    except (ShardwrightError, click.UsageError) as error:
        parser.exit(2, f"Error: {error}\n")
    if given.print:
        print(shlex.join(command))
        return 0
    if not shutil.which("gcloud"):
        parser.exit(2, "Error: gcloud is not on the PATH. Install the Google Cloud CLI.\n")
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
