"""Sample indexes: short barcodes that tell apart the libraries in one file."""

import numpy as np
import pyarrow as pa

from isoweave.demux.cells import strongest_neighbours
from isoweave.dna import encode, spell, to_words, word_distance
from isoweave.fates import PENDING, Fate
from isoweave.jit import kernel
from isoweave.ragged import Ragged
from isoweave.tables import column, with_columns

_LEAST_READS, _LEAST_SHARE = 4, 0.005  # of the first cDNAs, that show an index


def find_indexes(cdnas: pa.Table, length: int) -> tuple[str, ...]:
    """Those that recur, and are no misreading of a commoner one."""
    if not length or not len(cdnas):
        return ()
    calls = Ragged.from_arrow(cdnas["sample_index"]).to_rows()
    words, counts = np.unique(to_words(calls[(calls > 3).all(axis=1)]), return_counts=True)
    real = (counts >= max(_LEAST_READS, _LEAST_SHARE * counts.sum())) & (
        strongest_neighbours(words, counts, length) == counts
    )
    return tuple(spell(words[real], length).to_pylist())


@kernel
def nearest_index(seen: Ragged, words: np.ndarray, length: int) -> np.ndarray:
    """For each row of calls, the one word that is nearest and has at most one edit in four bases; or -1."""
    nearest, masks = np.full(len(seen.offsets) - 1, -1), np.empty(4, np.int64)
    for row in range(len(nearest)):
        calls, fewest = seen.values[seen.offsets[row] : seen.offsets[row + 1]], length // 4 + 1
        for number in range(len(words) * calls.any()):
            edits = word_distance(words[number], length, calls, masks)
            if edits <= fewest:
                nearest[row], fewest = number if edits < fewest else -1, edits
    return nearest


def keep_sample(cdnas: pa.Table, indexes: tuple[str, ...], own: str) -> pa.Table:
    """Set aside the cDNAs that do not have this index."""
    words = to_words(np.array([encode(index) for index in indexes]))
    nearest = nearest_index(Ragged.from_arrow(cdnas["sample_index"]), words, len(own))
    fate, clean = column(cdnas, "fate"), column(cdnas, "clean_barcode")
    other = (fate == PENDING) & (nearest != indexes.index(own))
    fate[other], clean[other] = np.where(nearest[other] < 0, Fate.INDEX_UNKNOWN, Fate.OTHER_SAMPLE), -1
    return with_columns(cdnas, fate=fate, clean_barcode=clean)
