"""Numbers and names as the messages of anomalies spell them."""

from collections.abc import Sequence

_MAX_NAMES = 5  # in one sentence
_NAME_LENGTH = 60


def counted(count: int, one: str, many: str | None = None) -> str:
    """The number with its words, as in "1 image is" and "2 images are"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%") if share >= 0.001 or not share else "under 0.1%"


def quoted(name: str) -> str:
    """Control characters are escaped, since the sentence goes to terminals."""
    return repr(name if len(name) <= _NAME_LENGTH else name[:_NAME_LENGTH] + "…")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES:,} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(map(quoted, names[:_MAX_NAMES])) + more
