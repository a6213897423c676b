"""Every check is a function that yields UngradedAnomalies, and is listed here."""

from shardwright.validation.checks import annotations, changes, content, discarded, unchecked

CONTENT_CHECKS = (  # each takes a content.Evidence
    content.rejected,
    content.copies,
    content.classes,
    content.quality,
    content.cropped,
    discarded.discarded,
    annotations.faults,
    content.label_signal,
    content.unmatched_reviews,
    content.draft_warnings,
)
# Each takes a changes.Change, and runs only when there is a previous version.
CHANGE_CHECKS = (changes.shrink, changes.classes_gone, changes.schema, changes.class_drift, changes.pixel_drift)

__all__ = ["CHANGE_CHECKS", "CONTENT_CHECKS", "changes", "content", "unchecked"]
