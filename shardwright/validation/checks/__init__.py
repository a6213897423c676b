"""Every check is a function that yields UngradedAnomalies, and is listed here."""

from shardwright.validation.checks import (
    annotations,
    change,
    changes,
    content,
    decisions,
    discarded,
    dropped,
    held_out,
    shrink,
    unchecked,
)

CONTENT_CHECKS = (  # each takes a content.Evidence
    content.rejected,
    held_out.held_out,
    content.copies,
    dropped.dropped,
    content.classes,
    content.quality,
    content.cropped,
    discarded.discarded,
    annotations.faults,
    content.label_signal,
    content.unmatched_reviews,
    content.draft_warnings,
)
CHANGE_CHECKS = (  # each takes a change.Change, and runs only when something differs from a previous version
    decisions.lost_lines,
    decisions.lost_track,
    decisions.lost_options,
    decisions.rollback,
    shrink.shrink,
    changes.classes_gone,
    changes.label_change,
    changes.schema,
    changes.class_drift,
    changes.pixel_drift,
)

__all__ = ["CHANGE_CHECKS", "CONTENT_CHECKS", "change", "content", "shrink", "unchecked"]
