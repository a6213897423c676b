"""How a cancelled run is kept from publishing, even where its job cannot be stopped.

The driver writes the run's result and then looks for the job's hold on the version. The job takes that hold and then
looks for the result. So either the job gives way, or the driver knows that it came too late.
"""

import json

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.history import claims
from shardwright.history.runs import RESULT
from shardwright.stages.run.output import Output

_INTERRUPTED = json.dumps({"status": "failed", "error": "interrupted"}, indent=1).encode()


def cancel(output: Output) -> bool:
    """False when the job had already begun to write its release entry."""
    storage.write_new(storage.join(output.run_folder, RESULT), _INTERRUPTED)
    held = "holding" in map(claims.purpose, storage.children(output.version_folder)[0])
    return not (held or output.is_published())


def check(output: Output) -> None:
    """For the job, while it holds the version."""
    (found,) = storage.read_many([storage.join(output.run_folder, RESULT)])
    if found and found[0] == _INTERRUPTED:
        raise BuildFailure("The run was cancelled, so it does not publish.")
