import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import calls, dna, misread, random_dna, word
from isoweave.demux import barcodes, likelihood
from isoweave.demux.barcodes import AMBIGUOUS, UNKNOWN, build_corrector, correct_barcodes
from isoweave.demux.cells import call_droplets, is_slipped, look_up, strongest_neighbours
from isoweave.demux.hmm import Profile
from isoweave.demux.layout import preset
from isoweave.demux.segment import segment_reads
from isoweave.dna import decode, encode, word_distance
from isoweave.ragged import Ragged
from isoweave.tables import column
from test_segments import CDNA, JUNK, as_table, molecule

LAYOUT = preset("10x-3p-v3")
CELLS = {random_dna(16, i): 500 for i in range(200)}
CELL = "GATCAGCGTTACGCAC"


def tally(counts):
    texts = sorted(counts)
    return texts, np.array([word(text) for text in texts]), np.array([counts[text] for text in texts])


def cells_called(counts, listed=None, cells=None):
    texts, words, numbers = tally(counts)
    droplets = call_droplets(words, numbers, 16, listed, cells)
    return {text for text in texts if word(text) in droplets.barcodes[droplets.is_cell]}


@given(st.dictionaries(dna(7, 7, "AAAC"), st.integers(1, 20), min_size=1))
def test_neighbours_and_slips(counts):
    def shortened(text):
        return {text[:i] + text[i + 1 :] for i in range(7)}

    def slips(text):
        return {text[:i] + text[i + 1 :] for i in range(3) if len(set(text[i : i + 5])) == 1}

    texts, words, numbers = tally(counts)
    expected = [max(counts[other] for other in texts if shortened(other) & shortened(text)) for text in texts]
    assert strongest_neighbours(words, numbers, 7).tolist() == expected
    expected = [any(counts[other] > counts[text] and text[:6] in slips(other) for other in texts) for text in texts]
    assert is_slipped(words, numbers, 7).tolist() == expected


@pytest.mark.parametrize("sizes", [[2000] * 5, [300] * 500, [5000] * 100 + [400] * 100])
def test_cells_are_found_with_no_expected_count(sizes):
    rng = np.random.default_rng(0)
    cells = {random_dna(16, i): int(size * rng.lognormal(0, 0.3)) for i, size in enumerate(sizes)}
    empty = {random_dna(16, -i): 1 + int(rng.poisson(3)) for i in range(1, 8000)}
    assert cells_called(cells | empty) == set(cells)


def test_misreadings_of_a_cell_are_not_cells():
    cells = CELLS | {"CCGAAAAAAACTTCAG": 900, CELL: 5000}
    echoes = {"CCGAAAAAACTTCAG" + base: 300 for base in "ACGT"} | {"T" + CELL[1:]: 400}
    assert cells_called(cells | echoes) == set(cells)


def test_given_lists_are_used():
    counts = CELLS | {CELL: 500, "T" + CELL[1:]: 3}
    assert cells_called(counts, listed=tally(CELLS)[1]) == set(CELLS)
    assert cells_called(counts, cells=np.array([word("T" + CELL[1:])])) == {"T" + CELL[1:]}


def corrector_for(droplets):
    texts, words, counts = tally(droplets)
    return texts, build_corrector(LAYOUT, words, counts, counts >= 100, 0.0)


def corrected(reads, droplets):
    texts, corrector = corrector_for(droplets)
    cdnas = segment_reads(as_table(*reads), LAYOUT)
    exact, umis = (
        look_up(column(cdnas, "clean_barcode"), corrector.barcodes),
        Ragged.from_arrow(cdnas["umi"]).to_rows().copy(),
    )
    found = correct_barcodes(Ragged.from_arrow(cdnas["tag"]), exact, umis, corrector)
    return [texts[droplet] if droplet >= 0 else droplet for droplet in found], [decode(umi & 3) for umi in umis]


def read_with(barcode):
    return JUNK + molecule("10x-3p-v3", CDNA, barcode)


@pytest.mark.parametrize(
    "seen", [CELL, "GATCAGCtTTACGCAC", "GATCAGCTTACGCAC", "GATCAGCGaTTACGCAC", "GATaAGCGTTACGCcAC"]
)
def test_errors_are_corrected_and_the_umi_follows(seen):
    assert corrected([read_with(seen)], CELLS | {CELL: 500}) == ([CELL], ["GACTAGCATCGC"])


def test_qualities_and_abundance_decide_between_two_cells():
    twin = "GATGAGCGTTACGCTC"  # differs at bases 3 and 14
    between = "GATCAGCGTTACGCTC"
    reads = [read_with(text) for text in (between, between[:14] + "tC", "GATc" + between[4:])]
    assert corrected(reads, CELLS | {CELL: 500, twin: 500})[0] == [AMBIGUOUS, CELL, twin]
    assert corrected(reads[:1], CELLS | {CELL: 50_000, twin: 200})[0] == [CELL]


def test_reads_of_empty_droplets_stay_out_of_cells():
    empty, unlisted = "GATGAGCGTTACGCTC", "GTTGAGCGTCACGCTC"
    found = corrected([read_with(empty), read_with(unlisted)], CELLS | {CELL: 500, empty: 3})[0]
    assert found[0] == empty
    assert found[1] in (UNKNOWN, AMBIGUOUS)


def test_a_read_that_ends_inside_the_barcode_is_declined():
    read = molecule("10x-3p-v3", CDNA, CELL)[len("CTACACGACGCTCTTCCGATCT") + 2 :]
    assert corrected([read], CELLS | {CELL: 500})[0] == [UNKNOWN]


@given(st.integers(0, 199), st.integers(0, 10_000))
def test_the_lookup_finds_what_a_full_search_would(cell, seed):
    text = list(CELLS)[cell]
    texts, corrector = corrector_for(CELLS)
    seen = text[:6] + misread(text[6:8], 0.6, seed) + text[8:]
    tag = calls(("ATCT" + seen + "GACTAGCA")[:24])
    distances = [word_distance(word(other), 16, tag, np.empty(4, np.int64)) for other in texts]
    scratch = barcodes._new_scratch(corrector)
    scratch.text[:] = tag
    nearest = scratch.nearest[: barcodes._shortlist(corrector, scratch)]
    (edits, droplet), *others = (divmod(found, 1 << 32) for found in nearest)
    assert all(distances[own] == found for found, own in others)
    assert (edits, texts[droplet]) == (min(distances), text)


@given(dna(6, 6, "AAAAACN"), dna(10, 10, "AACac"))
def test_the_likelihood_sums_over_all_paths(states, window):
    bases, table = encode(states), likelihood.ODDS[:, calls(window)]

    @functools.cache
    def paths(state, used):
        if not 0 <= used - state < 4 or not state:
            return float(0 <= used - state < 4)
        in_run = len(set(states[max(0, state - 5) : state]) - {"N"}) == 1 and states[:state].endswith(
            5 * states[state - 1]
        )
        skip = table[likelihood.SKIP, used - 1 : used + 1].max() + likelihood.RUN_SKIP * in_run
        emitted = paths(state - 1, used - 1) * table[bases[state - 1], used - 1]
        return emitted + paths(state - 1, used) * skip + paths(state, used - 1) * table[likelihood.INSERT, used - 1]

    odds, profile = np.empty((7, 10)), Profile(bases, 0 * bases, *np.zeros((2, 7), np.int32))
    likelihood.load_odds(calls(window), odds)
    assert likelihood.log_likelihood(profile, odds, np.empty(5)) == pytest.approx(
        np.log(sum(paths(6, 6 + i) for i in range(4)))
    )
