"""SOURCE OUTPUT [SIDE|copy]: litdata's `optimize`, which does not shuffle. OUTPUT alone dumps it for checking."""

import functools
import os
import pickle
import sys

import litdata
import work


def photo(source: str, side: str, item: tuple[str, int]) -> dict:
    key, label = item
    return {"data": work.photo(f"{source}/{key}", side), "label": label, "key": key}


def arrays(source: str, item: tuple[str, int]):
    split, part = item
    for key, label, data in work.idx(source, split)[part :: work.CORES]:
        yield {"data": data, "label": label, "key": key}


def write(source: str, output: str, side: str = "") -> None:
    if side:
        function, items = functools.partial(photo, source, side), work.photos(source)
    else:
        function = functools.partial(arrays, source)
        items = [(split, part) for split in ("train", "t10k") for part in range(work.CORES)]
    for name in ("CACHE", "DATA_CACHE"):  # by default every run on the machine shares them
        os.environ[f"DATA_OPTIMIZER_{name}_FOLDER"] = f"{output}-{name}"
    # By default it spawns its workers, each of which then imports PyTorch again.
    litdata.optimize(function, items, output, chunk_bytes="64MB", num_workers=work.CORES, start_method="fork")


def dump(output: str) -> None:
    with open(f"{output}/records.pickle", "wb") as file:
        for item in litdata.StreamingDataset(output):
            pickle.dump((item["key"], item["label"], bytes(item["data"])), file)


if __name__ == "__main__":
    (write if sys.argv[2:] else dump)(*sys.argv[1:])
