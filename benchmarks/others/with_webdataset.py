"""SOURCE OUTPUT copy: WebDataset's ShardWriter, one in each process. It neither decodes nor shuffles."""

import multiprocessing
import os
import sys

import webdataset
import work

source, output, side = sys.argv[1:]


def write(part: int, photos: list[tuple[str, int]]) -> None:
    with webdataset.ShardWriter(f"{output}/{part}-%06d.tar", maxsize=256e6, verbose=0) as writer:
        for key, label in photos:
            data = work.photo(f"{source}/{key}", side)
            writer.write({"__key__": key.removesuffix(".jpg"), "jpg": data, "json": {"name": key, "label": label}})


if __name__ == "__main__":
    photos = work.photos(source)
    os.mkdir(output)
    with multiprocessing.Pool(work.CORES) as pool:
        pool.starmap(write, [(part, photos[part :: work.CORES]) for part in range(work.CORES)])
