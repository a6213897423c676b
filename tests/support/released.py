"""Turning a dataset of today into one as an earlier Shardwright wrote it."""

import json
import shutil

import pyarrow.parquet as pq


def as_released(output, remembers=False):
    """No version has looks. Without `remembers` none keeps a memory either."""
    for path in output.glob("versions/*/manifest.json"):
        manifest = json.loads(path.read_text()) | {"format_version": 1, "preparation": "0" * 16}
        manifest["reports"] += manifest.pop("repeats")
        if not remembers:
            manifest = {key: value for key, value in manifest.items() if key not in ("draw", "memory", "remembered")}
            shutil.rmtree(path.parent / "memory", ignore_errors=True)
        path.write_text(json.dumps(manifest))
        for name in (*manifest["index"], *manifest.get("memory", ())):
            table = pq.read_table(path.parent / name)
            pq.write_table(table.drop_columns({"looks", "used_in"} & set(table.column_names)), path.parent / name)
