"""A mask for each image: of class indices, of black and white, or of colours with a table."""

import numpy as np

from support.truth.facts import join, png, regions

VOID = "(void)"
_COLOURS = np.array([(0, 0, 0), (128, 64, 128), (70, 130, 180), (220, 20, 60), (107, 142, 35)], np.uint8)


def _write(draft, encoded, class_names):
    """`encoded` gives a sample's mask as a file, and `class_names` as a name for each pixel."""
    folder = draft.random.choice(["masks", "labels", "annotations"])
    arrangement = draft.random.choice(["split first", "kind first", "beside"])
    suffix = "_mask" if arrangement == "beside" or draft.random.random() < 0.3 else ""

    def paths(sample):
        split = draft.spelt[sample.split]
        image_folder, mask_folder = {
            "split first": (join(split, "images"), join(split, folder)),
            "kind first": (join("images", split), join(folder, split)),
            "beside": (split, split),
        }[arrangement]
        mask_name = draft.side_name(sample, f"{suffix}.png")
        return join(image_folder, sample.site, draft.name(sample)), join(mask_folder, sample.site, mask_name)

    if draft.has("rare class"):
        rare = len(draft.classes)
        for sample in draft.samples:
            sample.mask[sample.mask == rare] = 1
        draft.samples[-2].mask[:3, :3] = rare
    if draft.has("no objects"):
        draft.samples[0].mask[:] = 0
    draft.is_damaged = draft.has("empty annotation")
    for sample in draft.samples:
        image, mask = paths(sample)
        is_annotated = draft.add_side_file(sample, mask, encoded(sample))
        draft.add_image(sample, image, regions(class_names(sample)) if is_annotated else None)

    first, last = draft.newcomers()
    odd_masks = {first: np.where(first.mask, 200, 17).astype(np.uint8), last: _COLOURS[last.mask] // 2}
    for sample, pixels in odd_masks.items():
        image, mask = paths(sample)
        draft.later |= {image: png(sample.pixels), mask: png(pixels)}


def index_masks(draft):
    names = np.full(256, VOID, "U16")
    count = len(draft.classes) + 1
    if draft.has("no names"):
        names[:count] = list(map(str, range(count)))
    else:
        names[:count] = ["background", *draft.classes]
        draft.files["classes.txt"] = draft.text(names[:count])
    if draft.has("void border"):
        for sample in draft.samples:
            sample.mask[-1] = 255
    palette = [*_COLOURS.ravel().tolist(), *[224] * 3 * (256 - len(_COLOURS))] if draft.has("palette") else None
    _write(draft, lambda sample: png(sample.mask, palette), lambda sample: names[sample.mask])


def binary_masks(draft):
    def encoded(sample):
        pixels = (sample.mask > 0).astype(np.uint8) * (1 if draft.has("0 and 1") else 255)
        return png(np.dstack([pixels] * 3) if draft.has("three bands") else pixels)

    _write(draft, encoded, lambda sample: np.where(sample.mask, "1", "0"))


def colour_masks(draft):
    names = np.array(["background", *draft.classes])
    rows = [dict(zip(("name", "r", "g", "b"), (name, *_COLOURS[at]), strict=True)) for at, name in enumerate(names)]
    draft.files["class_dict.csv"] = draft.table(rows)
    _write(draft, lambda sample: png(_COLOURS[sample.mask]), lambda sample: names[sample.mask])
