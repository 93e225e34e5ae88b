"""What each molecule of a cell shows of its splicing. None of it depends on which cell that is."""

import numpy as np
import pyarrow as pa

from isoweave.quantify.counting import distinct_by_row
from isoweave.quantify.matching import Kind
from isoweave.ragged import Ragged, run_offsets
from isoweave.tables import column

_SURE_OF_GENE = 0.95  # or a change in one gene's level would look like a change in the splicing of its neighbour
_FITS = 0.25  # of the likelihood under the molecule's most probable isoform


def list_shown(
    places: pa.Table, options: pa.Table, likelihoods: np.ndarray, pooled: np.ndarray, is_cell: np.ndarray
) -> pa.Table:
    """By gene, a row for each mature or spliced molecule: its `cell`, its `blocks`, whether it ends at a poly(A) `tail`
    that the genome does not explain, and the `transcripts` that fit both its introns and its ends.

    `pooled` are the options' posteriors in the sample as a whole.
    """
    molecule, droplet, kind, gene = (column(options, name) for name in ("molecule", "droplet", "kind", "gene"))
    molecules = Ragged(pooled, run_offsets(molecule))
    owner, firsts = molecules.owners(), molecules.offsets[:-1]
    best = np.lexsort((-pooled, owner))[firsts]
    of_gene, place = gene == gene[best][owner], column(options, "place")[best]
    sure = np.bincount(owner, pooled * of_gene, len(best)) >= _SURE_OF_GENE
    mature = np.bincount(owner, pooled * (kind == Kind.ISOFORM), len(best)) >= 0.5
    spliced = Ragged.from_arrow(places["blocks"]).lengths()[place] > 2
    fitting = of_gene & (kind == Kind.ISOFORM) & mature[owner] & (likelihoods >= _FITS * likelihoods[best][owner])
    table = {
        "gene": gene[best],
        "cell": (np.cumsum(is_cell, dtype=np.int32) - 1)[droplet[best]],
        "blocks": places["blocks"].take(place),
        "tail": (column(options, "end_seen") & ~column(options, "a_rich"))[best],
        "transcripts": distinct_by_row(owner[fitting], column(options, "transcript")[fitting], len(best)).to_list(),
    }
    return pa.table(table).filter(is_cell[droplet[best]] & sure & (mature | spliced)).sort_by("gene")
