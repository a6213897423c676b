"""Thumbnails of whole images for the report's anomalies, since the crop may hide what is wrong with them."""

import contextlib

import pyarrow as pa

from shardwright.format import rows
from shardwright.images.preparing.process import Unreadable, prepare
from shardwright.sources.base import Unread
from shardwright.stages.prepare import fetching
from shardwright.stages.prepare.staging import Preparer
from shardwright.validation.statistics.summary import ImageRow

_SIDE = 160  # twice a thumbnail's


def thumbnails(preparer: Preparer, images: set[ImageRow]) -> dict[ImageRow, bytes]:
    """Of those that lost a part to the crop and are files of their own: finding one in an archive can take long.

    After a --transform there are none, because the source may show what the transform is there to hide.
    """
    from shardwright.validation.statistics.pixels import thumbnail

    source, options = preparer.source, preparer.options
    if source is None or options.size is None or options.fit != "crop" or options.transform:
        return {}
    wanted = {}
    for image in images:
        height, width = image.source_height, image.source_width
        if height and width and image.at is None and height * image.width != width * image.height:
            wanted[image.key] = image, tuple(max(1, side * _SIDE // max(height, width)) for side in (height, width))
    if not wanted:
        return {}
    references = pa.Table.from_pylist([image._asdict() for image, _ in wanted.values()], rows.ROW)
    references, contents = fetching.read(references, source)
    found = {}
    for key, content in zip(references["key"].to_pylist(), contents, strict=True):
        image, size = wanted[key]
        if not isinstance(content, Unread):  # it has changed since the scan: the report shows the stored image
            with contextlib.suppress(Unreadable):
                whole = options.model_copy(update={"size": size, "fit": "stretch", "encoding": "raw"})
                found[image] = thumbnail(prepare(content, whole).pixels)
    return found
