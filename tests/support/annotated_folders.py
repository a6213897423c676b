"""Class folders of `builds.class_folders`, annotated in the real formats, which any worker can read."""

import json

import numpy as np

from support.builds import noise, save


def _images(root):
    return sorted(str(path.relative_to(root)) for path in (root / "images").rglob("*.png"))


def with_boxes(root, corners=3, changed=()):
    """A COCO file with a polygon for each image under images/. Those that are `changed` have another class."""
    images, objects = [], []
    for number, key in enumerate(_images(root)):
        pixels = noise(key)
        images.append({"id": number, "file_name": key})
        outline = [1, 1, 5, 1, 5, 5, *(1 + np.resize(pixels, 2 * (corners - 3)) / 64).tolist()]
        category = (int(pixels.flat[0]) + (key in changed)) % 3
        box = {"bbox": [1, 1, 4, 4], "segmentation": [outline]}
        objects.append({"id": number, "image_id": number, "category_id": category, **box})
    categories = [{"id": number, "name": name} for number, name in enumerate(["cat", "dog", "owl"])]
    (root / "annotations").mkdir(exist_ok=True)
    text = json.dumps({"images": images, "annotations": objects, "categories": categories})
    (root / "annotations/instances.json").write_text(text)
    return root


def with_masks(root, changed=()):
    """A mask under masks/ for each image under images/. Those that are `changed` have another."""
    for key in _images(root):
        if key in changed or not (root / key.replace("images/", "masks/")).exists():
            save(root / key.replace("images/", "masks/"), noise(key + "!" * (key in changed))[..., 0] % 3)
    return root
