"""The decorators for compiled kernels."""

import functools
import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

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
