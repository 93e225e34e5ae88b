"""Time and score bulk, short-read and hybrid runs on simulations, beside oarfish and salmon if they are on PATH."""

import argparse
import shutil
import tempfile
from pathlib import Path

import polars as pl

from isoweave.simulate.scoring import score_abundances, score_switches
from measure import ISOWEAVE, QUIET, costs, measure, show, write_docs

SCORES = {"Error": "error", "MARD": "mard", "Coverage": "coverage"}


def simulate(folder, options, *recipe):
    given = ["--fasta", options.fasta, "--gtf", options.gtf] if options.fasta else ["--genes", 1000]
    plain = "--kit", "ont-pcs109", "--hide", 0, "--fusions", 0
    measure([*ISOWEAVE, "simulate", *given, *plain, *recipe, "--outdir", folder], **QUIET)
    reference = "--fasta", options.fasta or folder / "genome.fa", "--gtf", folder / "genes.gtf"
    measure([*ISOWEAVE, "index", *reference, "--outdir", folder / "index"], **QUIET)
    return [
        *ISOWEAVE,
        "run",
        "--index",
        folder / "index",
        "--no-discover",
        "--bam",
        "none",
        "--threads",
        options.threads,
    ]


def peer(name, command, table, columns, folder):
    figures, found = measure(command, **QUIET), pl.read_csv(table, separator="\t").select(columns)
    found = found.select(
        transcript_id=columns[0], tpm=1e6 * pl.col(columns[1]) / pl.sum(columns[1]), tpm_low=0, tpm_high=0
    )
    found.write_csv(table.with_name("abundance.tsv"), separator="\t")
    scores = score_abundances(folder, table.parent)
    return name, figures | {"error": scores["error"], "mard": scores["mard"]}


def quantification(reads, options, folder):
    run = simulate(folder, options, "--reads", reads, "--pairs", 8 * reads, "--seed", options.seed)
    fastq, first, second = (folder / f"{name}.fastq.gz" for name in ("reads", "short_1", "short_2"))
    long, short = ["--reads", fastq], ["--short-1", first, "--short-2", second]
    modes = {
        "long": long,
        "short": short,
        "hybrid": long + short,
        "learned": [*long, *short, "--hybrid-weights", "learned"],
    }
    measure([*run, *modes["learned"], "--outdir", folder / "first"], **QUIET)  # so that no timed run has to compile
    for name, given in modes.items():
        figures = measure([*run, *given, "--outdir", folder / name], **QUIET)
        yield f"isoweave, {name}", figures | score_abundances(folder, folder / name / "sample")
    transcripts = folder / "long" / "transcripts.fa"
    if shutil.which("oarfish"):  # which maps on two threads fewer than it is given
        (folder / "oarfish").mkdir()
        command = ["oarfish", "--annotated", transcripts, *long, "--seq-tech", "ont-cdna", "--mapper", "spearfish"]
        command += [
            "-j",
            options.threads + 2,
            "--filter-group",
            "no-filters",
            "--model-truncation",
            "-o",
            folder / "oarfish" / "out",
        ]
        yield peer("oarfish, long", command, folder / "oarfish" / "out.quant", ["tname", "num_reads"], folder)
    if shutil.which("salmon"):
        measure(["salmon", "index", "-t", transcripts, "-i", folder / "salmon-index", "--keepDuplicates"], **QUIET)
        command = ["salmon", "quant", "-i", folder / "salmon-index", "-l", "A", "-1", first, "-2", second]
        yield peer(
            "salmon, short",
            [*command, "-p", options.threads, "-o", folder / "salmon"],
            folder / "salmon" / "quant.sf",
            ["Name", "TPM"],
            folder,
        )


def switches(share, seed, options, folder):
    design = "--conditions", 2, "--replicates", 4, "--switches", share, "--seed", seed
    run = simulate(folder, options, "--reads", options.sample_reads, "--pairs", options.sample_pairs, *design)
    measure([*run, "--input", folder / "samples.csv", "--outdir", folder / "results"], **QUIET)
    show(seed=seed, **score_switches(folder, folder / "results"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fasta", type=lambda path: Path(path).resolve(), help="default: a made-up genome")
    parser.add_argument("--gtf", type=lambda path: Path(path).resolve())
    parser.add_argument("--reads", type=int, nargs="*", default=[25_000, 250_000], help="each with 8 times the pairs")
    parser.add_argument("--switch-runs", type=int, default=2, help="of four samples against four")
    parser.add_argument("--null-runs", type=int, default=10, help="the same, with no true difference")
    parser.add_argument("--sample-reads", type=int, default=0, help="long reads of each of those samples")
    parser.add_argument("--sample-pairs", type=int, default=100_000, help="and short pairs")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=21)
    parser.add_argument("--write", action="store_true", help="put the table into docs/benchmarks.md")
    options, rows = parser.parse_args(), []
    for reads in options.reads:
        with tempfile.TemporaryDirectory() as scratch:
            for name, figures in quantification(reads, options, Path(scratch)):
                show(reads=reads, command=name, **figures)
                scores = {title: f"{figures[key]:.3f}" for title, key in SCORES.items() if key in figures}
                rows.append({"Long reads": f"{reads:,}", "Command": name} | costs(figures) | scores)
    if options.write:
        write_docs("bulk", rows)
    for number, share in enumerate([0.2] * options.switch_runs + [0] * options.null_runs):
        with tempfile.TemporaryDirectory() as scratch:
            switches(share, options.seed + number, options, Path(scratch))
