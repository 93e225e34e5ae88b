"""`quality.json`, and the report that is made of it."""

import html
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pysam
import pytest

from commands import isoweave, summary_of, table_of
from isoweave import __version__
from isoweave.fates import FATE_NAMES, Fate
from isoweave.quantify.matching import Kind
from isoweave.report.discoveries import catalogue_panels, read_catalogue
from isoweave.report.findings import examine
from isoweave.report.maps import read_cells, tissue_panels
from isoweave.report.page import write_report
from isoweave.report.samples import Sample
from isoweave.report.words import CATEGORIES, CLASSES, FATES
from isoweave.results.quality import describe_completeness, describe_knee, describe_saturation

MARKUP = "<img src=x onerror=\"a('&amp;')\"><script>{{ 7 * 7 }}[é]*"


def quality_of(sample):
    return json.loads((sample / "quality.json").read_text())


def warnings_of(page):
    return re.findall("<h3>Warning: (.*?)</h3>", page)


def rows_of(page, title):
    panel = re.search(f"(?s)<h3>{title}</h3>(.*?)</figure>", page)[1]
    rows = (re.findall("<td.*?>(.*?)(?:<i .*?)?</td>", row) for row in panel.split("<tr>"))
    return [list(map(html.unescape, row)) for row in rows if row]


def report(folder, names, settings=None):
    members = [{"name": name, "condition": f"{MARKUP}{i % 2}", "subject": None} for i, name in enumerate(names)]
    (folder / "design.json").write_text(json.dumps({"members": members, "contrasts": []}))
    (folder / "settings.json").write_text(json.dumps(settings or {"samples": []}))
    write_report(folder, folder / "design.json", folder / "settings.json", folder / "out")
    return (folder / "out" / "report.html").read_text(encoding="utf-8")


def write_tsv(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(table.write_csv(separator="\t"), encoding="utf-8")


def write_beads(path, names, each):
    """Discs whose left half is one group and whose right half another."""
    angle, radius = np.random.default_rng(1).random((2, len(names) * each))
    x, y = (1000 * np.sqrt(radius) * turn(2 * np.pi * angle) for turn in (np.cos, np.sin))
    beads = pl.DataFrame({"x": x, "y": y, "umap_1": y, "umap_2": x, "molecules": (100 * radius).astype(int)})
    group = pl.when(pl.col("x") < 0).then(pl.lit("left")).otherwise(pl.lit(MARKUP))
    write_tsv(path, beads.with_columns(group=group, sample=pl.Series(names).gather(np.arange(len(x)) // each)))


@pytest.fixture
def results(demo, tmp_path):
    (folder := tmp_path / "my [run]*").mkdir()
    (folder / "catalogue.tsv").symlink_to(demo / "results" / "catalogue.tsv")
    return folder


def test_saturation_is_that_of_subsampled_reads():
    random = np.random.default_rng(0)
    droplet, gene = np.sort(random.integers(0, 20, 3000)), random.zipf(1.5, 3000) % 300
    reads, fate = random.geometric(0.4, 3000), np.where(droplet < 16, Fate.COUNTED, Fate.EMPTY_DROPLET)
    verdicts = pa.table({"droplet": droplet, "gene": gene, "reads": reads, "fate": fate})
    found = describe_saturation([verdicts], 300, 16, True)
    assert found == describe_saturation([verdicts.filter(droplet < 7), verdicts.filter(droplet >= 7)], 300, 16, True)
    of_reads = np.repeat(np.arange(3000), reads * (droplet < 16))
    for point, depth in enumerate(found["reads"]):
        draws = [random.choice(of_reads, round(depth), replace=False) for _ in range(200)]
        for name, count in {
            "molecules": lambda seen: len(set(seen.tolist())),
            "genes": lambda seen: len(set(gene[seen].tolist())),
            "mean_genes_per_cell": lambda seen: len(set((300 * droplet + gene)[seen].tolist())) / 16,
        }.items():
            assert found[name][point] == pytest.approx(np.mean(list(map(count, draws))), rel=0.02)
    assert describe_saturation([verdicts], 300, 0, False).keys() == {"reads", "genes"}


def test_completeness_of_molecules_with_known_ends():
    rows = [  # kind, droplet, length, bases lost at 5' and at 3', posterior
        *[(Kind.ISOFORM, 0, 1000, 750, 0, 1.0)] * 3,
        *[(Kind.ISOFORM, 0, 1000, -30, -5, 0.5)] * 2,
        (Kind.ISOFORM, 0, 5000, 0, 2500, 1.0),
        (Kind.PRE_MRNA, 0, 1000, 0, 0, 1.0),
        (Kind.ISOFORM, 1, 1000, 0, 0, 1.0),
    ]
    names = "kind", "droplet", "length", "from_start", "to_end", "posterior"
    options = pa.table(dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))
    short, long = describe_completeness(options, np.array([True, False]))
    assert (short["from_length"], short["to_length"], short["molecules"], short["median"]) == (1000, 2000, 4, 0.25)
    assert short["shares"] == [0, 0, 0.75, 0, 0, 0, 0, 0, 0, 0.25]
    assert short["coverage"] == [0.25] * 15 + [1] * 5
    assert (long["to_length"], long["median"], long["coverage"]) == (None, 0.5, [1] * 10 + [0] * 10)


def test_the_knee_of_a_million_barcodes_keeps_the_last_cell():
    counts = np.random.default_rng(0).permutation(np.repeat([900, 3, 0], [4321, 1_000_000, 5]))
    knee = describe_knee(counts, counts != 3)
    assert len(knee["ranks"]) < 130
    assert knee["ranks"][-1] == 1_004_321
    assert knee["reads"][knee["ranks"].index(4321) :][:2] == [900, 3]
    assert knee["cells"] == [min(rank, 4321) for rank in knee["ranks"]]


def test_quality_agrees_with_the_reads(demo):
    sample = demo / "results" / "sample"
    quality, counted = quality_of(sample), pl.read_parquet(sample / "reads.parquet").filter(fate="counted")
    reads = [len(read.sequence) for read in pysam.FastxFile(str(demo / "library" / "reads.fastq.gz"))]
    for name, lengths in ("reads", reads), ("counted_cdnas", (counted["end"] - counted["start"]).to_list()):
        own, longest = quality["lengths"][name], np.sort(lengths)[::-1]
        assert own["counts"] == np.histogram(lengths, [*quality["lengths"]["edges"], np.inf])[0].tolist()
        assert own["median"] == pytest.approx(np.median(lengths), abs=1)
        assert own["n50"] == pytest.approx(longest[np.cumsum(longest) >= longest.sum() / 2][0], abs=1)
    assert {name: curve[-1] for name, curve in quality["saturation"].items()} == {
        "reads": len(counted),
        "molecules": counted["molecule"].n_unique(),
        "genes": counted["gene_id"].n_unique(),
        "mean_genes_per_cell": pytest.approx(
            counted.n_unique(["barcode", "gene_id"]) / summary_of(sample)["cells"], abs=0.01
        ),
    }


def test_the_page_of_a_good_library(demo):
    results = demo / "results"
    page, summary = (results / "report.html").read_text(encoding="utf-8"), summary_of(results / "sample")
    assert (list(FATES), list(CATEGORIES)) == (FATE_NAMES, list(summary["molecule_categories"]))
    assert CLASSES.keys() == summary["molecule_classes"].keys()
    assert warnings_of(page) == []
    assert sum(int(row[1].replace(",", "")) for row in rows_of(page, "The fate of every read")) == summary["reads"]
    fusions = table_of(results / "sample" / "fusions.tsv")
    assert {row[0] for row in rows_of(page, "Fusions")} == set(fusions["left_name"] + "::" + fusions["right_name"])
    differing = table_of(results / "sample" / "splicing" / "differential.tsv").filter("significant")
    genes = differing["gene_name"].unique(maintain_order=True).to_list()
    assert [row[0] for row in rows_of(page, "Splicing between groups")] == genes[:10] != []
    record = json.loads((results / "run.json").read_text())
    assert (record["versions"]["isoweave"], record["versions"]["numpy"]) == (__version__, np.__version__)
    assert record["settings"]["samples"][0]["name"] == "sample"
    fates, statistics = (
        json.loads((results / "multiqc" / f"isoweave_{name}_mqc.json").read_text())["data"]["sample"]
        for name in ("read_fates", "statistics")
    )
    assert sum(fates.values()) == statistics["reads"] == summary["reads"]


def test_a_good_real_library_raises_no_alarm(real_data, tmp_path):
    folder = real_data / "ont-10x-3p-rps24"
    inputs = {"reads": "musc_rps24.fastq.gz", "fasta": "rps24.fa.gz", "gtf": "rps24.gtf.gz", "cells": "bc_allow.tsv.gz"}
    isoweave("run", *(f"--{option}={folder / name}" for option, name in inputs.items()), "--outdir", tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "None of the checks found a fault" in page
    assert warnings_of(page) == []


def fates(**counts):
    return {"cdna_fates": {"counted": 1000} | counts}


@pytest.mark.parametrize(
    ("changes", "titles"),
    [
        ({}, []),
        (fates(other_sample=9000), []),
        (fates(tso_tso=500), ["TSO-TSO artefacts"]),
        (fates(r1_r1=200), ["One adapter at both ends"]),
        (fates(no_adapter=3000), ["Few reads counted", "Adapters missing"]),
        (fates(too_short=500), ["Empty inserts"]),
        (fates(misordered=100), ["Misordered arrays"]),
        (fates(index_unknown=700), ["Unknown sample indexes"]),
        (fates(barcode_unknown=400, barcode_ambiguous=400), ["Barcodes not recognised"]),
        (fates(unaligned=500), ["Reads that do not align"]),
        (fates(empty_droplet=600), ["Much RNA in empty droplets"]),
        (fates(antisense=900), ["Many antisense reads"]),
        (fates(intergenic=500), ["Many reads outside genes"]),
        (fates(counted=5, tso_tso=20), ["Too few reads to judge"]),
        ({"cell_calling": "fallback"}, ["The number of cells is a guess"]),
        ({"molecule_categories": {"pre_mrna": 600, "known_isoform": 400}}, ["Mostly pre-mRNA"]),
        ({"short_reads": {"fragments": 1000, "mapped": 300}}, ["Short reads that do not map"]),
        ({"arrays": {"adapters": [*"ABCDEFGHIJK", None], "lengths": {"2": 150, "10": 50}}}, ["Short arrays"]),
        ({"arrays": {"adapters": [*"ABCDEFGHIJK", None], "lengths": {"2": 50, "10": 150}}}, []),
        ({"saturation": {"reads": [0, 1000], "molecules": [0, 950]}}, ["Low saturation"]),
        ({"saturation": {"reads": [0, 1000], "molecules": [0, 1000]}, "kit": "tagged"}, []),
        ({"completeness": [{"from_length": 1000, "molecules": 500, "shares": [0.2] * 5}]}, ["Truncated molecules"]),
        ({"completeness": [{"from_length": 4000, "molecules": 500, "shares": [0.2] * 5}]}, []),
    ],
)
def test_each_fault_raises_its_own_finding(demo, changes, titles):
    folder = demo / "results" / "sample"
    sample = Sample("s", "all", folder, summary_of(folder) | changes, quality_of(folder) | changes)
    assert [finding.title for finding in examine(sample, annotated=True)] == titles


def test_genes_are_binned_by_k_value(tmp_path):
    genes = [
        ("a", 1.0, 1, 1),
        ("b", 2.0, 2, 2),
        ("c", 25.0, 2, 2),
        ("d", 26.0, 3, 3),
        ("e", 1.5, 2, 3),
        ("f", None, 0, 2),
    ]
    rows = [(gene, k, rank) for gene, k, rank, isoforms in genes for _ in range(isoforms)]
    table = pl.DataFrame(rows, ["gene_id", "k_value", "rank"], orient="row")
    write_tsv(tmp_path / "c.tsv", table.with_columns(pl.lit("x").alias(name) for name in ("origin", "class", "contig")))
    assert [row[1] for row in list(catalogue_panels(read_catalogue(tmp_path / "c.tsv")))[-1].body.rows] == [1, 1, 1, 1]


@pytest.mark.parametrize("beads", [500, 100_000])
def test_a_map_keeps_groups_in_their_places(tmp_path, beads):
    write_beads(tmp_path / "cells.tsv", ["s"], beads)
    drawn = tissue_panels(read_cells(tmp_path / "cells.tsv"))["s"][0].body
    x = {
        dict(drawn.legend)[colour]: np.cumsum([int(step) for step in re.findall(r"m(-?\d+)", path)])
        for colour, path in drawn.layers
    }
    assert x["left"].max() <= x[MARKUP].min()
    assert len(x["left"]) == pytest.approx(len(x[MARKUP]), rel=0.2)
    assert min(beads - 5, 10_000) < len(x["left"]) + len(x[MARKUP]) <= 20_000


def test_samples_with_little_or_nothing(demo, results):
    short = {"fragments": 900, "mapped": 800, "paired": False, "forward_share": 0.5, "mean_length": 200}
    full = demo / "results" / "sample"
    tiny = quality_of(full) | {
        "knee": {"ranks": [1], "reads": [1], "cells": [1]},
        "saturation": {"reads": [0, 1], "molecules": [0, 1], "genes": [0, 1]},
        "completeness": [],
    }
    for name, files in {
        "short": {"summary": {"kit": "short-reads", "short_reads": short}},
        "pool_2": {"summary": summary_of(full) | fates(counted=1), "quality": tiny},
    }.items():
        (results / name).mkdir()
        for file, content in files.items():
            (results / name / f"{file}.json").write_text(json.dumps(content))
    write_beads(results / "combined" / "cells.tsv", ["pool_2"], 1)
    write_tsv(results / "combined" / "switches.tsv", pl.DataFrame(schema=["gene_id", "gene_name", "transcript_id"]))
    for name in "fusions.tsv", "splicing/differential.tsv":
        write_tsv(results / "pool_2" / name, table_of(full / name)[:0])
    page = report(results, ["lost", "pool", "short"])
    assert re.findall(r'href="#sample-\d">(.*?)<', page) == ["lost", "pool_2", "short"]
    assert warnings_of(page) == ["No results", "Too few reads to judge"]
    assert rows_of(page, "Short reads") == [["Fit a gene", "800", "89%"], ["Fit none", "100", "11%"]]
    assert not re.search(r"\b(nan|inf)\b", page)


def test_a_hundred_tissues_stay_under_ten_megabytes(demo, results):
    names, full = [f"tissue {i}" for i in range(100)], demo / "results" / "sample"
    arrays = {"adapters": [*"ABCDEFGHIJKLMNOPQ", None], "adjacency": [[7] * 18] * 18, "lengths": {"16": 9}}
    for name in names:
        (results / name).mkdir()
        (results / name / "summary.json").write_text(json.dumps(summary_of(full) | {"arrays": arrays}))
        for file in "quality.json", "fusions.tsv", "splicing":
            (results / name / file).symlink_to(full / file)
    write_beads(results / "combined" / "cells.tsv", names, 4000)
    page = report(results, names, {"samples": [{"reads": [f"reads/{i:060}.fastq" for i in range(2000)]}] * 100})
    assert page.count("<h3>Tissue, by group</h3>") == page.count("<h3>Knee</h3>") == 100
    assert len(page.encode()) < 8e6


def test_the_stage_loads_no_heavy_library():
    code = "import sys, isoweave.report.page; print({'matplotlib', 'numba', 'pandas', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.fixture
def awkward_page(demo, results):
    """Every name that a user chooses has markup in it, or is very long."""
    full, names = demo / "results" / "sample", [MARKUP, "W" * 150]
    shutil.copytree(full, results / MARKUP, ignore=shutil.ignore_patterns("*.h5ad", "*.bam", "*.gz"))
    (results / MARKUP / "summary.json").write_text(json.dumps(summary_of(full) | {"kit": MARKUP}))
    for file, columns in {"fusions.tsv": ["left_name"], "splicing/differential.tsv": ["gene_name", "group_2"]}.items():
        write_tsv(results / MARKUP / file, table_of(full / file).with_columns(pl.lit(MARKUP).alias(c) for c in columns))
    write_beads(results / "combined" / "cells.tsv", [MARKUP], 300)
    return report(results, names, {"gtf": f"</pre></details>{MARKUP}", "samples": []})


def test_names_stay_text(awkward_page):
    assert not re.search("<img|<script", awkward_page)
    assert awkward_page.count("</details>") == 1
    assert rows_of(awkward_page, "Splicing between groups")[0][0] == MARKUP
    assert rows_of(awkward_page, "Fusions")[0][0].startswith(f"{MARKUP}::")


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_the_page_in_a_browser_as_narrow_as_a_phone(awkward_page, tmp_path):
    probe = """const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
        document.body.textContent = JSON.stringify({
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
            foreign: all('img, script, [src], [href]:not([href^="#"], [href^="data:"])').length,
            fetched: this.contentWindow.performance.getEntriesByType('resource').length,
            name: all('#overview a')[0].textContent,
            drawn: all('svg').map(svg => svg.getBoundingClientRect().width > 250 && svg.getBBox().height > 0),
        })"""
    frame = f'<iframe width="360" srcdoc="{html.escape(awkward_page)}" onload="{html.escape(probe)}"></iframe>'
    (tmp_path / "frame.html").write_text(f'<meta charset="utf-8"><body>{frame}</body>', encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "frame.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search("(?s)<body>(.*)</body>", dom)[1]))
    assert seen == {"overflow": 0, "foreign": 0, "fetched": 0, "name": MARKUP, "drawn": [True] * 8}
