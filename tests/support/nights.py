"""A small source of each task, in a real format, whose labels a test can change from night to night."""

import json
import shlex

import numpy as np
from click.testing import CliRunner

from shardwright.cli import shardwright as commands
from support.builds import noise, save
from support.sources import png

TASKS = ("classes", "multi-label", "regression", "coco", "yolo", "masks")
NAMES = ("cat", "dog")


def stems(count):
    return [f"{number:02d}" for number in range(count)]


def write(root, task, labels):
    """`labels` has a whole number for each image's stem, from which its label follows, or None for no label.

    It gives the options of the build. Images that exist are left alone.
    """
    for stem in labels:
        if not (root / f"images/{stem}.png").exists():
            save(root / f"images/{stem}.png", noise(stem))
    return write_labels(root, task, {f"images/{stem}.png": n for stem, n in labels.items()})


def mask_of(n, shape=(10, 12)):
    mask = np.zeros(shape, np.uint8)
    if n is not None:
        mask[2:6, n % 7 : n % 7 + 4] = n % 2 + 1
    return mask


def cell_of(task, n):
    if n is None:
        return ""
    return {"classes": NAMES[n % 2], "multi-label": ("cat", "dog", "cat|dog")[n % 3], "regression": str(n)}[task]


def put(path, content):
    """A file that would not change keeps its age."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_bytes() != content:
        path.write_bytes(content)


def _coco(labels):
    images = [{"id": at, "file_name": key.rpartition("/")[2]} for at, key in enumerate(labels)]
    objects = [
        {"id": at, "image_id": at, "category_id": n % 2 + 1, "bbox": [n % 7, 2, 4, 4]}
        for at, n in enumerate(labels.values())
        if n is not None
    ]
    categories = [{"id": at + 1, "name": name} for at, name in enumerate(NAMES)]
    return json.dumps({"images": images, "annotations": objects, "categories": categories}).encode()


def write_labels(root, task, labels, shape=(10, 12)):
    """`labels` is by key, which is images/NAME or SPLIT/images/NAME. A box covers what `mask_of` does."""
    files, options, (height, width) = {}, {}, shape
    if task == "coco":
        for above in {key.partition("images/")[0] for key in labels}:
            files[f"{above}instances.json"] = _coco({k: n for k, n in labels.items() if k.startswith(above)})
    elif task == "yolo":
        files["classes.txt"] = b"cat\ndog\n"
        for key, n in labels.items():
            line = "" if n is None else f"{n % 2} {(n % 7 + 2) / width} {4 / height} {4 / width} {4 / height}\n"
            files[key.replace("images/", "labels/")[:-4] + ".txt"] = line.encode()
    elif task == "masks":
        files["classes.txt"] = b"ground\ncat\ndog\n"
        files |= {key.replace("images/", "masks/")[:-4] + ".png": png(mask_of(n, shape)) for key, n in labels.items()}
    else:
        lines = (f"{key},{cell_of(task, n)},{'test' if key[:5] == 'test/' else 'train'}\n" for key, n in labels.items())
        files["labels.csv"] = "".join(["file,label,split\n", *lines]).encode()
        options = {"classes": {}, "multi-label": {"multi_label": "|"}, "regression": {"target": "label"}}[task]
        options["labels"] = root / "labels.csv"
    for path in [*root.rglob("labels/*"), *root.rglob("masks/*")]:
        if str(path.relative_to(root)) not in files:
            path.unlink()
    for name, content in files.items():
        put(root / name, content)
    return options


def errors(result):
    return [anomaly.kind for anomaly in result.anomalies if anomaly.severity == "error"]


def typed(line):
    """The result of a whole command, as a shell would pass it on."""
    program, *arguments = shlex.split(line)
    done = CliRunner().invoke(commands, [*arguments, "--workers", "1", "--json"], catch_exceptions=False)
    assert program == "shardwright" and done.exit_code in (0, 3), done.output
    return json.loads(done.stdout)
