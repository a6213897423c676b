"""Beam's options, checked before anything is submitted. Beam itself only warns of a flag that it does not know."""

import argparse
import difflib
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn
from urllib.parse import urlparse

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.runner import create_runner

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.pipelines.running import flink
from shardwright.transforms import beam_internals

_WAYS_TO_SHIP = ("sdk_container_image", "extra_packages", "setup_file", "requirements_file")
_NO_CLUSTER = ("[auto]", "[local]")  # as --flink_master: Flink runs inside the job server
_IMAGE = "an image built from launch/Dockerfile"

AddFlags = Callable[[argparse.ArgumentParser], None]


class _Parser(argparse.ArgumentParser):
    """Raises where argparse would print and exit."""

    def error(self, message: str) -> NoReturn:
        raise ShardwrightError(f"Bad Beam option: {message}.")

    def print_help(self, file: object = None) -> NoReturn:
        self.refuse("--help")

    def refuse(self, name: str) -> NoReturn:
        known = set(re.findall(r"--[\w.-]+", self.format_usage())) - {"--help"}
        close = difflib.get_close_matches(name, known, 1, 0.8)
        hint = f"Did you mean {close[0]}?" if close else "Shardwright's own options go before the --, and Beam's after."
        raise ShardwrightError(f"{name} is not an option of this Beam runner. {hint}")


def _parse(flags: Sequence[str], more: AddFlags | None = None, *, strict: bool = True) -> argparse.Namespace:
    # Beam hands its parser, with every flag that it knows, to this callback.
    beams: list[argparse.ArgumentParser] = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=beams.append)
    parser = _Parser(parents=beams, allow_abbrev=False, add_help=False)
    if more:
        more(parser)
    values, unknown = parser.parse_known_args(flags)
    if unknown and strict:
        parser.refuse(unknown[0].partition("=")[0])
    return values


def changed_options(flags: Sequence[str]) -> set[str]:
    """The names of the options that these flags set, for a job that another will submit. Refuses a bad flag."""
    values, defaults = _parse(flags), vars(_parse([]))
    _check_any_runner(flags, values)
    return {name for name, value in vars(values).items() if value != defaults[name]}


class _Options(beam_internals.CachedOptions):
    def __init__(self, flags: Sequence[str] | None = None, **overrides: Any) -> None:
        super().__init__(flags, **overrides)
        self.__dict__["_given"] = flags or ()  # plain assignment accepts only the names of options

    def get_all_options(self, *args: Any, add_extra_args_fn: AddFlags | None = None, **kwargs: Any) -> Any:
        # A job server names the options that it adds only now, just before submission.
        if add_extra_args_fn and not kwargs.get("retain_unknown_options"):
            _parse(self._given, add_extra_args_fn)
        return super().get_all_options(*args, add_extra_args_fn=add_extra_args_fn, **kwargs)


class Submission:
    """An empty pipeline with these options. `paths` are what its workers must be able to reach."""

    def __init__(self, flags: list[str], paths: Sequence[str]) -> None:
        self._flags = flags
        values = _parse(flags, strict=False)
        self.flink: flink.FlinkJob | None = None
        self.sent = False  # whether a job server has been told to start the job
        self._servers: list[Any] = []
        try:
            runner = create_runner(values.runner)
        except (ValueError, ImportError, AttributeError) as error:
            raise ShardwrightError(f"--runner={values.runner}: {error}") from error
        kinds = {kind.__name__ for kind in type(runner).__mro__}
        if "PortableRunner" in kinds:
            beam_internals.adapt_job_service(runner, self._connected, self._sending)
        else:
            _parse(flags)
        if "FlinkRunner" in kinds:
            self._servers = beam_internals.job_servers(runner)
        _check_any_runner(flags, values)
        self.only_translated = bool(values.output_executable_path)
        if "DataflowRunner" in kinds:
            _check_dataflow(values, paths)
            self.only_translated = bool(values.template_location or values.dry_run)
        elif "PortableRunner" in kinds:
            if _in_docker(values, type(runner).__name__):
                _check_containers(values, paths)
            if values.flink_master not in _NO_CLUSTER:
                self.flink = flink.FlinkJob(values.flink_master, values.job_name)
                flags = [*flags, f"--job_name={self.flink.name}"]
        # Workers import what they run, so they need nothing from the launcher's main module.
        options = _Options(flags if values.save_main_session else [*flags, "--no_save_main_session"])
        try:
            self.pipeline = beam.Pipeline(runner, options)
        except ValueError as error:
            raise ShardwrightError(f"Bad Beam options: {' '.join(str(error).splitlines()[1:]) or error}") from error

    def _connected(self, service: Any) -> None:
        if hasattr(service, "executable_jar"):  # --flink_submit_uber_jar
            _parse(self._flags, functools.partial(flink.add_java_options, service.executable_jar()))

    def _sending(self) -> None:
        self.sent = True

    def close(self) -> None:
        """Stops a Flink job server that Beam started, and would leave until this process ends."""
        while self._servers:
            self._servers.pop().stop()


def _check_any_runner(flags: Sequence[str], values: argparse.Namespace) -> None:
    for flag in flags:
        if flag.startswith(("--s3_", "--aws_")):
            raise ShardwrightError(
                f"{flag.partition('=')[0]} would not be used, and runners log and store their options. Give every "
                "worker its S3 settings as for the AWS command line: AWS_* variables, ~/.aws or a role."
            )
    if values.direct_running_mode == "multi_processing":
        raise ShardwrightError(
            "--direct_running_mode=multi_processing is not supported: Beam waits for ever when one of those processes "
            "dies. Leave out Beam's --direct_* options, and set the number of processes with --workers."
        )
    if values.streaming:
        raise ShardwrightError("--streaming does not apply: this is a batch job. Run it again to take in new files.")


def _check_dataflow(values: argparse.Namespace, paths: Sequence[str]) -> None:
    needed = {
        "project": "--project=ID",
        "region": "--region=REGION",
        "temp_location": "--temp_location=gs://BUCKET/tmp",
    }
    if missing := [example for name, example in needed.items() if not getattr(values, name)]:
        raise ShardwrightError(f"Dataflow needs {' and '.join(missing)}, after the --.")
    if urlparse(values.dataflow_endpoint or "").hostname == "localhost":  # Beam's switch for translating offline
        return
    if not values.temp_location.startswith("gs://"):  # Beam would make a bucket instead
        raise ShardwrightError(f"--temp_location={values.temp_location}: Dataflow needs a gs://BUCKET/FOLDER here.")
    _check_reachable(paths, "Dataflow's workers")
    if not any(getattr(values, way) for way in _WAYS_TO_SHIP):
        raise ShardwrightError(
            f"Dataflow's workers would not have Shardwright. Give --sdk_container_image with {_IMAGE}, or "
            "--extra_package with Shardwright's wheel."
        )


def _in_docker(values: argparse.Namespace, runner: str) -> bool:
    if values.environment_type:
        return bool(values.environment_type == "DOCKER")
    return runner == "PortableRunner" or (runner == "FlinkRunner" and values.flink_master not in _NO_CLUSTER)


def _check_containers(values: argparse.Namespace, paths: Sequence[str]) -> None:
    if not any(getattr(values, way) for way in (*_WAYS_TO_SHIP, "environment_config", "environment_options")):
        raise ShardwrightError(
            "The workers would run in Beam's stock Docker image, which does not have Shardwright. Give "
            f"--environment_config with {_IMAGE}, or --environment_type=EXTERNAL, PROCESS or LOOPBACK."
        )
    _check_reachable(paths, "workers in Docker containers")


def _check_reachable(paths: Sequence[str], workers: str) -> None:
    for path in paths:
        if not storage.is_remote(path):
            raise ShardwrightError(
                f"{path} is on this machine, where {workers} cannot reach it. Use a gs:// or s3:// path."
            )
