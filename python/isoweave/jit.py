"""The decorators for compiled kernels."""

import fcntl
import functools
import hashlib
import os
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^from isoweave\.([\w.]+) import", re.MULTILINE)
_CACHE = Path(
    os.environ.get("NUMBA_CACHE_DIR") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "isoweave"
)


@functools.cache
def _digest(source: Path) -> str:
    """Of a module and all that it imports from this package."""
    text = source.read_bytes()
    imported = (_PACKAGE / (name.decode().replace(".", "/") + ".py") for name in _IMPORT.findall(text))
    return hashlib.sha256(text + "".join(map(_digest, imported)).encode()).hexdigest()[:16]


class _OneCompiler(event.Listener):
    """Lets one process compile at a time. The others then find most of their kernels on disk, and two never write the
    same cache entry, which numba does not guard against."""

    def __init__(self) -> None:
        self._depth, self._held = 0, ExitStack()

    def on_start(self, _: event.Event) -> None:
        self._depth += 1
        if self._depth == 1:
            with suppress(OSError):  # a cache that is read-only, or on a file system without locks
                fcntl.flock(self._held.enter_context((_CACHE / "lock").open("w")), fcntl.LOCK_EX)

    def on_end(self, _: event.Event) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._held.close()


event.register("numba:compile", _OneCompiler())


def _compile(function: Function, **options: bool) -> Function:
    # numba checks only a function's own file, though it bakes in the kernels and constants of others. So the cache
    # folder is named after all of them, or an upgrade could run stale code.
    default = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_CACHE / _digest(Path(function.__code__.co_filename)))
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    finally:
        numba.config.CACHE_DIR = default


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk."""
    return _compile(function, _nrt=True)


def inner(function: Function) -> Function:
    """A kernel that neither makes nor returns an array, and so need not count references to those that it is lent."""
    return _compile(function, _nrt=False)
