"""The results of a finished run, read back: to label its cells anew, test them again and draw them."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from anndata import AnnData
from scipy.sparse import csr_array

from isoweave.defaults import Basis
from isoweave.design import Design
from isoweave.dna import reverse_words, spell
from isoweave.errors import InputError
from isoweave.formats.barcodes import BARCODE_SUFFIX, read_groups
from isoweave.formats.h5ad import cells_of, read_h5ad
from isoweave.quantify.significance import FALSE_DISCOVERIES
from isoweave.results.cells import clustered, write_cells
from isoweave.results.ledger import FORMAT
from isoweave.results.splicing import read_tests, write_condition_tests, write_group_tests


def open_combined(results: Path, name: str) -> AnnData:
    path = results / "combined" / f"{name}.h5ad"
    if not path.is_file():
        raise InputError(
            f"{results} has no combined/{path.name}. Give the --outdir of a finished run that had cells or spots."
        )
    data = read_h5ad(path)
    if data.uns.get("isoweave", {}).get("format", FORMAT) > FORMAT:
        raise InputError(f"{path} was written by a later isoweave. Upgrade, and try again.")
    return data


def _design_of(sites: AnnData) -> Design:
    return Design.model_validate_json(sites.uns["isoweave"]["design"])


def given_groups(sites: AnnData, path: Path) -> pl.Series:
    """Each cell's group in a user's table, or null. Samples that a sample index split off may go by their old name."""
    cells, design = cells_of(sites, "cell"), _design_of(sites)
    found, several = [], cells["sample"].n_unique() > 1
    for (sample,), own in cells.group_by("sample", maintain_order=True):
        length = len(own["barcode"][0]) - len(BARCODE_SUFFIX)
        table = read_groups(path, length, [str(sample), design.of(str(sample)).name], several)
        words = table["barcode"].to_numpy()
        both_strands = (
            own["barcode"].replace_strict(
                pl.Series(spell(listed, length, BARCODE_SUFFIX)), table["group"], default=None
            )
            for listed in (words, reverse_words(words, length))
        )
        found.append(min(both_strands, key=pl.Series.null_count))
        if found[-1].null_count() == len(own):
            raise InputError(
                f"{path} has none of the cells of sample {sample}, such as {own['barcode'][0]}. "
                "Give the groups of this run."
            )
    return pl.concat(found)


def redo_tests(
    results: Path, groups: Path | None, cluster_on: Basis | None, contrasts: Sequence[str], threads: int, out: Path
) -> dict[Path, int]:
    """Write the splicing tables to `out`, laid out as in `results`, with the given groups, or new clusters, or else
    those of the run. Returns the genes that differ, for each table of tests."""
    sites, sets = open_combined(results, "sites"), open_combined(results, "isoform_sets")
    cells, design = cells_of(sites, "cell"), _design_of(sites)
    if groups:
        cells = cells.with_columns(group=given_groups(sites, groups))
    samples = {name: np.flatnonzero(cells["sample"] == name) for name in cells["sample"].unique(maintain_order=True)}
    if cluster_on:
        counts = csr_array(open_combined(results, cluster_on).X)
        cells = clustered(cells, lambda: (counts[rows] for rows in samples.values())).with_columns(group="cluster")
    if contrasts:
        design = Design.plan(design.members, contrasts, grouped=True)
        design.check_groups(cells["group"].drop_nulls())
    elif groups or cluster_on:
        design.group_contrasts = []
    sites.obs["group"] = sets.obs["group"] = cells["group"].to_list()
    write_cells(cells, out / "combined")
    for name, rows in samples.items():
        own = (sites[rows].copy(), sets[rows].copy()) if len(samples) > 1 else (sites, sets)
        write_group_tests(*own, design.group_contrasts, threads, out / name / "splicing")
        for table in (Path(name, "splicing", f"{table}.tsv") for table in ("heterogeneity", "spatial")):
            if (results / table).exists():  # they do not depend on the groups
                shutil.copyfile(results / table, out / table)
    if design.contrasts:
        write_condition_tests(sites, sets, design, threads, out / "combined")
    return {
        path.relative_to(out): read_tests(path).filter(pl.col("q_value") <= FALSE_DISCOVERIES)["gene_id"].n_unique()
        for path in sorted(out.rglob("differential.tsv"))
    }
