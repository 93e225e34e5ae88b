import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from isoweave.run.stages import use_one_thread

use_one_thread()
settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    if "ISOWEAVE_REAL_DATA" not in os.environ:
        pytest.skip("ISOWEAVE_REAL_DATA does not name the folder of real reads")
    return Path(os.environ["ISOWEAVE_REAL_DATA"])


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `isoweave demo` wrote."""
    from commands import isoweave

    folder = tmp_path_factory.mktemp("demo")
    isoweave("demo", "--outdir", folder, "--threads", 2)
    return folder
