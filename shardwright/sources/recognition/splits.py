"""Doubts about where the images go: lists that lie unread, folders beside the splits, and the splits' names."""

import contextlib
import glob
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from shardwright.errors import ShardwrightError
from shardwright.format.splits import TRAIN
from shardwright.options.labels import NONE
from shardwright.sources.files import names
from shardwright.sources.files.label_files import LabelFile
from shardwright.sources.formats.image_files import Tally
from shardwright.sources.matching import split_names
from shardwright.sources.matching.images import Images
from shardwright.sources.matching.split_lists import SplitLists
from shardwright.sources.matching.splits import OUTSIDE, UNLISTED
from shardwright.sources.questions import choice
from shardwright.sources.recognition.layout import spelled
from shardwright.sources.recognition.look import FEW, SOME, Look
from shardwright.sources.recognition.unread import without_union

_HELD_APART = re.compile(r"extra|unlabell?ed|pred|eval\w*|holdout|other|\d+")


def read_lists(look: Look, images: Images, files: Sequence[LabelFile]) -> SplitLists | None:
    """None unless they are lists, and most of their lines name images."""
    with contextlib.suppress(ShardwrightError):
        lists = SplitLists(look.tree, images, files)
        return lists if len(lists.splits) > len(lists.strays) / 2 else None
    return None


def ask_about_lists(
    look: Look, candidates: Sequence[LabelFile], paths: Callable[[], Iterable[str]], present: Collection[str | None]
) -> list[str]:
    """If some would give the images a split that the reading lacks. Returns those that are lists of splits."""
    telling = [file for file in candidates if split_names.usual(file.path) or not file.path.lower().endswith(".txt")]
    if not telling or (look.settled("split_lists") and not look.answered("split_lists")):
        return []
    images, found = Images(look.tree, paths()), dict[LabelFile, set[str]]()  # the splits that each list gives
    for file in telling:
        if lists := read_lists(look, images, [file]):
            own = set(lists.splits.values())
            if split_names.usual(file.path) or own - {TRAIN}:
                found[file] = own
    adding = {file for file, own in found.items() if own - {*present, TRAIN}}
    if adding and not look.answered("split_lists"):
        groups = [files for files in _sets_of_lists(look, images, list(found)) if adding.intersection(files)]
        offered = [[file.path for file in files] for files in groups]
        look.ask(
            f"{names.some(file.path for file in found)} would give the images splits.",
            *(choice(f"Take the splits from {names.some(own)}", split_lists=look.spelled(own)) for own in offered),
            choice("Build without such lists", split_lists=NONE),
        )
    return [file.path for file in found]


def ask_about_unreadable(look: Look, present: Collection[str | None]) -> None:
    """The reading has no splits, and an unread file is named for them."""
    found = [path for path in look.unused if re.search(r"(?i)split|partition|(?<![a-z])(test|setid)", names.name(path))]
    if found and not ({*present} - {None, TRAIN} or look.questions or look.is_rebuild or look.answered("split_lists")):
        look.ask(
            f"{names.some(found)} may give the images splits, in a form that is not read. List their names instead.",
            choice("Build without them", split_lists=NONE),
        )


def ask_about_further_lists(look: Look, candidates: Sequence[LabelFile], tally: Tally) -> None:
    """Beside the lists that were found, one of a less usual name may have the images that they leave out."""
    if look.answered("split_lists") or not (unlisted := tally.left_out.get(UNLISTED)):
        return
    known, images = look.known_files("split_lists"), Images(look.tree, unlisted)
    beside = (file for file in candidates if names.folder(file.path) in map(names.folder, known))
    if found := [f.path for f in beside if split_names.usual(names.name(f.path)) and read_lists(look, images, [f])]:
        look.ask(
            f"{names.some(found)} lists images that are {UNLISTED}.",
            choice("It is the list of a split too", split_lists=look.spelled([*known, *found])),
            choice("Those images are skipped", split_lists=look.spelled(known)),
        )


def _sets_of_lists(look: Look, images: Images, files: Sequence[LabelFile]) -> list[list[LabelFile]]:
    """All of them if they agree. Otherwise those that are named alike go together, as the lists of one fold do."""
    together = read_lists(look, images, files)
    if together and not (together.overlap or together.warnings):
        return [list(files)]
    families = defaultdict[tuple[str, ...], list[LabelFile]](list)
    for file in files:
        families[names.folder(file.path), *split_names.family(names.name(file.path))].append(file)
    return list(map(without_union, families.values()))


def ask_about_names(look: Look, splits: Collection[str | None]) -> None:
    """Different splits stay apart, but some are more likely meant for training."""
    own = sorted(split for split in splits if split and split != TRAIN and not _HELD_APART.fullmatch(split))
    doubtful = [split for split in own if split_names.usual(split) in (None, TRAIN)]
    if {TRAIN, None} & {*splits}:
        doubtful = [split for split in doubtful if split == "default"]  # CVAT's name for images that are in no subset
    if doubtful and not look.reading.split_map:
        usual = {old: new for old, new in split_names.of_siblings(own).items() if old != new}
        as_usual = choice(f"They are {names.some(usual.values())}", split_map=usual)
        look.ask(
            f"The source's splits would be {names.some(sorted(filter(None, splits)), 8)}.",
            *([as_usual] if TRAIN in usual.values() and len(usual) > 1 else []),
            choice(f"Train on {names.some(doubtful)}", split_map=dict.fromkeys(doubtful, TRAIN)),
            choice("Keep them all apart", split_map={split: split for split in doubtful}),
        )


def _ask_about_outside(look: Look, tally: Tally) -> None:
    if (outside := tally.left_out.get(OUTSIDE)) and not look.answered("layout"):
        inside = next((path for path, split in tally.splits.items() if split == TRAIN), "").split("/")[:-1]
        depth = max((at for at, step in enumerate(inside) if split_names.usual(step)), default=0)
        strays = sorted({"/".join(path.split("/")[: depth + 1]) for path in outside})
        look.ask(
            f"{len(outside):,} annotated images lie outside the split folders, such as {outside[0]}.",
            *[choice(f"Leave out {names.some(strays)}", exclude=look.keys(strays))] * (len(strays) <= 8),
            choice("Each folder at that level is a split", layout=spelled([*"*" * depth, "split"])),
            choice("No folder is a split", layout=NONE),
        )


def _ask_about_namesakes(look: Look, tally: Tally) -> None:
    if len(tally.ambiguous) <= SOME * len(tally.splits):
        return
    first = tally.ambiguous[0]
    folders = Counter(names.folder(path) for paths in tally.ambiguous for path in paths)
    if len(set(map(names.folder, first))) > 1:
        # A/ is one kind in every split, so a kind is the step at which the namesakes part.
        depth = posixpath.commonprefix(first).count("/")
        paths = (folder.split("/") for folder, _ in folders.most_common() if folder)
        steps = list(dict.fromkeys(own[depth] for own in paths if len(own) > depth))[:4]
        kinds = {f"{step}/": "*/" * depth + glob.escape(step) if depth else look.keys([step])[0] for step in steps}
    else:
        kinds = {f"*{ending}": f"*{ending}" for ending in (posixpath.splitext(path)[1] for path in first)}
    if len(tally.ambiguous) > FEW or look.reading.format == "folders" or not tally.splits:
        choices = [
            choice(f"They mean {kind}", exclude=[key for other, key in kinds.items() if other != kind])
            for kind in kinds
        ]
        if not (tally.splits or look.reading.format == "folders" or look.answered("format", "labels", "masks")):
            choices.append(choice("Build the images alone", format="folders"))
        text = f"{len(tally.ambiguous):,} names each match several files, such as {names.some(first)}."
        look.ask(f"{text} Write their paths in full, or say which are meant.", *choices)


def ask_about_folds(look: Look, files: Sequence[LabelFile], tally: Tally) -> None:
    """Files that are named for training, whose images other files all hold out, are those of several folds."""
    folds = defaultdict[tuple[str, ...], list[str]](list)
    for file in files:
        folds[split_names.family(file.path)].append(file.path)
    whole = [paths for paths in folds.values() if len(paths) > 1 and TRAIN in map(split_names.usual, paths)]
    if len(whole) > 1 and not ({TRAIN, None} & {*tally.splits.values()} or look.answered("labels")):
        look.stop(
            f"{names.some(file.path for file in files)} leave no image for training, as the folds of one dataset do.",
            *(choice(f"Read {names.some(paths)}", labels=look.spelled(paths)) for paths in whole[:10]),
        )


def _ask_about_neighbours(look: Look, tally: Tally) -> None:
    """The lists of one dataset say nothing of another that lies beside it."""
    known = [] if look.answered("split_lists") or look.is_rebuild else look.known_files("split_lists")
    tops = tuple(re.sub(r"(?i)(ImageSets|lists?|splits?|meta|data)/.*|[^/]*$", "", path, count=1) for path in known)
    reached = set(map(names.folder, tally.splits))
    unlisted = (path for path in tally.left_out.get(UNLISTED, ()) if path in tally.annotated)
    if (
        known
        and len(beside := [p for p in unlisted if not p.startswith(tops) and names.folder(p) not in reached]) > FEW
    ):
        look.ask(
            f"{len(beside):,} annotated images, such as {beside[0]}, lie apart from {names.some(known, 2)} and are in "
            "no list. To keep both them and the lists, list them too.",
            choice("Read all the images, and no lists", split_lists=NONE),
            choice("Skip them", split_lists=look.spelled(known)),
        )


def ask_about_tally(look: Look, tally: Tally) -> None:
    _ask_about_namesakes(look, tally)
    _ask_about_outside(look, tally)
    _ask_about_neighbours(look, tally)
    ask_about_names(look, set(tally.splits.values()))
