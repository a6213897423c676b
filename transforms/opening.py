"""Open: listing a large source of image files, reading its layout and joining its label tables, all on workers."""

import apache_beam as beam

from shardwright.stages import opening
from shardwright.transforms.tables.exchange import Reduce, redistribute
from shardwright.transforms.tables.maps import FlatMap


class Open(beam.PTransform):
    """Gives one `Opened`. Only ranges, folders and the names of staging files travel."""

    def __init__(self, opener: opening.Opener) -> None:
        self._opener = opener

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        folder, output = self._opener.source.folder, self._opener.build.output
        shares = root | beam.Impulse() | FlatMap(opening.whole, folder, output=object)
        for number in range(1, opening.ROUNDS + 1):
            if number > 1:
                shares = redistribute(shares, f"Deal {number}")
            last = number == opening.ROUNDS
            shares = shares | f"List {number}" >> FlatMap(opening.list_share, folder, output, last, output=object)
        return shares | Reduce(opening.open_listed, self._opener, output=opening.Opened)
