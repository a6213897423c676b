"""How time and memory grow when the input grows tenfold, and how fast the light commands answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import harness
import inputs
import numpy as np
import outputs
from harness import SHARDWRIGHT, Contender, Run, median, megabytes, peak, target, timing

SPLIT = ("--split", "train=0.8,validation=0.2")


@dataclass(frozen=True)
class Case:
    title: str
    count: int  # inputs at 10×
    source: Callable[[int], Path]
    flags: tuple[object, ...]
    written: Callable[[int], int] = lambda count: count

    def contender(self, count: int) -> Contender:
        source = harness.warm(self.source(count))
        expected = {"status": "published", "found": count, "rejected": 0, "written": self.written(count)}
        return Contender(
            lambda output: harness.build(source, output, *self.flags),
            lambda output, run: outputs.check_build(output, run, **expected),
        )


def _small(count: int) -> Path:
    return inputs.small_images("small", np.arange(count) % 10)


def _classes(count: int) -> Path:
    return inputs.small_images("classes", np.arange(count) // 10)


def _skewed(count: int) -> Path:
    return inputs.small_images("skewed", np.arange(count) % 1001 == 0)


def _copies(count: int) -> Path:
    return inputs.small_images("copies", np.zeros(count), identical=True)


CASES = {
    "photos": Case("photos, raw at 256×256", 120_000, inputs.photos, ("--size", 256)),
    "small": Case("small images", 2_000_000, _small, SPLIT),
    "classes": Case("images in classes of 10", 1_000_000, _classes, SPLIT),
    "skewed": Case(
        "images in 2 classes at 1,000 to 1, oversampled",
        1_001_000,
        _skewed,
        ("--balance", "oversample"),
        lambda count: 2 * (count - len(range(0, count, 1001))),
    ),
    "copies": Case("copies of one image, with `--dedupe`", 1_000_000, _copies, ("--dedupe",), lambda count: 1),
    "kept-copies": Case("copies of one image, all kept", 1_000_000, _copies, ()),
}
_BASE = 1000  # images in the build whose memory counts as the base


def growth(name: str, shrink: int, runs: int) -> list[str]:
    case = CASES[name]
    count = max(20, case.count // shrink)
    sizes = {"1×": count // 10, "10×": count} | ({"base": _BASE} if name == "small" else {})
    results = harness.race({size: case.contender(number) for size, number in sizes.items()}, runs)
    one, ten = results["1×"], results["10×"]
    ratio = median(ten) / median(one)
    targets = [target("at most 11×", ratio <= 11)]
    if name == "photos":
        targets.append(target("under 1,500 MB", peak(ten) < 1.5e9))
    if name == "small":
        each = (peak(ten) - peak(results["base"])) / count
        base = megabytes(peak(results["base"]))
        targets.append(target(f"{each:,.0f} bytes an image above a base of {base}, at most 500", each <= 500))
    memory, disk = (megabytes(peak(one)), megabytes(peak(ten))), megabytes(max(run.disk for run in ten))
    return [f"{count:,} {case.title}", timing(one), timing(ten), f"{ratio:.1f}×", *memory, disk, "; ".join(targets)]


def light_commands(runs: int) -> Iterator[list[str]]:
    with harness.scratch() as dataset:
        harness.measure(harness.build(_small(_BASE), dataset))
        for command, expected in {
            ("--help",): "build",
            ("build", "--help"): "--size",
            ("info", dataset): "train",
        }.items():
            times: list[Run] = [harness.measure([SHARDWRIGHT, *command]) for _ in range(max(5, runs))]
            harness.require(all(expected in run.stdout for run in times), f"{command[0]} did not print {expected}")
            shown = " ".join(part for part in command if isinstance(part, str))
            yield [f"`shardwright {shown}`", timing(times), target("under 0.5 s", median(times) < 0.5)]


if __name__ == "__main__":
    asked = harness.arguments(__doc__, [*CASES, "commands"])
    if names := [name for name in asked.rows if name in CASES]:
        header = [
            "Input at 10×",
            "Time, 1×",
            "Time, 10×",
            "Growth",
            "Memory, 1×",
            "Memory, 10×",
            "Disk, 10×",
            "Targets",
        ]
        harness.table("Scale", header, (growth(name, asked.shrink, asked.runs) for name in names))
    if "commands" in asked.rows:
        harness.table("Light commands", ["Command", "Time", "Target"], light_commands(asked.runs))
