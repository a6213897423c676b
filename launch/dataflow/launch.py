#!/usr/bin/env python3
"""Builds on Dataflow through a Flex Template, with gcloud.

    launch.py template SETTINGS                                  store the template, once for each image
    launch.py run      SETTINGS SOURCE OUTPUT [build options]    start one build
    launch.py schedule SETTINGS SOURCE OUTPUT [build options]    have Cloud Scheduler start one at each --cron time

Other Beam options may follow the build options, after a --.

UNTESTED against Google Cloud: see docs/scale.md. --print shows the gcloud command and runs nothing.
"""

import argparse
import hashlib
import itertools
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
from shardwright.options.base import IS_PATH
from shardwright.options.labels import label_tables
from shardwright.options.recipe import Recipe
from shardwright.pipelines.running import submission

METADATA = Path(__file__).resolve().with_name("metadata.json")
# Beam options that the template's launcher sets, with the setting that decides each.
_SET_BY = {
    **dict.fromkeys(["runner", "job_name", "template_location"]),
    **dict.fromkeys(["temp_location", "staging_location"], "--folder"),
    "project": "--project",
    "region": "--region",
    "sdk_container_image": "--image",
    "service_account_email": "--service-account",
    "subnetwork": "--subnetwork",
    "use_public_ips": "--private-ips",
    "machine_type": "--machine-type",
    "max_num_workers": "--max-workers",
}


def _bucket_path(text: str) -> str:
    if not storage.is_remote(text):
        raise ShardwrightError(f"{text} is on this machine, where Dataflow cannot reach it. Use a gs:// or s3:// path.")
    return storage.absolute(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


def _check_beam_options(flags: list[str]) -> None:
    for name in sorted(submission.changed_options(flags) & _SET_BY.keys()):
        remedy = f"Give {_SET_BY[name]} before SOURCE instead." if _SET_BY[name] else "Leave it out."
        raise ShardwrightError(f"The template's launcher sets Beam's option {name}. {remedy}")


def _parameters(settings: argparse.Namespace) -> dict[str, str]:
    """Checked here, since a mistake in a schedule would otherwise first show at night, in a launcher's log."""
    context = build.make_context("build", list(settings.build))
    typed = {name: value for name, value in context.params.items() if value}
    if settings.build[:2] != [typed.pop("source", None), typed.pop("output", None)]:
        raise ShardwrightError("After the settings give SOURCE and OUTPUT, then only options of `shardwright build`.")
    fields = Recipe.model_fields
    for name, value in typed.items():
        if name == "config" or (name in fields and IS_PATH in fields[name].metadata):
            for path in [table for _, table in label_tables(value)] if name == "labels" else [value]:
                _bucket_path(path)
    Recipe.parse({name: value for name, value in typed.items() if name in fields})
    _check_beam_options(beam_options := context.meta["beam_options"])
    source, output, *options = itertools.takewhile(lambda word: word != "--", settings.build)
    parameters = {"source": _bucket_path(source), "output": _bucket_path(output), "sdk_container_image": settings.image}
    lists = {"options": options, "beam_options": beam_options}
    return parameters | {name: shlex.join(words) for name, words in lists.items() if words}


def _environment(settings: argparse.Namespace, temporary: str) -> dict[str, tuple[str, object]]:
    """For each field of the job's environment that is set, its gcloud flag and its value."""
    subnetwork, machine, most = settings.subnetwork, settings.machine_type, settings.max_workers
    if subnetwork and "/" not in subnetwork:
        subnetwork = f"regions/{settings.region}/subnetworks/{subnetwork}"
    fields = {
        "tempLocation": (f"--temp-location={temporary}", temporary),
        "stagingLocation": (f"--staging-location={temporary}", temporary),
        "serviceAccountEmail": (f"--service-account-email={settings.service_account}", settings.service_account),
        "subnetwork": (f"--subnetwork={subnetwork}", subnetwork),
        "ipConfiguration": ("--disable-public-ips", settings.private_ips and "WORKER_IP_PRIVATE"),
        "machineType": (f"--worker-machine-type={machine}", machine),
        "maxWorkers": (f"--max-workers={most}", most),
    }
    return {name: (flag, value) for name, (flag, value) in fields.items() if value}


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
    fields = _environment(settings, temporary)
    if settings.action == "run":
        # gcloud splits at commas, which --split holds, unless it is given another separator.
        pairs = [f"{key}={value}" for key, value in parameters.items()]
        separator = next(mark for n in itertools.count() if (mark := f";{n}:") not in "".join(pairs))
        flags = [f"--region={settings.region}", f"--template-file-gcs-location={template}"]
        flags += [f"--parameters=^{separator}^{separator.join(pairs)}", *(flag for flag, _ in fields.values())]
        return ["gcloud", "dataflow", "flex-template", "run", name, project, *flags]

    environment = {field: value for field, (_, value) in fields.items()}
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
    job.add_argument("--subnetwork", help="a name in the region, or the URL of one in a shared network")
    job.add_argument("--private-ips", action="store_true", help="give the workers no public addresses")
    job.add_argument("--machine-type", help="of the workers")
    job.add_argument("--max-workers", type=_positive, metavar="N")
    job.add_argument("build", nargs=argparse.REMAINDER, metavar="SOURCE OUTPUT [build options] [-- Beam options]")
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
