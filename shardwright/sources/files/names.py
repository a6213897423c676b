"""What a file's name, or failing that its first bytes, says about it."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from itertools import islice

from shardwright.errors import shortened
from shardwright.format.splits import KNOWN_SPLITS, TRAIN, split_name

HEAD = 132  # bytes enough to tell an image: DICOM's signature comes last
TAR_NAMES = r".*\.(tar(\.(gz|xz|bz2))?|tgz|txz|tbz2?)"
TABLE_NAMES = re.compile(r"\.(csv|tsv|jsonl|ndjson|xlsx?|ods|parquet)$", re.IGNORECASE)

# Kinds that cannot be decoded are listed too, so that they are reported as rejected and not quietly skipped.
_IMAGE_ENDINGS = (
    "jpg|jpeg|jpe|jfif|pjpeg|png|gif|bmp|dib|tif|tiff|webp|pbm|pgm|ppm|pnm|avif|heic|heif|hif|"
    "jp2|j2k|j2c|jpf|jpx|dcm|dicom|jxl|tga|psd|exr|cr2|nef|arw|dng"
)
_IMAGE = re.compile(rf"\.({_IMAGE_ENDINGS})$", re.IGNORECASE)
_SIDE_FILE = re.compile(r"\.(txt|md|json|jsonl|xml|csv|tsv|ya?ml|html|pdf|py|ipynb|cls)$", re.IGNORECASE)
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM.{4}\0{4}|II[*+]\0|MM\0[*+]|RIFF.{4}WEBP|P[1-6]\s+(#|\d+\s+\d+\s)"
    rb"|.{4}ftyp(avi[fs]|he[iv][cxms]|m[is]f1)|.{128}DICM|\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    re.DOTALL,
)
_CLUTTER = re.compile(
    r"(^|/)(\.(?!\.?(/|$))[^/]*|__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|lost\+found|Thumbs\.db|desktop\.ini)(/|$)",
    re.IGNORECASE,
)


def stem(path: str) -> str:
    """The file's name without its ending."""
    return posixpath.splitext(path.rpartition("/")[2])[0]


def is_clutter(path: str) -> bool:
    """Whether it is, or lies in, something hidden or left behind by a desktop or a tool."""
    return bool(_CLUTTER.search(path))


def named_as_image(path: str) -> bool:
    return bool(_IMAGE.search(path))


def named_as_side_file(path: str) -> bool:
    return bool(_SIDE_FILE.search(path))


def named_as_table(path: str) -> bool:
    return path.lower().endswith((".csv", ".tsv", ".jsonl"))


def named_as_archive(path: str) -> bool:
    return bool(re.fullmatch(rf".*\.zip|{TAR_NAMES}", path, re.IGNORECASE))


def starts_as_image(head: bytes) -> bool:
    return bool(_SIGNATURE.match(head))


def leaves_source(path: str) -> bool:
    """Whether a normalised path is absolute, a URL, or climbs out of its folder."""
    return bool(re.match(r"/|\.\.(/|$)|[A-Za-z]:/|\w+:/", path))


def as_unicode(name: str) -> str:
    """The name with whatever is not Unicode spelt out."""
    return name.encode(errors="backslashreplace").decode()


def some(names: Iterable[str], most: int = 4) -> str:
    """The first few, for a message."""
    shown = [shortened(as_unicode(name)) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def splits_summary(splits: Iterable[str | None]) -> str:
    """A few words on a source's splits, with train first. Empty if it has none."""
    found = sorted({split for split in splits if split}, key=lambda split: (split != TRAIN, split))
    return f"splits {some(found)}" if found else ""


def split_in(path: str) -> str | None:
    """The last word of the path that names a split."""
    words = reversed(re.findall(r"t10k|[a-z]+", path.lower()))
    return next((KNOWN_SPLITS[word] for word in words if word in KNOWN_SPLITS), None)


def splits_of(paths: Sequence[str]) -> list[str | None]:
    """Each container's split. Beside train-0.tar, extra-0.tar is a split of its own: it never joins train unasked."""
    named = any(map(split_in, paths))
    return [own_split(path) if named else None for path in paths]


def own_split(path: str) -> str:
    """The split that a path names, under a usual name or its own."""
    if known := split_in(path):
        return known
    folder, _, name = path.lower().rpartition("/")
    fillers = ("of", "x", "images", "image", "imgs", "idx", "ubyte", "data", "shard", "part", "index", "offsets")
    words = [word for word in re.findall(r"[a-z]+", f"{folder}/{name.partition('.')[0]}") if word not in fillers]
    return split_name(words[-1][:64]) if words else "other"
