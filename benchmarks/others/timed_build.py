"""`shardwright build ... --json`, with the CPU seconds of the driver and of its workers added to its result."""

import contextlib
import io
import json
import os
import sys

from shardwright.cli import main

try:
    with contextlib.redirect_stdout(printed := io.StringIO()):
        main()
except SystemExit as ending:
    used = os.times()
    seconds = {"driver": used.user + used.system, "workers": used.children_user + used.children_system}
    print(json.dumps(json.loads(printed.getvalue()) | seconds))
    sys.exit(ending.code)
