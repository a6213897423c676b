"""A doubt about how a source is read, with the options that answer it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from shardwright.errors import Unanswered, brief
from shardwright.options.commands import words
from shardwright.sources.files import names


class Choice(NamedTuple):
    means: str
    options: Mapping[str, Any]  # of a recipe


class Question(NamedTuple):
    text: str
    choices: Sequence[Choice]  # the likeliest first

    @property
    def options(self) -> frozenset[str]:
        """Those that its choices set. Two questions that set the same ones are about the same thing."""
        return frozenset(name for choice in self.choices for name in choice.options)


def choice(means: str, **options: Any) -> Choice:
    return Choice(means, options)


class Undecided(Unanswered):
    """Any part of recognition, and a format that finds several datasets, stops with this."""

    def __init__(self, *asked: Question) -> None:
        def shown(text: str) -> str:
            return brief(names.as_unicode(text))

        def flagged(found: Choice) -> dict[str, Any]:
            return {"means": shown(found.means), "flags": list(words(found.options))}

        super().__init__([{"question": shown(text), "choices": list(map(flagged, found))} for text, found in asked])
        self.asked = asked
