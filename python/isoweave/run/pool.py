"""Stages as tasks that wait for cores, and that a resumed run skips."""

import asyncio
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from isoweave.run.stages import prepare_stage, run_stage

# Called with a stage's name, and the numbers of its tasks that were just added and just finished.
Progress = Callable[[str, int, int], None]


class Pool:
    def __init__(self, executor: Executor, workers: int, progress: Progress, finished: Path):
        """`finished` is a folder with the result of each task that is done, so that a later run can skip it."""
        self._executor, self._finished, self._workers = executor, finished, workers
        self._cores, self._turn, self._progress = asyncio.Semaphore(workers), asyncio.Lock(), progress
        # No stage has more tasks in line than there are cores, so that a long one does not hold up all others.
        self._in_line = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(workers))

    def prepare(self, stage: str) -> None:
        """Have the idle workers start, and import a stage."""
        for _ in range(self._workers - 1):
            self._executor.submit(prepare_stage, stage)

    async def _on_cores(self, cores: int, stage: str, arguments: dict[str, Any]) -> Any:
        async with self._turn:  # or two tasks could each hold some of the cores that the other waits for
            for _ in range(cores):
                await self._cores.acquire()
        try:
            return await asyncio.wrap_future(self._executor.submit(run_stage, stage, arguments))
        finally:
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


async def together(tasks: Iterable[Coroutine[Any, Any, Any]]) -> list[Any]:
    return await asyncio.gather(*tasks)
