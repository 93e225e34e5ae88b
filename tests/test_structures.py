"""The kernels that discovery rests on, each against a slow twin."""

import re
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import Reference, calls, dna, lists, misread, rows, translated
from isoweave.align import breakpoints
from isoweave.align.cigar import CLIP, DELETION, INSERTION, INTRON, MATCH, Placement, realign
from isoweave.align.trimming import best_stretch, edits_along, keep_stretch
from isoweave.catalogue.classes import CLASS_NAMES, classify, name_events
from isoweave.catalogue.junctions import find_shadows, judge_junctions
from isoweave.catalogue.proteins import Source, find_frames, in_mitochondria, keeps_frame, longest_frame, translate
from isoweave.catalogue.spliced import find_spliced
from isoweave.dna import encode
from isoweave.graphs import best_of, near_pairs
from isoweave.molecules.evidence import FLANK, clean_junctions
from isoweave.ragged import Ragged, frozen
from isoweave.reference.blocks import ending_at, introns_of, lengths_of, offset_in, shared_sites, starting_at
from isoweave.reference.genome import pack_genome, spliced
from isoweave.reference.index import write_index
from isoweave.reference.sites import Motif, motifs_of, repeats_at, signals_before

GENE = [1000, 1300, 2000, 2150, 3000, 3120, 4000, 4500]
START = 256  # of the first contig
structures = st.lists(st.integers(1, 30), min_size=2, max_size=8, unique=True).map(
    lambda cuts: sorted(cuts)[: len(cuts) // 2 * 2]
)


@pytest.fixture(scope="module")
def reference():
    reference = Reference(chr1=12_000)
    reference.add("a.1", "chr1", GENE)
    reference.add("b.1", "chr1", [7000, 7200, 8000, 8400])
    return reference


@pytest.fixture(scope="module")
def index(reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("structures")
    return write_index(*reference.write(folder), folder)


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    path = tmp_path_factory.mktemp("packed") / "genome"

    def pack(bases):
        pack_genome([("one", encode(bases))], path, path)
        return frozen(np.fromfile(path, np.uint8))

    return pack


def bases_of(bounds):
    return [base for start, end in zip(bounds[::2], bounds[1::2], strict=True) for base in range(start, end)]


@given(st.lists(structures, min_size=2, max_size=4), st.integers(0, 31))
def test_blocks(structures, position):
    one, other, blocks = *structures[:2], rows(structures)
    own = bases_of(one)
    assert lengths_of(blocks).tolist() == [len(bases_of(bounds)) for bounds in structures]
    assert introns_of(blocks).ravel().tolist() == [site for bounds in structures for site in bounds[1:-1]]
    assert lists(blocks.take(np.array([1, 0]))) == [other, one]
    assert offset_in(np.array(one), position) == (own.index(position) if position in own else -1)
    shared = sum(len(set(one[side:-1:2]) & set(other[side:-1:2])) for side in (1, 2))
    assert shared_sites(np.array(one), np.array(other)) == shared
    if position in own:
        assert bases_of(ending_at(np.array(one), position + 1)) == own[: own.index(position) + 1]
        assert bases_of(starting_at(np.array(one), position)) == own[own.index(position) :]


@given(dna(50, 50, "AAT"), dna(50, 50, "AGTC"), dna(50, 50, "AAT"))
def test_sites(packed, before, intron, after):
    bases = before + intron + after
    genome, junction = packed(bases), np.array([[START + 50, START + 100]])
    motif = f"{intron[:2]}_{intron[-2:]}"
    assert motifs_of(junction, genome)[0] == (Motif[motif] if motif in Motif.__members__ else Motif.OTHER)
    alike = [shift for shift in range(-50, 51) if bases[: 50 + shift] + bases[100 + shift :] == before + after]
    assert repeats_at(junction, genome)[0] == len(alike) - 1
    assert signals_before(np.array([START + 50]), genome)[0] == bool(re.search("A[AT]TAAA", before[10:46]))


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), max_size=12, unique=True))
def test_the_best_neighbour(points):
    found = best_of(*near_pairs(np.array(points).reshape(-1, 2), 3), np.arange(len(points))[::-1])
    near = [[j for j, b in enumerate(points) if 0 < max(abs(a[0] - b[0]), abs(a[1] - b[1])) <= 3] for a in points]
    assert found.tolist() == [max(others, default=i) for i, others in enumerate(near)]


@given(dna(1, 6), dna(1, 7), st.randoms())
def test_best_ends(read, template, rng):
    def score(one, other):
        if not one or not other:
            return breakpoints.EDIT_SCORE * len(one + other)
        paired = score(one[1:], other[1:]) + (breakpoints.MATCH_SCORE if one[0] == other[0] else breakpoints.EDIT_SCORE)
        return max(paired, max(score(one[1:], other), score(one, other[1:])) + breakpoints.EDIT_SCORE)

    bonus = np.array([rng.choice([0, 0, 9]) for _ in range(len(template) + 1)])
    scores, ends = breakpoints.best_ends(encode(read), encode(template), bonus)
    by_end = [max(score(read, template[i:j]) for i in range(j + 1)) + bonus[j] for j in range(1, len(template) + 1)]
    assert (scores[-1], ends[-1]) == (max(by_end), 1 + np.argmax(by_end))


def aligned(reference, index, seed):
    bases, bounds = misread(reference.rna("a.1"), 0.08, seed), START + np.array(GENE)
    cigar, edits = realign(calls(bases), np.array([MATCH]), bounds, index.genome)
    return bases, Placement(cigar, bounds, 0, len(bases), 0, 60), edits


def columns(place):
    """The kind, read place and position of each column of an alignment."""
    found, at, position = [], 0, int(place.bounds[0])
    for operation in place.cigar.tolist():
        kind, length = operation & 15, operation >> 4
        for _ in range(length):
            found += [(kind, at, position)] * (kind not in (INTRON, CLIP))
            at, position = at + (kind in (MATCH, INSERTION, CLIP)), position + (kind in (MATCH, DELETION, INTRON))
    return found


@given(st.integers(0, 1000), st.integers(0, 500), st.integers(30, 500))
def test_cutting_and_judging_an_alignment(reference, index, seed, first, length):
    bases, place, edits = aligned(reference, index, seed)
    if place.cigar[-1] & 15 != MATCH:
        return
    pairs = [(at, position) for kind, at, position in columns(place) if kind == MATCH]
    kept = keep_stretch(place, first, first + length, len(bases))
    assert [column[1:] for column in columns(kept) if column[0] == MATCH] == [
        p for p in pairs if first <= p[0] < first + length
    ]
    assert edits_along(calls(bases), place.cigar, place.bounds[0], index.genome).sum() == edits

    def is_clean(donor, acceptor):
        """By the read's bases on each side of where the alignment has the junction."""
        operations = place.cigar.tolist()
        cut = next(i for i, op in enumerate(operations) if op == (acceptor - donor) << 4 | INTRON)
        at, faults = sum(op >> 4 for op in operations[:cut] if op & 15 in (MATCH, INSERTION)), []
        for size in FLANK, 2 * FLANK:
            true = reference.bases("chr1", [donor - size, donor, acceptor, acceptor + size])
            gapless = all(op & 15 == MATCH and op >> 4 >= size for op in (operations[cut - 1], operations[cut + 1]))
            wrong = map(str.__ne__, true, bases[at - size : at + size].upper(), strict=True)
            faults.append(sum(wrong) if gapless else 9)
        return faults[0] == 0 or faults[1] == 1

    reads, cigars = Ragged.from_arrow(rows([calls(bases)], np.uint8).to_binary()), rows([place.cigar], np.int32)
    found = clean_junctions(reads, np.array([0]), place.bounds[:1], Ragged.from_arrow(cigars.to_list()), index.genome)
    assert found.tolist() == list(map(is_clean, GENE[1:-1:2], GENE[2::2], strict=True))


@given(st.lists(st.sampled_from([0] * 12 + [1]), min_size=20, max_size=60).filter(lambda edits: 0 in edits))
def test_the_best_stretch(edits):
    tolls, cost = np.full(len(edits), 1e-9), np.clip(1 / (3 * np.mean(edits) + 0.05), 3, 8)  # so that any cut is made
    scores = {(a, b): b - a - cost * sum(edits[a:b]) for b in range(len(edits) + 1) for a in range(b)}
    assert scores[best_stretch(np.array(edits, np.int32), tolls)] == pytest.approx(max(scores.values()))


def test_a_few_errors_at_an_end_are_not_cut():
    edits = np.array([1, 0, 1] + [0] * 200 + [1, 0] * 30, np.int32)
    assert best_stretch(edits, np.zeros(len(edits))) == (0, 203)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        (GENE, ("full-splice_match", None)),
        ([1200, *GENE[1:-1], 4200], ("full-splice_match", "new_end")),
        ([2100, *GENE[3:]], ("incomplete-splice_match", None)),
        ([4100, 4500], ("incomplete-splice_match", None)),
        ([1700, *GENE[3:]], ("incomplete-splice_match", "new_start")),
        ([1000, 1300, 4000, 4500], ("novel_in_catalog", "skipped_exon")),
        ([1000, 1300, 2500, 2600, *GENE[4:]], ("novel_not_in_catalog", "skipped_exon,added_exon")),
        ([1000, 1280, 2010, *GENE[3:]], ("novel_not_in_catalog", "shifted_donor,shifted_acceptor")),
        ([*GENE[:-1], 4100, 4300, 4500], ("novel_not_in_catalog", "new_intron")),
        ([*GENE[:6], 5000, 5300], ("novel_not_in_catalog", "new_end")),
        ([3050, 4500], ("novel_in_catalog", "retained_intron")),
        ([2100, 2500], ("genic", None)),
        ([2300, 2800], ("genic_intron", None)),
        ([5500, 6000], ("intergenic", None)),
        ([*GENE[:6], 8000, 8400], ("fusion", "read_through")),
    ],
)
def test_classes_and_events(index, bounds, expected):
    blocks = Ragged.from_lists([START + np.array(bounds), index.contigs.mirror - START - np.array(bounds[::-1])])
    classes, events, _ = classify(blocks, np.array([[False, True]] * 2), index)
    assert (CLASS_NAMES[classes[0]], name_events(events)[0].as_py()) == expected
    assert CLASS_NAMES[classes[1]] == ("intergenic" if expected[0] == "intergenic" else "antisense")


@pytest.mark.parametrize(
    ("shifted", "clean", "clean_rate", "real"),
    [(10, 9, 0.9, True), (10, 0, 0.9, False), (2, 2, 0.9, False), (12, 5, 0.4, False), (60, 25, 0.4, True)],
)
def test_a_site_beside_a_strong_one_has_to_be_read_clean_more_often_than_by_error(
    packed, shifted, clean, clean_rate, real
):
    genome, known, new = (
        packed("C" * 20 + "GT" + "C" * 40 + "CAGTAGG" + "C" * 20),
        (START + 20, START + 65),
        (START + 20, START + 68),
    )
    seen = pl.DataFrame(
        [(*known, 500, int(500 * clean_rate)), (*new, shifted, clean)],
        ["donor", "acceptor", "molecules", "clean"],
        orient="row",
    )
    found = judge_junctions(seen, np.array([known]), clean_rate, 9, genome)
    assert (new in found.real, found.snaps.tolist()) == (real, [] if real else [[*new, *known]])


@pytest.mark.parametrize(
    ("unit", "clean_rate", "shadow"), [("AAG", 0.45, True), ("AAG", 0.9, False), ("TAG", 0.45, False)]
)
def test_only_noisy_reads_lose_a_repeat_unit_as_often_as_not(packed, unit, clean_rate, shadow):
    genome, longer, shorter = (
        packed("C" * 20 + "GT" + "C" * 40 + f"CAG{unit}AAG" + "C" * 20),
        (START + 20, START + 65),
        (START + 20, START + 68),
    )
    seen = pl.DataFrame(
        [(*longer, 100, 45), (*shorter, 100, 45)], ["donor", "acceptor", "molecules", "clean"], orient="row"
    )
    chains = pl.DataFrame({"sites": [list(longer), list(shorter)], "molecules": [100, 100]})
    assert find_shadows(chains, judge_junctions(seen, np.array([longer]), clean_rate, 9, genome)) == (
        {shorter} if shadow else set()
    )


@given(st.lists(st.sampled_from(["ATG", "TAA", "TGA", "C", "GCA"]) | dna(3, 3), max_size=25).map("".join))
def test_the_longest_frame_and_its_protein(bases):
    proteins = {found.start(): translated(bases[found.start() :]) for found in re.finditer("(?=ATG)", bases)}
    best = max(proteins, key=lambda start: len(proteins[start]), default=0)
    start, end = longest_frame(encode(bases))
    letters = translate(rows([encode(bases)], np.uint8), np.array([start]), np.array([end]), np.array([False]))
    assert (start, letters.values.tobytes().decode()) == (best, proteins.get(best, ""))


def frames_in(genome, exons, coding, copies=1):
    transcripts = pl.DataFrame([coding], dict.fromkeys(["coding_start", "coding_end", "phase"], pl.Int64), orient="row")
    transcripts = transcripts.with_columns(pl.col("^coding.*$") + START)
    exons = Ragged.from_lists([START + np.array(exons)] * copies)
    frames = find_frames(exons, np.zeros(copies, int), transcripts, genome)
    codes = Ragged.from_lengths(spliced(genome, exons.values), lengths_of(exons))
    letters = translate(codes, frames.start, frames.end, in_mitochondria(frames, np.zeros(copies, int)))
    return frames, letters.row(0).tobytes().decode()


@pytest.mark.parametrize(
    ("bases", "coding", "copies", "protein"),
    [
        ("CCATGAAATGAATAGCCTAACC", (2, 17, 0), 1, "MKUIA"),
        ("CCATGAAATGAATAGCCTAACC", (2, 20, None), 1, "MKUIA"),
        ("CCATGAAATGAATAGCCTAACC", (2, 17, 0), 5, "MKWMA"),
        ("CTAATAGGCTAACTAGAT", (0, 18, None), 1, "NRLTR"),
        ("CCAAAGGGCCCTT", (0, 13, 2), 1, "KGP"),
    ],
)
def test_annotated_frames(packed, bases, coding, copies, protein):
    """With selenocysteine, the stop codon within the CDS or not, mitochondria, and starts that are missing."""
    assert frames_in(packed(bases), [0, len(bases)], coding, copies)[1] == protein


@pytest.mark.parametrize(
    ("codons", "last_junction", "expected"), [(99, 400, None), (100, 353, False), (100, 354, True)]
)
def test_a_predicted_frame_is_long_and_decays_if_it_stops_early(packed, codons, last_junction, expected):
    genome = packed("ATG" + "GCC" * (codons - 1) + "TAA" + "C" * 300)
    frames, _ = frames_in(genome, [0, last_junction, 500, 550], (None, None, None))
    assert (frames.decays[0] if frames.source[0] == Source.PREDICTED else None) == expected


def test_a_join_keeps_the_frame_if_both_partners_code_in_step():
    assert [keeps_frame((19, 10, 100), (offset, 20, 200)) for offset in (10, 50, 51, 52, 54)] == [
        None,
        False,
        True,
        False,
        True,
    ]


def test_a_tangled_locus_gives_few_isoforms(index):
    """Twenty thousand ways through forty cassette exons, beside one common isoform."""
    rng, exons = np.random.default_rng(0), 20_000 + 1000 * np.arange(42)[:, None] + [0, 100]
    kept = np.pad(rng.random((20_000, 40)) < 0.5, ((1, 0), (1, 1)), constant_values=True)
    blocks, molecules = [exons[row].ravel().tolist() for row in kept], np.append(20_000, np.ones(20_000, int))
    junctions = Counter()
    for bounds, count in zip(blocks, molecules.tolist(), strict=True):
        junctions.update(dict.fromkeys(zip(bounds[1:-1:2], bounds[2::2], strict=True), count))
    facts = {"start": exons[0, 0], "end": exons[-1, 1], "start_seen": True, "end_seen": True, "known": False}
    structures = pl.DataFrame({"blocks": blocks, "molecules": molecules}).with_columns(**facts)
    assert find_spliced(structures, junctions, set(), index.models, 1e-3) == [
        (tuple(blocks[0]), 20_000, 20_000, False, False)
    ]
