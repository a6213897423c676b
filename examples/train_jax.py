"""Train a small network on built Fashion-MNIST with JAX, fed by Grain. TensorFlow is never imported.

shardwright build /usr/share/datasets/fashion-mnist fashion
python examples/train_jax.py fashion
"""

import argparse
import math
from typing import Any

import grain
import jax
import jax.numpy as jnp

import shardwright

BATCH, HIDDEN, RATE = 128, 128, 0.1

Layers = list[tuple[jax.Array, jax.Array]]


def to_pair(record: dict[str, Any]) -> tuple[Any, int]:
    return record["data"], record["label"]


def logits(layers: Layers, images: jax.Array) -> jax.Array:
    (first, first_bias), (second, second_bias) = layers
    return jax.nn.relu(images.reshape(len(images), -1) / 255 @ first + first_bias) @ second + second_bias


@jax.jit
def train_step(layers: Layers, images: jax.Array, labels: jax.Array) -> Layers:
    def loss(layers: Layers) -> jax.Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits(layers, images)), labels[:, None], 1).mean()

    return jax.tree.map(lambda value, gradient: value - RATE * gradient, layers, jax.grad(loss)(layers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", help="the OUTPUT of `shardwright build`")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    info = shardwright.Dataset.open(arguments.dataset)
    sizes = [(math.prod(info.shape), HIDDEN), (HIDDEN, len(info.classes))]
    initial = jax.nn.initializers.he_normal()
    layers = [(initial(jax.random.key(i), size), jnp.zeros(size[1])) for i, size in enumerate(sizes)]

    train = grain.MapDataset.source(info.records("train", to_pair)).shuffle(seed=0).repeat(arguments.epochs)
    for images, labels in train.batch(BATCH, drop_remainder=True):
        layers = train_step(layers, images, labels)

    test = grain.MapDataset.source(info.records("test", to_pair)).batch(BATCH)
    right = sum(int((logits(layers, images).argmax(1) == labels).sum()) for images, labels in test)
    print(f"Test accuracy with JAX: {right / info.counts['test']:.4f}")


if __name__ == "__main__":
    main()
