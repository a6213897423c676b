"""Prints the rates of whichever Shardwright is installed, on raw records: with_load.py SMALL FACES."""

import json
import sys

from pace import rate

import shardwright
from shardwright.augment import CenterCrop, face

if __name__ == "__main__":
    small, faces = sys.argv[1:]
    works = [(small, None, 1175), (faces, CenterCrop(112), 96), (faces, face(112), 64)]
    options = {"batch_size": 256, "shuffle": True, "epochs": None}
    print(json.dumps([rate(shardwright.load(path, augment=steps, **options), 256, n) for path, steps, n in works]))
