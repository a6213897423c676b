"""Keeping a graph that runs twice from writing into a version that it has published.

A stored graph, such as a classic template or a Flink jar, names the same version folder every time that it runs. So
before any shard is written, the run records what the folder is to hold. Only an execution with exactly that plan may
write there, and it writes the same bytes, as a repeated bundle does.
"""

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format.manifest import Manifest
from shardwright.stages.run.output import Output


def reserve(manifest: Manifest, output: Output) -> bool:
    """Whether the version is still to be written. False when an earlier execution has published this very version."""
    plan = _plan(manifest)
    path = storage.join(output.root, output.staging, "plan")
    reserved = storage.write_new(path, plan) or storage.read(path) == plan
    # Look at the releases second: publishing removes the staging folder, and with it the reservation.
    if output.is_published():
        if _plan(Manifest.read(output.version_folder)) == plan:
            return False  # later steps still read their rows from the staging folder, and the last one removes it
        storage.delete_tree(output.staging_folder)
        raise _refusal(f"it published version {output.number} of {output.root}")
    if not reserved:
        raise _refusal("it began to write other records")
    return True


def _plan(manifest: Manifest) -> bytes:
    return f"{manifest.fingerprint} {manifest.inputs_digest}\n".encode()


def _refusal(before: str) -> ShardwrightError:
    return ShardwrightError(
        f"This job's graph has run before, when {before}, and the input has changed since. Nothing was written. A "
        "graph serves one build: make the template or jar anew, or use a Flex Template, which does that for each run."
    )
