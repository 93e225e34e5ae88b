import functools
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import calls, dna, edit_table, flipped, misread, random_dna, reads_of, word
from isoweave.demux import hmm
from isoweave.demux.anchors import find_anchors
from isoweave.demux.layout import preset
from isoweave.demux.segment import segment_reads
from isoweave.dna import CALL_LETTERS
from isoweave.fates import PENDING, Fate

READ_1, TSO = "CTACACGACGCTCTTCCGATCT", "AAGCAGTGGTATCAACGCAGAGTACATGGG"
BARCODE, JUNK = "GATCAGCGTTACGCAC", random_dna(30, "junk")
CDNA, OTHER = "CGC" + random_dna(400, 1) + "CGC", "CGC" + random_dna(300, 2) + "CGC"
UMI_LENGTHS = {"10x-3p-v2": 10, "10x-3p-v3": 12, "10x-5p-v2": 10, "10x-5p-v3": 12}


def molecule(kit, cdna, barcode=BARCODE, umi="GACTAGCATCGC"):
    """As the vendor's guides draw it, independently of the presets."""
    head = READ_1 + barcode + umi[: UMI_LENGTHS[kit]]
    if "3p" in kit:
        return head + "T" * 30 + flipped(cdna) + flipped(TSO)
    return head + "TTTCTTATATGGG" + cdna + "A" * 30 + flipped(TSO[:25])


def as_table(*reads):
    return pa.table({"read": [f"r{i}" for i in range(len(reads))], "calls": reads_of(*reads).to_binary()})


def segments(read, kit="10x-3p-v3"):
    found = segment_reads(as_table(read), preset(kit)).to_pylist()
    return [row | {"cdna": CALL_LETTERS[list(row["calls"])].tobytes().decode()} for row in found]


def test_an_adapters_look_alike_in_a_transcript_does_not_cut_a_bulk_read():
    cdna = CDNA[:60] + "TTTCCTGCTGCTGACTCTATTGCTGGG" + CDNA[60:]
    read = JUNK + "TTTCTGTTGGTGCTGATATTGCTGGG" + cdna + "A" * 25 + "GAAGATAGAGCGACAGGCAAGT"
    for strand in read, flipped(read):
        assert [row["cdna"] for row in segments(strand, "ont-pcs109")] == [cdna]


@given(st.integers(0, 10_000), st.integers(0, 12), st.sampled_from([0.0, 0.1, 0.5]), st.integers(1, 40))
def test_viterbi_finds_the_best_path(seed, shift, rate, band):
    profile = hmm.head_profile(preset("10x-3p-v2"))
    states = len(profile.bases)
    window = calls((misread(JUNK[:shift] + molecule("10x-3p-v2", CDNA), rate, seed))[: states + band])
    scores = hmm._SCORES[:, window].tolist()

    @functools.cache
    def best(state, used):
        if not 0 <= used - state < band:
            return -np.inf
        ways = [int(profile.enter[state])]
        if state:
            skip = max(scores[hmm.SKIP][used], scores[hmm.SKIP][used - 1])
            ways.append(best(state - 1, used - 1) + scores[profile.bases[state - 1]][used - 1])
            ways += [best(state - 1, used) + skip, best(state, used - 1) + scores[hmm.INSERT][used - 1]]
        return max(ways)

    work, positions = hmm.new_workspace(states, band), np.empty(states + 1, np.int64)
    hmm.load_window(window, work)
    score, state, end = hmm.viterbi(profile, band, work)
    assert score == max(best(s, s + drift) + profile.leave[s] for s in range(1, states + 1) for drift in range(band))
    hmm.trace_back(profile, state, end, work, positions)
    assert (np.diff(positions) >= 0).all()
    if rate == 0 and shift < band:
        assert positions[: len(READ_1)].tolist() == list(range(shift, shift + len(READ_1)))


@given(st.lists(st.tuples(st.integers(0, 450), dna(0, 40), st.booleans()), max_size=3), st.integers(0, 1000))
def test_anchors_are_where_the_edit_distance_is_least(parts, seed):
    anchors, reads = ((READ_1, 5), (TSO[:14], 3)), ["ACGT" * 60] * 35  # which leave the others across two batches
    for before, after, reverse in parts:
        adapter = misread(anchors[before % 2][0], 0.15, seed).upper()
        reads.append(random_dna(before, seed) + (flipped(adapter) if reverse else adapter) + after)
    hits = find_anchors(reads_of(*reads), *(calls(anchor) & 3 for anchor, _ in anchors))
    assert hits.offsets[35] == 0
    for row, (kind, (anchor, most)), strand in product(range(35, len(reads)), enumerate(anchors), range(2)):
        distances = edit_table(flipped(anchor) if strand else anchor, reads[row], anywhere=True)[-1]
        found = [distances[end] for *own, end in hits.row(row) if own == [kind, strand]]
        assert max(found, default=0) <= most
        assert min(found, default=most + 1) == min(*distances, most + 1)


@pytest.mark.parametrize("kit", UMI_LENGTHS)
@pytest.mark.parametrize("strand", [str, flipped])
def test_either_strand_gives_the_cdna_in_sense(kit, strand):
    read = JUNK + strand(molecule(kit, CDNA)) + JUNK[:10]
    (found,) = segments(read, kit)
    assert (found["fate"], found["start_seen"] and found["end_seen"], found["clean_barcode"], found["cdna"]) == (
        PENDING,
        True,
        word(BARCODE),
        CDNA,
    )
    assert read[found["start"] : found["end"]] in (CDNA, flipped(CDNA))


@pytest.mark.parametrize("kit", ["10x-3p-v3", "10x-5p-v2"])
@pytest.mark.parametrize("first", [str, flipped])
@pytest.mark.parametrize("second", [str, flipped])
def test_concatemers_are_split(kit, first, second):
    read = JUNK + first(molecule(kit, CDNA)) + second(molecule(kit, OTHER, BARCODE[::-1]))
    found = [(row["cdna"], row["clean_barcode"]) for row in segments(read, kit)]
    assert found == [(CDNA, word(BARCODE)), (OTHER, word(BARCODE[::-1]))]


@pytest.mark.parametrize(
    ("read", "fate"),
    [
        (TSO + CDNA + flipped(TSO), Fate.TSO_TSO),
        (molecule("10x-3p-v3", CDNA)[:300] + flipped(molecule("10x-3p-v3", OTHER)[:100]), Fate.R1_R1),
        (TSO + CDNA, Fate.NO_BARCODE_ADAPTER),
        (CDNA, Fate.NO_ADAPTER),
        ("", Fate.NO_ADAPTER),
        ("N" * 300, Fate.NO_ADAPTER),
        (molecule("10x-3p-v3", CDNA[:20]), Fate.TOO_SHORT),
        (molecule("10x-3p-v3", "ACGGC" * 100_001), Fate.TOO_LONG),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_artefacts_are_named(read, fate):
    assert [row["fate"] for row in segments(read)] == [fate]


def test_a_broken_read_is_kept_but_not_complete():
    (found,) = segments(JUNK + molecule("10x-3p-v3", CDNA)[:300])
    assert (found["fate"], found["start_seen"] and found["end_seen"]) == (PENDING, False)
    assert CDNA.endswith(found["cdna"])


def test_a_poly_t_with_no_adapter_names_no_droplet():
    (found,) = segments(READ_1[-6:] + BARCODE + "GACTAGCATCGC" + "T" * 20 + flipped(CDNA) + flipped(TSO))
    assert found["clean_barcode"] == -1
