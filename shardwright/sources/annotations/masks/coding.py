"""What the pixels of a source's masks stand for. It is decided once, from some of the masks, and a rebuild keeps it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from shardwright.errors import ShardwrightError
from shardwright.images.reject import Unreadable
from shardwright.labels.annotation import VOID, Annotation
from shardwright.sources.annotations.masks.class_table import FORM, ClassTable
from shardwright.sources.annotations.masks.pixels import MaskFile
from shardwright.sources.annotations.masks.values import Counts, counted, in_strips, looked_up, written
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import names

_ENOUGH = 12  # masks that are not blank
_WHITES = {255, 65535}
_FAINT = 32  # values below it look black, so they are class indices and not gray levels


@dataclass(frozen=True)
class Coding:
    # In `binary` masks 0 and 255 are two classes. `blurred` ones have levels between, as JPEG and resizing leave them.
    kind: Literal["indices", "binary", "blurred", "levels", "colours"] = "indices"
    band: Literal["gray", "red", "alpha"] = "gray"
    seen: str = ""  # the values in the masks that were looked at, if 255 is among them
    levels: Sequence[int] = ()  # a class each, where a few are spread from black to white so that people can see them
    counting: bool = False  # each mask's values run 0, 1, 2... up to a number of its own, as those of instances do
    # Among indices, what 255 is in a mask that holds nothing else but 0. One that is doubtful is rejected.
    lone_white: Literal["void", "foreground", "doubtful"] | None = None

    def summary(self) -> str:
        where = "" if self.band == "gray" else f" in the {self.band} band"
        words = {"indices": "class indices", "levels": "gray levels", "colours": "colours"}
        return words.get(self.kind, "0 and 255") + where

    @property
    def reading_of_255(self) -> str | None:
        """As --mask-255 names it, if the masks have shown one."""
        return "foreground" if self.kind in ("binary", "blurred") else "void" if self._lone_white == "void" else None

    @property
    def _lone_white(self) -> str:
        return self.lone_white or ("void" if self.seen else "doubtful")

    @property
    def method(self) -> tuple[object, ...]:
        """All that decides what it makes of a mask."""
        return self.kind, self.band, [*self.levels], self._lone_white

    def doubts(self, table: ClassTable | None) -> list[Doubt]:
        doubts = [Doubt(text, ("--mask-255",))] if (text := self._said_of_255(table)) else []
        if self.counting and not table:
            text = (
                "Each mask's values count up from 0, as if they numbered its objects, and each is read as a class. If "
                "the objects are all of one class, merge them with --class-map, as in 2=1,3=1. If not, name the "
                "classes in a classes.txt."
            )
            doubts.append(Doubt(text, ("--class-map",)))
        return doubts

    def _said_of_255(self, table: ClassTable | None) -> str | None:
        if self.kind == "indices" and self.seen and self._lone_white == "void" and not (table and VOID in table.values):
            return (
                f"The masks hold {self.seen}, so 255 is read as void: a pixel of no class. If it marks the objects, "
                "give --mask-255 foreground. If it is one class among several, write a classes.csv with the columns "
                "name,value."
            )
        if self.kind == "levels":
            return (
                f"The masks hold the gray levels {', '.join(map(str, self.levels))}, so each is read as a class, and "
                "255 too. If they are class indices and 255 is void, give --mask-255 void."
            )
        if self.kind == "binary":
            return "The masks hold only 0 and 255, so 255 is read as class 1. If it is void, give --mask-255 void."
        if self.kind == "blurred":
            return (
                "The masks are black and white with blurred edges, so 128 to 255 are read as class 1, and the rest as "
                "class 0. If they hold class indices, give --mask-255 void."
            )
        return None

    def _levels(self, mask: MaskFile) -> NDArray[Any] | None:
        if self.band == "alpha" and mask.alpha is not None:
            return mask.alpha
        return red if self.band == "red" and (red := mask.red()) is not None else mask.levels

    def annotation(self, mask: MaskFile, table: ClassTable | None) -> Annotation:
        """Raises Unreadable, also for a mask that is coded otherwise and so would lose its objects."""
        if self.kind == "colours":
            counts, labels = counted(mask.colours()), table.colours if table else {}
            _check_no_indices(_grays(counts), _grays(labels), "colours", whole=len(_grays(counts)) == len(counts))
            return looked_up(mask.colours(), mask.samples.shape, counts, labels, "colour")
        if (levels := self._levels(mask)) is None:
            raise Unreadable("it has colours, and the other masks have gray levels or indices")
        if self.kind in ("indices", "levels") and mask.lossy:
            raise Unreadable("it is a JPEG or the like, which changes class indices; save it as PNG")
        counts = counted(in_strips(levels))
        if self.kind == "levels":
            labels = {level: place for place, level in enumerate(self.levels)}
            _check_no_indices(counts, labels, "gray levels")
        elif self.kind == "indices":
            labels = self._index_labels(counts, table)
        else:
            labels = self._two_labels(counts, levels.dtype == np.uint16, mask.lossy)
        return looked_up(in_strips(levels), levels.shape, counts, labels, "value")

    def _index_labels(self, counts: Counts, table: ClassTable | None) -> dict[int, int]:
        listed = table.values if table else _SAME
        labels, marks = {VOID: VOID, **listed}, counts.keys() - {0}
        if marks == {1} and listed.keys() == {0, 255} and listed[255] != VOID:
            return labels | {1: listed[255]}
        _check_no_indices(counts, listed, "gray levels")
        if len(marks) != 1 or not marks <= _WHITES or marks <= listed.keys() or self._lone_white == "void":
            return labels
        if self._lone_white == "foreground":
            return labels | dict.fromkeys(marks, listed.get(1, 1))
        if 0 not in counts:  # a tile with no data
            return {value: label for value, label in labels.items() if value not in marks}
        raise Unreadable(
            f"it holds only 0 and {max(marks)}, and the other masks hold class indices. If that marks objects, save "
            "it with their class's index, or for two classes give --mask-255 foreground. If it is void, give "
            "--mask-255 void"
        )

    def _two_labels(self, counts: Counts, deep: bool, lossy: bool) -> dict[int, int]:
        top = max(counts)
        if top == 1 and not lossy:
            return {0: 0, 1: 1}
        white = 65535 if top > 255 and deep else 255
        _check_no_indices(counts, (0, white), "black and white", whole=not lossy or top < _FAINT)
        if self.kind == "blurred" or lossy:
            labels = {value: int(value > white // 2) for value in counts}
            lost = not lossy and top > 0 and not any(labels.values()) and len(counts) <= 2
        else:
            labels = {0: 0, white: 1}
            lost = sum(pixels for value, pixels in counts.items() if value not in labels) > counts.get(white, 0)
        if lost:
            shown = names.some(map(str, counts), 6)
            raise Unreadable(f"it holds the values {shown}, and the other masks are black and white")
        return labels


_SAME = {value: value for value in range(VOID)}


def _grays(colours: Iterable[int]) -> list[int]:
    return [colour & 255 for colour in colours if colour == (colour & 255) * 0x010101]


def _check_no_indices(values: Iterable[int], known: Iterable[int], usual: str, whole: bool = True) -> None:
    """Refuses class indices where no class has a value that low. `whole` says that the values are all of the mask's."""
    marks = {*values} - {0, *_WHITES}
    if whole and marks and max(marks) < _FAINT and not any(0 < value < _FAINT for value in known):
        remedy = ". If all masks hold class indices and 255 is void, give --mask-255 void" if VOID in values else ""
        shown = names.some(map(str, sorted(marks)), 6)
        raise Unreadable(f"it holds class indices ({shown}), and the other masks hold {usual}{remedy}")


class _Look:
    """All that is kept of one mask of the sample."""

    def __init__(self, path: str, mask: MaskFile) -> None:
        bands = {"gray": mask.levels, "red": mask.red(), "alpha": mask.alpha}
        self.values = {band: counted(in_strips(levels)) for band, levels in bands.items() if levels is not None}
        self.path, self.lossy, self.colours = path, mask.lossy, counted(mask.colours())
        self.palette = {at: int(mask.palette[at]) for at in self.values["gray"]} if mask.palette is not None else {}

    @property
    def blank(self) -> bool:
        return len(self.colours) == 1 and all(len(values) == 1 for values in self.values.values())


def _sample(masks: Iterable[tuple[str, MaskFile]], decided: bool) -> list[_Look]:
    """Masks of 0 and 1 may have void in only a few. So the look goes on for one, unless 255 is `decided`."""
    looks: list[_Look] = []
    telling, two_valued, has_ones = 0, not decided, False
    for path, mask in masks:
        looks.append(look := _Look(path, mask))
        values = look.values.get("gray", {}).keys() - {0}
        telling, has_ones = telling + (not look.blank), has_ones or values == {1}
        two_valued &= values in (set(), {1}, {255})
        if telling >= _ENOUGH and not (two_valued and has_ones):
            break
    return looks


def _band(looks: list[_Look]) -> Literal["gray", "red", "alpha"] | None:
    """Where most of the masks have one number a pixel. None if they have colours."""

    def most(band: str) -> bool:
        return 2 * sum(band in look.values for look in telling) > len(telling)

    telling = [look for look in looks if not look.blank] or looks
    inks = {colour for look in looks for colour in look.colours} - {0}
    if len(inks) <= 1 and 2 * sum(len(look.values.get("alpha", ())) > 1 for look in looks) > len(telling):
        return "alpha"
    palettes: dict[int, int] = {}
    if any(palettes.setdefault(at, colour) != colour for look in looks for at, colour in look.palette.items()):
        return None  # each file has a palette of its own, so an index means nothing
    reds = {value for look in looks for value in look.values.get("red", ())}
    return "gray" if most("gray") else "red" if most("red") and (max(reds) < 64 or reds <= {0, 255}) else None


def _explained(counts: Iterable[Mapping[int, int]], known: Mapping[int, int]) -> int:
    return sum(pixels for found in counts for value, pixels in found.items() if value in known)


def _is_blurred(counts: list[dict[int, int]], lossy: bool) -> bool:
    total = sum(sum(found.values()) for found in counts)
    between = _explained(counts, dict.fromkeys(range(32, 224), 0))
    nearly_white = {value for found in counts for value in found if 200 <= value < 255}
    return 10 * between < total and (len(nearly_white) >= 4 or (lossy and any(max(found) > 200 for found in counts)))


def find_coding(masks: Iterator[tuple[str, MaskFile]], table: ClassTable | None, asked: str | None) -> Coding | None:
    """`masks` are read only as far as needed. `asked` is --mask-255. None if none is readable, or all are black."""
    looks = _sample(masks, decided=bool(asked))
    if all(look.blank and 0 in look.colours for look in looks):
        return None
    band, lossy = _band(looks), any(look.lossy for look in looks)
    counts = [look.values[band] for look in looks if band in look.values]
    if table and table.colours and band != "alpha":
        by_colour = _explained((look.colours for look in looks), table.colours)
        two_tone = len(table.classes) == 2 and _is_blurred(counts, lossy)
        if band is None or (by_colour >= _explained(counts, table.values) and not (two_tone or asked == "foreground")):
            return Coding("colours")
    if band is None:
        look = max(looks, key=lambda look: len(look.colours))
        common = sorted(look.colours, key=look.colours.__getitem__, reverse=True)
        shown = names.some((f"({written(colour, 'colour')})" for colour in common), 8)
        has = f"{table.path} gives no colours" if table else "no table says which class each is"
        raise ShardwrightError(
            f"The masks have colours, as {look.path} has {shown}, and {has}. Make a file class_dict.csv, and put it in "
            f"the source or give it as --labels. {FORM}"
        )
    values = sorted({value for found in counts for value in found})
    named, two_classes = table and table.values.get(VOID, VOID) != VOID, not table or len(table.classes) <= 2
    if asked != "void" and _is_blurred(counts, lossy) and two_classes:
        return Coding("blurred", band)
    if lossy and not asked and all(look.lossy for look in looks):
        raise ShardwrightError(
            f"The masks, such as {looks[0].path}, are compressed with loss, which changes their values, and are not "
            "black and white. Save them from their originals as PNG. If all that is light is one class, give "
            "--mask-255 foreground."
        )
    two_valued = all(len(found.keys() - {0}) <= 1 for found in counts) and {*values} <= {0, 1, 255, 65535}
    binary = two_valued and values[-1] > 1 and two_classes
    if not named and (asked == "foreground" or (binary and not asked)):
        return Coding("binary", band)
    gaps = np.diff(values)
    if not (table or asked) and 2 < len(values) <= 16 and values[-1] == 255 and 3 * gaps.min() >= max(gaps.max(), 48):
        return Coding("levels", band, levels=values)
    seen = f"{', '.join(map(str, values[:3]))}, ... and 255" if len(values) > 4 else ", ".join(map(str, values))
    own = [found.keys() - {VOID} for found in counts]
    counting = all(found == set(range(len(found))) for found in own) and len(set(map(len, own)) - {1}) > 2
    coding = Coding("indices", band, seen if VOID in values else "", counting=counting, lone_white="doubtful")
    if asked == "void" or any(VOID in found and found.keys() - {0, VOID} for found in counts):
        return replace(coding, lone_white="void")
    return replace(coding, lone_white="foreground") if two_classes and values[-1] <= 1 else coding
