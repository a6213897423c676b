"""What blocks publishing."""

from shardwright.options.base import Options, option


class CheckOptions(Options):
    max_rejected: float = option(0.1, "Block when more of the inputs are unreadable.", metavar="FRACTION", ge=0, le=1)
