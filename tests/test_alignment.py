"""Both tiers, on a reference that has each hard case. Bounds in the tests are on the contig's forward strand."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import Reference, flipped, misread, random_dna, reads_of
from isoweave.align import general
from isoweave.align.annotated import align_annotated, calibrate
from isoweave.align.cigar import CLIP, DELETION, INSERTION, INTRON, MATCH, blocks_of
from isoweave.align.fits import Tolerance
from isoweave.align.parts import align_anywhere
from isoweave.align.strands import orient
from isoweave.align.tiers import place_reads
from isoweave.dna import decode
from isoweave.ragged import Ragged, frozen
from isoweave.reference.genome import spliced
from isoweave.tables import column

TOLERANCE = Tolerance(2.0, 0.05)
PLAIN = [1000, 1300, 2000, 2150, 3000, 3120, 4000, 4500]
TRANSCRIPTS = {
    "plain.1": ("chr1", PLAIN),
    "plain.skipping": ("chr1", PLAIN[:2] + PLAIN[4:]),
    "plain.nagnag": ("chr1", [*PLAIN[:4], 3003, *PLAIN[5:]]),
    "plain.micro": ("chr1", [*PLAIN[:6], 3500, 3506, *PLAIN[6:]]),
    "minus.1": ("chr1", [6000, 6400, 7000, 7200, 8000, 8300], "-"),
    "short.1": ("chr1", [10_000, 10_300, 10_325, 10_600, 10_635, 10_900]),
    "long.1": ("chr1", [50_000, 50_400, 1_350_400, 1_350_900]),
    "copy.1": ("chr1", [20_000, 20_300, 21_000, 21_400]),
    "twin.1": ("chr2", [5000, 5300, 6000, 6400]),
    "transgene.1": ("last", [0, 300, 600, 1200]),
}
UNANNOTATED = {
    "new_exon": ("chr1", [*PLAIN[:2], 1600, 1700, *PLAIN[2:]]),
    "new_donor": ("chr1", [*PLAIN[:3], 2141, *PLAIN[4:]]),
    "new_short_intron": ("chr1", [3000, 3120, 4000, 4200, 4232, 4500]),
    "new_long_intron": ("chr1", [100_000, 100_400, 700_000, 700_500]),
    "between_genes": ("chr2", [12_000, 12_800], "-"),
}


@pytest.fixture(scope="module")
def reference():
    reference = Reference(chr1=1_400_000, chr2=20_000, last=1200)
    for name, transcript in TRANSCRIPTS.items():
        reference.add(name, *transcript)
    reference.put("chr1", 2997, "CAGCAG")
    for transcript in UNANNOTATED.values():
        reference.splice(*transcript)
    reference.put("chr2", 4000, reference.bases("chr1", [19_000, 22_400]))
    paralogue = list(reference.rna("minus.1"))
    paralogue[20::40] = ["A" if base != "A" else "C" for base in paralogue[20::40]]
    reference.put("chr2", 15_000, paralogue)
    return reference


@pytest.fixture(scope="module")
def index(reference, tmp_path_factory):
    return reference.index(tmp_path_factory.mktemp("alignment"))


def places(placements, index):
    blocks, found = blocks_of(column(placements, "start"), Ragged.from_arrow(placements["cigar"])), []
    for row in range(len(placements)):
        contig, starts, ends, minus = index.contigs.locate(blocks.row(row)[::2], blocks.row(row)[1::2])
        found.append((index.contigs.names[contig[0]], sorted([*starts, *ends]), *"-"[: int(minus[0])]))
    return sorted(found)


def place(*sequences, index, tags=None):
    return place_reads(pa.table({"calls": reads_of(*sequences).to_binary()}), index, TOLERANCE, False, tags=tags)


def first_tier(bases, index):
    return align_annotated(reads_of(bases), index, TOLERANCE)


def last_tier(bases, index, barcode_first=False):
    return align_anywhere(reads_of(bases), np.array([0]), index, Tolerance(0.0, 0.0), barcode_first)[0]


def edits_in(bases, placements, index):
    """Counted by walking the CIGAR along the genome."""
    at, position, edits = 0, placements["start"][0].as_py(), 0
    for operation in placements["cigar"][0].as_py():
        kind, length = operation & 15, operation >> 4
        if kind == MATCH:
            genome = decode(spliced(index.genome, frozen(np.array([position, position + length]))))
            edits += sum(a != b for a, b in zip(bases[at : at + length].upper(), genome, strict=True))
        edits += length * (kind in (INSERTION, DELETION))
        at += length * (kind in (MATCH, INSERTION, CLIP))
        position += length * (kind in (MATCH, DELETION, INTRON))
    assert at == len(bases)
    return edits


@pytest.mark.parametrize("tier", [first_tier, last_tier])
@pytest.mark.parametrize("name", [name for name in TRANSCRIPTS if name not in ("copy.1", "twin.1")])
def test_annotated_transcripts_align_exactly(reference, index, tier, name):
    """Introns of 25 bases and of 1.3 Mb, and an exon at the very end of the genome, each trip spearfish by itself."""
    placements = tier(reference.rna(name), index)
    assert places(placements, index) == [TRANSCRIPTS[name]]
    assert placements["mapq"][0].as_py() > 10


@pytest.mark.parametrize("tier", [first_tier, last_tier])
def test_identical_copies_both_get_the_read(reference, index, tier):
    bases = misread(reference.rna("copy.1"), 0.02, 1)
    placements = tier(bases, index)
    assert [(contig, bounds[1:3]) for contig, bounds in places(placements, index)] == [
        ("chr1", [20_300, 21_000]),
        ("chr2", [5300, 6000]),
    ]
    assert placements["mapq"].to_pylist() == [0, 0]
    assert edits_in(bases, placements[:1], index) == edits_in(bases, placements[1:], index) < 25


@pytest.mark.parametrize("tier", [first_tier, last_tier])
@given(st.sampled_from(["plain.1", "plain.skipping", "minus.1", "long.1"]), st.integers(0, 200), st.integers(0, 10_000))
def test_cigars_are_real_alignments(reference, index, tier, name, cut, seed):
    bases = misread(reference.rna(name)[cut:], 0.04, seed)
    placements = tier(bases, index)
    if len(placements) or tier is last_tier:  # the first tier may leave a read with errors at a junction
        assert edits_in(bases, placements, index) <= 0.08 * len(bases)
        assert len(places(placements, index)[0][1]) == len(TRANSCRIPTS[name][1])


@given(st.sampled_from(list(UNANNOTATED)), st.integers(0, 10_000))
def test_copies_of_a_molecule_get_the_introns_that_they_would_alone(reference, index, name, seed):
    bases = reference.bases(*UNANNOTATED[name])
    copies = [misread(bases, 0.02, seed), bases, misread(bases, 0.02, seed + 1)]
    placed = place(*copies, index=index, tags=np.zeros(3, np.int64))
    assert sum(placed.tiers.values()) == len(placed.placements) == 3
    for row, copy in enumerate(copies):
        own = placed.placements[row : row + 1]
        assert edits_in(copy, own, index) <= 2 * sum(map(str.islower, copy)) + 0.02 * len(copy)
        alone = places(place(copy, index=index).placements, index)[0][1][1:-1]
        assert places(own, index)[0][1][1:-1] in (alone, UNANNOTATED[name][1][1:-1])


def test_only_reads_that_bear_out_their_first_copy_follow_it(reference, index):
    exon, donor, far = (reference.bases(*UNANNOTATED[own]) for own in ("new_exon", "new_donor", "between_genes"))
    other_exon = "chr1", [*PLAIN[:2], 1600, 1700, *PLAIN[4:]]
    reads = exon, exon[30:], reference.bases(*other_exon), donor, far, exon[:500] + far[:400], exon[30:]
    placed = place(*reads, index=index, tags=np.array([5, 5, 5, 5, 5, 5, 6]))
    assert placed.tiers["copy"] == 1
    alone = place(*reads, index=index)
    assert placed.placements.select(["row", "start", "cigar"]) == alone.placements.select(["row", "start", "cigar"])
    assert placed.joins["row"].to_pylist() == alone.joins["row"].to_pylist() == [5]


def test_the_first_tier_takes_most_noisy_reads_and_scores_them_rightly(reference, index):
    accepted = 0
    for seed in range(100):
        bases = misread(reference.rna("minus.1"), 0.05, seed)
        placements = first_tier(bases, index)
        if len(placements):
            accepted += places(placements, index)[0][1][1:-1] == TRANSCRIPTS["minus.1"][1][1:-1]
            aligned = sum(op >> 4 for op in placements["cigar"][0].as_py() if op & 15 in (MATCH, INSERTION))
            assert placements["score"][0].as_py() == aligned - 4 * edits_in(bases, placements, index)
    assert accepted >= 90


def test_pre_mrna_needs_no_general_aligner(reference, index):
    assert places(first_tier(reference.bases("chr1", [300_000, 301_000]), index), index) == [
        ("chr1", [300_000, 301_000])
    ]


@pytest.mark.parametrize("name", UNANNOTATED)
def test_what_the_annotation_lacks_falls_through(reference, index, name):
    placements, *_, tiers = place(reference.bases(*UNANNOTATED[name]), index=index)
    assert (tiers["annotation"], places(placements, index)) == (0, [UNANNOTATED[name]])


def test_an_unannotated_paralogue_is_not_forced_onto_the_gene(reference, index):
    placements, *_, tiers = place(reference.bases("chr2", [15_000, 15_900]), index=index)
    assert (tiers["annotation"], places(placements, index)) == (0, [("chr2", [15_000, 15_900])])


def test_a_short_overhang_is_clipped(reference, index):
    bases = reference.bases("chr1", [1295, *PLAIN[1:]])
    assert len(places(first_tier(bases, index), index)[0][1]) == len(PLAIN) - 2


@pytest.mark.parametrize("barcode_first", [False, True])
def test_a_chimera_goes_to_the_part_next_to_its_barcode(reference, index, barcode_first):
    own, foreign = reference.bases("chr1", [4100, 4250]), reference.rna("minus.1")
    bases = own + foreign if barcode_first else foreign + own
    assert not len(first_tier(bases, index))
    ((_, (start, end)),) = places(last_tier(bases, index, barcode_first), index)
    assert abs(start - 4100) + abs(end - 4250) < 12


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("right", ["minus.1", "long.1"])
def test_a_join_is_put_at_the_splice_sites(reference, index, right, seed):
    """The second partner is near enough for spearfish to take the join for an intron."""
    bases = reference.bases("chr1", PLAIN[:4]) + reference.rna(right)[300 if right == "minus.1" else 400 :]
    (join,) = place(misread(bases, 0.04, seed), index=index).joins.to_pylist()
    ends = np.array([join["left"][-1], join["right"][0]])
    assert index.contigs.locate(ends, ends)[1].tolist() == [2150, 7200 if right == "minus.1" else 1_350_400]


def test_a_part_does_not_run_on_to_the_end_of_an_annotated_exon(reference, index):
    bases = reference.rna("minus.1")[:500] + reference.bases("chr1", [2090, *PLAIN[3:]])
    placed = place(bases, index=index)
    assert places(placed.placements, index)[0][1] == pytest.approx([2090, *PLAIN[3:]], abs=4)


@pytest.mark.parametrize("shift", [-9, -4, 3, 6])
def test_a_splice_site_beside_an_annotated_one_is_read_as_it_is(tmp_path, shift):
    reference, shifted = Reference(chr1=3000), [500, 900, 1500 + shift, 1900]
    reference.add("a.1", "chr1", [500, 900, 1500, 1900])
    reference.splice("chr1", shifted)
    index = reference.index(tmp_path)
    bases = reference.bases("chr1", shifted)
    poor = bases[:380] + bases[380:420].lower() + bases[420:]  # for which the first tier allows an indel
    assert places(place(poor, index=index).placements, index) == [("chr1", shifted)]


def test_random_sequence_stays_unaligned(index):
    reads = (*(random_dna(length, length) for length in range(50, 1000, 50)), "N" * 100, "A" * 400)
    assert not len(place(*reads, index=index)[0])


def test_a_panic_costs_only_its_own_read(reference, index, monkeypatch):
    panic, real = type("PanicException", (BaseException,), {}), general._mappers(index.folder)[general.USUAL_INTRON]

    def fragile(bases):
        if len(bases) == 333:
            raise panic
        return real.map(bases)

    monkeypatch.setattr(general, "_mappers", lambda _: {general.USUAL_INTRON: SimpleNamespace(map=fragile)})
    reads = [reference.bases("chr2", [12_000, 12_000 + length]) for length in (400, 333, 500)]
    placements, _, failed, _ = place(*reads, index=index)
    assert (placements["row"].to_pylist(), failed.tolist()) == ([0, 2], [1])


def test_spearfish_keeps_to_one_thread(index):
    assert {mapper.threads for mapper in general._mappers(index.folder).values()} == {1}


def test_tolerance_follows_how_far_qualities_are_off(reference, index):
    honest = [misread(reference.rna("minus.1"), 0.03, seed) for seed in range(50)]
    boastful = reads_of(*(bases.upper() for bases in honest))
    assert calibrate(boastful, index).edits > 3 * calibrate(reads_of(*honest), index).edits
    assert len(align_annotated(boastful, index, calibrate(boastful, index))) >= 40


@pytest.mark.parametrize("name", ["plain.1", "minus.1"])
@pytest.mark.parametrize("strand", [str, flipped])
@pytest.mark.parametrize(("shift", "tier"), [(0, "given"), (7, "annotation"), (2_000_000, "annotation")])
def test_a_given_alignment_is_used_if_it_fits_the_genome(reference, index, name, strand, shift, tier):
    _, bounds, *minus = TRANSCRIPTS[name]
    cigar = "9H" + "".join(f"{size}{'=N'[i % 2]}" for i, size in enumerate(np.diff(bounds)))
    record = {
        "contig": "1",
        "position": bounds[0] + shift,
        "reverse": bool(minus) != (strand is flipped),
        "oriented": False,
    }
    cdnas = pa.table(
        {name: [value] for name, value in record.items()} | {"calls": reads_of(strand(reference.rna(name))).to_binary()}
    )
    cdnas = cdnas.append_column("cigar", pa.array([cigar], pa.large_string()))
    placements, *_, tiers = place_reads(orient(cdnas, index), index, TOLERANCE, False)
    assert (places(placements, index), tiers[tier]) == ([TRANSCRIPTS[name]], 1)


@pytest.mark.parametrize(
    ("start", "clip", "placed"), [(1100, 20, False), (1100, 80, True), (2000, 80, False), (4400, 80, False)]
)
def test_a_longer_clip_is_allowed_only_where_no_exon_is_likely(reference, index, start, clip, placed):
    """2000 is an acceptor, and from 4400 on too little of the read would be left."""
    bounds = [start, *(bound for bound in PLAIN if bound > start)]
    read = reference.bases("chr2", [17_000, 17_060]) + reference.bases("chr1", bounds)
    assert len(align_annotated(reads_of(read), index, TOLERANCE._replace(clip=clip))) == placed
