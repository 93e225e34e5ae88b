"""Threads, for work that spends its time in kernels and libraries."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def in_threads[Item, Result](work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """In order. This thread reads, a few items ahead of the others."""
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, items, buffersize=threads + 1)
