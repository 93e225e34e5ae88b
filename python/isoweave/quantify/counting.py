"""From posteriors to counts."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from isoweave.jit import kernel
from isoweave.quantify.em import normalised
from isoweave.quantify.matching import Kind
from isoweave.ragged import Ragged, run_offsets
from isoweave.tables import column

_NEGLIGIBLE = 0.02  # of a molecule's best option. Leaving these out keeps the matrices sparse.


class Counts(NamedTuple):
    chosen: np.ndarray  # the option drawn for each molecule that has any
    transcripts: Ragged  # of the drawn gene, that each of those molecules fits
    genes: pa.Table  # droplet, gene, spliced, unspliced
    isoforms: pa.Table  # droplet, transcript, count, unique


@kernel
def draw(posterior: Ragged, chances: np.ndarray) -> np.ndarray:
    """In each row, the first value at which the running sum passes that row's chance."""
    chosen = np.empty(len(chances), np.int64)
    for row, left in enumerate(chances):
        for option in range(posterior.offsets[row], posterior.offsets[row + 1]):
            if posterior.values[option] > 0 and left >= 0:
                chosen[row], left = option, left - posterior.values[option]
    return chosen


def distinct_by_row(rows: np.ndarray, values: np.ndarray, count: int) -> Ragged:
    """For each of so many rows, its values in order, each once."""
    pairs = np.sort(rows << 32 | values)
    pairs = pairs[run_offsets(pairs)[:-1]]
    return Ragged.from_lengths((pairs & 0xFFFFFFFF).astype(np.int32), np.bincount(pairs >> 32, minlength=count))


def _tally(droplet: np.ndarray, name: str, feature: np.ndarray, **weights: np.ndarray) -> pa.Table:
    keys, which = np.unique(droplet.astype(np.int64) << 32 | feature, return_inverse=True)
    sums = {
        layer: np.bincount(which, values, len(keys)).astype(np.int32 if values.dtype == bool else np.float64)
        for layer, values in weights.items()
    }
    return pa.table({"droplet": (keys >> 32).astype(np.int32), name: (keys & 0xFFFFFFFF).astype(np.int32)} | sums)


def count_molecules(options: pa.Table, posterior: np.ndarray, is_cell: np.ndarray) -> Counts:
    """Gene counts are whole numbers, as the tools that read them expect.

    So each molecule's gene, and whether it is pre-mRNA, is drawn from its posterior by its own hash. A mature molecule
    is then shared among the isoforms of that gene.
    """
    droplet, kind, gene, transcript = (column(options, name) for name in ("droplet", "kind", "gene", "transcript"))
    molecules = Ragged(posterior, run_offsets(column(options, "molecule")))
    owner = molecules.owners()
    strongest = np.maximum.reduceat(posterior, molecules.offsets[:-1])[owner]
    posterior = normalised(np.where(posterior >= _NEGLIGIBLE * strongest, posterior, 0), molecules.offsets)
    chosen = draw(Ragged(posterior, molecules.offsets), column(options, "chance")[molecules.offsets[:-1]])
    unspliced = kind[chosen] == Kind.PRE_MRNA
    genes = _tally(droplet[chosen], "gene", gene[chosen], spliced=~unspliced, unspliced=unspliced)

    known = kind == Kind.ISOFORM
    fitting = known & known[chosen][owner] & (gene == gene[chosen][owner])
    unique = distinct_by_row(owner[known], transcript[known], len(chosen)).lengths() == 1
    transcripts = distinct_by_row(owner[fitting], transcript[fitting], len(chosen))
    rows = np.flatnonzero(fitting & (posterior > 0) & is_cell[droplet])
    shares = normalised(posterior[rows], run_offsets(owner[rows]))
    alone = unique[owner[rows]] & (rows == chosen[owner[rows]])
    isoforms = _tally(droplet[rows], "transcript", transcript[rows], count=shares, unique=alone)
    return Counts(chosen, transcripts, genes, isoforms)
