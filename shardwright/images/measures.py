"""The scalars that validation needs from each picture."""

from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

MEASURES: list[pa.Field] = []


def measure(pictures: NDArray[Any]) -> dict[str, Any]:
    """A column for each of MEASURES, from prepared pictures of one shape: N×H×W×C, of any numeric dtype."""
    return {}
