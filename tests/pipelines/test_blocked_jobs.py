"""A build that validation blocks, in a job that runs elsewhere. test_cluster.py has one on a real cluster."""

from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.runner import PipelineRunner
from click.testing import CliRunner

from shardwright import cli
from shardwright.history import runs
from support.builds import build, class_folders


class Platform(PipelineRunner):
    """Like Dataflow, it runs failed work again, and knows how each job ended."""

    def run_pipeline(self, pipeline, options):
        for _ in range(2):
            try:
                return FnApiRunner().run_pipeline(pipeline, options)
            except Exception as error:  # noqa: BLE001
                Platform.failures.append((str(error), runs.read(Platform.output)[-1].status))
        raise RuntimeError("Workflow failed.")


def test_the_job_fails_once_the_run_is_recorded_and_the_command_exits_3(tmp_path, monkeypatch):
    source, output = class_folders(tmp_path / "source", {"cat": 10, "dog": 10}), tmp_path / "out"
    monkeypatch.setattr(Platform, "failures", [], raising=False)
    monkeypatch.setattr(Platform, "output", str(output), raising=False)
    runner = f"--runner={__name__}.Platform"
    assert (build(source, output, beam_options=[runner]).status, Platform.failures) == ("published", [])

    for path in source.glob("*/00[2-9].png"):
        path.unlink()
    done = CliRunner().invoke(cli.shardwright, ["build", str(source), str(output), "--", runner])
    assert done.exit_code == 3, done.output
    assert [status for _, status in Platform.failures] == ["blocked"] * 2
    assert all("Blocked by validation" in said and "shrink: " in said for said, _ in Platform.failures)
    assert [(run.status, run.exit_status) for run in runs.read(str(output))] == [("published", 0), ("blocked", 3)]
