"""How to read the source."""

from shardwright.options.base import Options, option


class SourceOptions(Options):
    format: str | None = option(None, "The source's format, where it is not recognised.", metavar="NAME")
