"""A small source of each task, in a real format, whose labels a test can change from night to night."""

import json
import shlex

import numpy as np
from click.testing import CliRunner

from shardwright.cli import shardwright as commands
from support.builds import noise, save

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
    return write_labels(root, task, labels)


def write_labels(root, task, labels):
    if task == "coco":
        images = [{"id": at, "file_name": f"{stem}.png"} for at, stem in enumerate(labels)]
        objects = [
            {"id": at, "image_id": at, "category_id": n % 2 + 1, "bbox": [n % 7, 1, 4, 4]}
            for at, n in enumerate(labels.values())
            if n is not None
        ]
        categories = [{"id": at + 1, "name": name} for at, name in enumerate(NAMES)]
        document = {"images": images, "annotations": objects, "categories": categories}
        (root / "instances.json").write_text(json.dumps(document))
        return {}
    if task in ("yolo", "masks"):
        folder = root / ("labels" if task == "yolo" else "masks")
        folder.mkdir(exist_ok=True)
        for path in folder.iterdir():
            path.unlink()
        (root / "classes.txt").write_text("cat\ndog\n" if task == "yolo" else "ground\ncat\ndog\n")
        for stem, n in labels.items():
            if task == "yolo":
                (folder / f"{stem}.txt").write_text("" if n is None else f"{n % 2} {0.2 + n % 7 / 10} 0.5 0.2 0.4\n")
            else:
                mask = np.zeros((10, 12), np.uint8)
                mask[2:6, (n or 0) % 7 : (n or 0) % 7 + 4] = 0 if n is None else n % 2 + 1
                save(folder / f"{stem}.png", mask)
        return {}
    cell = {
        "classes": lambda n: NAMES[n % 2],
        "multi-label": lambda n: ("cat", "dog", "cat|dog")[n % 3],
        "regression": str,
    }[task]
    lines = (f"{stem}.png,{'' if n is None else cell(n)}\n" for stem, n in labels.items())
    (root / "labels.csv").write_text("file,label\n" + "".join(lines))
    more = {"classes": {}, "multi-label": {"multi_label": "|"}, "regression": {"target": "label"}}[task]
    return {"labels": root / "labels.csv", **more}


def errors(result):
    return [anomaly.kind for anomaly in result.anomalies if anomaly.severity == "error"]


def typed(line):
    """The result of a whole command, as a shell would pass it on."""
    program, *arguments = shlex.split(line)
    done = CliRunner().invoke(commands, [*arguments, "--workers", "1", "--json"], catch_exceptions=False)
    assert program == "shardwright" and done.exit_code in (0, 3), done.output
    return json.loads(done.stdout)
