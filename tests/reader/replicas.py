"""Run by test_training.py, since a process can set up its devices only once. Prints what the replicas saw as JSON."""

import json
import os
import sys

import tensorflow as tf

import shardwright


def custom_loop(strategy, path, **options):
    """For each step, the keys that this host saw, and the cluster's count of records from an all-reduce."""

    def dataset(context):
        return shardwright.load(path, version=1, context=context, as_dict=True, shuffle=True, epochs=2, **options)

    def replica(batch):
        keys = batch["key"][batch["key"] != ""]
        return keys, tf.distribute.get_replica_context().all_reduce("SUM", tf.cast(tf.size(keys), tf.float32))

    step, steps = tf.function(lambda batch: strategy.run(replica, (batch,))), []
    for batch in strategy.distribute_datasets_from_function(dataset):
        keys, counts = zip(*strategy.experimental_local_results(step(batch)), strict=True)
        steps.append([[int(key) for key in tf.concat(keys, 0).numpy()], int(counts[0])])
    return steps


def fit(strategy, path, distribute):
    """After each epoch, how often each label has reached the loss."""
    import keras

    info, totals = shardwright.Dataset.open(path), []

    class Tally(keras.metrics.Metric):
        def __init__(self):
            super().__init__()
            self.seen = self.add_variable([len(info.classes)], "zeros")

        def update_state(self, labels, predictions, sample_weight=None):
            self.seen.assign_add(tf.reduce_sum(labels, 0))

        def result(self):
            return tf.reduce_sum(self.seen)

    def dataset(context=None):
        return shardwright.load(info, batch_size=8, shuffle=True, epochs=None, one_hot=True, context=context)

    with strategy.scope():
        tally, layers = (
            Tally(),
            [keras.Input(info.shape), keras.layers.Flatten(), keras.layers.Dense(len(info.classes))],
        )
        model = keras.Sequential(layers)
        model.compile("sgd", "mse", metrics=[tally])
    note = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: totals.append(tally.seen.numpy().tolist()))
    train = strategy.distribute_datasets_from_function(dataset) if distribute else dataset()
    history = model.fit(train, epochs=2, steps_per_epoch=info.steps("train", 8), callbacks=[note], verbose=0).history
    return {"seen": totals, "loss": history["loss"]}


def main(path):
    (cpu,) = tf.config.list_physical_devices("CPU")
    if "TF_CONFIG" in os.environ:
        strategy, found = tf.distribute.MultiWorkerMirroredStrategy(), {}
    else:
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        found = {"fit": [fit(strategy, path, distribute) for distribute in (True, False)]}
    found["loops"] = [custom_loop(strategy, path, batch_size=8, remainder=remainder) for remainder in ("keep", "pad")]
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1])
