"""Embeddings with a known answer, and the audit command in this process."""

import csv
import json

import numpy as np
from click.testing import CliRunner
from PIL import Image

from shardwright.cli.audit import audit as command


def clustered(labels, dimensions=16, seed=0):
    """A tight cluster for each label, around an axis of its own."""
    return np.eye(dimensions)[labels] + np.random.default_rng(seed).normal(0, 0.08, (len(labels), dimensions))


def texture(seed, side=96):
    """An image with detail at the scale of a photo's, which survives cropping and resizing."""
    coarse = np.random.default_rng(seed).integers(0, 256, (16, 16, 3), np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC)


def audit(dataset, report, *arguments, workers=1):
    line = [dataset, "--report", report, "--workers", workers, "--json", *arguments]
    done = CliRunner().invoke(command, list(map(str, line)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
