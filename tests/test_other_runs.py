"""Whole runs on other libraries than the demo's; `isoweave demux`; and runs that go wrong half-way."""

import gzip
import os
import signal
import subprocess
import sys
from collections import Counter

import anndata
import polars as pl
import pysam
import pytest

from commands import differences, isoweave, reference_of, summary_of
from drawing import Reference, flipped, misread, random_dna
from isoweave.demux.layout import array_adapters, arrays, parse_kit, preset
from isoweave.dna import decode, encode
from isoweave.simulate.amplicons import amplicon
from isoweave.simulate.scoring import score_sample
from test_libraries import CUSTOM
from test_runs import SHARED, write_reads

MOLECULES = {"a.1": 120, "a.2": 60, "b.1": 40}


def bulk_library(folder, kit, copies=1):
    reference, layout = Reference(chr1=9000), preset(kit)
    reference.add("a.1", "chr1", [1000, 1300, 1600, 1700, 2000, 2400])
    reference.add("a.2", "chr1", [1000, 1300, 2000, 2400])
    reference.add("b.1", "chr1", [5000, 5300, 6000, 6400], "-")
    reference.write(folder)
    rnas = [reference.rna(name) for name, count in MOLECULES.items() for _ in range(count)]
    if layout.bare:
        return [rna + "A" * 15 for rna in rnas]
    umis = (encode(random_dna(16, i).replace("T", "G")) for i in range(len(rnas)))
    return copies * [decode(amplicon(layout, umi[:0], umi, encode(rna))) for umi, rna in zip(umis, rnas, strict=True)]


def counts_in(sample):
    return dict(pl.read_csv(sample / "abundance.tsv", separator="\t").select("transcript_id", "count").rows())


@pytest.mark.parametrize(("kit", "copies"), [("ont-pcs109", 1), ("ont-pcs114", 3), ("trimmed-cdna", 1)])
def test_bulk_reads_give_abundances(tmp_path, kit, copies):
    reads = bulk_library(tmp_path, kit, copies)
    write_reads(tmp_path / "r.fq", [misread(flipped(read) if i % 2 else read, 0.01, i) for i, read in enumerate(reads)])
    for shards in 1, 5:
        isoweave(
            "run",
            "--reads",
            tmp_path / "r.fq",
            *reference_of(tmp_path),
            "--shards",
            shards,
            "--outdir",
            tmp_path / str(shards),
        )
    assert summary_of(tmp_path / "1" / "sample")["kit"] == kit
    assert counts_in(tmp_path / "1" / "sample") == pytest.approx(MOLECULES, abs=2)
    assert differences(tmp_path / "1" / "sample", tmp_path / "5" / "sample") == []


def test_bulk_copies_find_each_other_with_no_annotation(tmp_path):
    write_reads(
        tmp_path / "r.fq", [misread(read, 0.01, i) for i, read in enumerate(bulk_library(tmp_path, "ont-pcs114", 3))]
    )
    isoweave(
        "run", "--reads", tmp_path / "r.fq", "--fasta", tmp_path / "genome.fa", "--shards", 3, "--outdir", tmp_path
    )
    assert sorted(counts_in(tmp_path / "sample").values()) == pytest.approx(sorted(MOLECULES.values()), abs=2)


def test_a_sample_index_splits_the_reads(tmp_path):
    reads = bulk_library(tmp_path, "iso-seq-v2")
    write_reads(tmp_path / "r.fq", reads[:120] + [read.replace("CAGCGAC", "GTATGAC", 1) for read in reads[120:]])
    isoweave("run", "--reads", tmp_path / "r.fq", *reference_of(tmp_path), "--outdir", tmp_path)
    assert counts_in(tmp_path / "sample_CAGCGAC") == {"a.1": 120, "a.2": 0, "b.1": 0}
    assert counts_in(tmp_path / "sample_GTATGAC") == {"a.1": 0, "a.2": 60, "b.1": 40}


def test_beads_with_two_barcode_parts_positions_and_groups(tmp_path):
    isoweave("simulate", "--kit", "curio", "--reads", 5000, "--cells", 20, "--outdir", tmp_path)
    beads = pl.read_csv(tmp_path / "truth" / "cells.tsv", separator="\t")["barcode"]
    (tmp_path / "xy").write_text("".join(f"{flipped(bead[:-2])}\t{i}\t{-i}\n" for i, bead in enumerate(beads)))
    (tmp_path / "groups").write_text(f"barcode,group\n{beads[0]},cortex\n")
    tables = "--positions", tmp_path / "xy", "--groups", tmp_path / "groups"
    isoweave("run", "--reads", tmp_path / "reads.fastq.gz", *reference_of(tmp_path), *tables, "--outdir", tmp_path)
    scores, data = score_sample(tmp_path, tmp_path / "sample"), anndata.read_h5ad(tmp_path / "sample" / "genes.h5ad")
    assert scores["barcode_precision"] > 0.998
    assert scores["gene_error"] < 0.03
    assert data[beads.to_list()].obsm["spatial"].tolist() == [[i, -i] for i in range(20)]
    assert data.obs["group"].dropna().to_dict() == {beads[0]: "cortex"}


def test_demux_gives_tagged_cdnas_that_count_like_the_raw_reads(demo, tmp_path):
    raw, sample = demo / "library" / "reads.fastq.gz", demo / "results" / "sample"
    for form in "fastq", "bam":
        isoweave("demux", "--reads", raw, "--format", form, "--outdir", tmp_path / form)
    reads = pl.read_parquet(tmp_path / "fastq" / "reads.parquet")
    assert reads["read", "start", "end", "barcode"].equals(
        pl.read_parquet(sample / "reads.parquet")["read", "start", "end", "barcode"]
    )
    fastq = [
        (record.sequence, *record.comment.split("\t")[::2])
        for record in pysam.FastxFile(str(tmp_path / "fastq" / "cdna.fastq.gz"))
    ]
    expected = reads.filter(fate="written").select(
        pl.col("end") - pl.col("start"), "CB:Z:" + pl.col("barcode"), ("UB:Z:" + pl.col("umi")).alias("umi")
    )
    assert [(len(bases), *tags) for bases, *tags in fastq] == expected.rows()
    bam = pysam.AlignmentFile(str(tmp_path / "bam" / "cdna.bam"), check_sq=False)
    assert [(r.query_sequence, f"CB:Z:{r.get_tag('CB')}", f"UB:Z:{r.get_tag('UB')}") for r in bam] == fastq
    isoweave("run", "--reads", tmp_path / "bam" / "cdna.bam", *reference_of(demo / "library"), "--outdir", tmp_path)
    assert summary_of(tmp_path / "sample")["cells"] == 40
    assert summary_of(tmp_path / "sample")["molecules"] == pytest.approx(summary_of(sample)["molecules"], rel=0.02)


def test_cells_left_out_do_not_lend_their_reads_to_the_rest(demo, tmp_path):
    truth = demo / "library" / "truth"
    given = pl.read_csv(truth / "cells.tsv", separator="\t")["barcode"][:20]
    (tmp_path / "cells").write_text("\n".join(given))
    isoweave(
        "demux", "--reads", demo / "library" / "reads.fastq.gz", "--cells", tmp_path / "cells", "--outdir", tmp_path
    )
    true = pl.read_csv(truth / "reads.tsv", separator="\t").unique("read", keep="none")
    fates = Counter(
        pl.read_parquet(tmp_path / "reads.parquet").join(
            true.filter(~pl.col("barcode").is_in(given.implode())), on="read"
        )["fate"]
    )
    assert fates["written"] < 0.001 * fates["empty_droplet"]


def test_an_empty_sample_does_not_sink_the_others(demo, tmp_path):
    (tmp_path / "none.fq").touch()
    write_reads(tmp_path / "junk.fq", [random_dna(300, i) for i in range(5)])
    (tmp_path / "s.csv").write_text(f"sample,reads\nnone,none.fq\njunk,junk.fq\ngood,{demo}/library/reads.fastq.gz\n")
    done = isoweave("run", "--input", tmp_path / "s.csv", *reference_of(demo / "library"), "--outdir", tmp_path / "out")
    assert done.stderr.count("Warning") == 2
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted([*SHARED, "good"])
    assert differences(tmp_path / "out" / "good", demo / "results" / "sample") == []


@pytest.mark.parametrize("changed", [False, True])
def test_a_killed_run_resumes_unless_its_input_changed(demo, tmp_path, changed):
    reads, text = tmp_path / "r.fq", gzip.decompress((demo / "library" / "reads.fastq.gz").read_bytes())
    reads.write_bytes(b"".join(text.splitlines(keepends=True)[: 40_000 if changed else None]))
    run = "run", "--reads", reads, *reference_of(demo / "library"), "--shards", 30, "--outdir", tmp_path / "out"
    with subprocess.Popen(
        [sys.executable, "-m", "isoweave", *map(str, run)], stderr=subprocess.PIPE, text=True
    ) as first:
        next(line for line in first.stderr if " route " in line)
        first.send_signal(signal.SIGKILL)
    assert not (tmp_path / "out" / "sample").exists()
    if changed:
        reads.write_bytes(text)
    else:  # spoilt in a way that its size and date do not show, so only a run that does not read it again can succeed
        stat = reads.stat()
        reads.write_bytes(b"x" * stat.st_size)
        os.utime(reads, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    isoweave(*run, "--threads", 1)
    assert differences(tmp_path / "out" / "sample", demo / "results" / "sample") == []
    assert not (tmp_path / "out" / ".isoweave-work").exists()


def test_arrays_of_a_users_layout_go_to_matrices(tmp_path):
    rna, adapters = (
        bulk_library(tmp_path, "trimmed-cdna")[0][:-15],
        [array_adapters()[name] for name in arrays()["kinnex8"]],
    )
    (tmp_path / "mine.toml").write_text(CUSTOM)
    layout, barcode = parse_kit(str(tmp_path / "mine.toml")).layout, encode("GATTACACCATGGTA")
    elements = iter(decode(amplicon(layout, barcode, encode(random_dna(8, i)), encode(rna))) for i in range(40))
    write_reads(
        tmp_path / "r.fq", ["".join(a + next(elements) for a in adapters[:-1]) + adapters[-1] for _ in range(5)]
    )
    isoweave(
        "run",
        "--reads",
        tmp_path / "r.fq",
        "--kit",
        tmp_path / "mine.toml",
        *reference_of(tmp_path),
        "--outdir",
        tmp_path,
    )
    summary = summary_of(tmp_path / "sample")
    assert (summary["kit"], summary["cells"], summary["arrays"]["lengths"]) == ("kinnex8+mine", 1, {"8": 5})
    assert summary["cdna_fates"]["counted"] == 40
    assert counts_in(tmp_path / "sample")["a.1"] == pytest.approx(40, abs=2)
