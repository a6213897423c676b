"""The train images of a partition that an earlier version held out."""

import pyarrow as pa
import pyarrow.compute as pc

from shardwright.format import rows
from shardwright.format.splits import TRAIN


def in_train(examined: pa.Table) -> pa.Table:
    """Those rows, each with its `detail`. One that balancing leaves out counts, and --reviewed excuses none."""
    if "held_as" not in examined.column_names:
        return examined[:0]
    trained_on = rows.array(examined["compared"]) & rows.mask(pc.equal(examined["split"], TRAIN))
    found = examined.filter(trained_on & rows.mask(examined["held_as"].is_valid()))
    version = found["held_in"].cast(pa.string())
    return rows.put(
        found, detail=pc.binary_join_element_wise("was in ", found["held_split"], " in version ", version, "")
    )
