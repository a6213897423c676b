"""An older run's result.json as today's, when it is read."""

from typing import Any

from shardwright.format.upgrade.manifests import upgraded_recipe


def upgraded(result: dict[str, Any], modified: float) -> dict[str, Any]:
    """`modified` is the file's time, which stands in where the result does not say when the run finished."""
    result = {"finished": modified} | result
    if result.get("recipe"):
        result["recipe"] = upgraded_recipe(result["recipe"])
    return result
