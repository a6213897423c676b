"""What the pixels of a source's masks stand for. It is settled once, from some of the masks, and a rebuild keeps it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from shardwright.errors import ShardwrightError
from shardwright.images.reject import Unreadable
from shardwright.sources.annotations.masks.class_table import FORM, ClassTable
from shardwright.sources.annotations.masks.pixels import MaskFile
from shardwright.sources.files import names
from shardwright.tasks.annotation import VOID, Annotation, Fault, Mask

_ENOUGH = 12  # masks that are not blank
_LISTED = 5  # unknown values of a mask, each with a finding of its own
_NUMBERS = tuple(map(str, range(VOID)))
_UNKNOWN = -1


@dataclass(frozen=True)
class Coding:
    # In `binary` masks 0 and 255 are two classes. `blurred` ones have levels between, as JPEG and resizing leave them.
    kind: Literal["indices", "binary", "blurred", "levels", "colours"] = "indices"
    band: Literal["gray", "red", "alpha"] = "gray"
    seen: str = ""  # the values in the masks that were looked at, if 255 is among them
    levels: Sequence[int] = ()  # a class each, where a few are spread from black to white so that people can see them
    counting: bool = False  # each mask's values run 0, 1, 2... up to a number of its own, as those of instances do

    def summary(self) -> str:
        where = "" if self.band == "gray" else f" in the {self.band} band"
        return {"indices": "class indices", "levels": "gray levels", "colours": "colours"}.get(
            self.kind, "0 and 255"
        ) + where

    @property
    def reading_of_255(self) -> str | None:
        """As --mask-255 names it, if the masks have shown one."""
        return "foreground" if self.kind in ("binary", "blurred") else "void" if self.seen else None

    def doubts(self, table: ClassTable | None) -> list[str]:
        counting = (
            "Each mask's values count up from 0, as if they numbered its objects, and each is read as a class. If the "
            "objects are all of one class, merge them with --class-map, as in 2=1,3=1. If not, name the classes in a "
            "classes.txt."
        )
        return [*self._said_of_255(table), *([counting] if self.counting and not table else [])]

    def _said_of_255(self, table: ClassTable | None) -> list[str]:
        if self.kind == "indices" and self.seen and not (table and VOID in table.values):
            return [
                f"The masks hold {self.seen}, so 255 is read as void: a pixel of no class. If it marks the objects, "
                "give --mask-255 foreground. If it is one class among several, write a classes.csv with the columns "
                "name,value."
            ]
        if self.kind == "levels":
            return [
                f"The masks hold the gray levels {', '.join(map(str, self.levels))}, so each is read as a class, and "
                "255 too. If they are class indices and 255 is void, give --mask-255 void."
            ]
        if self.kind == "binary":
            return ["The masks hold only 0 and 255, so 255 is read as class 1. If it is void, give --mask-255 void."]
        if self.kind == "blurred":
            return [
                "The masks are black and white with blurred edges, so 128 to 255 are read as class 1, and the rest as "
                "class 0. If they hold class indices, give --mask-255 void."
            ]
        return []

    def _levels(self, mask: MaskFile) -> NDArray[Any] | None:
        if self.band == "alpha" and mask.alpha is not None:
            return mask.alpha
        return mask.samples[..., 0] if self.band == "red" and _only_red(mask) else mask.levels

    def annotation(self, mask: MaskFile, table: ClassTable | None) -> Annotation:
        """Raises Unreadable."""
        if self.kind == "colours":
            return _looked_up(mask.colours(), table.colours if table else {}, "colour")
        if (levels := self._levels(mask)) is None:
            raise Unreadable("it has colours, and the other masks have gray levels or indices")
        if self.kind in ("indices", "levels") and mask.lossy:
            raise Unreadable("it is a JPEG or the like, which changes class indices; save it as PNG")
        if self.kind == "levels":
            return _looked_up(levels, {level: place for place, level in enumerate(self.levels)}, "value")
        if self.kind == "indices":
            return _looked_up(levels, {VOID: VOID, **(table.values if table else _SAME)}, "value")
        white = _white(levels)
        if self.kind == "blurred" or mask.lossy:
            levels = (levels > white // 2) * white
        return _looked_up(levels, {0: 0, white: 1}, "value")


_SAME = {value: value for value in range(VOID)}


def _white(levels: NDArray[Any]) -> int:
    top = levels.max()
    return 1 if top == 1 else 65535 if top > 255 and levels.dtype == np.uint16 else 255


def _only_red(mask: MaskFile) -> bool:
    return mask.samples.shape[2] == 3 and not mask.samples[..., 1:].any()


def _runs(pixels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The value and the length of each run of equal pixels. A mask has few, so they are cheap to sort."""
    flat = pixels.ravel()
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    return flat[starts], np.diff(starts, append=len(flat))


def _counted(pixels: NDArray[Any]) -> dict[int, int]:
    values, lengths = _runs(pixels)
    distinct, which = np.unique(values, return_inverse=True)
    return dict(zip(distinct.tolist(), np.bincount(which, lengths).astype(int).tolist(), strict=True))


def _written(value: int, what: str) -> str:
    return f"{value >> 16},{value >> 8 & 255},{value & 255}" if what == "colour" else str(value)


def _looked_up(pixels: NDArray[Any], labels: Mapping[int, int], what: str) -> Annotation:
    """What `labels` lacks becomes void, and is reported."""
    values, lengths = _runs(pixels)
    distinct, which = np.unique(values, return_inverse=True)
    found = np.array([labels.get(value, _UNKNOWN) for value in distinct.tolist()])
    counts, unknown = np.bincount(which, lengths).astype(int), np.flatnonzero(found == _UNKNOWN)
    unknown = unknown[np.argsort(-counts[unknown], kind="stable")]
    details = [f"{counts[at]:,} pixels have the {what} {_written(int(distinct[at]), what)}" for at in unknown[:_LISTED]]
    if len(rest := unknown[_LISTED:]):
        details.append(f"{counts[rest].sum():,} pixels have another {what}, of {len(rest):,} more")
    faults = [Fault("mask_value", f"{detail}, which has no class; they are void") for detail in details]
    mask = np.where(found == _UNKNOWN, VOID, found).astype(np.uint8)[which].repeat(lengths).reshape(pixels.shape)
    return Annotation(mask=Mask(mask, _NUMBERS), numbered=True, faults=faults)


class _Look:
    """All that is kept of one mask of the sample."""

    def __init__(self, path: str, mask: MaskFile) -> None:
        self.path, self.lossy, self.colours = path, mask.lossy, _counted(mask.colours())
        bands = {"gray": mask.levels, "red": mask.samples[..., 0] if _only_red(mask) else None, "alpha": mask.alpha}
        self.palette: dict[int, int] = {}
        if mask.indexed and mask.levels is not None:
            self.palette = {
                pair >> 24: pair & 0xFFFFFF for pair in _counted(mask.levels.astype(np.int64) << 24 | mask.colours())
            }
        self.values = {band: _counted(levels) for band, levels in bands.items() if levels is not None}

    @property
    def blank(self) -> bool:
        return len(self.colours) == 1 and all(len(values) == 1 for values in self.values.values())


def _sample(masks: Iterable[tuple[str, MaskFile]]) -> list[_Look]:
    looks: list[_Look] = []
    for path, mask in masks:
        looks.append(_Look(path, mask))
        if sum(not look.blank for look in looks) == _ENOUGH:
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


def settle(masks: Iterator[tuple[str, MaskFile]], table: ClassTable | None, asked: str | None) -> Coding | None:
    """`masks` are read only as far as needed. `asked` is --mask-255. None if none is readable, or all are black."""
    looks = _sample(masks)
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
        shown = names.some((f"({_written(colour, 'colour')})" for colour in common), 8)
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
    seen = f"{', '.join(map(str, values[:3]))}, ... and 255" if values[4:] else ", ".join(map(str, values))
    own = [found.keys() - {VOID} for found in counts]
    counting = all(found == set(range(len(found))) for found in own) and len(set(map(len, own)) - {1}) > 2
    return Coding("indices", band, seen if VOID in values else "", counting=counting)
