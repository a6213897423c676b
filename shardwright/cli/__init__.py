"""The `shardwright` command. A command's module imports what is slow only when the command runs."""

import importlib
import io
import itertools
import json
import os
import signal
import sys
from types import FrameType
from typing import Any, NoReturn, cast

import click

from shardwright import __version__
from shardwright.errors import BuildFailure, ShardwrightError, brief, escaped, is_interruption

FAILED, BAD_INPUT, BLOCKED = 1, 2, 3
JSON = "json"  # in a context's `meta`: whether the command was asked for JSON

# Each command, and the module in which a function of that name defines it.
_COMMANDS = {
    "build": "build",
    "rebuild": "rebuild",
    "status": "status",
    "inspect": "inspect",
    "demo": "demo",
    "info": "describe",
    "index": "describe",
    "findings": "findings",
    "verify": "describe",
    "validate": "validate",
    "audit": "audit",
    "show": "show",
    "versions": "history",
    "diff": "history",
    "rollback": "history",
    "pin": "history",
    "unpin": "history",
    "prune": "history",
    "mend": "history",
}


def as_bad_input(error: BaseException) -> BaseException:
    return ShardwrightError(error.format_message()) if isinstance(error, click.UsageError) else error


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """A command that was asked for JSON prints JSON when it fails too."""
        ctx.meta[JSON] = "--json" in itertools.takewhile("--".__ne__, ctx.args)
        try:
            return super().invoke(ctx)
        except BaseException as error:
            ended_itself = isinstance(error, SystemExit | click.exceptions.Exit) and not is_interruption(error)
            if ctx.meta[JSON] and not (ended_itself or isinstance(error, BrokenPipeError)):
                from shardwright.history.runs import failure

                click.echo(json.dumps(failure(as_bad_input(error)), indent=1))
            raise

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return cast(click.Command, getattr(importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name]}"), cmd_name))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__)
def shardwright() -> None:
    """Turn raw image datasets into balanced, shuffled, validated TFRecord shards.

    Exit status: 0 done, 1 failed, 2 bad usage or input, 3 blocked by validation.
    """


class _Terminal(io.TextIOWrapper):
    """Standard output on a terminal, which no file name may steer. A pipe or a file gets the exact text."""

    def write(self, text: str) -> int:
        super().write(escaped(text))
        return len(text)


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    raise SystemExit(128 + number)


def main() -> NoReturn:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # OpenBLAS's idle threads would spin on the workers' cores
    signal.signal(signal.SIGTERM, _stop)
    signal.signal(signal.SIGINT, _stop)
    if sys.stdout and sys.stdout.isatty():
        sys.stdout = _Terminal(sys.stdout.buffer, sys.stdout.encoding, "backslashreplace", line_buffering=True)
    try:
        shardwright.main(prog_name="shardwright")
    except (ShardwrightError, BuildFailure, OSError) as error:
        click.echo(f"Error: {brief(str(error))}", err=True)
        sys.exit(BAD_INPUT if isinstance(error, ShardwrightError) else FAILED)
