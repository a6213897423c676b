"""How many records each train class gets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.manifest import Anomaly
from shardwright.options.plan import BalanceOptions

MANY_REPEATS = 5


def targets(pictures: NDArray[Any], options: BalanceOptions) -> NDArray[np.int64]:
    """Records by class, from pictures by class. An empty class stays empty."""
    present = pictures[pictures > 0]
    if options.balance == "none" or not len(present):
        wanted = pictures
    elif options.balance == "undersample":
        wanted = present.min()
    elif options.balance == "oversample":
        wanted = present.max()
    else:
        wanted = np.array(options.balance)
    if options.max_per_class is not None:
        wanted = np.minimum(wanted, options.max_per_class)
    return np.where(pictures > 0, wanted, 0).astype(np.int64)


def copies(rank: NDArray[Any], pictures: NDArray[Any], records: NDArray[Any]) -> NDArray[np.int64]:
    """How often a class's picture of this rank is written: the records are dealt round the pictures in turn."""
    dealt: NDArray[np.int64] = records // pictures + (rank < records % pictures)
    return dealt


def warnings(pictures: NDArray[Any], records: NDArray[Any], names: list[str]) -> list[Anomaly]:
    found = []
    dropped, total = int(np.maximum(pictures - records, 0).sum()), int(pictures.sum())
    if 2 * dropped > total:
        message = (
            f"Balancing discards {dropped:,} of {total:,} train pictures ({dropped / total:.0%}). To keep more, try "
            "--balance oversample, --balance N, --min-per-class, or class weights."
        )
        found.append(Anomaly(kind="balance", severity="warning", message=message, count=dropped))
    repeats = records / np.maximum(pictures, 1)
    if many := int((repeats > MANY_REPEATS).sum()):
        worst = int(repeats.argmax())
        message = (
            f"Balancing repeats the {pictures[worst]:,} train pictures of {names[worst]!r} {repeats[worst]:,.0f} "
            "times, which invites overfitting. Try a lower --balance N, --min-per-class, or class weights."
        )
        found.append(Anomaly(kind="balance", severity="warning", message=message, count=many))
    return found
