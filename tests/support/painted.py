"""Images with a painted rectangle that a box, an instance mask or a mask describes, and a check that they still do.

Red is the rectangle and green the whole image, so that padding, which is black, differs from both.
"""

import numpy as np
from PIL import ExifTags, Image

import shardwright
from shardwright.labels.annotation import VOID, Annotation, Mask, Object
from support import annotated

DECOY = Object("decoy", (0, 0, 3, 3))  # it comes first and crops often drop it, so the rectangle has to move up
_UNDO = ["FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_90", "TRANSVERSE", "ROTATE_270"]


def paint(root, task, sizes, *, suffix="png", **options):
    """A dataset with an image of each size, whose rectangles are of the class `red`.

    With `annotations_follow` the images take each EXIF orientation in turn.
    """
    random, annotations, images = np.random.default_rng(len(sizes)), {}, {}
    for number, size in enumerate(sizes):
        key, sides = f"train/{number}.{suffix}", random.integers(np.divide(size, 3), np.multiply(size, 0.7))
        top, left = random.integers(0, size - sides + 1).tolist()
        bottom, right = np.add(sides, (top, left)).tolist()
        inside = np.zeros(size, np.uint8)
        inside[top:bottom, left:right] = 1
        images[key] = np.dstack([inside * 255, inside * 0 + 255, inside * 255])
        if follow := options.get("annotations_follow"):
            images[key] = _oriented(images[key], number % 8 + 1, follow)
        objects = [DECOY._replace(ignore=True), Object("red", (top, left, bottom, right), outline=inside)]
        annotations[key] = Annotation(objects=objects, mask=Mask(inside, ["ground", "red"]))
    source = annotated.write(root / "in", task, annotations, images=images)
    options |= {"background": "black"} if "size" in options else {}
    annotated.build(source, root / "out", **options, **({"instance_masks": True} if task == "boxes" else {}))
    return shardwright.Dataset.open(root / "out")


def _oriented(pixels, orientation, follow):
    """An image with that EXIF orientation, which either stores or displays these pixels."""
    image = Image.fromarray(pixels)
    if follow == "displayed" and orientation > 1:
        image = image.transpose(Image.Transpose[_UNDO[orientation - 2]])
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return image


def _near(pixels):
    """Those that are at most one away."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(pixels, 1), (3, 3)).any((2, 3))


def _inner(pixels):
    return ~_near(~np.pad(pixels, 1))[1:-1, 1:-1]


def assert_covers(region, paint):
    """The two differ only within a pixel of an edge. `paint` is in [0, 1]."""
    assert not (_inner(paint > 0.5) & ~region).any()
    assert not (_inner(region) & (paint < 0.5)).any()


def assert_surrounds(box, paint):
    """`box` is None if it was dropped."""
    if box is None:
        assert not _inner(paint > 0.5).any()
        return
    assert (box >= 0).all() and (box[:2] < box[2:]).all() and (box[2:] <= paint.shape).all()
    sure, faint = np.argwhere(paint > 0.5), np.argwhere(paint > 0.1)
    assert (sure >= box[:2] - 1).all() and (sure + 1 <= box[2:] + 1).all()
    if (box[2:] - box[:2]).min() > 2:  # a thinner one may fall between the pixels' centres
        assert (faint.min(0) <= box[:2] + 1).all() and (faint.max(0) + 1 >= box[2:] - 1).all()


def assert_in_step(data, **options):
    """Loads `data`, checks every image, and returns the batches."""
    options = {"batch_size": 4, "epochs": 4, "as_dict": True, **options}
    batches, red, seen = list(shardwright.load(data, **options).as_numpy_iterator()), data.classes.index("red"), 0
    for batch in batches:
        for at, image in enumerate(batch["data"]):
            seen += (image[..., 0] > 0.5).any()
            if "mask" in batch:
                assert_covers(batch["mask"][at, ..., 0] == red, image[..., 0])
                assert_covers(batch["mask"][at, ..., 0] != VOID, image[..., 1])
                assert set(np.unique(batch["mask"][at])) <= {0, 1, VOID}
                continue
            labels, boxes, masks = (batch[name][at] for name in ("box_labels", "boxes", "box_masks"))
            assert labels.tolist() in ([1 - red, red], [red, -1], [1 - red, -1], [-1, -1])
            assert batch["box_ignore"][at].tolist() == [-1 if label < 0 else int(label != red) for label in labels]
            assert (boxes[labels < 0] == -1).all() and not masks[labels < 0].any()
            assert_surrounds(next(iter(boxes[labels == red]), None), image[..., 0])
            assert_covers(masks[labels == red].any(0), image[..., 0])
    assert seen
    return batches
