"""Calibration, power and speed of the splicing statistics, on simulated counts.

python benchmarks/splicing.py [accuracy|speed] [SEED]
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData
from scipy import stats
from scipy.sparse import csr_matrix, vstack

from isoweave import api


def draw_psi(rng, mean, phi, shape):
    size = 1 / np.maximum(phi, 1e-6) - 1
    return rng.beta(np.clip(mean, 1e-3, 1 - 1e-3) * size, (1 - np.clip(mean, 1e-3, 1 - 1e-3)) * size, shape)


def draw_layers(rng, depth, mean, phi, shape):
    covered = rng.poisson(depth * rng.lognormal(-0.125, 0.5, (shape[0], 1)), shape)
    included = rng.binomial(covered, draw_psi(rng, mean, phi, shape))
    return {"included": csr_matrix(included, dtype=np.float32), "covered": csr_matrix(covered, dtype=np.float32)}


def as_sites(layers, **obs):
    """Each two sites are a gene."""
    cells, sites = layers["covered"].shape
    var = pd.DataFrame({"gene_id": [f"g{i // 2}" for i in range(sites)]}, [f"s{i}" for i in range(sites)])
    return AnnData(obs=pd.DataFrame(obs, [f"c{i}" for i in range(cells)]), var=var, layers=layers)


def draw_sites(rng, cells, sites, depth, mean, phi, **obs):
    return as_sites(draw_layers(rng, depth, mean, phi, (cells, sites)), **obs)


def as_sets(sites, rng=None, lost=0.0):
    """Each site as a gene with two isoforms. A share `lost` of the molecules, which may differ by cell, fits both."""
    included, covered = (sites.layers[name].toarray().astype(int) for name in ("included", "covered"))
    alone = [rng.binomial(own, 1 - lost) if rng else own for own in (included, covered - included)]
    counts = np.stack([*alone, covered - sum(alone)], axis=2).reshape(len(covered), -1)
    rows = [(f"{site}:{own}", site, own) for site in sites.var_names for own in ("a", "b", "a,b")]
    var = pd.DataFrame(rows, columns=["set", "gene_id", "transcript_ids"]).set_index("set")
    return AnnData(csr_matrix(counts, dtype=np.float32), sites.obs, var)


def phi_figures(rng, cells, depth, phi, sites=400):
    found = api.heterogeneity(draw_sites(rng, cells, sites, depth, rng.uniform(0.15, 0.85, sites), phi))
    return {
        "bias": found["phi"].mean() - phi,
        "coverage": ((found["phi_low"] <= phi) & (phi <= found["phi_high"])).mean(),
    }


def null_groups(rng, cells, depth, phi, sites=2000):
    """Groups that differ in depth and in truncation, but not in splicing. One is small."""
    group = rng.choice(4, cells, p=[0.05, 0.15, 0.3, 0.5])
    depths = depth * rng.lognormal(0, 0.5, (4, sites))[group]
    data = draw_sites(rng, cells, sites, depths, rng.uniform(0.02, 0.98, sites), phi, group=group)
    return api.differential(data, as_sets(data, rng, np.array([0.7, 0.1, 0.3, 0.5])[group, None]))


def true_distance(fits):
    at = np.linspace(0, 1, 4001)[:, None]
    first, second = (stats.beta.cdf(at, mean * (1 / phi - 1), (1 - mean) * (1 / phi - 1)) for mean, phi in fits)
    return np.trapezoid(abs(first - second), at, axis=0)


def distance_coverage(rng, depth, fits, cells=400, sites=500):
    group = np.arange(cells) % 2
    found = api.differential(draw_sites(rng, cells, sites, depth, *np.array(fits)[group].T[:, :, None], group=group))
    truth = true_distance(fits).item()
    return ((found["wasserstein_low"] <= truth) & (truth <= found["wasserstein_high"])).mean()


def draw_study(rng, planted, paired=False, sites=1000, cells=150, replicates=4):
    """Sites vary between samples by logit-normal noise, each to its own degree. The first `planted` change by 0.3.

    Returns the sites, and the molecules of each in a sample.
    """
    sample = np.repeat(np.arange(2 * replicates), cells)
    second, mean, depth = sample >= replicates, rng.uniform(0.05, 0.95, sites), rng.lognormal(-1, 1.3, sites)
    shifted = mean + np.where(mean < 0.5, 0.3, -0.3) * (np.arange(sites) < planted) * second[:, None]
    logits = (
        np.log(shifted / (1 - shifted))
        + rng.normal(0, rng.lognormal(np.log(0.2), 0.4, sites), (2 * replicates, sites))[sample]
    )
    logits += paired * rng.normal(0, 1, (replicates, sites))[sample % replicates]
    obs = {"sample": sample, "condition": np.where(second, "b", "a"), "group": "all"}
    obs |= {"subject": sample % replicates} if paired else {}
    depths = depth * rng.lognormal(0, 0.3, (2 * replicates, sites))[sample]
    data = draw_sites(rng, len(sample), sites, depths, 1 / (1 + np.exp(-logits)), rng.uniform(0, 0.3, sites), **obs)
    return data, depth * cells


def study_figures(rng, paired, runs):
    reported = sum(api.compare_conditions(draw_study(rng, 0, paired)[0])["significant"].any() for _ in range(runs))
    data, molecules = draw_study(rng, 100, paired)
    found = api.compare_conditions(data).filter(pl.col("q_value") <= 0.05)["gene_id"].str.slice(1).cast(int).unique()
    wanted = np.unique(np.flatnonzero(molecules[:100] >= 100) // 2)
    return {
        "null runs with a gene": reported / runs,
        "power": np.isin(wanted, found).mean(),
        "false": (found >= 50).mean(),
    }


def draw_tissue(rng, depth, change, side=40, sites=1000):
    """Depth is patterned everywhere. PSI has rings, of this amplitude."""
    places = np.indices((side, side)).reshape(2, -1).T.astype(float)
    rings = np.cos(np.hypot(*(places - side / 2).T) / side * 12)[:, None]
    mean = rng.uniform(0.05 + change, 0.95 - change, sites) + change * rings
    data = draw_sites(
        rng, side**2, sites, depth * np.exp(places[:, :1] / side * 2 - 1), mean, rng.uniform(0, 0.5, sites)
    )
    data.obsm["spatial"] = places
    return data


def under(table, column="p_value"):
    return "/".join(f"{(table[column] < level).mean() or 0:.4f}" for level in (0.05, 0.001))


def accuracy(rng):
    for cells, depth in (50, 10), (300, 2), (2000, 0.7):
        print(f"phi, {cells} cells of {depth} molecules:", end="")
        for phi in 0, 0.05, 0.2, 0.5, 0.8:
            print(
                "  {}: bias {bias:+.3f} coverage {coverage:.2f}".format(phi, **phi_figures(rng, cells, depth, phi)),
                end="",
            )
        print()
    print("Null p-values under 0.05/0.001 (site, its mean, its dispersion; isoforms)")
    for cells, depth, phi in [
        (c, d, phi) for c, d in ((400, 0.3), (3000, 0.3), (400, 1), (400, 10)) for phi in (0, 0.4)
    ]:
        found = null_groups(rng, cells, depth, phi)
        sites = (under(found.filter(level="site"), f"{name}p_value") for name in ("", "mean_", "dispersion_"))
        print(
            f"  {cells} cells of {depth}, phi {phi}:",
            *sites,
            under(found.filter(level="isoform")),
            found["significant"].sum(),
        )
    pairs = [(0.3, 0.1), (0.5, 0.1)], [(0.5, 0.05), (0.5, 0.6)], [(0.4, 0.2), (0.4, 0.2)], [(0.2, 0.01), (0.3, 0.3)]
    for depth in 1, 8:
        print(
            f"Coverage of the distance, at {depth}:", *(f"{distance_coverage(rng, depth, fits):.2f}" for fits in pairs)
        )
    for paired in False, True:
        print(f"4 samples against 4, paired {paired}:", study_figures(rng, paired, 40))
    for depth in 0.1, 0.5, 5:
        null, patterned = (api.spatial_patterns(draw_tissue(rng, depth, change)) for change in (0, 0.2))
        print(f"Tissue of {depth}: null {under(null)}, power {patterned['significant'].mean():.2f}")


def speed(rng, cells=10_000, sites=20_000, piece=100):
    group, sample = rng.integers(10, size=cells), np.arange(cells) * 8 // cells
    depth, phi = rng.lognormal(-1, 1.3, sites), rng.uniform(0, 0.4, sites)
    mean = rng.uniform(0.05, 0.75, sites) + 0.2 * (rng.random((10, sites)) < 0.02)
    pieces = [draw_layers(rng, depth, mean[own], phi, (piece, sites)) for own in group.reshape(-1, piece)]
    layers = {name: vstack([own.pop(name) for own in pieces]) for name in ("included", "covered")}
    data = as_sites(layers, group=group, sample=sample, condition=sample // 4)
    data.obsm["spatial"] = rng.random((cells, 2))
    print(f"{sites} sites by {cells} cells, {layers['covered'].nnz / cells / sites:.0%} covered, 10 groups, 2 threads")
    for test in api.heterogeneity, api.differential, api.compare_conditions, api.spatial_patterns:
        start = time.perf_counter()
        rows = len(test(data, threads=2))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"  {test.__name__}: {rows} rows, {time.perf_counter() - start:.1f} s, peak so far {peak:.2f} GB")


if __name__ == "__main__":
    what, seed = [*sys.argv[1:], *["accuracy", 1][len(sys.argv) - 1 :]]
    {"accuracy": accuracy, "speed": speed}[what](np.random.default_rng(int(seed)))
