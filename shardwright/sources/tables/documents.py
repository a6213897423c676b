"""A small YAML or JSON file, with every value as text."""

import json
import re
from typing import Any

import yaml

from shardwright.sources.files import Blob

_MOST_BYTES = 2**20  # of YAML, whose parser is slow


def is_yaml(path: str) -> bool:
    return bool(re.search(r"(?i)\.ya?ml$", path))


def is_document(path: str) -> bool:
    return is_yaml(path) or path.lower().endswith(".json")


def load(blob: Blob) -> Any:
    """BaseLoader runs no tag, merges nothing and copies no alias. It also keeps the classes `no` and `010` as text."""
    try:
        if is_yaml(blob.path):
            return yaml.load(blob.text(_MOST_BYTES), yaml.BaseLoader)
        return json.loads(blob.text(), parse_int=str, parse_float=str)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        line = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        cause = getattr(error, "problem", None) or getattr(error, "msg", "it cannot be parsed")
        raise blob.error(f"is not {'YAML' if is_yaml(blob.path) else 'JSON'}{line}: {cause}.", "Correct it.") from None
