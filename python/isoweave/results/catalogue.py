"""The transcripts that a run's counts refer to."""

import shutil
from pathlib import Path

from isoweave.reference.manifest import ANNOTATION


def write_catalogue(index: Path, out: Path) -> None:
    """Write `catalogue.gtf`: the whole given annotation."""
    out.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(index / ANNOTATION, out / "catalogue.gtf")
