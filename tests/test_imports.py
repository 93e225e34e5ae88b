"""Imports point one way."""

import re
from pathlib import Path

import isoweave

PACKAGE = Path(isoweave.__file__).parent
# Each may import those before it. `run` finds its stages by name, and so comes before most of them.
ORDER = """formats reference demux run align molecules catalogue quantify short splicing assembly results report
simulate cli"""


def test_a_package_imports_only_those_before_it():
    order = ORDER.split()
    assert {path.parent.name for path in PACKAGE.glob("*/*.py")} == set(order)
    for path in PACKAGE.rglob("*.py"):
        if path.name not in ("api.py", "__main__.py"):
            allowed = order[: order.index(path.parent.name) + 1] if path.parent != PACKAGE else []
            imported = set(re.findall(r"(?:from|import) isoweave\.(\w+)", path.read_text())) & set(order)
            assert imported <= set(allowed), path
