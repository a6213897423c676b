"""Statistics, schema and anomalies as tensorflow-metadata text protos, which TFDV loads.

They describe the three features of a record. What is known of the pixels is in the custom statistics of `data`.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2, statistics_pb2

from shardwright.format.manifest import Anomaly
from shardwright.labels.features import stored_types
from shardwright.labels.tasks import TASKS
from shardwright.validation.report.model import Report
from shardwright.validation.statistics.describe import Statistics

_ALL = "All Examples"  # the dataset that TFDV takes, where a list has several
_TOP_CLASSES = 100
_LABEL_BARS = 20
_TYPES = {"int64": "INT", "float32": "FLOAT", "string": "BYTES"}

# TFDV files each anomaly under a feature or under the dataset. A kind that is not named here goes under `data`.
_ABOUT = {
    "label": ("label_conflict", "imbalance", "missing_class", "label_signal", "label_range", "balance"),
    "key": ("repeated_key", "leak", "near_leak", "split"),
}
_OF_THE_DATASET = ("rejected", "dropped", "shrink", "layout", "corrupt", "count", "missing_feature")
# TFDV's own type of anomaly, for the kinds that have one.
_REASONS = {"shrink": "COMPARATOR_LOW_NUM_EXAMPLES", "missing_feature": "FEATURE_TYPE_LOW_FRACTION_PRESENT"}


def files(report: Report) -> dict[str, bytes]:
    schema = _schema(report)
    protos = {
        "statistics": _statistics(report.statistics, _label_names(report)),
        "schema": schema,
        "anomalies": _anomalies([anomaly for anomaly, _ in report.graded], schema),
    }
    return {f"{name}.pbtxt": text_format.MessageToString(p, as_utf8=False).encode() for name, p in protos.items()}


def _label_names(report: Report) -> dict[int, str]:
    """The classes that the feature `label` can hold."""
    return report.class_names if TASKS[report.record_format.task].one_class else {}


def _schema(report: Report) -> Any:
    schema, stored, statistics = schema_pb2.Schema(), report.record_format, report.statistics
    single = {"presence": {"min_fraction": 1, "min_count": 1}, "shape": {"dim": [{"size": 1}]}}
    features = (("data", "BYTES"), ("label", "INT"), ("key", "BYTES"))
    data, label, _ = (schema.feature.add(name=name, type=kind, **single) for name, kind in features)
    if stored.encoding in ("jpeg", "png", "original"):
        data.image_domain.SetInParent()
    data.annotation.comment.append(f"encoding={stored.encoding} dtype={stored.dtype} shape={list(stored.shape)}")
    labels = list(_label_names(report))
    unlabelled = statistics.get("all", {}).get("unlabelled")
    label.int_domain.min = min([*labels, -1] if unlabelled or not labels else labels)
    label.int_domain.max = max(labels, default=-1)
    for name, kind in stored.features.items():
        schema.feature.add(name=name, type=_TYPES[kind], value_count={"min": 1, "max": 1})
    for name, kind in stored_types(stored.annotations).items():
        schema.feature.add(name=name, type=_TYPES[kind], presence={"min_fraction": 1})
    return schema


def _statistics(statistics: Statistics, names: dict[int, str]) -> Any:
    datasets = statistics_pb2.DatasetFeatureStatisticsList()
    by_split = {name: np.array(counts, np.int64) for name, counts in statistics["classes"]["records"].items()}
    if "all" not in statistics:
        datasets.datasets.add(name=_ALL)
        return datasets
    for name, section in {_ALL: statistics["all"], **statistics["splits"]}.items():
        dataset = datasets.datasets.add(name=name, num_examples=section["records"])
        data, label, key = (_feature(dataset, name, section) for name in ("data", "label", "key"))
        if sizes := section["measures"].get("payload_bytes"):
            stats = data.bytes_stats
            stats.min_num_bytes, stats.avg_num_bytes, stats.max_num_bytes = sizes["min"], sizes["mean"], sizes["max"]
        _image_statistics(data.custom_stats, section)
        counts = sum(by_split.values()) if name == _ALL else by_split[name]
        _label(label, names, np.asarray(counts)[: len(names)], section["unlabelled"])
        key.bytes_stats.unique = section.get("distinct_keys", section["records"])
    return datasets


def _feature(dataset: Any, name: str, section: Statistics) -> Any:
    feature = dataset.features.add(path={"step": [name]}, type="INT" if name == "label" else "BYTES")
    common = (feature.num_stats if name == "label" else feature.bytes_stats).common_stats
    common.num_missing = section.get("missing", {}).get(name, 0)
    common.num_non_missing = common.tot_num_values = section["records"] - common.num_missing
    common.min_num_values = common.max_num_values = common.avg_num_values = min(1, common.num_non_missing)
    return feature


def _histogram(edges: Sequence[float], counts: Sequence[float]) -> dict[str, Any]:
    bars = zip(edges, edges[1:], counts, strict=False)
    return {"buckets": [{"low_value": low, "high_value": high, "sample_count": n} for low, high, n in bars]}


def _ranks(counts: Sequence[tuple[str, int]]) -> dict[str, Any]:
    ranked = enumerate(counts)
    return {"buckets": [{"low_rank": i, "high_rank": i, "label": name, "sample_count": n} for i, (name, n) in ranked]}


def _image_statistics(custom: Any, section: Statistics) -> None:
    measures = section["measures"]
    for name, values in measures.items():
        custom.add(name=name, histogram=_histogram(values["edges"], values["counts"]))
    for name in ("formats", "modes"):
        if name in section:
            custom.add(name=f"source_{name}", rank_histogram=_ranks(list(section[name].items())))
    for name in ("mean", "std"):
        for channel, value in enumerate(section.get(f"channel_{name}", ())):
            custom.add(name=f"channel_{channel}_{name}", num=value)


def _label(feature: Any, names: dict[int, str], counts: np.ndarray, unlabelled: int) -> None:
    commonest = Counter(dict(zip(names, counts.tolist(), strict=True))).most_common(_TOP_CLASSES)
    feature.custom_stats.add(name="classes", rank_histogram=_ranks([(names[i], n) for i, n in commonest if n]))
    values, weights = np.array([-1, *names], np.float64), np.r_[unlabelled, counts]
    order = np.argsort(values, kind="stable")
    values, weights = (array[order][weights[order] > 0] for array in (values, weights))
    if len(values):
        stats = feature.num_stats
        stats.min, stats.max, stats.mean = values[0], values[-1], np.average(values, weights=weights)
        stats.std_dev = np.sqrt(np.average((values - stats.mean) ** 2, weights=weights))
        stats.median = values[np.searchsorted(np.cumsum(weights), weights.sum() / 2)]
        stats.num_zeros = int(weights[values == 0].sum())
        edges = np.linspace(stats.min, stats.max, min(_LABEL_BARS, len(values)) + 1)
        stats.histograms.add(**_histogram(edges.tolist(), np.histogram(values, edges, weights=weights)[0].tolist()))


def _anomalies(anomalies: Sequence[Anomaly], schema: Any) -> Any:
    found = anomalies_pb2.Anomalies(baseline=schema, anomaly_name_format="SERIALIZED_PATH")
    for anomaly in anomalies:
        if anomaly.kind in _OF_THE_DATASET:
            info = found.dataset_anomaly_info
        else:
            feature = next((name for name, kinds in _ABOUT.items() if anomaly.kind in kinds), "data")
            info = found.anomaly_info[feature]
            info.path.step[:] = [feature]
        reason = _REASONS.get(anomaly.kind, "CUSTOM_VALIDATION")
        info.reason.add(type=reason, short_description=anomaly.kind, description=anomaly.message)
        info.severity = max(info.severity, info.Severity.Value(anomaly.severity.upper()))
        info.short_description = ", ".join(dict.fromkeys(reason.short_description for reason in info.reason))
        info.description = " ".join(reason.description for reason in info.reason)
    return found
