"""A rebuild decodes nothing twice, and one that can reuse no image says why."""

import shutil

from shardwright.images.preparing import method
from shardwright.stages.plan import confirm
from shardwright.stages.publish.result import summary
from support.builds import build, class_folders, save, unseal
from support.validation import recompressed, scene


def test_each_cause_is_named(tmp_path, monkeypatch):
    source, output = class_folders(tmp_path / "in", {"a": 2, "b": 2}), tmp_path / "out"
    assert build(source, output).decoded_because == []
    assert build(source, output, seed=1, dry_run=True).decoded_because == []
    resized = build(source, output, size=8)
    assert "decoded  4, none reused: --size was not given and is 8x8\n" in summary(resized, False)

    installed = method.version
    with monkeypatch.context() as patch:
        patch.setattr(method, "version", lambda name: "99" if name == "pillow" else installed(name))
        (cause,) = build(source, output, size=8, dry_run=True).decoded_because
    assert cause == f"pillow was {installed('pillow')} and is 99"

    monkeypatch.setattr(method, "REVISION", method.REVISION + 1)
    upgraded = build(source, output, size=8)
    assert (upgraded.decoded, upgraded.decoded_because) == (
        4,
        ["this version of Shardwright has new rules for decoding"],
    )


def test_a_rebuild_does_not_prepare_a_dropped_near_copy_again(tmp_path, monkeypatch):
    source, output = tmp_path / "in", tmp_path / "out"
    for number in range(4):
        save(source / f"cat/{number}.png", scene(number, 96, 128))
    save(source / "cat/copy.png", recompressed(scene(0, 96, 128), 90))
    assert build(source, output, drop="near_duplicate").fates["excluded"] == 1
    prepared, prepare = [], confirm.prepare
    monkeypatch.setattr(confirm, "prepare", lambda *arguments: prepared.append(1) or prepare(*arguments))
    unseal(output)
    assert (build(source, output, drop="near_duplicate").status, prepared) == ("unchanged", [])
    shutil.rmtree(output / "comparisons")
    unseal(output)
    assert (build(source, output, drop="near_duplicate").status, prepared) == ("unchanged", [1])
