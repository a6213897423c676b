"""SOURCE OUTPUT [SIDE] [--tensorflow]: an element an image, a shuffle by key, and WriteToTFRecord."""

import sys

import apache_beam as beam
import work

source, output, *side = (argument for argument in sys.argv[1:] if argument != "--tensorflow")
example = work.tensorflow_example if "--tensorflow" in sys.argv else work.example


def photo(key: str, label: int) -> bytes:
    return example(key, label, work.resized(f"{source}/{key}", int(*side)))


def shuffle_and_write(examples: beam.PCollection, split: str) -> None:
    written = beam.io.WriteToTFRecord(f"{output}/{split}", file_name_suffix=".tfrecord")
    _ = examples | f"Shuffle {split}" >> beam.Reshuffle() | f"Write {split}" >> written


with beam.Pipeline(options=work.beam_options()) as pipeline:
    if side:
        shuffle_and_write(pipeline | beam.Create(work.photos(source)) | beam.MapTuple(photo), "train")
    else:
        for split in ("train", "t10k"):
            rows = pipeline | split >> beam.Create([source]) | f"Read {split}" >> beam.FlatMap(work.idx, split)
            shuffle_and_write(rows | f"Encode {split}" >> beam.MapTuple(example), split)
