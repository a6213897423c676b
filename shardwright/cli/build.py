"""`shardwright build`, with a flag for every option of the recipe."""

import gc
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from shardwright.cli import BLOCKED
from shardwright.errors import ShardwrightError
from shardwright.options.recipe import Recipe, choices, flag, read_config

if TYPE_CHECKING:
    from shardwright.stages.result import BuildResult


def recipe_flags() -> Iterator[click.Option]:
    for name, field in Recipe.model_fields.items():
        extra: dict[str, Any] = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
        text = field.description or ""
        if field.annotation is bool:
            yield click.Option([flag(name), name], is_flag=True, help=text)
            continue
        if field.default not in (None, ()) and "[default" not in text:
            text += f"  [default: {field.default}]"
        metavar = extra.get("metavar") or "|".join(choices(field.annotation)) or "VALUE"
        yield click.Option([flag(name), name], metavar=metavar, multiple=bool(extra.get("repeat")), help=text)


def chosen_options(ctx: click.Context, config: str | None, flags: dict[str, Any]) -> dict[str, Any]:
    """The keys of the --config file, and over them the flags that were typed."""
    typed = click.core.ParameterSource.COMMANDLINE
    given = {name: value for name, value in flags.items() if ctx.get_parameter_source(name) is typed}
    return (read_config(config) if config else {}) | given


class _WithBeamOptions(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        ctx.meta["beam_options"] = args[cut + 1 :]
        return super().parse_args(ctx, args[:cut])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["SOURCE OUTPUT [OPTIONS] [-- BEAM OPTIONS]"]


@click.command(cls=_WithBeamOptions, params=list(recipe_flags()))
@click.argument("source", required=False)
@click.argument("output", required=False)
@click.option("--config", metavar="FILE", help="A TOML recipe, with source, output and any option as keys. Flags win.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@click.pass_context
def build(ctx: click.Context, /, config: str | None, as_json: bool, **flags: Any) -> None:
    """Build, validate and publish a version of a dataset."""
    options = chosen_options(ctx, config, flags)
    source, output = options.pop("source", None), options.pop("output", None)
    if source is None or output is None:
        Recipe.parse(options)  # report a misspelt key first, since it may be why one is missing
        raise ShardwrightError("Give SOURCE and OUTPUT, as arguments or as keys of a --config file.")
    as_json, beam_options = options.pop("json", False) is True or as_json, options.pop("beam_options", [])
    if not isinstance(beam_options, list) or not all(isinstance(item, str) for item in beam_options):
        raise ShardwrightError(f'{config}: beam_options is a list of flags, such as ["--runner=FlinkRunner"].')
    if run_build(source, output, options, [*beam_options, *ctx.meta["beam_options"]], as_json).status == "blocked":
        sys.exit(BLOCKED)


def run_build(
    source: str, output: str, options: dict[str, Any], beam_options: Sequence[str] = (), as_json: bool = False
) -> "BuildResult":
    """Builds, with progress on a terminal, and prints the summary."""
    from shardwright.cli import display
    from shardwright.pipelines.running.driver import drive
    from shardwright.pipelines.running.runners import trim_imports
    from shardwright.pipelines.running.worker import load_arrow_without_pandas
    from shardwright.stages.result import summary

    if not options.get("transform"):  # a user's function may need the modules that this hides
        load_arrow_without_pandas()
        click.get_current_context().call_on_close(trim_imports(beam_options))
    with display.progress() as progress:
        result = drive(source, output, options, beam_options, progress, None if as_json else display.opening)
    gc.freeze()  # spares the interpreter a last collection over all of Beam
    click.echo(result.model_dump_json(indent=1) if as_json else summary(result, bool(options.get("dry_run"))))
    return result
