"""SOURCE OUTPUT SIDE [draft]: no dataset, only decoding, resizing and encoding. The results are dumped for checking."""

import multiprocessing
import os
import pickle
import sys

import work

source, output, side, *draft = sys.argv[1:]


def convert(photo: tuple[str, int]) -> tuple[str, int, bytes]:
    return *photo, work.resized(f"{source}/{photo[0]}", int(side), bool(draft))


if __name__ == "__main__":
    photos = work.photos(source)
    os.mkdir(output)
    with multiprocessing.Pool(work.CORES) as pool:
        results = list(pool.imap_unordered(convert, photos, chunksize=1 + len(photos) // (50 * work.CORES)))
    with open(f"{output}/photos.pickle", "wb") as file:
        pickle.dump(results, file)
