"""Recognising a source in one pass: take an inventory, let each format say what it makes of that, and decide."""

import importlib
from functools import partial

from shardwright.errors import ShardwrightError
from shardwright.options.source import SourceOptions
from shardwright.sources.annotations import side_arrays
from shardwright.sources.annotations.evidence import AnnotatedFormat, annotated_reading
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import Context, Folder, names
from shardwright.sources.files.bundles import unpacked_name
from shardwright.sources.formats import Format, Inventory, Reading
from shardwright.sources.inventory import take_inventory
from shardwright.sources.packed import as_image_files, stack_doubts
from shardwright.sources.shared_files import watching

_NO_CONTEXT = Context()

# Each module defines a FORMAT. Where two explain the same files, the earlier one wins. Annotated ones are asked first.
FORMAT_MODULES = [
    ".folders",
    ".containers.idx",
    ".containers.cifar",
    ".containers.svhn",
    ".containers.stl10",
    ".containers.planar",
    ".containers.npy",
    ".containers.parquet",
    ".containers.webdataset",
    ".containers.detection_records",  # all TFRecords, with boxes or without
    ".containers.hdf5",
    ".containers.pixel_csv",
    ".annotations.boxes.coco",
    ".annotations.boxes.voc",
    ".annotations.boxes.yolo",
    ".annotations.boxes.tables",
    ".annotations.masks.evidence",
]


def known_formats() -> dict[str, Format]:
    formats = (importlib.import_module(module, __package__).FORMAT for module in FORMAT_MODULES)
    return {format.name: format for format in formats}


def recognise(
    path: str, options: SourceOptions, context: Context = _NO_CONTEXT, stand_in: Folder | None = None
) -> Reading:
    """If the source is a folder, a `stand_in` answers for it."""
    formats = known_formats()
    if options.format not in (None, *formats):
        raise ShardwrightError(f"--format {options.format!r}: it must be one of {', '.join(formats)}.")
    if patterns := side_arrays.patterns_of(options):
        context = context._replace(arrays=side_arrays.file_pattern(patterns))
        options = options.model_copy(update={"arrays": tuple(entry for entry in options.arrays if "{" not in entry)})
    annotated = [format for format in formats.values() if isinstance(format, AnnotatedFormat)]
    # Annotated images are image files, and are looked for as such.
    of_files = options.format in [format.name for format in annotated]
    sought = options.model_copy(update={"format": "folders"}) if of_files else options
    inventory = take_inventory(path, sought, formats, stand_in or Folder(path, context.excluded))
    doubts: list[Doubt] = []
    inventory.tree.context = context
    for name, files in list(inventory.claimed.items()) if patterns else ():
        inventory.claimed[name] = [file for file in files if not inventory.tree.is_array(file.path)]
    if found := as_image_files(inventory, sought):
        inventory, doubts = found
        spent = {"channel_axis": None, "allow_outside": options.allow_outside and bool(options.labels)}
        options = options.model_copy(update=spent)
    reading, hints = annotated_reading(inventory, options, annotated)
    if not reading:
        allowed = [format for format in formats.values() if inventory.required in (None, format.name) and not of_files]
        if not (readings := [reading for format in allowed if (reading := format.reading(inventory, options))]):
            raise _nothing_to_read(inventory, sought)
        reading = _decide(readings, inventory.tree.path)
        doubts += [] if found else stack_doubts(reading.paths, options)
    reading.doubts, reading.hints = reading.doubts + doubts, hints
    reading.make_source = partial(watching, reading.make_source, options)
    if patterns:
        reading.make_source = partial(side_arrays.carrying, reading.format, reading.make_source, patterns)
    return reading


def _passed_over(read: str, other: Reading) -> Doubt:
    flag = f"--format {other.format}"
    return Doubt(f"The {read} are read, and not {names.some(other.paths)}. For that, give {flag}.", (flag,))


def _decide(readings: list[Reading], path: str) -> Reading:
    """A decisive reading wins, and mentions the others. Without one, exactly one must explain files of its own."""
    if chosen := next((reading for reading in readings if reading.decisive), None):
        if not chosen.requested:
            chosen.doubts += [_passed_over("images", other) for other in readings if other is not chosen]
        return chosen
    if (spares := [reading for reading in readings if reading.spare]) and len(spares) < len(readings):
        chosen = _decide([reading for reading in readings if not reading.spare], path)
        chosen.doubts += [_passed_over(f"{chosen.format} files", spare) for spare in spares]
        return chosen
    # Where formats share a file name, such as train.bin, the one that explains more files is meant.
    explained: set[str] = set()
    rivals = []
    for reading in sorted(readings, key=lambda reading: -len(reading.paths)):
        if not explained.issuperset(reading.paths):
            rivals.append(reading)
        explained.update(reading.paths)
    # An archive beside containers is the download that they were unpacked from.
    unpacked = [reading for reading in rivals if not all(map(names.named_as_archive, reading.paths))]
    if any(reading.format != "folders" for reading in unpacked):
        rivals = unpacked
    # img2dataset writes 00000.parquet, a table of what it fetched, beside each 00000.tar.
    shards = {unpacked_name(path) for reading in readings if reading.format == "webdataset" for path in reading.paths}
    if shards and any(shards.issuperset(path.removesuffix(".parquet") for path in r.paths) for r in rivals):
        return next(reading for reading in readings if reading.format == "webdataset")
    if len(rivals) > 1:
        choices = " or ".join(f"--format {reading.format} ({names.some(reading.paths, 2)})" for reading in rivals)
        raise ShardwrightError(f"{path} can be read in several ways. Give {choices}.")
    return rivals[0]


def _nothing_to_read(inventory: Inventory, options: SourceOptions) -> ShardwrightError:
    seen = [file.path for files in (*inventory.claimed.values(), inventory.unknown) for file in files]
    seen += inventory.side_files
    any_images = options.format in (None, "folders")
    wanted = "images, and no dataset in a known format" if any_images else f"{options.format} files"
    wanted += f" that match --files {options.files!r}" if options.files else ""
    wanted += " besides what --exclude leaves out" if inventory.excluded else ""
    hint = f"It has {names.some(seen)}. Give an archive itself as SOURCE, or check --format." if seen else ""
    return ShardwrightError(f"{inventory.tree.path} holds no {wanted}. {hint or 'Check the path.'}")
