"""Threads, for work that spends its time in kernels and libraries."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """In order. This thread reads, a few items ahead of the others."""
    with ThreadPoolExecutor(threads) as pool:
        running = deque[Future[Result]]()
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > threads + 1:
                yield running.popleft().result()
        yield from (task.result() for task in running)
