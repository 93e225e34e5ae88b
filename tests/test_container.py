"""The image's pins. Its build checks the rest."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
WANTED = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])


@pytest.fixture(scope="module")
def pins():
    lines = (ROOT / "containers" / "requirements.txt").read_text().splitlines()
    return dict(line.split("==") for line in lines if not line.startswith("#"))


@pytest.mark.parametrize(
    "wanted", [own for own in WANTED if not own.marker or own.marker.evaluate({"sys_platform": "linux"})], ids=str
)
def test_the_pins_satisfy_the_dependencies(pins, wanted):
    assert pins[canonicalize_name(wanted.name)] in wanted.specifier
