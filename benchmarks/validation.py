"""What statistics, checks and the report add to a build of photos.

The product has no switch for them, so one of two copies of the package has them cut out.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import harness
import inputs
import outputs
import pyarrow.parquet as pq
from harness import PHOTO_FLAGS, Contender, Run, median, megabytes, peak, target, timing

import shardwright

NO_LOOKS = """
class LooksCollector:
    count = 0

    def add(self, whole):
        self.count += 1

    def column(self):
        return pa.nulls(self.count, pa.binary(FIELDS.itemsize))
"""
NO_SHARPNESS = """
def sharpness(images):
    return np.zeros(len(images), np.float32)
"""
NO_VALIDATE = """
import apache_beam as beam

from shardwright.validation.verdict import Verdict
from shardwright.transforms.operations.maps import Apply

def _approve(draft):
    return Verdict([], {})

class Validate(beam.PTransform):
    def __init__(self, *arguments):
        pass

    def expand(self, inputs):
        return inputs.draft | Apply(_approve, output=Verdict), ()
"""


def contender(folder: Path, source: Path, count: int, *, validated: bool) -> Contender:
    package = shutil.copytree(Path(shardwright.__file__).parent, folder / "shardwright")
    if not validated:
        for module, replacement in (("looks", NO_LOOKS), ("sharpness", NO_SHARPNESS)):
            with open(package / f"images/measures/{module}.py", "a") as file:
                file.write(replacement)
        (package / "transforms/validate.py").write_text(NO_VALIDATE)
    subprocess.run([sys.executable, "-m", "compileall", "-q", package], check=True)

    def check(output: Path, _: Run) -> None:
        outputs.check_photos(outputs.tfrecords(output), source, count, 256, decibels=30)
        (index,) = output.glob("versions/*/index")
        measured = pq.read_table(index, columns=["looks"])["looks"].null_count < count
        reported = any(output.glob("versions/*/report.html"))
        harness.require(measured == reported == validated, "the wrong copy of the package ran")

    return Contender(lambda output: harness.build(source, output, *PHOTO_FLAGS), check, {"PYTHONPATH": str(folder)})


if __name__ == "__main__":
    asked = harness.arguments(__doc__, ["photos"])
    count = max(1, 12_000 // asked.shrink)
    source = harness.warm(inputs.photos(count))
    with harness.scratch() as folder:
        builds = {
            name: contender(folder / name, source, count, validated=name == "with") for name in ("without", "with")
        }
        without, whole = harness.race(builds, asked.runs).values()
    added = median(whole) / median(without) - 1
    harness.table(
        f"Statistics and the report, on {count:,} photos to 256×256 JPEG",
        ["Build", "Time", "Peak memory", "Added", "Target"],
        [
            ["without them", timing(without), megabytes(peak(without)), "", ""],
            ["as shipped", timing(whole), megabytes(peak(whole)), f"{added:.1%}", target("at most 15%", added <= 0.15)],
        ],
    )
