"""Holds a process at a chosen file operation. With this folder on PYTHONPATH, a build's workers load it too."""

import json
import os
import re
import sys

FOLDER, PATTERN, NTH, WHO = json.loads(os.environ["TRIPWIRE"])
ROLE = "driver" if os.environ.setdefault("TRIPWIRE_DRIVER", str(os.getpid())) == str(os.getpid()) else "worker"
PATH_ARGUMENT = {"open": 0, "os.remove": 0, "os.rename": 1, "os.link": 1}
TALLY = os.open(f"{FOLDER}/tally", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def watch(event, arguments):
    if event in PATH_ARGUMENT and re.search(PATTERN, f"{event} {arguments[PATH_ARGUMENT[event]]}"):
        os.write(TALLY, b".")  # an append is atomic, so the position counts the matches of all processes
        if os.lseek(TALLY, 0, os.SEEK_CUR) == NTH:
            os.symlink(str(os.getpid()), f"{FOLDER}/held")
            with open(f"{FOLDER}/go"):  # a FIFO
                pass


if WHO in (ROLE, "any"):
    sys.addaudithook(watch)
