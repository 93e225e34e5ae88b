"""The ways in which isoweave refuses to go on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import SupportsInt


class InputError(Exception):
    """Something the user can put right. The message names the file, the record and the remedy."""


class EmptySample(InputError):
    """A sample with nothing to count. It stops a run only if it has no other."""


def reconcile(what: str, **totals: SupportsInt) -> None:
    """Stop if totals that count the same thing differ: a piece of the work was lost or used twice."""
    if len(set(map(int, totals.values()))) > 1:
        raise AssertionError(f"{what} do not add up: {totals}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file when a call that only reads it fails. Each decompressor has exceptions of its own."""
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{path} cannot be read: {error}. If it is cut short or corrupt, copy it again.") from error
