"""A job that runs outside this process: following it, cancelling it, and finding why it failed."""

import concurrent.futures
import logging
import re
import threading
from collections.abc import Callable
from typing import Any

from apache_beam.runners.runner import PipelineState

from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.pipelines.running.submission import Submission

_LOG = logging.getLogger(__name__)
_WATCH_INTERVAL = 5  # seconds


def run(job: Submission, interrupted: Callable[[], None]) -> bool:
    """False when the job was only translated. `interrupted` is called before the slower attempt to cancel."""
    result = None
    try:
        result = job.pipeline.run()
        if job.only_translated:
            return False
        _wait(result, job.flink.watch if job.flink else lambda: None)
    except (KeyboardInterrupt, SystemExit):
        try:
            interrupted()
        finally:
            _cancel(job, result)
        raise
    except ShardwrightError:
        raise
    except Exception as error:  # runners raise whatever their transport does
        trace = job.flink.failure() if job.flink and job.sent else None
        cause = root_cause(RuntimeError(trace) if trace else error)
        cause = job.flink.explained(cause) if job.flink else cause
        raise BuildFailure(f"The job failed on {type(job.pipeline.runner).__name__}: {cause}") from error
    finally:
        job.close()
    return True


def _cancel(job: Submission, result: Any) -> None:
    try:
        if job.flink and job.sent:  # a job server's own cancel only stops it from watching the job
            _LOG.warning("Cancelling Flink job %s.", job.flink.name)
            job.flink.cancel()
        elif result:
            result.cancel()
        elif job.sent:
            _LOG.warning("The job may still be running: it was being submitted.")
    except Exception as error:  # noqa: BLE001 - the interruption is what the caller must see
        _LOG.warning("The job may still be running: cancelling it failed (%s).", root_cause(error))


def _wait(result: Any, watch: Callable[[], None]) -> None:
    """Wait in another thread: an interrupted wait would stop the workers and servers that cancelling needs."""
    if hasattr(result, "job_id"):
        _LOG.warning("Waiting for job %s.", result.job_id())
    ended: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def wait() -> None:
        try:
            ended.set_result(result.wait_until_finish())
        except Exception as error:  # noqa: BLE001 - raised again by result()
            ended.set_exception(error)

    threading.Thread(target=wait, daemon=True).start()
    while not ended.done():
        watch()
        concurrent.futures.wait([ended], _WATCH_INTERVAL)
    if (state := ended.result()) != PipelineState.DONE:
        raise RuntimeError(f"it ended in state {state}")


def root_cause(error: Exception) -> str:
    """The line that matters, out of the Python and Java stack traces that a runner sends back."""
    details = getattr(error, "details", None)
    text = str(details() if callable(details) else error).strip()
    # The line after a Python traceback's last frame, or else Java's innermost cause.
    raised = re.findall(r'^ +File ".*\n(?:[ \t].*\n)*(\S.*)', text, re.MULTILINE)
    causes = raised or re.findall(r"^Caused by: (.*)", text, re.MULTILINE) or [" ".join(text.splitlines()[:2])]
    return str(causes[-1] or type(error).__name__)[:600]
