"""Image files whose classes or numbers are in the names of folders, or in tables."""

import json

from support.truth.facts import grouped, join, png


def _class_path(draft, sample, split_folder):
    return join(split_folder, sample.label, draft.name(sample))


def _as_classes(draft, step=0):
    """With class folders, many folders are many classes. `step` parts the numbers of one split from the next."""
    for sample in draft.samples:
        sample.label = sample.site.replace("site", "breed") or sample.label
    if draft.has("namesakes"):
        first_numbers = {split: at * step for at, split in enumerate(draft.spelt)}
        for samples in grouped(draft.samples, lambda sample: (sample.split, sample.label)).values():
            for number, sample in enumerate(samples, 1):
                sample.stem = str(first_numbers[sample.split] + number)


def class_folders(draft):
    _as_classes(draft)
    for sample in draft.samples:
        split = draft.spelt[sample.split]
        is_inside_out = draft.has("splits inside classes")
        path = join(sample.label, split, draft.name(sample)) if is_inside_out else _class_path(draft, sample, split)
        draft.add_image(sample, path, sample.label)
    loose, deep = draft.newcomers()
    draft.later["preview.png"] = png(loose.pixels)
    draft.later[join(draft.spelt["train"], draft.samples[0].label, "more", "1.png")] = png(deep.pixels)


def split_lists(draft):
    """Class folders, and a list of paths for each split, as Food-101 and DTD have."""
    _as_classes(draft, step=100)
    folder = draft.random.choice(["", "meta", "splits"])
    for split, samples in grouped(draft.samples, lambda sample: sample.split).items():
        lines = []
        for sample in samples:
            inner = _class_path(draft, sample, "")
            draft.add_image(sample, f"images/{inner}", sample.label)
            lines.append(draft.mention(f"images/{inner}", inner.removesuffix(draft.ending * draft.has("no endings"))))
        name = join(folder, f"{draft.spelt[split]}.txt")
        draft.files[name] = draft.text(lines)
        draft.flags += ["--split-lists", f"{{source}}/{name}"]
    for sample in draft.newcomers():
        draft.later[f"images/{_class_path(draft, sample, '')}"] = png(sample.pixels)


def _written(draft, rows, ending):
    if ending == "jsonl":
        return draft.text(map(json.dumps, rows))
    flat = [{title: "|".join(cell) if isinstance(cell, list) else cell for title, cell in row.items()} for row in rows]
    return draft.table(flat, "\t" if ending == "tsv" else ",")


def _one_table(draft, title, cell, target):
    """A table at the top of the source. Returns its ending."""
    ending = draft.random.choice(["csv", "tsv", "jsonl"])
    key_title = draft.random.choice(["file", "filename", "image", "path"])
    has_split_folders = draft.has("namesakes") or draft.random.random() < 0.5
    has_bare_names = not draft.has("namesakes") and draft.random.random() < 0.5

    def path(sample):
        return join("images", draft.folder(sample) if has_split_folders else sample.site, draft.name(sample))

    def row(sample):
        usual = draft.name(sample) if has_bare_names else path(sample)
        usual = usual.removesuffix(draft.ending) if draft.has("no endings") else usual
        found = {key_title: draft.mention(path(sample), usual), title: cell(sample)}
        if len(draft.spelt) > 1 and not has_split_folders:
            found["split"] = draft.spelt[sample.split]
        return found

    rows = []
    for sample in draft.samples:
        is_listed = not (sample is draft.victim and draft.has("missing annotation"))
        draft.add_image(sample, path(sample), target(sample) if is_listed else None)
        rows += [row(sample)] if is_listed else []
    draft.random.shuffle(rows)
    draft.files[f"labels.{ending}"] = _written(draft, rows, ending)
    draft.flags += ["--labels", f"{{source}}/labels.{ending}"]

    first, last = draft.newcomers()
    draft.later |= {path(sample): png(sample.pixels) for sample in (first, last)}
    odd_rows = [
        row(first) | {key_title: f"/mnt/new/{path(first)}"},
        row(last) | {title: "cat;dog" * (title == "label")},
    ]
    draft.later[f"labels.{ending}"] = _written(draft, [odd_rows[0], *rows, odd_rows[1]], ending)
    return ending


def label_table(draft):
    _one_table(draft, "label", lambda sample: sample.label, lambda sample: sample.label)


def several_labels(draft):
    if _one_table(draft, "labels", lambda sample: sample.labels, lambda sample: sorted(sample.labels)) != "jsonl":
        draft.flags += ["--multi-label", "|"]


def numbers(draft):
    _one_table(draft, "weight_kg", lambda sample: sample.number, lambda sample: sample.number)
    draft.flags += ["--target", "weight_kg"]


def table_in_each_split(draft):
    """Hugging Face's ImageFolder."""
    ending = draft.random.choice(["csv", "jsonl"])
    for split, samples in grouped(draft.samples, lambda sample: sample.split).items():
        folder, rows = draft.spelt[split], []
        for sample in samples:
            inner = join(sample.site, draft.name(sample))
            is_listed = not (sample is draft.victim and draft.has("missing annotation"))
            draft.add_image(sample, join(folder, inner), sample.label if is_listed else None)
            rows += (
                [{"file_name": draft.mention(join(folder, inner), inner), "label": sample.label}] if is_listed else []
            )
        draft.files[join(folder, f"metadata.{ending}")] = _written(draft, rows, ending)
    for sample in draft.newcomers():
        draft.later[join(draft.spelt["train"], "cat", draft.name(sample))] = png(sample.pixels)
