"""FOLDER: the least that an unchanged rebuild can do. It takes each file's size and time, and prints how many."""

import os
import sys

stamps = []
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        status = os.stat(f"{folder}/{name}")
        stamps.append((status.st_size, status.st_mtime_ns))
print(len(stamps))
