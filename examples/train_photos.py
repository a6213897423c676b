"""Train a small CNN on photos of any size, with a random resized crop, RandAugment, erasing, and MixUp or CutMix.

shardwright build photos out --encoding original --split train=0.8,test=0.2
python examples/train_photos.py out
"""

import argparse

import keras
import tensorflow as tf

import shardwright
from shardwright.augment import CenterCrop


def regularised(batches: tf.data.Dataset, seed: int) -> tf.data.Dataset:
    """Keras's layers, on batches of images in [0, 1] with one-hot labels.

    Their draws come from generators of their own, which `start_step` does not move on.
    """
    alone = [
        keras.layers.RandAugment(value_range=(0, 1), num_ops=2, factor=0.3, seed=seed),
        keras.layers.RandomErasing(factor=0.25, value_range=(0, 1), seed=seed + 1),
    ]
    mix_up, cut_mix = keras.layers.MixUp(alpha=0.2, seed=seed + 2), keras.layers.CutMix(seed=seed + 3)

    def apply(step: tf.Tensor, batch: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        images, labels = batch
        for layer in alone:
            images = layer(images, training=True)
        both = {"images": images, "labels": labels}
        mixed = tf.cond(step % 2 == 0, lambda: mix_up(both, training=True), lambda: cut_mix(both, training=True))
        return mixed["images"], mixed["labels"]

    return batches.enumerate().map(apply).prefetch(2)


def network(size: int, classes: int) -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((size, size, 3)),
            keras.layers.Rescaling(4, -2),
            *(keras.layers.Conv2D(filters, 3, strides=2, activation="relu") for filters in (16, 32, 64)),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(classes),
        ]
    )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", help="the OUTPUT of `shardwright build`, with the splits train and test")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch-size", type=int, default=32)
    arguments = parser.parse_args(argv)
    keras.utils.set_random_seed(0)

    info, size = shardwright.Dataset.open(arguments.dataset), arguments.size
    common = {"batch_size": arguments.batch_size, "one_hot": True}
    train = shardwright.load(info, shuffle=True, epochs=None, remainder="drop", size=size, augment="imagenet", **common)
    test = shardwright.load(info, "test", size=size * 8 // 7, augment=CenterCrop(size), **common)

    model = network(size, len(info.classes))
    model.compile(
        keras.optimizers.Adam(3e-3), keras.losses.CategoricalCrossentropy(from_logits=True), metrics=["accuracy"]
    )
    steps = info.steps("train", arguments.batch_size, remainder="drop")
    model.fit(regularised(train, seed=0), epochs=arguments.epochs, steps_per_epoch=steps, shuffle=False, verbose=2)
    print(f"Test accuracy: {model.evaluate(test, verbose=0, return_dict=True)['accuracy']:.4f}")


if __name__ == "__main__":
    main()
