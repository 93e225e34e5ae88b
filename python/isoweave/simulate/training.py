"""Train the model that weighs long reads against short ones, on simulations."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xgboost

from isoweave.catalogue.folder import Catalogue
from isoweave.formats.tsv import read_tsv
from isoweave.quantify.hybrid import WEIGHTS, choose_weights, describe_communities, with_each_weight
from isoweave.quantify.joint import Solver, load_reads
from isoweave.run.local import run_pipeline
from isoweave.run.options import Bam
from isoweave.run.settings import Lane, Sample, Settings
from isoweave.simulate.library import simulate_library
from isoweave.simulate.recipe import Recipe
from isoweave.simulate.scoring import relative_differences

_KITS = "ont-pcs109", "direct-rna", "iso-seq"
_ERROR_RATES = 0.03, 0.06, 0.002
_BOOSTING = {"max_depth": 4, "eta": 0.05, "min_child_weight": 50, "subsample": 0.7, "nthread": 1}
_TREES = 150
_EQUAL = WEIGHTS.searchsorted(0.5)


def _examples(pooled: Path, truth: Path) -> tuple[np.ndarray, np.ndarray]:
    """For each community with several isoforms: its features, and its mean relative difference with each weight."""
    features = Catalogue(pooled / "catalogue").features
    solver, true = (
        Solver(load_reads(pooled)[0], features),
        read_tsv(truth),
    )
    tpm = (
        features.transcripts.join(true, on="transcript_id", how="left", maintain_order="left")["tpm"]
        .cast(float)
        .fill_null(0)
        .to_numpy()
    )
    tpm, errors = tpm[np.where(solver.isoform, solver.targets, 0)], []
    expressed = solver.by_community(tpm > 0)
    for weight in WEIGHTS:
        found = solver.tpm(solver.problem, solver.solve(solver.weighted(np.full(solver.size, weight))))
        errors.append(solver.by_community(relative_differences(tpm, found) * (tpm > 0)) / np.maximum(expressed, 1))
    return describe_communities(solver)[expressed > 1], np.column_stack(errors)[expressed > 1]


def _simulate(recipe: Recipe, fasta: Path | None, gtf: Path | None, threads: int) -> tuple[np.ndarray, np.ndarray]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        simulate_library(folder, recipe, fasta, gtf)
        lane = Lane(first=folder / "short_1.fastq.gz", second=folder / "short_2.fastq.gz")
        sample = Sample(name="sample", reads=(folder / "reads.fastq.gz",), lanes=(lane,), kit=recipe.kit)
        settings = Settings(
            samples=(sample,),
            outdir=folder,
            fasta=fasta or folder / "genome.fa",
            gtf=folder / "genes.gtf",
            bam=Bam.NONE,
            no_discover=True,
            keep_pooled=True,
            threads=threads,
        )
        run_pipeline(settings, lambda *_: None, lambda _: None)
        return _examples(folder / "sample" / "pooled", folder / "truth" / "abundance.tsv")


def train_weights(
    output: Path,
    recipe: Recipe,
    libraries: int,
    fasta: Path | None,
    gtf: Path | None,
    threads: int,
    say: Callable[[str], None],
) -> dict[str, float]:
    """Libraries have from a quarter to four times the recipe's depths. The last third is held out, and gives the mean
    error that is returned for each way of weighing."""
    rng, found = np.random.default_rng(recipe.seed), []
    for number in range(libraries):
        reads, pairs = (np.array([recipe.reads, recipe.pairs]) * 4 ** rng.uniform(-1, 1, 2)).astype(int).tolist()
        kit, error_rate = _KITS[number % len(_KITS)], _ERROR_RATES[number % len(_KITS)]
        say(f"Library {number + 1} of {libraries}: {kit}, {reads:,} reads, {pairs:,} pairs")
        own = recipe._replace(kit=kit, reads=reads, pairs=pairs, error_rate=error_rate, seed=recipe.seed + number)
        found.append(_simulate(own._replace(hide=0, fusions=0), fasta, gtf, threads))
    cut = libraries - libraries // 3
    (features, errors), (new_features, new_errors) = (
        map(np.concatenate, zip(*part, strict=True)) for part in (found[:cut], found[cut:])
    )
    examples = xgboost.DMatrix(with_each_weight(features), (errors - errors[:, [_EQUAL]]).ravel())
    model = bytes(xgboost.train(_BOOSTING, examples, _TREES).save_raw("json"))
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(model)
    learned = new_errors[
        np.arange(len(new_errors)), WEIGHTS.searchsorted(choose_weights(new_features, str(output.absolute())))
    ]
    return {"equal": float(new_errors[:, _EQUAL].mean()), "learned": float(learned.mean())}
