"""Progress bars on a terminal, and plain lines in a log."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn

from isoweave.run import pool

_LOG_EVERY = 60  # seconds


@contextmanager
def show_progress() -> Iterator[tuple[pool.Progress, Callable[[str], None]]]:
    """Gives the function that counts tasks, and one that prints a line between the bars."""
    console, started = Console(stderr=True, highlight=False), time.monotonic()
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bars: dict[str, TaskID] = {}
    logged: dict[str, float] = {}
    total, done = Counter[str](), Counter[str]()
    with Progress(*columns, console=console, disable=not console.is_terminal, refresh_per_second=2) as display:

        def report(stage: str, added: int, finished: int) -> None:
            now = time.monotonic() - started
            total[stage], done[stage] = total[stage] + added, done[stage] + finished
            if stage not in bars:
                bars[stage], logged[stage] = display.add_task(stage), now
            display.update(bars[stage], total=total[stage], completed=done[stage])
            if (
                not console.is_terminal
                and finished
                and (done[stage] == total[stage] or now > logged[stage] + _LOG_EVERY)
            ):
                console.print(f"{now:7.1f} s  {stage} {done[stage]}/{total[stage]}", markup=False)
                logged[stage] = now

        yield report, lambda line: console.print(line, markup=False, emoji=False, soft_wrap=True)
