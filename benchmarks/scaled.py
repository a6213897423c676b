"""What checking a JPEG at a smaller scale would save, and how far the dataset's deviations would then be off."""

import argparse
import time
from pathlib import Path

import harness
import numpy as np
import simplejpeg

SCALES = (1, 2, 4, 8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, metavar="FOLDER", help="JPEGs in a folder for each class")
    seconds, sums = np.zeros(len(SCALES)), np.zeros((len(SCALES), 3, 3))  # scales × powers from 0 to 2 × channels
    for path in sorted(parser.parse_args().photos.glob("*/*.jpg")):
        height, width, *_ = simplejpeg.decode_jpeg_header(content := path.read_bytes())
        for at, scale in enumerate(SCALES):
            started = time.process_time()
            pixels = simplejpeg.decode_jpeg(content, min_height=-(-height // scale), min_width=-(-width // scale))
            seconds[at] += time.process_time() - started
            values = pixels.reshape(-1, 3).astype(float)
            sums[at] += height * width * np.array([np.ones(3), values.mean(axis=0), np.square(values).mean(axis=0)])
    deviations = np.sqrt(sums[:, 2] / sums[:, 0] - (sums[:, 1] / sums[:, 0]) ** 2)
    errors = np.abs(deviations / deviations[0] - 1).max(axis=1)
    harness.table(
        "Decoding at a smaller scale",
        ["Scale", "Time, of the whole decoding", "Largest error of a channel's deviation"],
        ([f"1/{s}", f"{t:.0%}", f"{e:.2%}"] for s, t, e in zip(SCALES, seconds / seconds[0], errors, strict=True)),
    )


if __name__ == "__main__":
    main()
