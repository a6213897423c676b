"""The verdict, and the last step of a build."""

from dataclasses import dataclass

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.format import releases
from shardwright.format.manifest import MANIFEST, REPORT, Manifest
from shardwright.history import claims
from shardwright.history.versions import contents, lacking
from shardwright.stages import disk_space, reservation
from shardwright.stages.plan import Outline
from shardwright.stages.result import RESULT, BuildResult, Status
from shardwright.stages.run import Run
from shardwright.stages.write import Written
from shardwright.validation.verdict import Verdict


@dataclass(frozen=True)
class Decision:
    status: Status  # that the run will have, if the rest goes well
    findings: Verdict
    ran_before: bool = False  # an earlier execution of this graph published exactly this version


def decide(findings: Verdict, outline: Outline, run: Run) -> Decision:
    if findings.blocked:
        return Decision("blocked", findings)
    if outline.draft.unchanged:
        return Decision("unchanged", findings)
    disk_space.check(outline.payload_bytes, run)
    with run.guard():
        if not run.recipe.dry_run and not reservation.reserve(outline.draft.manifest, run):
            return Decision("unchanged", findings, ran_before=True)
    return Decision("planned" if run.recipe.dry_run else "published", findings)


def finish(verdict: Decision, outline: Outline, written: list[Written], run: Run) -> BuildResult:
    """Publishes if the verdict allows it, and leaves the run's result. Doing it again changes nothing."""
    manifest, findings, status = outline.draft.manifest, verdict.findings, verdict.status
    current = run.version_folder if verdict.ran_before else run.parent_folder
    folder = {"published": run.version_folder, "unchanged": current, "blocked": run.folder}.get(status)
    if folder and status != "unchanged":
        for name, content in findings.files.items():
            storage.write(storage.join(folder, name), content)
    if status == "published":
        with run.guard():
            _publish(_complete(manifest, findings, written), run)
    restored = outline.to_restore if status in ("planned", "published") else 0
    result = BuildResult(
        status=status,
        version=run.parent_number + (status == "published" or verdict.ran_before) or None,
        found=sum(manifest.fates.values()),
        decoded=outline.decoded + restored + sum(w.decoded for w in written),
        rejected=manifest.fates["rejected"],
        written=0 if status == "blocked" else sum(outline.layout.records.values()),
        report=folder and storage.join(folder, REPORT),
        anomalies=findings.anomalies,
        fates=manifest.fates,
        splits=outline.layout.records,
    )
    storage.write(storage.join(run.folder, RESULT), result.model_dump_json(indent=1).encode())
    # A blocked run keeps its staging for the next. A run whose leftovers this one saw is dead, or has lost the race.
    if status in ("published", "unchanged") and not run.recipe.dry_run:
        storage.delete_tree(storage.join(run.output, run.staging))
        for leftover in run.leftovers if status == "published" else ():
            storage.delete(entry.path for entry in storage.walk(leftover) if not entry.path.endswith(".partial"))
    return result


def _complete(manifest: Manifest, findings: Verdict, written: list[Written]) -> Manifest:
    splits = {}
    for name, split in manifest.splits.items():
        shards = sorted((w.shard for w in written if w.shard and w.split == name), key=lambda shard: shard.file)
        if (count := sum(shard.count for shard in shards)) != split.count:
            raise RuntimeError(f"{split.count} records were planned for {name}, but {count} were written")
        splits[name] = split.model_copy(update={"shards": shards})
    index = sorted(w.index for w in written if w.index)
    reports = sorted(findings.files)
    memory = {"memory": sorted(w.memory for w in written if w.memory), "remembered": sum(w.remembered for w in written)}
    return manifest.model_copy(
        update={"splits": splits, "index": index, "reports": reports, "anomalies": findings.anomalies, **memory}
    )


def _publish(manifest: Manifest, run: Run) -> None:
    storage.write(storage.join(run.version_folder, MANIFEST), manifest.model_dump_json(indent=1).encode())
    try:
        with claims.holding(run.version_folder):
            if lost := lacking(manifest, contents(run.version_folder)):
                raise BuildFailure(
                    f"{storage.join(run.version_folder, lost[0])} was removed or cut short before it could be "
                    "published, perhaps by `prune` with a short --older-than. Build again."
                )
            release = releases.Release(number=run.parent_number + 1, id=run.id, created=releases.now())
            releases.append(run.output, release)
    except releases.LostRace:
        storage.delete_tree(run.version_folder)
        raise
