"""The stage that writes a run's `report.html`, `run.json` and `multiqc`."""

import json
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from isoweave.design import Design
from isoweave.report import charts
from isoweave.report.charts import Panel
from isoweave.report.discoveries import (
    assembly_panels,
    catalogue_panels,
    difference_panels,
    fusion_panels,
    pattern_panels,
    read_catalogue,
    switch_panels,
)
from isoweave.report.findings import Finding, examine
from isoweave.report.library import library_panels
from isoweave.report.maps import embedding_panels, read_cells, tissue_panels
from isoweave.report.multiqc import write_multiqc
from isoweave.report.provenance import list_versions
from isoweave.report.samples import MEASURES, SHARES, Sample, read_samples
from isoweave.report.words import percent, plural, whole

# These keep the page under 10 MB.
_MOST_DETAILED = 120  # samples; later ones have only their findings and fates
_LONGEST_SETTINGS = 300_000  # characters; a sheet may list thousands of files


class _Section(NamedTuple):
    sample: Sample
    figures: dict[str, str]
    findings: list[Finding]
    panels: list[Panel]


def _section(sample: Sample, annotated: bool, tissue: list[Panel], detailed: bool) -> _Section:
    panels, tests = list(library_panels(sample, detailed)), sample.folder / "splicing"
    if detailed:
        panels += [
            *tissue,
            *fusion_panels(sample.folder / "fusions.tsv", f"{sample.name}/fusions.tsv"),
            *difference_panels(tests / "differential.tsv", f"{sample.name}/splicing/differential.tsv"),
            *pattern_panels(tests / "spatial.tsv", f"{sample.name}/splicing/spatial.tsv"),
        ]
    figures = {name: (percent if name in SHARES else whole)(value) for name, value in sample.figures().items()}
    return _Section(sample, figures, examine(sample, annotated), sorted(panels, key=lambda panel: panel.wide))


def _render(**content: object) -> str:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": percent, "plural": plural, "whole": whole}
    templates.globals |= {name: getattr(charts, name) for name in ("LEFT", "RIGHT", "TOP", "BOTTOM")}
    return templates.get_template("page.html").render(content)


def write_report(results: Path, design: Path, settings: Path, out: Path) -> None:
    """`results` is laid out as a run's output. `settings` is a JSON file, which is recorded as it is."""
    plan, combined = Design.read(design), results / "combined"
    catalogue, cells = read_catalogue(results / "catalogue.tsv"), read_cells(combined / "cells.tsv")
    annotated, tissues = "annotated" in catalogue["origin"], tissue_panels(cells)
    samples = read_samples(results, plan, set(tissues))
    sections = [
        _section(sample, annotated, tissues.get(sample.name, []), number < _MOST_DETAILED)
        for number, sample in enumerate(samples)
    ]
    panels = [
        *catalogue_panels(catalogue),
        *assembly_panels(results / "assembly" / "isoforms.tsv"),
        *embedding_panels(cells),
        *(fusion_panels(combined / "fusions.tsv", "combined/fusions.tsv") if len(samples) > 1 else ()),
        *difference_panels(combined / "differential.tsv", "combined/differential.tsv"),
        *switch_panels(combined / "switches.tsv"),
    ]
    record = {"versions": list_versions(), "settings": json.loads(settings.read_bytes())}
    shown = json.dumps(record["settings"], indent=2, ensure_ascii=False)
    page = _render(
        sections=sections,
        panels=sorted(panels, key=lambda panel: panel.wide),
        measures={name: words for name, words in MEASURES.items() if any(name in own.figures for own in sections)},
        has_conditions=len({sample.condition for sample in samples}) > 1,
        annotated=annotated,
        most_detailed=_MOST_DETAILED,
        versions=record["versions"],
        settings=shown[:_LONGEST_SETTINGS] + "\n... run.json has the rest." * (len(shown) > _LONGEST_SETTINGS),
    )
    write_multiqc(samples, out / "multiqc")
    (out / "run.json").write_text(json.dumps(record, indent=2) + "\n")
    (out / "report.html").write_text(page, encoding="utf-8", errors="replace")
