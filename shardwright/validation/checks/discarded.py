"""The check that says what decoding left out of the images, and which options keep it."""

from collections.abc import Iterator, Mapping
from typing import Any

from shardwright.images.decoding.losses import Loss
from shardwright.validation.checks.content import Observations
from shardwright.validation.checks.ungraded import UngradedAnomaly
from shardwright.validation.statistics.summary import EXAMPLES
from shardwright.validation.wording import counted

_WORDS = {
    Loss.DEPTH: "more than 8 bits of depth, cut to 8",
    Loss.WINDOW: "values outside the DICOM window, shown as black or white",
    Loss.BANDS: "bands besides the colours, which are dropped",
    Loss.PAGES: "several pages, of which the first is kept",
    Loss.ALPHA_BAND: "alpha that is translucent all over, blended with the background though it may be a band of data",
    Loss.ALPHA: "transparency, filled with --background",
    Loss.FRAMES: "further frames, which no option keeps (save each as a file)",
}


def discarded(observed: Observations) -> Iterator[UngradedAnomaly]:
    summary, manifest = observed.summary, observed.draft.manifest
    recipe, images = manifest.recipe, summary.counts["written"]
    counts = {loss: count for loss in _WORDS if (count := summary.counts["discarded", loss.value])}
    if recipe.get("dtype") == "uint8":  # asked for in so many words
        counts.pop(Loss.DEPTH, None)
    # A viewer fills the background of a cut-out too, and alpha can be a channel only if all images have it.
    chosen = recipe.get("color") or tuple(recipe.get("background", ())) != (255, 255, 255)
    if chosen or 2 * (counts.get(Loss.ALPHA, 0) + counts.get(Loss.ALPHA_BAND, 0)) <= images:
        counts.pop(Loss.ALPHA, None)
    if not counts:
        return
    found = "; ".join(f"{counted(count, 'image has', 'images have')} {_WORDS[loss]}" for loss, count in counts.items())
    advice = ""
    if keepable := set(counts) - {Loss.FRAMES}:
        advice = f" To keep that, build again with {_flags(keepable, recipe, manifest.shape)}."
        if Loss.DEPTH in keepable and len(keepable) > 1 and recipe.get("color") != "native":
            advice += " --dtype uint16 keeps the depth alone."
    examples = {image: [image] for loss in counts for (image,) in summary.examples(("discarded", loss.value))}
    yield UngradedAnomaly("discarded", f"{found}.{advice}", max(counts.values()), [*examples.values()][:EXAMPLES])


def _flags(losses: set[Loss], recipe: Mapping[str, Any], shape: tuple[int | None, ...]) -> str:
    """The flag that keeps what was lost, with whatever else of the recipe must change for it to work."""
    encoding = recipe.get("encoding")
    if losses == {Loss.DEPTH}:
        jpeg = encoding == "jpeg" or (not encoding and recipe.get("fit") == "shorter")
        flags = ["--dtype uint16", "--encoding png"] if jpeg else ["--dtype uint16"]
    else:
        flags = ["--color native"]
        if losses <= {Loss.DEPTH, Loss.ALPHA, Loss.ALPHA_BAND} and None in shape[:2]:
            flags.append("--encoding png")
        else:
            if encoding not in (None, "raw"):
                flags.append("--encoding raw")
            if None in shape[:2]:  # raw records need one size
                flags.append("--fit crop" if recipe.get("size") else "--size 256")
        if recipe.get("fit") == "pad" and any(recipe["background"]):
            flags.append("--background 0")
    lossless = losses != {Loss.DEPTH} or "--encoding png" in flags
    if lossless and recipe.get("quality", 95) != 95:
        flags.append("and without --quality")
    return " ".join(flags)
