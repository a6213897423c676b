"""Which row of a table is its header."""

from collections.abc import Iterable, Sequence

from shardwright.sources.files import names
from shardwright.sources.tables.columns import (
    FILE_COLUMNS,
    GROUP_COLUMNS,
    ID_COLUMNS,
    LABEL_COLUMNS,
    SPLIT_COLUMNS,
    plain,
)
from shardwright.sources.tables.json_tables import IsFile

Row = tuple[int, list[str]]  # a line's number, and its cells

_USUAL = {*FILE_COLUMNS, *ID_COLUMNS, *SPLIT_COLUMNS, *LABEL_COLUMNS, *GROUP_COLUMNS}


def find_header(rows: Sequence[Row], is_file: IsFile, named: Iterable[str] = ()) -> int | None:
    """The row above the data with most of the usual or `named` titles, or else the last that is unlike data."""
    titles = _USUAL | {plain(name) for name in named if name and not name.isdecimal()}
    known = [sum(plain(cell) in titles for cell in cells) for _, cells in rows]
    above: list[int] = []
    for at, (_, cells) in enumerate(rows):
        spelt_out = any(map(names.named_as_image, cells))
        names_a_file = spelt_out or any(map(is_file, cells))
        later = {pair for _, other in rows[at + 1 :] for pair in enumerate(other) if pair[1]}
        like_data = names_a_file or any(cell.isdecimal() for cell in cells) or later & set(enumerate(cells))
        if (known[at] >= 2 and not spelt_out) or (known[at] and not like_data):
            above.append(at)
        elif len(cells) > 1 and names_a_file:
            # The data starts here, unless this is a title that mentions a file.
            fits = above and (known[above[-1]] or len(cells) >= len(rows[above[-1]][1]))
            if fits or (not above and max(known[at + 1 : at + 8], default=0) < 2):
                break
        elif len(cells) > 1 and not like_data and not any(known[row] for row in above):
            above.append(at)
    if not above:
        return None
    best = max(known[at] for at in above)
    tied = [at for at in above if known[at] == best]
    return tied[0] if best >= 2 else tied[-1]
