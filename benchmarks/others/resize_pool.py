"""SOURCE OUTPUT SIDE: the fastest library calls that decode, resize and encode as Shardwright does."""

import sys
from pathlib import Path

import numpy as np
import simplejpeg
import work
from cykooz_resizer import CropBox, FilterType, ImageData, PixelType, ResizeAlg, ResizeOptions, Resizer

source, output, side = *sys.argv[1:3], int(sys.argv[3])
resizer, resized = Resizer(), ImageData(side, side, PixelType.U8x3)
BICUBIC = ResizeAlg.convolution(FilterType.catmull_rom)


def resize(pixels: np.ndarray) -> np.ndarray:
    height, width, _ = pixels.shape
    least = min(height, width)
    options = ResizeOptions(BICUBIC, crop_box=CropBox((width - least) / 2, (height - least) / 2, least, least))
    resizer.resize(ImageData(width, height, PixelType.U8x3, pixels.tobytes()), resized, options)
    return np.frombuffer(resized.get_buffer(), np.uint8).reshape(side, side, 3)


def encoded(pixels: np.ndarray) -> bytes:
    return simplejpeg.encode_jpeg(pixels, 95, colorsubsampling="420", fastdct=False)


def converted(path: str) -> bytes:
    return encoded(resize(simplejpeg.decode_jpeg(Path(path).read_bytes(), strict=False)))


if __name__ == "__main__":
    work.in_pool(converted, source, output)
