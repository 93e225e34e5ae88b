"""Time whole runs on simulated libraries beside the fastest spliced aligner alone, and score them against the truth."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from isoweave.simulate.scoring import score_sample
from measure import ISOWEAVE, QUIET, measure, show

ROOT = Path(__file__).resolve().parent.parent
ALIGNER_ALONE = """
import sys, spearfish
fasta, gtf, reads, bam, threads = sys.argv[1:]
index = spearfish.GenomeIndex.build(fasta, annotation=gtf, threads=int(threads))
spearfish.SplicedMapper(index, "ont", threads=int(threads)).map_file(reads, bam=bam)
"""


def benchmark(reads, options, folder):
    given = ["--fasta", options.fasta, "--gtf", options.gtf] if options.fasta else []
    recipe = ["--reads", reads, "--cells", max(20, reads // 1300), "--genes", 1000, "--seed", options.seed]
    recipe += ["--kit", options.kit, "--error-rate", options.error_rate]
    measure([*ISOWEAVE, "simulate", *given, *recipe, "--outdir", folder], **QUIET)
    fasta, gtf = given[1::2] or (folder / "genome.fa", folder / "genes.gtf")
    fastq = folder / "reads.fastq.gz"
    run = [
        "--reads",
        fastq,
        "--fasta",
        fasta,
        "--gtf",
        gtf,
        "--threads",
        options.threads,
        "--outdir",
        folder / "results",
    ]
    figures = measure([*ISOWEAVE, "run", *run], **QUIET)
    show(reads=reads, command="isoweave run", **figures, **score_sample(folder, folder / "results" / "sample"))
    demux = [*ISOWEAVE, "demux", "--reads", fastq, "--threads", options.threads, "--outdir", folder / "demux"]
    show(reads=reads, command="isoweave demux", **measure(demux, **QUIET))
    if shutil.which("nextflow"):
        show(reads=reads, command="nextflow run", **measure(["nextflow", "run", ROOT, *run], cwd=folder, **QUIET))
    alone = [sys.executable, "-c", ALIGNER_ALONE, fasta, gtf, fastq, folder / "alone.bam", options.threads]
    show(reads=reads, command="spearfish alone", **measure(alone, **QUIET))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fasta", type=lambda path: Path(path).resolve(), help="default: a made-up genome")
    parser.add_argument("--gtf", type=lambda path: Path(path).resolve())
    parser.add_argument("--reads", type=int, nargs="+", default=[20_000, 400_000])
    parser.add_argument("--kit", default="10x-3p-v3")
    parser.add_argument("--error-rate", type=float, default=0.02)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=11)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure([*ISOWEAVE, "demo", "--outdir", scratch], **QUIET)  # so that no timed run has to compile
    for reads in options.reads:
        with tempfile.TemporaryDirectory() as scratch:
            benchmark(reads, options, Path(scratch))
