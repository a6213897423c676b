"""A rebuild that can reuse no image says why."""

from shardwright.images import method
from shardwright.stages.result import summary
from support.builds import build, class_folders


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
