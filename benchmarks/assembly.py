"""Time and score the assembly of simulated short reads, beside StringTie. Needs hisat2 and samtools too."""

import argparse
import shlex
import subprocess
import tempfile
from pathlib import Path

import polars as pl

from isoweave.simulate.scoring import intron_chains
from measure import ISOWEAVE, QUIET, costs, measure, show, write_docs


def chains_of(gtf):
    return dict(intron_chains(gtf).rows())


def score(gtf, real):
    found = set(chains_of(gtf).values())
    right = len(found & real)
    return {"precision": right / len(found), "recall": right / len(real), "f1": 2 * right / (len(found) + len(real))}


def main(options, folder):
    given = ["--fasta", options.fasta, "--gtf", options.gtf] if options.fasta else ["--genes", 1000]
    recipe = (
        "--kit",
        "ont-pcs109",
        "--reads",
        0,
        "--pairs",
        options.pairs,
        "--replicates",
        options.samples,
        "--fusions",
        0,
    )
    measure([*ISOWEAVE, "simulate", *given, *recipe, "--seed", options.seed, "--outdir", folder], **QUIET)
    subprocess.run(["hisat2-build", options.fasta or folder / "genome.fa", folder / "index"], check=True, **QUIET)
    names, threads = [f"A{number + 1}" for number in range(options.samples)], options.threads
    for name in names:
        align = f"hisat2 --dta -p {threads} -x index -1 {name}/short_1.fastq.gz -2 {name}/short_2.fastq.gz"
        subprocess.run(f"{align} | samtools sort -o {name}.bam", shell=True, cwd=folder, check=True, **QUIET)
    (folder / "bams.csv").write_text("sample,short_bam\n" + "".join(f"{name},{name}.bam\n" for name in names))
    whole = chains_of(folder / "truth" / "genes.gtf")
    expressed = pl.read_csv(folder / "A1" / "truth" / "abundance.tsv", separator="\t").filter(pl.col("tpm") > 0)
    real = {whole[name] for name in expressed["transcript_id"] if name in whole}
    ours = [*ISOWEAVE, "assemble", "--input", folder / "bams.csv", "--outdir", folder, "--threads", threads]
    each = f"printf '%s\\n' {' '.join(names)} | xargs -P {threads} -I @ stringtie @.bam -o @.gtf"
    theirs = ["sh", "-c", f"cd {shlex.quote(str(folder))} && {each} && stringtie --merge -o merged.gtf A*.gtf"]
    measure(ours, **QUIET)  # so that the timed run has nothing to compile
    for name, command, gtf in ("isoweave", ours, "assembly/all.gtf"), ("stringtie", theirs, "merged.gtf"):
        figures, scores = measure(command, **QUIET), score(folder / gtf, real)
        show(command=name, **figures, **scores)
        yield {"Command": name} | costs(figures) | {key.capitalize(): f"{value:.3f}" for key, value in scores.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in ("samples", 6), ("pairs", 500_000), ("threads", 2), ("seed", 1):
        parser.add_argument(f"--{option}", type=int, default=default)
    for option in "fasta", "gtf":
        parser.add_argument(f"--{option}", type=Path, help="your own reference, uncompressed")
    parser.add_argument("--write", action="store_true", help="put the table into docs/benchmarks.md")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = list(main(options, Path(scratch)))
    if options.write:
        write_docs("assembly", rows)
