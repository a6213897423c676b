"""`ends`, a toy kind: the left and the right end of each object, as y and x in shares of the stored image."""

import numpy as np
from PIL import ImageDraw

from shardwright.format import tfds
from shardwright.labels.kind import Kind


class EndsKind(Kind):
    stored_as = "float32"
    of_objects = True
    spatial = True

    def place(self, placing):
        height, width = placing.extent
        ends = [end for item in placing.objects for end in item.source.extra[self.name]]
        return np.float32([placing.geometry.move_point(y / height, x / width) for y, x in ends]).reshape(-1, 2, 2)

    def decode(self, lists, size):
        return np.float32(lists[self.name]).reshape(-1, 2, 2)

    def is_sound(self, value, size):
        return bool(((value >= 0) & (value <= 1)).all())

    def mark(self, size):
        return [0.0] * 4

    def draw(self, image, value, legend):
        for y, x in value.reshape(-1, 2) * (image.height, image.width):
            ImageDraw.Draw(image).circle((x, y), 3, self.feature.model_extra["colour"])
        return image

    def describe_to_tfds(self, manifest):
        return tfds.sequence(tfds.tensor("float32", [2, 2]))


KIND = EndsKind
