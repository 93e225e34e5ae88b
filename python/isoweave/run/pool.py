"""Stages as tasks that wait for cores, and that a resumed run skips."""

import asyncio
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from isoweave.run.stages import prepare_stage, run_stage
from isoweave.run.workers import start_workers

# Called with a stage's name, and the numbers of its tasks that were just added and just finished.
Progress = Callable[[str, int, int], None]


class Pool:
    def __init__(self, idle: list[Executor], progress: Progress, finished: Path):
        self._idle, self._finished, workers = idle, finished, len(idle)
        self._cores, self._turn, self._progress = asyncio.Semaphore(workers), asyncio.Lock(), progress
        # No stage has more tasks in line than there are cores, so that a long one does not hold up all others.
        self._in_line = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(workers))

    def prepare(self, stage: str, workers: int) -> None:
        """Have idle workers import a stage, while the next task runs on another."""
        for worker in self._idle[-1 - workers : -1]:
            worker.submit(prepare_stage, stage)

    async def _on_cores(self, cores: int, stage: str, arguments: dict[str, Any]) -> Any:
        async with self._turn:  # or two tasks could each hold some of the cores that the other waits for
            for _ in range(cores):
                await self._cores.acquire()
        worker = self._idle.pop()  # the one that finished last, which is likeliest to have loaded what comes next
        try:
            return await asyncio.wrap_future(worker.submit(run_stage, stage, arguments))
        finally:
            self._idle.append(worker)
            for _ in range(cores):
                self._cores.release()

    async def run(self, stage: str, consumes: Path | None = None, /, **arguments: Any) -> Any:
        """Run one task when there are cores for its `threads`, then delete the file that it `consumes`."""
        task = repr((stage, sorted((name, str(value)) for name, value in arguments.items() if name != "threads")))
        record, cores = self._finished / hashlib.sha256(task.encode()).hexdigest(), arguments.get("threads", 1)
        self._progress(stage, 1, 0)
        if not record.exists():
            async with self._in_line[stage]:
                result = await self._on_cores(cores, stage, arguments)
            record.with_suffix(".new").write_text(json.dumps(result))
            record.with_suffix(".new").replace(record)
        if consumes:
            consumes.unlink()
        self._progress(stage, 0, 1)
        return json.loads(record.read_text())


@contextmanager
def open_pool(workers: int, progress: Progress, finished: Path) -> Iterator[Pool]:
    """`finished` is a folder with the result of each task that is done, so that a later run can skip it."""
    with ExitStack() as stack:
        yield Pool([stack.enter_context(start_workers(1)) for _ in range(workers)], progress, finished)


async def together(tasks: Iterable[Coroutine[Any, Any, Any]]) -> list[Any]:
    return await asyncio.gather(*tasks)
