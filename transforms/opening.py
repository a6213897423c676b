"""Open: listing a large source, recognising it and matching its labels, all on workers."""

import apache_beam as beam

from shardwright.stages.scan import opening
from shardwright.transforms.operations.exchange import Reduce, redistribute
from shardwright.transforms.operations.maps import Generate


class Open(beam.PTransform):
    """Gives one `Opened`. Only ranges, folders and the names of staging files travel."""

    def __init__(self, opener: opening.Opener) -> None:
        self._opener = opener

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        folder, output = self._opener.source.folder, self._opener.build.output
        shares = root | beam.Impulse() | Generate(opening.whole, folder, output=object)
        for number in range(1, opening.ROUNDS + 1):
            if number > 1:
                shares = redistribute(shares, f"Deal {number}")
            last = number == opening.ROUNDS
            shares = shares | f"List {number}" >> Generate(opening.list_share, folder, output, last, output=object)
        return shares | Reduce(opening.open_listed, self._opener, output=opening.Opened)
