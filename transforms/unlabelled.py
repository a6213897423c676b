"""MarkUnlabelled: telling a split that nobody has annotated from images with nothing in them."""

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.stages.annotate import unlabelled
from shardwright.stages.annotate.annotator import Annotator
from shardwright.transforms.operations.exchange import Reduce
from shardwright.transforms.operations.maps import Amend, Apply


class MarkUnlabelled(beam.PTransform):
    """Parked, annotated partitions to the same, in which the rows of an unlabelled split have no `class_names`."""

    def __init__(self, annotator: Annotator) -> None:
        self._annotator = annotator

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        found = partitions | Apply(unlabelled.labelled_splits, output=frozenset, columns=unlabelled.EVIDENCE)
        labelled = found | Reduce(unlabelled.merge, merge=unlabelled.merge, output=frozenset)
        return partitions | Amend(unlabelled.mark, AsSingleton(labelled), self._annotator, columns=unlabelled.READ)
