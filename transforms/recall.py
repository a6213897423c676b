"""Recall: knowing the images of earlier versions by their content, their pixels and their looks."""

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.planning.recall import candidates, claims, decision
from shardwright.stages.plan import recall
from shardwright.stages.run.previous import Previous
from shardwright.transforms.operations.exchange import Join, JoinBack, Reduce
from shardwright.transforms.operations.maps import Apply, Generate, PCollections
from shardwright.transforms.operations.parking import Parked
from shardwright.transforms.operations.routing import by_column, by_hash

_SEEKING = ("fate", "previous_split", "used_in")  # the columns that tell a seeker


class Recall(beam.PTransform):
    """(partitions, the memory) to partitions with their final `previous_split`, and the columns of `rows.HELD`."""

    def __init__(self, previous: Previous) -> None:
        self._previous = previous

    def expand(self, inputs: PCollections) -> beam.PCollection:
        partitions, (memory, count) = inputs
        previous = self._previous
        seekers = partitions | Apply(recall.count_seekers, previous, columns=_SEEKING, output=object)
        stored = memory | Apply(recall.count_stored, columns=("looks", "source_format"), output=object)
        needs = (seekers, stored) | "Needs" >> beam.Flatten()
        known = AsSingleton(needs | Reduce(recall.merge, merge=recall.merge, output=object)), AsSingleton(count)
        # Beam's in-process engine starts a Join only when all readers of its senders' inputs have run. Write reads the
        # memory too, and waits for the verdict, so the names of its tables are copied for this reader.
        memory = memory | "Copy names" >> beam.Map(lambda parked: parked).with_output_types(Parked)
        present = partitions | Generate(recall.present_tokens, *known, previous, columns=recall.COLUMNS)
        remembered = memory | Generate(recall.remembered_tokens, *known)
        sent = (present, remembered) | "Tokens" >> beam.Flatten()
        found = (sent,) | "Candidates" >> Join([by_column("destination")], candidates.find)
        found = (found,) | "Claims" >> Join([by_hash(claims.image_hash)], claims.judge, previous.number)
        return (partitions, found) | JoinBack(decision.decide, previous.past.newest, columns=candidates.COLUMNS)
