"""Workers leave their errors in the run's folder for the driver, since no runner carries an exception back whole.

`history.runs.recorded_error` reads them.
"""

import contextlib
import json
import uuid
from collections.abc import Iterator

from shardwright import storage
from shardwright.errors import BuildFailure, ShardwrightError


@contextlib.contextmanager
def recording(run_folder: str | None) -> Iterator[None]:
    try:
        yield
    except (ShardwrightError, BuildFailure, OSError) as error:
        if run_folder:
            message = f"The build failed on an I/O error: {error}" if isinstance(error, OSError) else str(error)
            note = {"input": isinstance(error, ShardwrightError), "message": message}
            note["questions"] = error.questions if isinstance(error, ShardwrightError) else ()
            with contextlib.suppress(OSError):  # failing to record the error must not hide it
                path = storage.join(run_folder, "errors", f"{uuid.uuid4().hex}.json")
                storage.write(path, json.dumps(note).encode(), durable=False)
        raise
