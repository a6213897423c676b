"""What goes with YOLO's labels: the names of the classes, and in data.yaml the places of the splits."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import yaml

from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.format.splits import KNOWN_SPLITS
from shardwright.sources.annotations.boxes.catalogues import Catalogue
from shardwright.sources.containers.container import checked_classes
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import Blob, names
from shardwright.sources.layouts.survey import Survey
from shardwright.sources.limits import MAX_UNNAMED_CLASS

_MOST_BYTES = 2**20  # of YAML, whose parser is slow
_MOST_FILES = 32
_YAML = re.compile(r".*\.ya?ml", re.IGNORECASE)
_USUAL_YAML = re.compile(r"data(set)?\.ya?ml", re.IGNORECASE)
_LIST = re.compile(r"(.*_)?(classes|class_?names|labels)\.txt|.*\.(names|labels)", re.IGNORECASE)
_HAS_NAMES = re.compile(rb"""(^|[{,]\s*|\xef\xbb\xbf)["']?names["']?\s*:""", re.MULTILINE)


class YoloSettings(NamedTuple):
    path: str
    classes: list[str]
    places: Sequence[tuple[str, str]] = ()  # a split, and a folder or a list as the file writes it
    keypoints: bool = False  # a row is a box followed by keypoints
    warnings: Sequence[Doubt] = ()


def _load(blob: Blob) -> dict[str, Any]:
    """BaseLoader runs no tag, merges nothing and copies no alias. It also keeps the classes `no` and `010` as text."""
    try:
        found = yaml.load(blob.text(_MOST_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        line = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise blob.error(
            f"is not YAML{line}: {getattr(error, 'problem', 'it cannot be parsed')}. Correct it."
        ) from None
    return found if isinstance(found, dict) else {}


def _yaml_names(blob: Blob, given: object) -> list[str]:
    if isinstance(given, dict) and all(re.fullmatch(r"[0-9]{1,9}", number) for number in given):
        by_number = {int(number): name for number, name in given.items()}
        if (last := max(by_number, default=-1)) > max(MAX_UNNAMED_CLASS, len(by_number)):
            raise blob.error(f"names a class {last}, and the limit is {MAX_UNNAMED_CLASS:,}. Number them from 0.")
        given = [by_number.get(number, str(number)) for number in range(last + 1)]
    if not (given and isinstance(given, list) and all(isinstance(name, str) for name in given)):
        raise blob.error("has no `names` that are a list, or a map from class numbers to names. Correct it.")
    return [names.as_unicode(name).strip() for name in given]


def read_settings(path: str, blob: Blob) -> YoloSettings:
    if not _YAML.fullmatch(path):
        # An empty line in the middle still has a number.
        return YoloSettings(path, checked_classes(blob, [line.strip() for line in blob.text().rstrip().splitlines()]))
    found = _load(blob)
    classes = checked_classes(blob, _yaml_names(blob, found.get("names")))
    places = [
        (split, place)
        for key, split in KNOWN_SPLITS.items()
        for place in (found[key] if isinstance(found.get(key), list) else [found.get(key)])
        if place and isinstance(place, str) and place not in ("null", "~")
    ]
    warnings = []
    if isinstance(count := found.get("nc"), str) and count != str(len(classes)):
        text = f"{blob.name} has {len(classes):,} names, but its nc is {names.some([count])}."
        warnings.append(Doubt(text, kind="miscounted names", subject=blob.name))
    return YoloSettings(path, classes, places, "kpt_shape" in found, warnings)


def named_as_settings(name: str) -> bool:
    return bool(_YAML.fullmatch(name) or _LIST.fullmatch(name))


def _preference(file: Catalogue) -> tuple[int, bool, bool]:
    """The least is the best."""
    depth, unusual, vague = (
        file.path.count("/"),
        not _USUAL_YAML.fullmatch(file.name),
        file.name.lower() == "labels.txt",
    )
    return depth, unusual, vague


def find_settings(survey: Survey) -> list[Catalogue]:
    """The files nearest to the top, and YAML before a plain list."""
    found = [Catalogue(f.path) for files in survey.sample.values() for f in files]
    found = [file for file in found if named_as_settings(file.name)]
    described = []
    for file in [file for file in found if _YAML.fullmatch(file.name)][:_MOST_FILES]:
        with contextlib.suppress(ShardwrightError, BuildFailure):  # it may be any other program's
            described += [file] if _HAS_NAMES.search(file.blob(survey.tree).head(_MOST_BYTES)) else []
    best = described or [file for file in found if _LIST.fullmatch(file.name)]
    top = min(map(_preference, best), default=None)
    return sorted(file for file in best if _preference(file) == top)


def agreed_classes(settings: Sequence[YoloSettings]) -> list[str]:
    """labelImg adds to each folder's classes.txt as it goes, so one list may be the start of another."""
    longest = max(settings, key=lambda found: len(found.classes), default=YoloSettings("", []))
    for found in settings:
        if found.classes != longest.classes[: len(found.classes)]:
            raise ShardwrightError(
                f"{names.some([found.path])} and {names.some([longest.path])} give the class numbers different names. "
                "Name the right one with --labels, or build each set by itself."
            )
    return longest.classes
