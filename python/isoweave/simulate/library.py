"""A simulated experiment: reads, their reference, and the truth about both."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.demux.layout import Layout, parse_kit
from isoweave.dna import spell, to_words
from isoweave.errors import InputError
from isoweave.formats.barcodes import BARCODE_SUFFIX
from isoweave.formats.tsv import write_tsv
from isoweave.ragged import Ragged, stacked
from isoweave.reference.blocks import lengths_of
from isoweave.reference.index import read_reference
from isoweave.reference.models import exons_of
from isoweave.results.profile import read_profile
from isoweave.simulate.expression import SHORTEST_TRANSCRIPT, Expression
from isoweave.simulate.long_reads import Tube, molecules_for, write_long_reads
from isoweave.simulate.molecules import Rnas, capture
from isoweave.simulate.novelty import choose_fusions, choose_hidden, write_annotation
from isoweave.simulate.recipe import Recipe
from isoweave.simulate.reference import write_reference
from isoweave.simulate.sequencer import Errors, usual_errors
from isoweave.simulate.short_reads import write_short_reads

_FILES = {"reads": "reads.fastq.gz", "short_1": "short_1.fastq.gz", "short_2": "short_2.fastq.gz"}


class _Bench(NamedTuple):
    """What all samples share."""

    recipe: Recipe
    layout: Layout
    array: str | None
    errors: Errors
    truncations: np.ndarray | None
    rnas: Rnas
    names: pl.DataFrame  # transcript_id and gene_id of each of those


def _write_truth(folder: Path, **tables: pl.DataFrame) -> None:
    for name, table in tables.items():
        write_tsv(folder / "truth" / f"{name}.tsv", table)


def _write_sample(folder: Path, bench: _Bench, profile: np.ndarray, rng: np.random.Generator) -> None:
    recipe, layout, shares = bench.recipe, bench.layout, profile.mean(axis=0)
    abundance = bench.names.with_columns(tpm=1e6 * shares).group_by(bench.names.columns, maintain_order=True).sum()
    _write_truth(folder, abundance=abundance)
    if recipe.pairs:
        write_short_reads(
            [folder / _FILES["short_1"], folder / _FILES["short_2"]], bench.rnas, shares, recipe.pairs, rng
        )
    if not recipe.reads:
        return
    cells, count = recipe.cells * (layout.barcode_length > 0), molecules_for(recipe.reads, layout)
    molecules, types = capture(bench.rnas, profile, cells, count, bench.truncations, rng)
    barcodes = rng.integers(4, size=(max(cells, molecules.droplet.max() + 1), layout.barcode_length), dtype=np.uint8)
    umis = rng.integers(4, size=(count, layout.umi_length), dtype=np.uint8)
    reads = write_long_reads(
        folder / _FILES["reads"], Tube(layout, bench.rnas, molecules, barcodes, umis), bench.array, bench.errors, rng
    )
    names = pl.Series(spell(to_words(barcodes), layout.barcode_length, BARCODE_SUFFIX))
    truth = bench.names[molecules.model].select(
        barcode=names[molecules.droplet],
        umi=pl.Series(spell(to_words(umis), layout.umi_length)),
        gene_id="gene_id",
        transcript_id=pl.when(pl.Series(molecules.mature)).then("transcript_id"),
    )
    _write_truth(folder, reads=reads.select("read").hstack(truth[reads["molecule"]]), molecules=truth)
    if cells:
        _write_truth(folder, cells=pl.DataFrame({"barcode": names[:cells], "cell_type": types + 1}))


def _write_samples(outdir: Path, bench: _Bench, expression: Expression, rng: np.random.Generator) -> None:
    """Each further condition differs from the first in the isoforms of some genes."""
    recipe, rows, usages = bench.recipe, [], []
    if recipe.conditions * recipe.replicates == 1:
        _write_sample(outdir, bench, expression.profile(expression.usage), rng)
        return
    files = {name: file for name, file in _FILES.items() if (recipe.reads if name == "reads" else recipe.pairs)}
    for condition in (chr(ord("A") + number) for number in range(recipe.conditions)):
        usage = expression.switched(expression.usage, recipe.switches * (condition != "A"))
        changed = np.flatnonzero(abs(usage - expression.usage).max(axis=0) > 1e-9)
        usages.append(bench.names[changed, 1:].unique(maintain_order=True).with_columns(condition=pl.lit(condition)))
        for sample in (f"{condition}{number + 1}" for number in range(recipe.replicates)):
            _write_sample(outdir / sample, bench, expression.profile(usage, varied=True), rng)
            rows.append(
                {"sample": sample, "condition": condition} | {name: f"{sample}/{file}" for name, file in files.items()}
            )
    pl.DataFrame(rows).write_csv(outdir / "samples.csv")
    _write_truth(outdir, switches=pl.concat(usages))


def _check(outdir: Path, recipe: Recipe, fasta: Path | None, gtf: Path | None) -> None:
    if bool(fasta) != bool(gtf):
        raise InputError("Give both --fasta and --gtf, or neither for a made-up genome.")
    if not (recipe.reads or recipe.pairs):
        raise InputError("There is nothing to simulate. Give some --reads or --pairs.")
    ours = (outdir / "truth" / "fusions.tsv").exists()
    for path in [
        outdir / name for name in ("genes.gtf", "samples.csv", *_FILES.values(), *["genome.fa"] * (not fasta))
    ]:
        if path.exists() and (not ours or (gtf and path.samefile(gtf))):
            raise InputError(f"{outdir} has a {path.name} that would be overwritten. Choose another folder.")


def simulate_library(outdir: Path, recipe: Recipe, fasta: Path | None = None, gtf: Path | None = None) -> None:
    """Write the reads, `genes.gtf` and `truth`; and, unless it is given, `genome.fa`."""
    (array, layout), rng = parse_kit(recipe.kit), np.random.default_rng(recipe.seed)
    if layout is None or (array and layout.bare):
        raise InputError(f"'{recipe.kit}' does not say what to simulate. Name a kit, such as kinnex16+10x-3p-v3.")
    _check(outdir, recipe, fasta, gtf)
    errors, truncations = usual_errors(recipe.error_rate), None
    if recipe.like:
        like = read_profile(recipe.like)
        errors, truncations = (
            Errors(np.array(like.error_rates), like.deletions, like.insertions),
            np.array(like.truncations),
        )
    (outdir / "truth").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=outdir) as scratch:
        if not (fasta and gtf):
            fasta, gtf = outdir / "genome.fa", Path(scratch, "genes.gtf")
            write_reference(fasta, gtf, recipe.genes, rng)
        _, genome, (genes, transcripts), models, _ = reference = read_reference(fasta, gtf, Path(scratch))
        if lengths_of(exons_of(models)).max() < SHORTEST_TRANSCRIPT:
            raise InputError(
                f"{gtf} has no transcript of {SHORTEST_TRANSCRIPT} bases or more. Give a fuller annotation."
            )
        write_annotation(gtf, reference, choose_hidden(models, recipe.hide, rng), outdir)
        fused, fusions = choose_fusions(reference, recipe.fusions, rng)
        _write_truth(outdir, fusions=fusions)
        pairs = pl.format("{}::{}", "left_gene", "right_gene")
        names = transcripts.select("transcript_id", gene_id=genes["gene_id"][transcripts["gene"]])[models.transcript]
        names = pl.concat([names, fusions.select(transcript_id=pairs, gene_id=pairs)])
        rnas = Rnas(genome, stacked(exons_of(models), Ragged.from_lists(fused)), len(models.transcript))
        _write_samples(
            outdir,
            _Bench(recipe, layout, array, errors, truncations, rnas, names),
            Expression(models, len(fused), rng),
            rng,
        )
