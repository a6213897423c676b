"""Train a small U-Net on any dataset of masks, and compare it with always guessing the commonest class.

shardwright build scenes out --format masks --size 128 --split train=0.8,test=0.2
python examples/train_masks.py out
"""

import argparse

import keras
import numpy as np

import shardwright
from shardwright.augment import Flip, ResizedCrop

VOID = 255  # a pixel of no class, as in the borders that padding adds


def network(size: int, channels: int, classes: int) -> keras.Model:
    def block(values: keras.KerasTensor, filters: int, strides: int = 1) -> keras.KerasTensor:
        values = keras.layers.Conv2D(filters, 3, strides, "same", use_bias=False)(values)
        return keras.layers.ReLU()(keras.layers.BatchNormalization(momentum=0.9)(values))

    images = keras.Input((size, size, channels))
    levels = [block(images, 8)]
    for filters in (16, 32, 64):
        levels.append(block(levels[-1], filters, strides=2))
    values = levels.pop()
    for finer in reversed(levels):
        values = block(keras.layers.Concatenate()([keras.layers.UpSampling2D()(values), finer]), finer.shape[-1])
    return keras.Model(images, keras.layers.Conv2D(classes, 1)(values))


def scores(confusion: np.ndarray) -> str:
    """From pixels by true and by predicted class. Classes that are neither do not count."""
    right = np.diag(confusion)
    either = confusion.sum(0) + confusion.sum(1) - right
    return (
        f"accuracy {right.sum() / confusion.sum():.3f}, mean IoU {np.mean(right[either > 0] / either[either > 0]):.3f}"
    )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", help="the OUTPUT of `shardwright build`")
    parser.add_argument("--split", default="test", help="the one to evaluate on")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--size", type=int, default=96, help="a multiple of 8")
    parser.add_argument("--batch-size", type=int, default=8)
    arguments = parser.parse_args(argv)
    keras.utils.set_random_seed(0)

    info, size = shardwright.Dataset.open(arguments.dataset), arguments.size
    if info.task != "masks" or size % 8:
        parser.error(f"it takes masks and a --size that 8 divides, and was given {info.task} and {size}")
    common = {"batch_size": arguments.batch_size, "size": size, "scale": "image"}  # which evens out the lighting
    steps = [ResizedCrop(size, area=(0.6, 1)), Flip()]
    train = shardwright.load(info, shuffle=True, epochs=None, augment=steps, **common)
    held_out = shardwright.load(info, arguments.split, **common)

    classes = len(info.classes)
    model = network(size, train.element_spec[0].shape[-1], classes)
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(1e-2, arguments.steps))
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=VOID))
    model.fit(train, steps_per_epoch=arguments.steps, shuffle=False, verbose=2)

    confusion = np.zeros((classes, classes), np.int64)
    for images, masks in held_out.as_numpy_iterator():
        truth, predicted = masks[..., 0], model.predict_on_batch(images).argmax(-1)
        np.add.at(confusion, (truth[truth != VOID], predicted[truth != VOID]), 1)
    commonest = confusion.sum(1).argmax()  # in the held-out split itself, so that no constant is more accurate
    print(f"Always {info.classes[commonest]!r}: {scores(np.outer(confusion.sum(1), np.arange(classes) == commonest))}")
    print(f"The model: {scores(confusion)}")


if __name__ == "__main__":
    main()
