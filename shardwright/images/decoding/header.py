"""What a file's header says about its image."""

from typing import NamedTuple


class Header(NamedTuple):
    format: str
    height: int  # as stored, before any EXIF orientation
    width: int
    bands: int  # samples a pixel, with alpha; a palette counts as its colours
    bits: int  # of a sample
    kind: str = "u"  # of a sample, as NumPy has it: "u" for unsigned, "i" for signed, "f" for floating point
    pages: int = 1  # or frames; previews and overviews do not count
