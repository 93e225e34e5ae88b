"""Run small libraries of every kind, so that an image holds every kernel with each of its signatures.

warm_up.py fill     compiles into NUMBA_CACHE_DIR, and fails if the libraries reach some kernel nowhere
warm_up.py check    runs them again, and fails if anything is compiled
"""

import csv
import os
import pkgutil
import shlex
import sys
import tempfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path

from isoweave.run.stages import use_one_thread

use_one_thread()

import mappy  # noqa: E402
import pysam  # noqa: E402
from numba.core import event  # noqa: E402
from numba.extending import is_jitted  # noqa: E402

import isoweave  # noqa: E402
from isoweave.cli.main import app  # noqa: E402

LOG = "ISOWEAVE_COMPILE_LOG"
THREADED = {"run", "demux", "index", "assemble", "splicing"}


class Recorder(event.Listener):
    def on_start(self, started):
        function = started.data["dispatcher"].py_func
        with Path(os.environ[LOG]).open("a") as log:
            print(f"{function.__module__}.{function.__name__}{started.data['args']}", file=log)

    def on_end(self, _):
        pass


event.register("numba:compile", Recorder())  # in the workers too, which import this file


def call(command):
    print("isoweave", command, flush=True)
    arguments = shlex.split(command)
    if status := app(arguments + ["--threads", "1"] * (arguments[0] in THREADED), standalone_mode=False):
        sys.exit(status)


def write(name, *lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def column(table, name):
    return [row[name] for row in csv.DictReader(Path(table).read_text().splitlines(), delimiter="\t")]


def align(bam, preset, *fastqs):
    """As another aligner would, into a sorted BAM file."""
    aligner = mappy.Aligner("cells/genome.fa", preset=preset)
    lines = [f"@SQ\tSN:{name}\tLN:{len(aligner.seq(name))}" for name in aligner.seq_names]
    for reads in zip(*map(mappy.fastx_read, fastqs), strict=True):
        hits = [next(aligner.map(bases), None) for _, bases, _ in reads]
        if not all(hits):
            continue
        for mate, ((_, bases, _), hit, other) in enumerate(zip(reads, hits, hits[::-1], strict=True)):
            flag, link = 16 * (hit.strand < 0), ("*", 0)
            if len(reads) == 2:
                flag, link = flag + 3 + 32 * (other.strand < 0) + (64 << mate), (other.ctg, other.r_st + 1)
            clips = [f"{size}S" * (size > 0) for size in (hit.q_st, len(bases) - hit.q_en)][:: hit.strand]
            place = hit.ctg, hit.r_st + 1, hit.mapq, hit.cigar_str.join(clips)
            bases = bases if hit.strand > 0 else mappy.revcomp(bases)
            lines.append("\t".join(map(str, (reads[0][0], flag, *place, *link, 0, bases, "*"))))
    write("aligned.sam", *lines)
    pysam.sort("-o", bam, "aligned.sam")


def with_short_introns(gtf):
    """Its lines, and a transcript with a 25-base intron in each of its longest exons."""
    lines = Path(gtf).read_text().splitlines()
    exons = [line.split("\t") for line in lines if "\texon\t" in line]
    for number, exon in enumerate(sorted(exons, key=lambda own: int(own[3]) - int(own[4]))[:20]):
        middle = (int(exon[3]) + int(exon[4])) // 2
        names = f'{exon[8].split(";")[0]}; transcript_id "short{number}";'
        for bounds in (exon[3], str(middle)), (str(middle + 26), exon[4]):
            lines.append("\t".join([*exon[:3], *bounds, *exon[5:8], names]))
    return lines


def run_libraries():
    call("simulate --outdir cells --reads 6000 --cells 30 --genes 30 --pairs 4000 --conditions 2 --replicates 2")
    call("index --fasta cells/genome.fa --gtf cells/genes.gtf --outdir index")
    call("kvalue --gtf cells/genes.gtf --output kvalues.tsv")
    kits = {"beads": "curio", "array": "mas16+10x-3p-v3", "five": "10x-5p-v2", "parse": "parse"}
    kits |= {"umis": "ont-pcs114", "indexed": "iso-seq-v2", "rna": "direct-rna", "trimmed": "trimmed-cdna"}
    source = "--fasta cells/genome.fa --gtf cells/truth/genes.gtf --reads 1500 --cells 10 --error-rate 0.04"
    for name, kit in kits.items():
        call(f"simulate --outdir {name} --kit {kit} {source} --pairs 3000")
    write(
        "positions.tsv",
        *(f"{bead}\t{i % 4}\t{i // 4}" for i, bead in enumerate(column("beads/truth/cells.tsv", "barcode"))),
    )
    write("barcodes.tsv", *column("five/truth/cells.tsv", "barcode"))
    write("known.txt", "::".join(column("cells/truth/fusions.tsv", side)[0] for side in ("left_gene", "right_gene")))
    mates = "rna/short_1.fastq.gz", "rna/short_2.fastq.gz"
    pysam.fqimport("-1", mates[0], "-2", mates[1], "-o", "unaligned.bam", catch_stdout=False)
    align("short.bam", "splice:sr", *mates)
    align("long.bam", "splice", "trimmed/reads.fastq.gz")
    reads = [f">{name}\n{bases}" for name, bases, _ in mappy.fastx_read("indexed/reads.fastq.gz")]
    write("two_indexes.fa", *reads[::2], *(read.replace("CAGCGAC", "GTATGAC", 1) for read in reads[1::2]))

    call("run --input cells/samples.csv --index index --known-fusions known.txt --bam reads --shards 2 --outdir study")
    call("splicing --results study --cluster-on isoforms --outdir redone")
    gene = column("study/combined/differential.tsv", "gene_id")[0]
    call(f"plot --results study --gene {gene} --output gene.png")
    call("plot --results study --sample A1 --output sample.svg")
    call("simulate --outdir like --like study/A1 --reads 500 --genes 10")
    call("demux --reads array/reads.fastq.gz --format bam --outdir tagged")
    call("demux --reads umis/reads.fastq.gz --outdir cdnas")

    write(
        "kinds.csv",
        "sample,reads,short_1,short_2,short_bam,positions,barcode_list,cells",
        "beads,beads/reads.fastq.gz,,,,positions.tsv",
        "five,five/reads.fastq.gz,,,,,barcodes.tsv,barcodes.tsv",
        *(f"{name},{name}/reads.fastq.gz" for name in ("array", "parse", "umis", "trimmed")),
        f"hybrid,rna/reads.fastq.gz,{','.join(mates)}",
        "indexed,two_indexes.fa",
        "tagged,tagged/cdna.bam",
        "tagged_aligned,study/A1/aligned.bam",
        "aligned,long.bam",
        "single,,umis/short_1.fastq.gz",
        "short_unaligned,,,,unaligned.bam",
        "short_aligned,,,,short.bam",
    )
    call("run --input kinds.csv --index index --hybrid-weights learned --outdir kinds")
    write(
        "few.csv",
        "sample,reads,short_1,short_2",
        "cells,cells/A1/reads.fastq.gz",
        "umis,umis/reads.fastq.gz",
        f"short,,{','.join(mates)}",
    )
    call("run --input few.csv --fasta cells/genome.fa --bam reads --outdir unannotated")
    write("short.gtf", *with_short_introns("cells/genes.gtf"))
    call("run --input few.csv --fasta cells/genome.fa --gtf short.gtf --no-discover --bam none --outdir annotated")
    call("assemble --input few.csv --index index --outdir assembled")
    write("aligned.csv", "sample,reads,short_bam", "both,long.bam,short.bam")
    call("assemble --input aligned.csv --outdir no_genome")
    call("assemble --input aligned.csv --fasta cells/genome.fa --gtf cells/genes.gtf --outdir with_genome")


def kernels_not_on_disk():
    names = (found.name for found in pkgutil.walk_packages(isoweave.__path__, "isoweave."))
    kernels = {value for name in names for value in vars(import_module(name)).values() if is_jitted(value)}
    print(f"{len(kernels)} kernels")
    return sorted(
        f"{kernel.__module__}.{kernel.__name__}" for kernel in kernels if not kernel._cache._cache_file._load_index()
    )


def main(mode):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        log = Path(folder, "compiled")
        log.touch()
        os.environ[LOG] = str(log)
        run_libraries()
        compiled = [line for line in log.read_text().splitlines() if not line.startswith("numba.")]
    print(f"{len(compiled)} signatures compiled")
    if mode == "check" and compiled:
        sys.exit("\n".join(["These were compiled, not loaded:", *compiled]))
    if missing := kernels_not_on_disk():
        sys.exit("\n".join(["No library of this script reaches these kernels:", *missing]))


if __name__ == "__main__":
    if sys.argv[1:] not in (["fill"], ["check"]):
        sys.exit(__doc__)
    main(sys.argv[1])
