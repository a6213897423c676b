"""SOURCE OUTPUT [SIDE|copy]: a TFDS builder. Resizing goes through Beam, which is how TFDS uses several cores."""

import sys

import numpy as np
import tensorflow_datasets as tfds
import work

tfds.core.utils.gcs_utils._is_gcs_disabled = True  # or it looks for the dataset in its own bucket
tfds.disable_progress_bar()
source, output, *side = sys.argv[1:]
resizes = side not in ([], ["copy"])  # copying is too little work to pay for Beam


def photo(key: str, label: int) -> tuple[str, dict]:
    return key, {"data": work.photo(f"{source}/{key}", *side), "label": label, "key": key}


class Benchmark(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        # Plain bytes: its Image feature would spend most of the time encoding each array as PNG.
        features = {"data": np.str_, "label": np.int64, "key": np.str_}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {split: self._generate_examples(split) for split in (["train"] if side else ["train", "t10k"])}

    def _generate_examples(self, split):
        if not side:
            return ((key, {"data": data, "label": label, "key": key}) for key, label, data in work.idx(source, split))
        if not resizes:
            return (photo(key, label) for key, label in work.photos(source))
        import apache_beam as beam

        return beam.Create(work.photos(source)) | beam.MapTuple(photo)


config = tfds.download.DownloadConfig(try_download_gcs=False, beam_options=work.beam_options() if resizes else None)
Benchmark(data_dir=output).download_and_prepare(download_config=config)
