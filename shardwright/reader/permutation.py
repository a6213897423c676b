"""Seeded hashes and permutations that need no state and no table.

They use only operators, so the same code runs on Python integers, NumPy arrays and int64 tensors, and nothing
overflows 63 bits. Changing anything here changes the order in which every dataset is read.
"""

from typing import Any

import xxhash

Integers = Any  # int, or an int64 array or tensor

HASH_RANGE = 2**31
_MASK = HASH_RANGE - 1
_ROUNDS = (0x2545F491, 0x5851F42D, 0x14057B7F, 0x6C8E9CF5)


def root_key(seed: int, purpose: str) -> int:
    return xxhash.xxh3_64_intdigest(f"{seed}/{purpose}".encode()) & _MASK


def mix(key: Integers, number: Integers) -> Integers:
    """A hash in [0, HASH_RANGE), which can serve as a key in turn."""
    value = (((number & _MASK) * 0x61C88647) ^ key) & _MASK
    for multiplier in (0x7FEB352D, 0x046CA68B):
        value = ((value ^ (value // 65536)) * multiplier) & _MASK
    return value ^ (value // 65536)


def permute(index: Integers, size: Integers, side: Integers, key: Integers) -> Integers:
    """Where the key's permutation of range(size) takes `index`. `side` is in [1, size], at best near its square root.

    A Feistel network on the largest grid of `side` columns that fits: each round shifts every column by its own hash,
    and transposes. The few numbers beyond the grid sit a round out, and a rotation brings them in for the next.
    """
    rows = size // side
    cells = rows * side
    for constant in _ROUNDS:
        index = (index + key * constant // 65536) % size
        row, column = index // side, index % side
        moved = column * rows + (row + mix(key, column + constant)) % rows
        index = moved + (index // cells) * (index - moved)  # the quotient is 1 beyond the grid, else 0
    return index * (1 - key % 2 * 2) % size  # mirror for odd keys, since a one-column grid would only be rotated
