"""How likely a window of a read is under a profile, summed over all paths: the forward algorithm.

Viterbi's one path is enough to place a flank. To compare barcodes, an indel has to count at every place where it could
be. Likelihoods are odds against random sequence.
"""

import numpy as np

from isoweave.demux.hmm import INSERT, OPTIONAL, SKIP, Profile, odds_table
from isoweave.dna import ERROR_CHANCE, N
from isoweave.jit import inner

LONG_RUN, RUN_SKIP = 5, 0.1  # from this base of a run on, nanopores drop each about this often
SHORT_SPACER = 0.6
# Near a read's ends, where barcodes are, errors are commoner than qualities say.
ODDS = odds_table(np.minimum(0.3, 1.5 * ERROR_CHANCE[np.arange(256) >> 2] + 0.004), 0.4, 0.012)


@inner
def load_odds(window: np.ndarray, odds: np.ndarray) -> None:
    for position in range(len(window)):
        for row in range(7):
            odds[row, position] = ODDS[row, window[position]]
        odds[SKIP, position] = max(odds[SKIP, position], ODDS[SKIP, window[max(0, position - 1)]])


@inner
def log_likelihood(profile: Profile, odds: np.ndarray, row: np.ndarray) -> float:
    """Of the loaded window, through all states. State i may lie at positions i to i + len(row) - 2."""
    band, run, bases = len(row) - 1, 0, profile.bases
    row[:band], row[band] = 1.0, 0.0
    for state in range(len(bases)):
        run = run + 1 if state and bases[state] == bases[state - 1] != N else 1
        extra = SHORT_SPACER if profile.roles[state] == OPTIONAL else RUN_SKIP * (run >= LONG_RUN)
        wanted, total = np.uint64(bases[state]), 0.0
        for drift in range(band):
            here, at, after = np.uint64(drift), np.uint64(state + drift), np.uint64(state + drift + 1)
            arriving = row[here] * odds[wanted, at] + row[np.uint64(drift + 1)] * (odds[SKIP, after] + extra)
            row[here] = total = arriving + total * odds[INSERT, at]
    return np.log(row.sum() + 1e-300)
