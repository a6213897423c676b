"""An anomaly before it is graded, and the wording that the checks share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from shardwright.format.manifest import Anomaly
from shardwright.options.validation import CheckOptions
from shardwright.validation.summary import Picture

_NAMED = 5  # in one sentence
_NAME_LENGTH = 60


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    count: int = 0
    sets: list[list[Picture]] = field(default_factory=list)  # examples; the pictures of a set belong side by side
    blocks: bool = False  # by default
    fixed: bool = False  # neither --fail-on nor --accept changes that
    keys: Sequence[str] = ()  # further examples, with no picture

    def graded(self, options: CheckOptions | None = None) -> Anomaly:
        blocks = self.blocks
        if options and not self.fixed:
            blocks = self.kind in options.fail_on or (blocks and self.kind not in options.accept)
        return Anomaly(
            kind=self.kind,
            severity="error" if blocks else "warning",
            message=self.message,
            count=self.count,
            examples=[*(picture.key for pictures in self.sets for picture in pictures), *self.keys],
        )


def counted(count: int, one: str, many: str | None = None) -> str:
    """The number with its words, as in "1 picture is" and "2 pictures are"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%") if share >= 0.001 or not share else "under 0.1%"


def quoted(name: str) -> str:
    """Control characters are escaped, since the sentence goes to terminals."""
    return repr(name if len(name) <= _NAME_LENGTH else name[:_NAME_LENGTH] + "…")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(map(quoted, names[:_NAMED])) + more
