"""Train a small CNN on built Fashion-MNIST, on every GPU of this machine, or else on two logical CPU devices.

shardwright build /usr/share/datasets/fashion-mnist fashion
python examples/train.py fashion
"""

import argparse

import keras
import tensorflow as tf

import shardwright

BATCH = 128


def devices() -> list[str]:
    if not tf.config.list_physical_devices("GPU"):
        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return [device.name for device in tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")]


def network(info: shardwright.Dataset) -> keras.Model:
    return keras.Sequential(
        [
            keras.Input(info.shape),
            keras.layers.Conv2D(16, 5, strides=2, padding="same", activation="relu"),
            keras.layers.Conv2D(32, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(128, activation="relu"),
            keras.layers.Dense(len(info.classes)),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", help="the OUTPUT of `shardwright build`")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    strategy = tf.distribute.MirroredStrategy(devices())
    keras.utils.set_random_seed(0)

    info = shardwright.Dataset.open(arguments.dataset)
    batch = BATCH - BATCH % strategy.num_replicas_in_sync
    steps = info.steps("train", batch, remainder="drop")
    common = {"batch_size": batch, "scale": "dataset"}
    train = strategy.distribute_datasets_from_function(
        lambda context: shardwright.load(
            info, "train", shuffle=True, epochs=None, remainder="drop", context=context, **common
        )
    )
    with strategy.scope():
        model = network(info)
        model.compile(
            keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(3e-3, arguments.epochs * steps)),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            metrics=["accuracy"],
        )
    model.fit(train, epochs=arguments.epochs, steps_per_epoch=steps, shuffle=False, verbose=2)

    model.evaluate(shardwright.load(info, "test", **common), verbose=0)
    print(f"Test accuracy on {strategy.num_replicas_in_sync} replicas: {model.get_metrics_result()['accuracy']:.4f}")


if __name__ == "__main__":
    main()
