"""The looks of a stack of images, as a build takes them."""

from shardwright.images.measures.looks import LooksCollector


def looks_of(images):
    collector = LooksCollector()
    collector.add_all(images)
    return collector.column()
