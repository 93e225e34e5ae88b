"""The versions of the software behind a run."""

import platform
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, requires, version

from isoweave import __version__


def list_versions() -> dict[str, str]:
    """Of isoweave, Python and the installed libraries that isoweave requires."""
    found, required = {"isoweave": __version__, "python": platform.python_version()}, list[str]()
    with suppress(PackageNotFoundError):  # run from its source, without an install
        required = [line for line in requires("isoweave") or () if "extra ==" not in line]
    for name in sorted({re.split(r"[^\w.-]", line)[0] for line in required}):
        with suppress(PackageNotFoundError):  # required on another platform
            found[name] = version(name)
    return found
