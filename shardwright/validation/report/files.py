"""The files that a build and `shardwright validate` both leave, by name."""

import json

from shardwright.format.manifest import REPORT
from shardwright.validation.report import page, protos
from shardwright.validation.report.model import Report
from shardwright.validation.statistics.describe import STATISTICS


def render(report: Report) -> dict[str, bytes]:
    return {
        REPORT: page.render(report).encode(),
        STATISTICS: json.dumps(report.statistics, ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode(),
        **protos.files(report),
    }
