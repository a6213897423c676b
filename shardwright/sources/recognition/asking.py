"""Making sure that questions can be answered all at once, and that each choice works.

Every choice is tried. One that fails is dropped, and one that leads to a further question takes in that one's choices.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from shardwright.errors import ShardwrightError
from shardwright.options.commands import REPEATED
from shardwright.options.labels import NONE, entries
from shardwright.sources.questions import Choice, Question, Undecided

Options = Mapping[str, Any]
Attempt = Callable[[Options], object]  # recognises the source with these options added

_DEEPEST = 4  # questions that follow from one another
_MOST_CHOICES = 24


def added(options: Options, more: Options) -> dict[str, Any] | None:
    """What a command has with the flags of both. None if it would give two values to an option that takes one."""
    both = dict(options)
    for name, value in more.items():
        if name in both and both[name] != value:
            if name not in REPEATED or NONE in (both[name], value):
                return None
            value = tuple(dict.fromkeys(item for own in (both[name], value) for _, item in entries(own)))
        both[name] = value
    return both


def _subject(question: Question) -> frozenset[str]:
    """A --format that all of its choices share is not what it asks."""
    formats = {choice.options.get("format") for choice in question.choices}
    is_asked = len(formats - {None}) > 1 or "folders" in formats
    return question.options - ({"exclude"} if is_asked else {"exclude", "format"}) or question.options


def _independent(questions: Sequence[Question]) -> list[Question]:
    """Those whose answers cannot clash. The others come up again when the choices are tried."""
    if about_format := [question for question in questions if "format" in _subject(question)]:
        return about_format[:1]
    kept: list[Question] = []
    for question in questions:
        kept += [question] if all(_subject(question).isdisjoint(_subject(other)) for other in kept) else []
    return kept


def workable(stop: Undecided, given: Options, attempt: Attempt) -> ShardwrightError:
    """The questions with choices that work, or an ordinary error where one has none."""
    asked, failures = _independent(stop.asked), list[ShardwrightError]()

    def completed(choice: Choice, before: Options, later: set[frozenset[str]], depth: int) -> Iterator[Choice]:
        if (options := added(before, choice.options)) is None:
            return
        try:
            attempt(options)
        except Undecided as more:
            if further := _independent([question for question in more.asked if _subject(question) not in later]):
                for own in further[0].choices if depth < _DEEPEST else ():
                    if (both := added(choice.options, own.options)) not in (None, choice.options):
                        means = f"{choice.means}; {own.means[:1].lower()}{own.means[1:]}"
                        yield from completed(Choice(means, both or {}), before, later, depth + 1)
                return
        except ShardwrightError as error:
            failures.append(error)
            return
        # A repeated flag replaces the list of a recipe, so it brings that list along.
        yield Choice(choice.means, {name: added(given, choice.options)[name] for name in choice.options})  # type: ignore[index]

    questions, before = [], dict(given)
    for at, question in enumerate(asked):
        later = set(map(_subject, asked[at + 1 :]))
        found = (own for choice in question.choices for own in completed(choice, before, later, 0))
        if not (choices := list(islice(found, _MOST_CHOICES))):
            return ShardwrightError(
                question.text, str(failures[-1]) if failures else "Check the options that are given."
            )
        questions.append(Question(question.text, choices))
        before = added(before, choices[0].options) or before
    return Undecided(*questions)
