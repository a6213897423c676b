"""SOURCE OUTPUT SIDE [draft]: no dataset, only Pillow's decoding, resizing and encoding."""

import functools
import sys

import work

if __name__ == "__main__":
    source, output, side, *draft = sys.argv[1:]
    work.in_pool(functools.partial(work.resized, side=int(side), draft=bool(draft)), source, output)
