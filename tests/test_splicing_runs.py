"""From drawn reads to splicing tables and figures."""

import random
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scanpy

from commands import isoweave, reference_of, table_of
from drawing import Reference, random_dna
from isoweave.design import Design
from isoweave.errors import InputError
from isoweave.formats.h5ad import to_anndata
from isoweave.results.finished import given_groups
from isoweave.run.settings import Sample
from test_runs import write_reads
from test_segments import molecule

SAMPLES = {"a1": "ctl", "a2": "ctl", "$b_1$": "drug", "b2": "drug"}
LONG, SKIPPING = [0, 200, 400, 500, 700, 900], [0, 200, 700, 900]
CELLS = [random_dna(16, cell) for cell in range(60)]


def inclusion(gene, kind, condition):
    return {"types": [0.2, 0.8][kind], "drug": 0.8 if (kind, condition) == (1, "drug") else 0.2}.get(gene, 0.5)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Cassette exons that differ by cell type, by drug in one type, or not at all; and two starts that differ by type.
    The annotation lacks one isoform, and one type's cDNAs are shorter."""
    folder, reference, rng = tmp_path_factory.mktemp("study"), Reference(chr1=22_000), random.Random(1)
    genes = {"types": "-", "drug": "+", "same": "-", "starts": "+", "m0": "+", "m1": "+"}
    for number, (gene, strand) in enumerate(genes.items()):
        for isoform, bounds in enumerate([LONG, [-400, *LONG[1:]] if gene == "starts" else SKIPPING]):
            reference.add(f"{gene}.{isoform}", "chr1", [1000 + 3000 * number + bound for bound in bounds], strand)
    rnas = {name: reference.rna(name) for name in reference.transcripts}
    del reference.transcripts["same.1"]
    reference.write(folder)
    groups = ["sample,barcode,type"]
    for number, (sample, condition) in enumerate(SAMPLES.items()):
        reads = []
        for cell, barcode in enumerate(CELLS):
            kind = cell // 30
            groups.append(f"{sample},{barcode}-1,{'BT'[kind]} cell")
            for gene in ["types", "drug", "same", "starts"] * 4 + [f"m{kind}"] * 12:
                rna = rnas[f"{gene}.{int(rng.random() > inclusion(gene.replace('starts', 'types'), kind, condition))}"]
                cut = rng.randrange(len(rna) - 120) * (rng.random() < 0.4 * kind)
                reads.append(molecule("10x-3p-v3", rna[cut:], barcode, random_dna(12, rng.random())))
        write_reads(folder / f"{number}.fq", reads)
    (folder / "groups.csv").write_text("\n".join(groups))
    (folder / "xy.csv").write_text("".join(f"{barcode},{cell // 6},{cell % 6}\n" for cell, barcode in enumerate(CELLS)))
    lines = (f"{name},{i}.fq,{own},s{i % 2},{'xy.csv' * (i == 0)}\n" for i, (name, own) in enumerate(SAMPLES.items()))
    (folder / "sheet.csv").write_text("sample,reads,condition,subject,positions\n" + "".join(lines))
    options = "--input", folder / "sheet.csv", *reference_of(folder), "--no-discover", "--bam", "none"
    isoweave("run", *options, "--groups", folder / "groups.csv", "--shards", 5, "--outdir", folder / "out")
    return folder


def significant(path):
    return table_of(path).filter("significant")


def test_sites_are_described_on_both_strands_and_without_annotation(study):
    sites = scanpy.io.read_h5ad(study / "out" / "a1" / "splicing" / "sites.h5ad")
    found = sites.var.set_index("gene_id").astype({"excluded_isoforms": "string"}).fillna({"excluded_isoforms": ""})
    assert list(found.index) == ["types", "drug", "same", "m0", "m1"]
    assert set(found["event"]) == {"cassette_exon"}
    described = found[["strand", "start", "end", "included_sites", "included_isoforms", "excluded_isoforms"]]
    assert described.to_numpy().tolist()[:3] == [
        ["-", 1401, 1500, "1500,1401", "types.0", "types.1"],
        ["+", 4401, 4500, "4401,4500", "drug.0", "drug.1"],
        ["-", 7401, 7500, "7500,7401", "same.0", ""],
    ]
    whole = sites[sites.obs["group"] == "B cell", :3].layers["covered"]
    assert (whole.toarray() == 4).all()
    assert sites[[f"{CELLS[7]}-1"]].obsm["spatial"].tolist() == [[1, 1]]


def test_cell_types_differ_where_they_were_drawn_to(study):
    found = significant(study / "out" / "a1" / "splicing" / "differential.tsv")
    assert sorted(found["gene_id", "level"].rows()) == [("starts", "isoform"), ("types", "isoform"), ("types", "site")]
    (site,) = found.filter(level="site").rows(named=True)
    assert (site["group_1"], site["group_2"]) == ("B cell", "T cell")
    assert (site["psi_1"], site["psi_2"]) == pytest.approx((0.2, 0.8), abs=0.1)
    assert significant(study / "out" / "a1" / "splicing" / "spatial.tsv")["gene_id"].to_list() == ["types"]
    assert not (study / "out" / "a2" / "splicing" / "spatial.tsv").exists()
    marking = table_of(study / "out" / "a1" / "splicing" / "markers.tsv")
    assert dict(marking["transcript_id", "group"].rows()) == {
        **dict.fromkeys(["m0.0", "m0.1", "types.1", "starts.1"], "B cell"),
        **dict.fromkeys(["m1.0", "m1.1", "types.0", "starts.0"], "T cell"),
    }
    assert marking.filter(transcript_id="types.1")["expression_in"].item() == pytest.approx(1e4 * 3.2 / 26, rel=0.15)
    phi = dict(table_of(study / "out" / "a1" / "splicing" / "heterogeneity.tsv")["gene_id", "phi_low"].rows())
    assert phi["types"] > 0.1 > phi["same"]


def test_the_drug_acts_in_one_type(study):
    found = significant(study / "out" / "combined" / "differential.tsv")
    assert set(found["gene_id", "group", "condition_2", "test", "samples_2"].rows()) == {
        ("drug", "T cell", "drug", "paired", 2)
    }
    assert found["psi_change"].abs().to_list() == pytest.approx([0.6] * 3, abs=0.1)


@pytest.mark.parametrize("name", ["genes", "isoforms", "splicing/sites", "splicing/junctions"])
def test_merged_files_hold_every_sample(study, name):
    merged = scanpy.io.read_h5ad(study / "out" / "combined" / f"{Path(name).name}.h5ad")
    for sample, condition in SAMPLES.items():
        own = scanpy.io.read_h5ad(study / "out" / sample / f"{name}.h5ad")
        part = merged[f"{sample}_" + own.obs_names]
        assert set(part.obs["condition"]) == {condition}
        assert part.var.astype(str).equals(own.var.astype(str))
        for layer in [None] * (own.X is not None) + list(own.layers):
            assert part.to_df(layer).to_numpy().tolist() == own.to_df(layer).to_numpy().tolist()
    assert merged.n_obs == 240
    assert np.isnan(merged.obsm["spatial"]).any(axis=1).tolist() == (merged.obs["sample"] != "a1").tolist()
    assert merged.obs.groupby("cluster", observed=True)["group"].nunique().max() == 1


def test_the_tests_are_redone_with_new_labels(study, tmp_path):
    cells = scanpy.io.read_h5ad(study / "out" / "combined" / "genes.h5ad").obs
    cells["group"].to_csv(tmp_path / "same.csv")
    redo = "splicing", "--results", study / "out", "--outdir", tmp_path / "new"
    isoweave(*redo, "--groups", tmp_path / "same.csv")
    tables = [path.relative_to(tmp_path / "new") for path in (tmp_path / "new").rglob("*.tsv")]
    assert len(tables) == 15
    assert [
        name for name in tables if (tmp_path / "new" / name).read_text() != (study / "out" / name).read_text()
    ] == []
    cells["group"].str[0].where(np.arange(240) % 5 > 0, "other").to_csv(tmp_path / "three.csv")
    isoweave(*redo, "--groups", tmp_path / "three.csv", "--contrast", "T:B,drug:ctl")
    found = significant(tmp_path / "new" / "a1" / "splicing" / "differential.tsv").filter(level="site")
    assert found.select("gene_id", "group_1", "group_2", pl.col("psi_change") < 0).rows() == [("types", "T", "B", True)]
    assert set(table_of(tmp_path / "new" / "combined" / "differential.tsv")["condition_1"]) == {"drug"}


def test_bad_groups_and_contrasts_are_refused(study, tmp_path):
    (tmp_path / "plain.csv").write_text(f"{CELLS[0]},x\n")
    (tmp_path / "others.csv").write_text("".join(f"{name}_{random_dna(16, 'x')},x\n" for name in SAMPLES))
    redo = "splicing", "--results", study / "out", "--outdir", tmp_path / "new"
    run = "run", "--input", study / "sheet.csv", *reference_of(study), "--outdir", tmp_path / "new"
    for arguments, message in [
        ((*redo, "--groups", tmp_path / "plain.csv"), "Add a column 'sample'"),
        ((*redo, "--groups", tmp_path / "others.csv"), "none of the cells of sample a1"),
        ((*redo[:2], study, *redo[3:]), "has no combined/sites.h5ad"),
        ((*run, "--groups", study / "groups.csv", "--contrast", "T:B"), "two groups (B cell, T cell)"),
    ]:
        assert message in isoweave(*arguments, fails=True).stderr
        assert not list((tmp_path / "new").glob("*"))


def test_the_manuals_python_runs(study, tmp_path, monkeypatch):
    (tmp_path / "results").symlink_to(study / "out")
    monkeypatch.chdir(tmp_path)
    manual, names = (Path(__file__).parent.parent / "docs" / "splicing.md").read_text(), {}
    exec(re.findall(r"```python\n(.*?)```", manual, re.S)[-1], names)
    assert names["gene"] in ("types", "starts")
    assert names["figure"].axes


def test_figures(study, tmp_path):
    plot = "plot", "--results", study / "out", "--output"
    isoweave(*plot, tmp_path / "gene.svg", "--gene", "TYPES", "--sample", "$b_1$")
    texts = re.findall(r">([^<>]+)</text>", (tmp_path / "gene.svg").read_text())
    junctions = scanpy.io.read_h5ad(study / "out" / "$b_1$" / "splicing" / "junctions.h5ad")
    skipping = junctions[junctions.obs["group"] == "B cell", "types:chr1:1201-1700"].X.sum()
    assert {"types.0", "types.1", "B cell", "T cell", "PSI: UMAP", f"{skipping:.0f}"} <= set(texts)
    isoweave(*plot, tmp_path / "gene.pdf", "--gene", "starts")
    isoweave(*plot, tmp_path / "sample.png", "--sample", "a1")
    assert [(tmp_path / name).read_bytes()[1:4] for name in ("gene.pdf", "sample.png")] == [b"PDF", b"PNG"]
    assert "Did you mean types" in isoweave(*plot, tmp_path / "x.png", "--gene", "typse", fails=True).stderr


def test_only_a_sample_that_an_index_split_off_takes_the_groups_of_its_old_name(tmp_path):
    def groups(*members):
        design = Design.plan([Sample(name=name) for name in members], ())
        cells = pl.DataFrame({"cell": ["1", "2"], "sample": ["x_ACGT", "y"], "barcode": [f"{CELLS[0]}-1"] * 2})
        sites = to_anndata(None, {}, cells, pl.DataFrame({"site": ["s"]}), {"design": design.model_dump_json()})
        return given_groups(sites, tmp_path / "groups.csv").to_list()

    (tmp_path / "groups.csv").write_text(f"sample,barcode,group\nx,{CELLS[0]},B\ny,{CELLS[0]},T\n")
    assert groups("x", "y") == ["B", "T"]
    with pytest.raises(InputError, match="but not x_ACGT"):
        groups("x", "x_ACGT", "y")
