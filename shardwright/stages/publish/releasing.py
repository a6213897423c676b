"""The last step of a build: the manifest, the release entry and the run's result."""

from typing import Any

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.format import releases, tfds
from shardwright.format.manifest import MANIFEST, REPORT, Manifest
from shardwright.history import claims, runs
from shardwright.history.versions import contents, lacking
from shardwright.planning.draft import Draft
from shardwright.stages.publish.result import BuildResult, Status
from shardwright.stages.reuse.obstacles import differences
from shardwright.stages.run import cancellation
from shardwright.stages.run.output import Output
from shardwright.stages.run.previous import Previous
from shardwright.stages.write.writing import Outcome, Written
from shardwright.validation.verdict import Verdict


def publish(
    outcome: Outcome, draft: Draft, verdict: Verdict, written: list[Written], output: Output, previous: Previous
) -> BuildResult:
    """Publishes if that is the outcome, and leaves the run's result. Doing it again changes nothing."""
    status: Status = "unchanged" if outcome == "repeated" else outcome
    is_ours = outcome in ("published", "repeated")
    elsewhere = {"unchanged": previous.folder, "blocked": output.run_folder}.get(outcome)
    folder, manifest = output.version_folder if is_ours else elsewhere, draft.manifest
    if folder and status != "unchanged":
        for name, content in verdict.files.items():
            storage.write(storage.join(folder, name), content)
    if status == "published":
        for name in manifest.corrections:
            storage.write(storage.join(output.version_folder, name), draft.corrected.file)
        _release(_with_tfds_files(_complete(manifest, verdict, written), output), output)
    restored = draft.to_restore if status in ("planned", "published") else 0
    counts = {name: split.count for name, split in manifest.splits.items()}
    result = BuildResult(
        status=status,
        version=output.number if is_ours else previous.number or None,
        found=sum(manifest.fates.values()),
        decoded=draft.decoded + restored + sum(w.decoded for w in written),
        decoded_because=differences(previous.manifest(), manifest),
        recipe_changes=list(previous.recipe_changes),
        rejected=manifest.fates["rejected"],
        written=0 if status == "blocked" else sum(counts.values()),
        report=folder and storage.join(folder, REPORT),
        anomalies=verdict.anomalies,
        fates=manifest.fates,
        splits=counts,
        **(_about_shards(draft, previous) if output.keep_shards and status in ("planned", "published") else {}),
    )
    given = manifest.model_dump(mode="json", include={"source", "recipe", "min_age"})
    runs.finish(output.run_folder, result.model_dump(mode="json") | given)
    # A blocked run keeps its staging for the next. A run whose leftovers this one saw is dead, or has lost the race.
    if status in ("published", "unchanged") and not output.dry_run:
        storage.delete_tree(storage.join(output.root, output.staging))
        for leftover in previous.leftovers if status == "published" else ():
            storage.delete(entry.path for entry in storage.walk(leftover) if not entry.path.endswith(".partial"))
    return result


def _about_shards(draft: Draft, previous: Previous) -> dict[str, Any]:
    kept = draft.kept
    return {
        "kept_shards": kept.count if kept else 0,
        "new_shards": sum(draft.sharding.shards.values()),
        "damaged_shards": kept.damaged if kept else [],
        "reshuffled_because": kept.reshuffled_because if kept else previous.reshuffled_because,
    }


def _complete(manifest: Manifest, verdict: Verdict, written: list[Written]) -> Manifest:
    splits = {}
    for name, split in manifest.splits.items():
        shards = sorted((w.shard for w in written if w.shard and w.split == name), key=lambda shard: shard.file)
        if (count := sum(shard.count for shard in shards)) != split.count:
            raise RuntimeError(f"{split.count} records were planned for {name}, but {count} were written")
        splits[name] = split.model_copy(update={"shards": shards})
    index = sorted(w.index for w in written if w.index)
    # The lists of repeats go among the reports, which `prune` and `verify` of every release know.
    listed = sorted([*verdict.files, *(w.repeats for w in written if w.repeats)])
    reports = {"reports": listed, "findings": sorted(w.findings for w in written if w.findings)}
    memory = {"memory": sorted(w.memory for w in written if w.memory), "remembered": sum(w.remembered for w in written)}
    judged = {"anomalies": [a.model_copy(update={"fix": None}) for a in verdict.anomalies], "peaks": verdict.peaks}
    return manifest.model_copy(update={"splits": splits, "index": index, **judged, **reports, **memory})


def _with_tfds_files(manifest: Manifest, output: Output) -> Manifest:
    """They are listed among the reports, which `prune` and `verify` of every release know."""
    files = tfds.files(manifest, output.number)
    for name, content in files.items():
        storage.write(storage.join(output.version_folder, name), content)
    return manifest.model_copy(update={"reports": sorted([*manifest.reports, *files])})


def _release(manifest: Manifest, output: Output) -> None:
    storage.write(storage.join(output.version_folder, MANIFEST), manifest.model_dump_json(indent=1).encode())
    try:
        with claims.holding(output.version_folder):
            if lost := lacking(manifest, contents(output.version_folder)):
                raise BuildFailure(
                    f"{storage.join(output.version_folder, lost[0])} was removed or cut short before it could be "
                    "published, perhaps by `prune` with a short --older-than. Build again."
                )
            cancellation.check(output)
            release = releases.Release(number=output.number, id=output.run_id, created=releases.now())
            releases.append(output.root, release)
    except releases.LostRace:
        storage.delete_tree(output.version_folder)
        raise
