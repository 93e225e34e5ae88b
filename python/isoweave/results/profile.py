"""`profile.json`: how a sample's long reads are truncated and misread, for `isoweave simulate` to imitate."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError

from isoweave.align.annotated import align_annotated
from isoweave.align.cigar import DELETION, EDIT_COST, INSERTION, MATCH
from isoweave.align.fits import ANYTHING
from isoweave.align.strands import orient
from isoweave.errors import InputError, reading
from isoweave.quantify.matching import Kind
from isoweave.ragged import Ragged
from isoweave.reference.index import Index
from isoweave.results.ledger import FORMAT
from isoweave.tables import column

PROFILE = "profile.json"
_CERTAIN = 0.8  # posterior, with which a molecule is taken to be of one isoform


class Profile(BaseModel):
    format: int = Field(le=FORMAT)
    truncations: list[tuple[int, int, int]]  # of molecules: their isoform's length, and the bases lost at 5' and at 3'
    error_rates: list[float]  # of reads
    insertions: float  # shares of the errors; the rest are substitutions
    deletions: float


def write_profile(path: Path, options: pa.Table, probe: pa.Table, index: Index) -> None:
    """From the `options` of some molecules, with their `posterior`, and from the first reads."""
    certain = (column(options, "kind") == Kind.ISOFORM) & (column(options, "posterior") >= _CERTAIN)
    ends = np.column_stack([column(options, name)[certain] for name in ("length", "from_start", "to_end")])
    placed = align_annotated(Ragged.from_arrow(orient(probe, index, outside=False)["calls"]), index, ANYTHING)
    cigars = Ragged.from_arrow(placed["cigar"])
    paired, inserted, deleted = (
        np.bincount(cigars.owners(), (cigars.flat() >> 4) * (cigars.flat() & 15 == kind), len(placed))
        for kind in (MATCH, INSERTION, DELETION)
    )
    edits = (paired + inserted - column(placed, "score")) / EDIT_COST
    profile = Profile(
        format=FORMAT,
        truncations=sorted(map(tuple, ends.clip(0).tolist())),
        error_rates=np.sort(edits / (paired + deleted)).round(4).tolist(),
        insertions=round(inserted.sum() / (edits.sum() + 1), 4),
        deletions=round(deleted.sum() / (edits.sum() + 1), 4),
    )
    path.write_text(profile.model_dump_json() + "\n")


def read_profile(path: Path) -> Profile:
    """`path` is the file, or the sample's folder."""
    path = path / PROFILE if path.is_dir() else path
    with reading(path):
        text = path.read_bytes()
    try:
        profile = Profile.model_validate_json(text)
    except ValidationError as error:
        raise InputError(
            f"{path} is no profile that this isoweave can read. Give a sample's folder of results."
        ) from error
    if not (profile.truncations and profile.error_rates):
        raise InputError(f"{path} is of a sample with no reads of annotated isoforms. Give another.")
    return profile
