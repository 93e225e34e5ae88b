"""Worker processes, which end with their parent."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

from isoweave.run.stages import use_one_thread

# So that glibc reuses the arrays of one task for the next, and the kernel need not clear new pages for them.
# The pages that it does ask for are huge ones, which take far fewer faults.
_MALLOC = {
    "GLIBC_TUNABLES": f"glibc.malloc.mmap_threshold={32 << 20}:glibc.malloc.trim_threshold={128 << 20}"
    ":glibc.malloc.hugetlb=1"
}


def _start_worker() -> None:
    use_one_thread()
    gc.set_threshold(200_000)  # or it walks the libraries' objects again and again while they load
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers

    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


@contextmanager
def start_workers(workers: int) -> Iterator[ProcessPoolExecutor]:
    os.environ.update(_MALLOC | dict(os.environ))
    others = set(multiprocessing.active_children())
    executor = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    try:
        yield executor
    finally:
        for worker in set(multiprocessing.active_children()) - others:  # idle, unless a stage failed
            worker.kill()
        executor.shutdown(cancel_futures=True)
