"""The Flex Template's entry point. The launcher mixes the template's parameters with Beam's options; this parts them.

Build options travel in the one parameter `options`, since some of their names, such as `labels`, are Dataflow's too.
The user's own Beam options travel in `beam_options`, since a template takes only the parameters that it declares.
"""

import argparse
import shlex
import sys
from collections.abc import Sequence

from shardwright import cli


def command_line(launcher_flags: Sequence[str]) -> list[str]:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--source", required=True)
    parser.add_argument("--output", required=True)
    parser.add_argument("--options", type=shlex.split, default=[])
    parser.add_argument("--beam_options", type=shlex.split, default=[])
    given, beam_options = parser.parse_known_args(launcher_flags)
    return ["build", given.source, given.output, *given.options, "--", *beam_options, *given.beam_options]


if __name__ == "__main__":
    sys.argv[1:] = command_line(sys.argv[1:])
    cli.main()
