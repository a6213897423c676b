"""What a build shows on a terminal."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from shardwright.errors import printable as printable

# For each stage that reports progress: its line in the display, and whether its count is that line's total.
_LINES = {
    "found": ("Scanning", False),
    "to decode": ("Decoding", True),
    "decoded": ("Decoding", False),
    "to write": ("Writing", True),
    "written": ("Writing", False),
}


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    columns = ("{task.description:9}", BarColumn(), "{task.fields[counts]}", TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5) as bars:
        tasks = {"Scanning": bars.add_task("Scanning", total=None, counts="")}
        started = {"Scanning": time.monotonic()}

        def report(stage: str, count: int) -> None:
            line, is_total = _LINES[stage]
            if line not in tasks:
                for task in bars.tasks:
                    bars.update(task.id, total=task.completed)
                tasks[line], started[line] = bars.add_task(line, total=None, counts=""), time.monotonic()
            bars.update(tasks[line], total=count if is_total else None, advance=0 if is_total else count)
            task = bars.tasks[list(tasks).index(line)]
            rate = task.completed / max(time.monotonic() - started[line], 1e-3)
            total = "" if task.total is None else f" of {task.total:,.0f}"
            bars.update(task.id, counts=f"{task.completed:,.0f}{total}  {rate:,.0f}/s")

        yield report


def opening(line: str, aside: bool = False) -> None:
    # Not click.echo: the progress display takes over sys.stdout to keep the line.
    print(printable(line), file=sys.stderr if aside else sys.stdout, flush=True)
