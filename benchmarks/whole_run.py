"""Time and score whole runs on a simulated library of cells, beside each peer that is on PATH."""

import argparse
import shutil
import tempfile
from pathlib import Path

from isoweave.simulate.scoring import score_sample
from measure import ISOWEAVE, QUIET, ROOT, costs, measure, show, write_docs
from peers import CHAIN, PEERS

PAIRS = {"Barcodes": "barcode", "New isoforms": "new_isoform", "Fusions": "fusion"}
ERRORS = {"Gene error": "gene_error", "Isoform error": "isoform_error", "By cell type": "cell_type_isoform_error"}


def simulate(options, folder):
    given = ["--fasta", options.fasta, "--gtf", options.gtf] if options.fasta else ["--genes", 1000]
    recipe = "--reads", options.reads, "--cells", max(20, options.reads // 1300), "--error-rate", options.error_rate
    measure(
        [*ISOWEAVE, "simulate", *given, *recipe, "--fusions", 20, "--seed", options.seed, "--outdir", folder], **QUIET
    )
    if options.fasta:
        (folder / "genome.fa").symlink_to(options.fasta.resolve())


def ours(folder, threads):
    given = "--reads", "reads.fastq.gz", "--fasta", "genome.fa", "--gtf", "genes.gtf", "--threads", threads
    commands = {"isoweave run": [*ISOWEAVE, "run"]}
    commands["isoweave run --no-discover --bam none"] = [*ISOWEAVE, "run", "--no-discover", "--bam", "none"]
    if shutil.which("nextflow"):
        commands["nextflow run"] = ["nextflow", "run", ROOT]
    for number, (name, command) in enumerate(commands.items()):
        figures = measure([*command, *given, "--outdir", f"results{number}"], cwd=folder, **QUIET)
        figures |= score_sample(folder, folder / f"results{number}" / "sample")
        if "--no-discover" in command:
            del figures["new_isoform_precision"], figures["new_isoform_recall"]
        yield f"`{name}`", figures


def theirs(folder, threads):
    chain = []
    for name, peer, programs in PEERS:
        if all(map(shutil.which, programs)):
            yield name, (figures := peer(folder, threads))
            chain += [figures] * (peer in CHAIN)
    if len(chain) == len(CHAIN):
        totals = {name: sum(own[name] for own in chain) for name in ("wall_s", "cpu_s")}
        yield "The chain of 1, 2 and 3", totals | {"peak_gb": max(own["peak_gb"] for own in chain)}


def as_row(name, figures):
    row = {"Command": name} | costs(figures)
    row |= {title: f"{figures[key]:.3f}" for title, key in ERRORS.items() if key in figures}
    return row | {
        title: f"{figures[key + '_precision']:.3f} / {figures[key + '_recall']:.3f}"
        for title, key in PAIRS.items()
        if key + "_recall" in figures
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fasta", type=Path, help="uncompressed; default: a made-up genome")
    parser.add_argument("--gtf", type=Path)
    parser.add_argument("--reads", type=int, default=400_000)
    parser.add_argument("--error-rate", type=float, default=0.02)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--write", action="store_true", help="put the table into docs/benchmarks.md")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        measure([*ISOWEAVE, "demo", "--outdir", Path(scratch, "demo")], **QUIET)  # so that no timed run has to compile
        simulate(options, Path(scratch))
        for runs in ours, theirs:
            for name, figures in runs(Path(scratch), options.threads):
                show(command=name, **figures)
                rows.append(as_row(name, figures))
    if options.write:
        write_docs("cells", rows)
