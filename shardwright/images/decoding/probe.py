"""An image's size, depth, bands and pages, without decoding its pixels."""

import io

from shardwright.images.decoding import kinds, npy, switches
from shardwright.images.decoding.raster import Header
from shardwright.images.reject import Unreadable
from shardwright.options.base import MAX_COUNT


def probe(content: bytes) -> Header:
    """`content` is the whole file, since a TIFF may end with its header.

    Raises Unreadable, or ShardwrightError where the format's extra is not installed.
    """
    if content.startswith(npy.MAGIC):
        layout = npy.read_layout(content)
        height, width, bands = layout.shape
        return Header("NPY", height, width, bands, 8 * layout.dtype.itemsize, layout.dtype.kind.replace("b", "u"))
    format = kinds.format_of(content)
    reader = kinds.reader(format)
    plugin = None if reader else kinds.plugin(format)
    try:
        with switches.for_decoding(MAX_COUNT):
            if plugin is None:
                return Header(*reader.read_header(content))
            image = plugin(io.BytesIO(content))
            bands = 3 + image.has_transparency_data if image.mode == "P" else len(image.getbands())
            bits = content[kinds.PNG_BITS] if format == "PNG" else 16 if image.mode.startswith("I") else 8
            return Header(format, image.height, image.width, bands, bits, pages=getattr(image, "n_frames", 1))
    except Unreadable:
        raise
    except Exception as error:  # The bytes are in memory, so this is no I/O error; plug-ins raise every type there is.
        raise Unreadable(f"damaged: {format}: its header is invalid") from error
