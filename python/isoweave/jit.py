"""The decorators for compiled kernels."""

import fcntl
import functools
import hashlib
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.types.misc import unliteral

_QUIET = 600  # seconds without compiling, after which it is announced again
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


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with ExitStack() as held:
        with suppress(OSError):  # a cache that is read-only, or on a file system without locks
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(held.enter_context(path.open("a")), fcntl.LOCK_EX)
        yield


class _Announcer(event.Listener):
    """Says once, for all the workers of a run, that they are compiling."""

    def on_start(self, _: event.Event) -> None:
        with suppress(OSError), _locked(last := _CACHE / "compiling"):
            if not last.stat().st_size or time.time() - last.stat().st_mtime > _QUIET:
                logging.getLogger(__name__).warning("Compiling. This takes about a minute, once after an install.")
            last.write_text("begun")

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


class _Locator(caching.UserProvidedCacheLocator):
    """numba checks only a function's own file, though it bakes in the kernels and constants of others. So the cache
    folder is named after all of them, or an upgrade could run stale code."""

    @classmethod
    def from_function(cls, function: Callable[..., Any], source: str) -> _Locator:
        return cls(function, source)  # numba would pass over a folder that it cannot write to, such as an image's

    def get_source_stamp(self) -> str:
        return _digest(Path(self._py_file))  # older numbas take the file's date, which image formats round

    def get_cache_path(self) -> str:
        return str(_CACHE / self.get_source_stamp())  # wherever the package is installed


class _Entries(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)


@functools.cache
def _warn_once(reason: str | None) -> None:
    message = "Warning: compiled code cannot be kept in %s (%s), so it will be compiled again. See NUMBA_CACHE_DIR."
    logging.getLogger(__name__).warning(message, _CACHE, reason)


class _Cache(caching.FunctionCache):
    """Where the folder is out of reach, a kernel is compiled for this process alone."""

    _impl_class = _Entries

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(*arguments)

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except OSError as error:
            _warn_once(error.strerror)


def _compile[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    typed = compiled.get_call_template  # which would compile a kernel anew for each constant that it is called with
    compiled.get_call_template = lambda given, named: typed(tuple(map(unliteral, given)), named)
    compiled._cache = _Cache(function)  # as cache=True does with numba's own class
    load_or_compile = compiled.compile

    def in_turn(signature: Any) -> Any:
        """Processes take turns at a kernel, so the later ones find it on disk. numba's cache has no lock."""
        with global_compiler_lock, _locked(Path(compiled._cache.cache_path, f"{function.__name__}.lock")):
            return load_or_compile(signature)

    compiled.compile = in_turn
    return compiled


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk."""
    return _compile(function, _nrt=True)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that neither makes nor returns an array, and so need not count references to those that it is lent."""
    return _compile(function, _nrt=False)
