"""The mapper of short reads and the model of their fragments."""

import numpy as np
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import Reference, dna, flipped, random_dna, reads_of
from isoweave.dna import encode
from isoweave.errors import InputError
from isoweave.formats.pairs import read_bam_pairs, read_fastq_pairs
from isoweave.ragged import Ragged
from isoweave.reference.index import write_index
from isoweave.short.lookup import build_lookup
from isoweave.short.mapping import LENGTH_STEP, PLACE_STEP, map_block, penalty
from isoweave.short.model import find_drops

MAIN = [1000, 1300, 2000, 2020, 3000, 3150, 4000, 4500]
TRANSCRIPTS = {
    "a.main": (MAIN, "+"),
    "a.skipping": (MAIN[:2] + MAIN[4:], "+"),
    "a.nagnag": ([*MAIN[:6], 4003, 4500], "+"),
    "anti.1": ([4200, 4700, 5000, 5200], "-"),
    "plain.1": ([7000, 7600], "+"),
    "processed.1": ([9000, 9970], "+"),
}


@pytest.fixture(scope="module")
def reference():
    reference = Reference(chr1=11_000)
    for name, transcript in TRANSCRIPTS.items():
        reference.add(name, "chr1", *transcript)
    reference.put("chr1", 9000, reference.rna("a.main")[:500])
    return reference


@pytest.fixture(scope="module")
def options_of(reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("short")
    index = write_index(*reference.write(folder), folder)
    models, (genes, transcripts) = index.models, index.features
    names = [*transcripts["transcript_id"][models.transcript], *genes["gene_id"][models.body_gene]]
    lookup = build_lookup(models, index.genome)

    def find(first, *second):
        options = map_block(
            reads_of(first), reads_of(*second), (index.seeds, index.seeds), lookup, index.genome, len(names)
        )[1]
        return {(names[template], bool(backwards)): rest for template, backwards, *rest in options.tolist()}

    return find


@given(st.sampled_from(list(TRANSCRIPTS)), st.integers(0, 900), st.integers(60, 400), st.booleans())
def test_a_pair_gets_every_transcript_that_holds_it(reference, options_of, name, start, size, swapped):
    rna = reference.rna(name)
    fragment = rna[min(start, len(rna) - size) :][:size]
    ahead, behind = fragment[:100], fragment[-100:]
    mates = [(bases + random_dna(100, "adapter"))[:100] for bases in (ahead, flipped(behind))]
    expected = {}
    for other in TRANSCRIPTS:
        for backwards, (one, two) in (swapped, (ahead, behind)), (not swapped, (flipped(behind), flipped(ahead))):
            first, last = reference.rna(other).find(one), reference.rna(other).find(two)
            if 0 <= first <= last:
                expected[other, backwards] = len(reference.rna(other)) - last - len(two), last + len(two) - first
    found = {key: value for key, value in options_of(*mates[:: -1 if swapped else 1]).items() if "." in key[0]}
    assert found.keys() == expected.keys()
    for key, (to_end, length) in found.items():
        assert abs(to_end - expected[key][0]) <= PLACE_STEP // 2
        assert length == 0 or abs(length - expected[key][1]) <= LENGTH_STEP // 2


def test_pre_mrna_is_an_option_where_a_gene_has_introns(reference, options_of):
    def names(start, end):
        bases = reference.bases("chr1", [start, end])
        return {name for name, _ in options_of(bases[:100], flipped(bases[-100:]))}

    assert names(2300, 2550) == names(2850, 3100) == {"a"}
    assert names(3000, 3140) == {"a", "a.main", "a.skipping", "a.nagnag", "processed.1"}
    assert names(7100, 7300) == {"plain.1"}


def test_errors_an_indel_and_single_reads(reference, options_of):
    rna = reference.rna("plain.1")
    spoilt = "".join(flipped(base) if i % 16 == 5 and i < 50 else base for i, base in enumerate(rna[100:200]))
    for first in spoilt, rna[100:170] + rna[173:203]:
        assert list(options_of(first, flipped(rna[250:350]))) == [("plain.1", False)]
    assert list(options_of(flipped(rna[250:310]) + random_dna(30, 1))) == [("plain.1", True)]
    assert options_of(rna[100:200], random_dna(100, 2)) == options_of(random_dna(100, 3)) == {}


@given(dna(30, 60), st.sets(st.integers(0, 29), max_size=12))
def test_the_penalty(bases, wrong):
    scores = [-4 if i in wrong else 1 for i in range(len(bases))]
    best = max(sum(scores[a:b]) for b in range(len(bases) + 1) for a in range(b))
    found = penalty(
        encode("".join(flipped(base) if i in wrong else base for i, base in enumerate(bases))), encode(bases)
    )
    if len(wrong) > 3 and best < max(20, 0.4 * len(bases)):
        assert found > 1000
    else:
        assert found == min(len(wrong), 4 + (len(bases) - best) // 5)


def test_a_drop_is_found_only_where_it_is_sure():
    observed = np.array([500, 100, 100, 100, 40, 40, 40, 50, 10, 10, 10, 4, 4, 4, 500, 100, 100, 100, 100, 95, 90.0])
    reaching = find_drops(observed, np.tile([5.0, 1, 1, 1, 1, 1, 1], 3), np.array([0, 7, 14, 21]))
    assert reaching == pytest.approx([1] * 4 + [0.4] * 3 + [1] * 14)


def write_fastq(path, names):
    path.write_text("".join(f"@{name}\nACGT\n+\nFFFF\n" for name in names))
    return path


@pytest.mark.parametrize(
    ("second", "message"),
    [(["a/2", "b/2"], "2.fq ends after 2 reads"), (["a/2", "c/2", "d/2"], "record 2: 'c' is not the mate of 'b'")],
)
def test_files_that_are_not_mates_are_refused(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        list(
            read_fastq_pairs(
                write_fastq(tmp_path / "1.fq", ["a/1", "b/1", "c/1"]), write_fastq(tmp_path / "2.fq", second)
            )
        )


def test_mates_in_a_bam_find_each_other(tmp_path):
    records = [
        ("a", 163, "AAAC"),
        ("b", 99, "GGGA"),
        ("a", 339, "TTTT"),
        ("a", 83, "CCCA"),
        ("lone", 73, "ACAC"),
        ("b", 147, "ATTT"),
    ]
    with pysam.AlignmentFile(str(tmp_path / "r.bam"), "wb", header={"SQ": [{"SN": "c", "LN": 99}]}) as bam:
        for name, flag, bases in records:
            bam.write(pysam.AlignedSegment.fromstring(f"{name}\t{flag}\tc\t1\t60\t4M\t=\t1\t0\t{bases}\t*", bam.header))
    (block,) = read_bam_pairs(tmp_path / "r.bam")
    found = [[(Ragged.from_arrow(mates["calls"]).row(row) & 3).tolist() for row in range(3)] for mates in block]
    assert found == [
        [encode(bases).tolist() for bases in side] for side in (("TGGG", "GGGA", "ACAC"), ("AAAC", "AAAT", ""))
    ]
