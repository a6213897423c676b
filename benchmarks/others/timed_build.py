"""`shardwright build ... --json`, with the CPU seconds of each part of the build added to its result."""

import contextlib
import io
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from shardwright.cli import main

in_threads, submit = [], ThreadPoolExecutor.submit


def timed(function, *arguments):
    started = time.thread_time()
    try:
        return function(*arguments)
    finally:
        in_threads.append(time.thread_time() - started)


ThreadPoolExecutor.submit = lambda threads, *call: submit(threads, timed, *call)
try:
    with contextlib.redirect_stdout(printed := io.StringIO()):
        main()
except SystemExit as ending:
    used, threads = os.times(), sum(in_threads)
    workers = used.children_user + used.children_system
    seconds = {"alone": used.user + used.system - threads, "threads": threads, "workers": workers}
    print(json.dumps(json.loads(printed.getvalue()) | seconds))
    sys.exit(ending.code)
