"""docs/cleaning.md: a dataset with planted faults becomes clean with one look and one rebuild."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from shardwright import Dataset
from support.builds import index
from support.manual import blocks, run_commands
from support.validation import scene

MODEL = "--model facebook/dinov2-small"
LOOK, REBUILD = blocks("docs/cleaning.md", "sh")


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def plant(classes):
    """Saves the images of each class with the same faults. Returns the keys to drop, and the wrong labels' classes."""
    spare, wrong = set(), {}

    def save(key, image, quality=92):
        Path("photos", key).parent.mkdir(parents=True, exist_ok=True)
        image.save(Path("photos", key), quality=quality)
        return key

    for (name, images), other in zip(classes.items(), np.roll(list(classes), 1), strict=True):
        halves = [image.resize((image.width // 2, image.height // 2)) for image in images[:3]]
        for i, image in enumerate(images[3:], 3):
            save(f"{'test' if i % 5 == 0 else 'train'}/{name}/{i}.jpg", image)
        save(f"test/{name}/leak.jpg", images[3])
        save(f"test/{name}/near.jpg", images[4], quality=70)
        spare |= {f"train/{name}/3.jpg", f"train/{name}/4.jpg"}
        save(f"train/{name}/0.jpg", images[0])
        spare.add(save(f"train/{name}/copy.jpg", images[0]))
        spare.add(save(f"train/{name}/half.jpg", halves[0], quality=80))
        spare.add(save(f"train/{name}/dark.jpg", ImageEnhance.Brightness(images[1]).enhance(0.06)))
        wrong[save(f"train/{other}/wrong.jpg", images[2])] = name
    return spare, wrong


def clean(spare, wrong, look):
    """Plays the person, who looks at the audit's first suspects and takes its suggestion where that is right."""
    run_commands(look)
    assert spare <= {row["key"] for row in table("findings.csv")}
    suspects = table("audit/suspects.csv")[: 4 * len(wrong)]
    taken = [f"{row['key']},{row['suggested']}" for row in suspects if wrong.get(row["key"]) == row["suggested"]]
    Path("relabel.csv").write_text("\n".join(["key,class", *taken]))
    Path("reviewed.txt").write_text("\n".join(row["key"] for row in suspects if row["key"] not in {*wrong, *spare}))
    Path("exclude.txt").write_text(min(key for key in spare if "dark" in key))
    run_commands(REBUILD)
    run_commands("shardwright findings out > left.csv")
    dataset, rows = Dataset.open("out"), index("out")
    assert (dataset.version, table("left.csv")) == (2, [])
    assert {key: rows[key]["class_name"] for key in wrong} == wrong
    return {key for key, row in rows.items() if row["fate"] != "written"}


def test_drawn_images_with_their_mean_colours_as_embeddings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tints = {"red": (1, 0.6, 0.6), "green": (0.6, 1, 0.6), "blue": (0.6, 0.6, 1)}
    classes = {
        name: [Image.fromarray((scene([n, i], 160, 160) * tint).astype(np.uint8)) for i in range(21)]
        for n, (name, tint) in enumerate(tints.items())
    }
    spare, wrong = plant(classes)
    files = sorted(Path("photos").rglob("*.jpg"))
    colours = np.array([np.asarray(Image.open(file)).mean((0, 1)) for file in files])
    keys = [file.relative_to("photos").as_posix() for file in files]
    np.savez("colours.npz", keys=keys, embeddings=colours - colours.mean(1, keepdims=True))
    left_out = clean(spare, wrong, LOOK.replace(MODEL, "--embeddings colours.npz"))
    assert left_out == spare


@pytest.mark.slow
@pytest.mark.model
def test_flowers_with_a_real_model(real_data, tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.chdir(tmp_path)
    folders = sorted(path for path in (real_data / "flowers").iterdir() if path.is_dir())
    spare, wrong = plant({f.name: [Image.open(path) for path in sorted(f.glob("*.jpg"))[:21]] for f in folders})
    assert clean(spare, wrong, LOOK) == spare
