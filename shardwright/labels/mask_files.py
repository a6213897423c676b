"""A mask as the gray PNG that a record holds."""

import numpy as np
from numpy.typing import NDArray

from shardwright.images.payload import decode_payload, encode_png


def encode_mask(mask: NDArray[np.uint8]) -> bytes:
    return encode_png(mask[..., None])


def decode_mask(png: bytes) -> NDArray[np.uint8]:
    return decode_payload(png, "png", (0, 0, 1), "uint8")[..., 0]
