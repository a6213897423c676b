"""SOURCE OUTPUT SIDE: img2dataset on file:// URLs, to WebDataset, its fastest packed format. It does not shuffle."""

import csv
import sys
from pathlib import Path

import work
from img2dataset import download

if __name__ == "__main__":
    source, output, side = sys.argv[1:]
    photos, table = work.photos(source), Path(output).with_name("urls.csv")
    with open(table, "w", newline="") as file:
        rows = ((Path(source, key).as_uri(), key, label) for key, label in photos)
        csv.writer(file).writerows([("url", "name", "label"), *rows])
    download(
        str(table),
        input_format="csv",
        save_additional_columns=["name", "label"],
        output_folder=output,
        output_format="webdataset",
        image_size=int(side),
        resize_mode="center_crop",
        encode_quality=95,
        processes_count=work.CORES,
        thread_count=2,  # the default of 256 is for slow servers
        number_sample_per_shard=-(-len(photos) // work.CORES),
        compute_hash=None,
        extract_exif=False,
        disallowed_header_directives=[],
    )
