"""Train a small CNN on built Fashion-MNIST with Keras 3, on whichever backend KERAS_BACKEND names.

shardwright build /usr/share/datasets/fashion-mnist fashion
KERAS_BACKEND=jax python examples/train_keras.py fashion
KERAS_BACKEND=torch python examples/train_keras.py fashion
"""

import argparse

import keras
import tensorflow as tf

import shardwright

BATCH = 128


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", help="the OUTPUT of `shardwright build`")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    if keras.backend.backend() != "tensorflow":
        tf.config.set_visible_devices([], "GPU")  # TensorFlow only reads, so the backend keeps the GPUs' memory
    keras.utils.set_random_seed(0)

    info = shardwright.Dataset.open(arguments.dataset)
    model = keras.Sequential(
        [
            keras.Input(info.shape),
            keras.layers.Conv2D(16, 5, strides=2, padding="same", activation="relu"),
            keras.layers.Conv2D(32, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(len(info.classes)),
        ]
    )
    model.compile(
        keras.optimizers.Adam(3e-3), keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"]
    )
    train = shardwright.load(info, "train", batch_size=BATCH, shuffle=True, epochs=None, remainder="drop")
    steps = info.steps("train", BATCH, remainder="drop")
    model.fit(train, epochs=arguments.epochs, steps_per_epoch=steps, shuffle=False, verbose=2)

    scores = model.evaluate(shardwright.load(info, "test", batch_size=BATCH), verbose=0, return_dict=True)
    print(f"Test accuracy on the {keras.backend.backend()} backend: {scores['accuracy']:.4f}")


if __name__ == "__main__":
    main()
