"""From drawn short reads to each condition's isoforms."""

import random
from collections import defaultdict
from itertools import groupby, pairwise

import polars as pl
import pysam
import pytest

from commands import isoweave, table_of
from drawing import Reference, flipped
from isoweave.formats.annotation import read_exons
from test_assembly import write_bam
from test_runs import write_reads

ISOFORMS = {
    "a.1": ([1000, 1300, 2000, 2120, 3000, 3150, 4000, 4600], "+"),
    "a.2": ([1000, 1300, 3000, 3150, 4000, 4600], "+"),
    "b.1": ([4300, 4900, 6000, 6200, 7000, 7300], "-"),  # overlaps the end of a
    "b.2": ([4300, 4900, 6000, 6200, 8000, 8300], "-"),
    # Two exons that go together, as only the fragments that show both can tell.
    "c.1": ([11000, 11400, 12000, 12050, 13000, 13040, 14000, 14050, 15000, 15400], "+"),
    "c.2": ([11000, 11400, 13000, 13040, 15000, 15400], "+"),
}
PRESENT = {"x": ISOFORMS.keys() - {"b.2"}, "y/z": ISOFORMS.keys() - {"a.2"}}
LENGTH = 17_000


def alignment(places):
    runs = [len(list(run)) for _, run in groupby(enumerate(places), lambda own: own[1] - own[0])]
    gaps = [f"{after - before - 1}N" for before, after in pairwise(places) if after > before + 1]
    return places[0] + 1, "".join(f"{run}M{gap}" for run, gap in zip(runs, [*gaps, ""], strict=True))


def fragments(names, rng, each=250):
    """The places of each mate. The first mate is antisense, as with dUTP."""
    for name in sorted(names):
        bounds, strand = ISOFORMS[name]
        places = [at for start, end in zip(bounds[::2], bounds[1::2], strict=True) for at in range(start, end)]
        for _ in range(int(each * len(places) / 1000 * rng.uniform(0.7, 1.3))):
            size = round(rng.gauss(220, 25))
            start = rng.randrange(len(places) - size)
            yield places[start : start + 75], places[start + size - 75 : start + size], strand


def write_aligned(path, drawn, rng, stranded, tagged):
    lines = []
    for number, (left, right, strand) in enumerate(drawn):
        flags = (163, 83) if (strand == "+" if stranded else rng.random() < 0.5) else (99, 147)
        for flag, own, other, sign in zip(flags, (left, right), (right, left), (1, -1), strict=True):
            start, cigar = alignment(own)
            size, tag = sign * (right[-1] - left[0] + 1), f" XS:A:{strand}" * (tagged and "N" in cigar)
            lines.append(f"f{number} {flag} chr1 {start} 60 {cigar} = {other[0] + 1} {size} * *{tag}")
    write_bam(path, sorted(lines, key=lambda line: int(line.split()[3])), "coordinate", LENGTH)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """Its annotation has only a.1."""
    folder, drawn = tmp_path_factory.mktemp("reference"), Reference(chr1=LENGTH)
    for name, (bounds, strand) in ISOFORMS.items():
        drawn.add(name, "chr1", bounds, strand)
    drawn.transcripts = {"a.1": drawn.transcripts["a.1"]}
    return drawn, *drawn.write(folder)


def write_study(folder, stranded=False, tagged=True):
    rng, rows = random.Random(2), ["sample,condition,short_bam"]
    for number, condition in enumerate(["x", "x", "y/z", "y/z"]):
        write_aligned(folder / f"{number}.bam", fragments(PRESENT[condition], rng), rng, stranded, tagged)
        rows.append(f"s{number},{condition},{number}.bam")
    (folder / "sheet.csv").write_text("\n".join(rows))
    return "assemble", "--input", folder / "sheet.csv", "--outdir", folder


def chains_in(gtf):
    """By ID: the splice sites and the strand."""
    bounds, exons = defaultdict(list), read_exons(gtf).sort("start")
    for name, start, end in exons["transcript_id", "start", "end"].iter_rows():
        bounds[name] += [start, end]
    strands = dict(exons["transcript_id", "strand"].rows())
    return {name: (tuple(own[1:-1]), strands[name]) for name, own in bounds.items()}


def true_chains(names, stranded=True):
    return sorted((tuple(ISOFORMS[name][0][1:-1]), ISOFORMS[name][1] if stranded else ".") for name in names)


@pytest.mark.parametrize(("stranded", "tagged", "genome"), [(False, True, False), (True, False, True)])
def test_each_conditions_isoforms_from_bam_files(reference, tmp_path, stranded, tagged, genome):
    isoweave(*write_study(tmp_path, stranded, tagged), *("--fasta", reference[1]) * genome)
    found = [chains_in(tmp_path / "assembly" / name) for name in ("x.gtf", "y%2Fz.gtf")]
    assert [sorted(own.values()) for own in found] == [true_chains(names) for names in PRESENT.values()]
    names = {chain: name for own in found for name, chain in own.items()}
    skipping, other_start = (names[true_chains([name])[0]] for name in ("a.2", "b.2"))
    table = table_of(tmp_path / "assembly" / "isoforms.tsv")
    assert dict(table["transcript_id", "specific_to"].drop_nulls().rows()) == {skipping: "x", other_start: "y/z"}
    assert sorted(table["gene_id"].value_counts()["count"]) == [2, 2, 2]
    tpm = table_of(tmp_path / "assembly" / "abundance.tsv").filter(transcript_id=skipping).row(0)[2:]
    assert tpm == pytest.approx([200_000, 200_000, 0, 0], abs=70_000)


def test_without_tags_or_a_genome_strands_are_unknown_and_threads_change_nothing(tmp_path):
    command, found = write_study(tmp_path, tagged=False), []
    (tmp_path / "assembly").mkdir()
    (tmp_path / "assembly" / "mine.gtf").write_text("kept")
    (tmp_path / "assembly" / "old.gtf").write_text("# Assembled by isoweave\n")
    for threads in 1, 3:
        isoweave(*command, "--threads", threads)
        found.append({path.name: path.read_text() for path in (tmp_path / "assembly").iterdir()})
    assert found[0] == found[1]
    assert sorted(found[0]) == ["abundance.tsv", "isoforms.tsv", "mine.gtf", "x.gtf", "y%2Fz.gtf"]
    assert set(true_chains(["c.1", "c.2"], False)) <= set(chains_in(tmp_path / "assembly" / "x.gtf").values())


@pytest.mark.parametrize("annotated", [True, False])
def test_raw_reads_give_new_isoforms_that_join_the_catalogue_and_are_counted(reference, tmp_path, annotated):
    (drawn, fasta, gtf), rng = reference, random.Random(3)
    for name in "rst":
        pairs = [
            ["".join(drawn.contigs["chr1"][at] for at in mate) for mate in own[:2]]
            for own in fragments(PRESENT["x"], rng, 500)
        ]
        write_reads(tmp_path / f"{name}1.fq", [left for left, _ in pairs])
        write_reads(tmp_path / f"{name}2.fq", [flipped(right) for _, right in pairs])
    (sheet := tmp_path / "sheet.csv").write_text("sample,short_1,short_2\nr,r1.fq,r2.fq\ns,s1.fq,s2.fq\nt,t1.fq,t2.fq")
    isoweave("run", "--input", sheet, "--fasta", fasta, *("--gtf", gtf) * annotated, "--outdir", tmp_path)
    found = chains_in(tmp_path / "assembly" / "all.gtf")
    assert sorted(found.values()) == true_chains(PRESENT["x"])
    assert ("a.1" in found) == annotated
    assert read_exons(tmp_path / "assembly" / "all.gtf")["end"].max() > 15_300  # which only second mates reach
    assert chains_in(tmp_path / "catalogue.gtf") == found
    tpm = sum(table_of(tmp_path / name / "abundance.tsv")["tpm"] for name in "rst") / 3
    assert tpm.to_list() == pytest.approx([200_000] * 5, rel=0.3)  # each was drawn within 30% of that


def test_long_reads_alone_give_the_isoforms_that_they_are_of(demo):
    truth, whole = (
        table_of(demo / "library" / "truth" / "molecules.tsv"),
        chains_in(demo / "library" / "truth" / "genes.gtf"),
    )
    molecules = dict(truth["transcript_id"].value_counts().rows())
    real, common = ({whole[name] for name in whole if molecules.get(name, 0) >= least} for least in (1, 20))
    found = set(chains_in(demo / "results" / "assembly" / "all.gtf").values())
    assert len(found & real) >= 0.95 * len(found)
    assert len(found & common) >= 0.85 * len(common)


def test_reads_that_cannot_be_assembled_are_refused(tmp_path):
    command = write_study(tmp_path)
    write_bam(tmp_path / "3.bam", [], length=LENGTH + 1)
    assert "3.bam is not aligned to the same genome" in isoweave(*command, fails=True).stderr
    write_reads(tmp_path / "a.fq", ["ACGT" * 20])
    (tmp_path / "sheet.csv").write_text("sample,short_1\na,a.fq\n")
    assert "a.fq needs a genome" in isoweave(*command, fails=True).stderr
    assert not (tmp_path / "assembly").exists()


def test_encode_reads_give_the_annotated_junctions_of_abi1(real_data, tmp_path):
    folder = real_data / "illumina-encode"
    isoweave("assemble", "--input", folder / "samples.csv", "--outdir", tmp_path)

    def junctions(gtf):
        found = {own for sites, _ in chains_in(gtf).values() for own in zip(sites[::2], sites[1::2], strict=True)}
        return {(left, right) for left, right in found if left > 27_035_000 and right < 27_050_000}

    for condition in pl.read_csv(folder / "samples.csv")["condition"].unique():
        assert junctions(tmp_path / "assembly" / f"{condition}.gtf") == junctions(folder / "annotation.gtf.gz") != set()


def test_prmt2_has_the_chains_that_stringtie_and_long_reads_agree_on(real_data, tmp_path):
    folder = real_data / "illumina-prmt2"
    (tmp_path / "sheet.csv").write_text(f"sample,short_bam,reads\na,{folder}/mix_short.bam,{folder}/mix_long.bam\n")
    isoweave("assemble", "--input", tmp_path / "sheet.csv", "--outdir", tmp_path)
    with pysam.AlignmentFile(str(folder / "mix_long.bam")) as long:
        seen = {tuple(site for intron in sorted(long.find_introns([read])) for site in intron) for read in long}
    wanted = {own for own in chains_in(folder / "mix_reads.out_expected.gtf.gz").values() if own[0] in seen}
    assert len(wanted) == 9
    assert wanted <= set(chains_in(tmp_path / "assembly" / "all.gtf").values())
