"""Comparing images across partitions, for the plan and for validation. Only narrow columns are exchanged."""

import apache_beam as beam

from shardwright.planning import near_copies, near_sets
from shardwright.transforms.tables.exchange import Join, Summarise, by_column, by_hash
from shardwright.transforms.tables.maps import Map, PCollections
from shardwright.validation.statistics import copies


class FindNearCopies(beam.PTransform):
    """Tables from `near_copies.searchable` to tables from `near_sets.second_step`."""

    def expand(self, images: beam.PCollection) -> beam.PCollection:
        by_image = [by_hash(near_sets.image_hash)]
        pairs = (images | Map(near_copies.to_buckets),) | "Pairs" >> Join([by_column("destination")], near_copies.pairs)
        told = (pairs,) | "First step" >> Join(by_image, near_sets.first_step)
        return (told,) | "Second step" >> Join(by_image, near_sets.second_step)


class CompareCopies(beam.PTransform):
    """(partitions from `copies.with_members`, near copies) to the members that have findings, with each set whole."""

    def __init__(self, drop: tuple[str, ...] = ()) -> None:
        self._drop = drop

    def expand(self, inputs: PCollections) -> beam.PCollection:
        partitions, near = inputs
        members, by_set = partitions | Summarise(copies.members), by_hash(copies.set_hash)
        routes = [by_set, by_hash(near_sets.image_hash)]
        found = (members, near) | "Identical" >> Join(routes, copies.compare_identical, self._drop)
        return (found,) | "Near" >> Join([by_set], copies.compare_near)
