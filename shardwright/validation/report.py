"""report.html: one page with no script and no link to anything outside it, whose size has a bound."""

import base64
import functools
import importlib.resources
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np

from shardwright.format.splits import TRAIN
from shardwright.validation.finding import counted
from shardwright.validation.outputs import Contents, Graded
from shardwright.validation.statistics import Statistics
from shardwright.validation.summary import Picture

_CLASS_ROWS = 100  # beyond this, the largest and the smallest classes
_TITLES = {"aspect_ratio": "source width ÷ height", "payload_bytes": "stored bytes"}


def _number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 or value == 0 else f"{value:.3g}"


def _bars(counts: Sequence[float]) -> str:
    """An SVG path in a box of len(counts) × 100. No count above zero is drawn flat."""
    heights = (max(2, round(100 * count / max(counts))) if count else 0 for count in counts)
    return "".join(f"M{x}.05 100v-{height}h.9v{height}z" for x, height in enumerate(heights) if height)


def _line(shares: Sequence[float], top: float) -> str:
    return "M0 100" + "".join(f"V{100 - 98 * share / top:.0f}h1" for share in shares)


def _class_table(statistics: Statistics) -> dict[str, Any]:
    classes = statistics["classes"]
    names, records = classes["names"], classes["records"]
    before = classes.get("before", records)
    splits = list(records)
    lead = TRAIN if TRAIN in records else next(iter(records), "")
    sizes = sum((np.array(counts, np.int64) for counts in before.values()), np.zeros(len(names), np.int64))
    shown: list[int] = list(range(len(names)))
    histogram = None
    if len(names) > _CLASS_ROWS:
        order = np.argsort(-sizes, kind="stable").tolist()
        shown = order[: _CLASS_ROWS // 4] + order[-_CLASS_ROWS // 4 :]
        counts, _ = np.histogram(sizes, min(24, int(np.ptp(sizes)) + 1))
        histogram = {"counts": counts.tolist(), "edges": [sizes.min(), sizes.max()], "median": np.median(sizes)}
    lead_before, lead_after = before.get(lead, sizes), records.get(lead, sizes)
    rows = [
        {
            "label": classes["labels"][i] if "labels" in classes else i,
            "name": names[i],
            "before": int(lead_before[i]),
            "after": int(lead_after[i]),
            "others": [records[split][i] for split in splits if split != lead],
        }
        for i in shown
    ]
    return {
        "rows": rows,
        "hidden": len(names) - len(rows),
        "histogram": histogram,
        "lead": lead,
        "others": [split for split in splits if split != lead],
        "balanced": list(lead_before) != list(lead_after),
        "top": max([1, *(row[count] for row in rows for count in ("before", "after"))]),
    }


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, optimized=False)
    environment.filters |= {"number": _number, "bars": _bars, "line": _line, "counted": counted}
    files = importlib.resources.files(__package__)
    page, style = ((files / name).read_text("utf-8") for name in ("report.html.jinja", "report.css"))
    return environment.from_string(page, {"style": style})


def render(
    name: str,
    contents: Contents,
    statistics: Statistics,
    graded: Graded,
    grid: Mapping[str, list[Picture]],
    thumbnails: Mapping[Picture, bytes],
    rejects: Sequence[Picture] | None,
) -> str:
    classes = statistics["classes"]
    names = dict(zip(classes.get("labels", range(len(classes["names"]))), classes["names"], strict=True))
    return _template().render(
        name=name,
        contents=contents,
        statistics=statistics,
        graded=graded,
        errors=sum(anomaly.severity == "error" for anomaly, _ in graded),
        table=_class_table(statistics),
        names=names,
        grid=grid,
        thumbnails={picture: base64.b64encode(jpeg).decode() for picture, jpeg in thumbnails.items()},
        rejects=rejects,
        titles=_TITLES,
    )
