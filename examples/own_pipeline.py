"""A Beam pipeline of your own that ends in a Shardwright dataset: python examples/own_pipeline.py OUTPUT"""

import sys

import apache_beam as beam
import numpy as np
from apache_beam.options.pipeline_options import PipelineOptions
from numpy.typing import NDArray

from shardwright.transforms import WriteDataset


def draw(number: int) -> tuple[str, str, NDArray[np.uint8]]:
    """A key, a label and an image: a bar on noise, upright in one image of four."""
    image = np.random.default_rng(number).integers(0, 64, (32, 32), np.uint8)
    image[12:20, 4:28] = 255
    return (f"bar-{number}", "lying", image) if number % 4 else (f"bar-{number}", "upright", image.T)


def main(output: str, *beam_flags: str) -> None:
    # Beam's default runner would download Prism first.
    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *beam_flags])) as pipeline:
        _ = (
            pipeline
            | beam.Create(range(200))
            | beam.Map(draw)
            | WriteDataset(output, split="train=0.8,test=0.2", balance="oversample")
            | beam.Map(lambda result: print(result.status, result.splits))
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
