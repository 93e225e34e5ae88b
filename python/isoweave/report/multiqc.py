"""The samples' main figures as MultiQC's custom content."""

import json
from pathlib import Path
from typing import Any

from isoweave.report.samples import MEASURES, SHARES, Sample
from isoweave.report.words import CATEGORIES, CLASSES, FATES

_PARENT = {"parent_id": "isoweave", "parent_name": "isoweave", "parent_description": "Isoforms from long RNA reads."}
_BARS = {
    "read_fates": ("Fates of reads", "What became of each long read.", "Reads", FATES),
    "molecule_categories": ("Molecules", "What the aligned molecules are.", "Molecules", CATEGORIES),
    "molecule_classes": ("Isoform classes", "Molecules against the given annotation.", "Molecules", CLASSES),
}


def _statistics(samples: list[Sample]) -> dict[str, Any]:
    data = {
        sample.name: {name: round(100 * own, 2) if name in SHARES else own for name, own in sample.figures().items()}
        for sample in samples
    }
    share = {"suffix": "%", "min": 0, "max": 100, "format": "{:,.1f}"}
    headers = [
        {name: {"title": title, "description": meaning} | (share if name in SHARES else {"format": "{:,.0f}"})}
        for name, (title, meaning) in MEASURES.items()
        if any(name in own for own in data.values())
    ]
    return {"plot_type": "generalstats", "namespace": "isoweave", "headers": headers, "data": data}


def _section(name: str, title: str, description: str, plot: str, data: dict[str, Any], **axes: Any) -> dict[str, Any]:
    section = _PARENT | {"section_name": title, "description": description}
    config = {"id": f"isoweave_{name}_plot", "title": f"isoweave: {title}"} | axes
    return section | {"plot_type": plot, "pconfig": config, "data": data}


def write_multiqc(samples: list[Sample], out: Path) -> None:
    """A file for each plot that some sample has data for."""
    samples = [sample for sample in samples if sample.summary]
    files = {"statistics": _statistics(samples)}
    for name, (title, description, unit, labels) in _BARS.items():
        counts = {
            sample.name: {labels[code]: count for code, count in sample.summary[name].items() if count}
            for sample in samples
            if name in sample.summary
        }
        files[name] = _section(name, title, description, "bargraph", counts, ylab=unit)
    for name, (x, y), title, description, axes in (
        (
            "knee",
            ("ranks", "reads"),
            "Knee",
            "Barcodes by their reads.",
            {"xlab": "Rank", "ylab": "Reads with an exact barcode", "xlog": True, "ylog": True},
        ),
        (
            "saturation",
            ("reads", "genes"),
            "Saturation",
            "The genes that fewer reads would have shown.",
            {"xlab": "Counted cDNAs", "ylab": "Genes"},
        ),
    ):
        curves = {
            sample.name: list(zip(sample.quality[name][x], sample.quality[name][y], strict=True))
            for sample in samples
            if name in sample.quality
        }
        files[name] = _section(name, title, description, "linegraph", curves, **axes)
    out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if content["data"]:
            (out / f"isoweave_{name}_mqc.json").write_text(json.dumps({"id": f"isoweave_{name}"} | content) + "\n")
