"""Correct: --relabel and --exclude-from follow their images' content."""

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.planning.draft import Corrected
from shardwright.stages import correct
from shardwright.stages.correct import Corrections
from shardwright.stages.select import Selection
from shardwright.transforms.tables.exchange import Reduce
from shardwright.transforms.tables.maps import Amend, Map, PCollections


class Correct(beam.PTransform):
    """Parked partitions of `rows.ROW` to (the same, one `Corrected`). What `Open` gave replaces the selection."""

    def __init__(self, given: Corrections | None, selection: Selection, opened: beam.PCollection | None = None) -> None:
        self._given, self._selection, self._opened = given, selection, opened

    def expand(self, partitions: beam.PCollection) -> PCollections:
        if self._given is None:
            return partitions, partitions.pipeline | beam.Impulse() | Map(lambda _: Corrected(), output=Corrected)
        late = self._opened and AsSingleton(
            self._opened | "Selection" >> Map(lambda it: it.selection, output=Selection)
        )
        sightings = partitions | Map(correct.sight, self._given, columns=correct.SIGHTED, output=correct.Sightings)
        corrected = sightings | Reduce(correct.decide, self._given, merge=correct.merge, output=Corrected)
        known = AsSingleton(corrected), late or self._selection
        return partitions | Amend(correct.apply, *known, columns=correct.AMENDED), corrected
