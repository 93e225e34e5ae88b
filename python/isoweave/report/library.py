"""The panels that describe a sample's library."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any

from isoweave.report.charts import (
    BLUE,
    GREY,
    ORANGE,
    Axis,
    Grid,
    Line,
    Panel,
    Table,
    bars,
    chart,
    linear_axis,
    log_axis,
    share_axis,
)
from isoweave.report.samples import Sample
from isoweave.report.words import CATEGORIES, CELL_CALLING, CLASSES, fate_labels, percent, plural, whole

_SIZE_COLOURS = {0: "#e0a800", 500: "#4aa96c", 1000: "#1b9aaa", 2000: "#2f5fb3", 4000: "#5b2a86"}
_LEAST_MOLECULES = 20  # for a curve


def _fates(sample: Sample) -> Iterator[Panel]:
    summary, labels = sample.summary, fate_labels(sample.spatial)
    caption = f"All {plural(summary['reads'], 'read')}."
    several = summary["cdnas"] > summary["reads"]
    caption += " A read with several cDNAs takes the best of their fates." * several
    yield Panel("The fate of every read", caption, bars(summary["read_fates"], labels))
    if summary["cdnas"] > 1.1 * summary["reads"]:
        caption = f"The reads were cut into {plural(summary['cdnas'], 'cDNA')}."
        yield Panel("The fate of every cDNA", caption, bars(summary["cdna_fates"], labels))


def _knee(sample: Sample) -> Panel:
    knee, lines = sample.quality["knee"], []
    ranks, reads, cells = knee["ranks"], knee["reads"], knee["cells"]
    steps = zip(pairwise([0, *ranks]), pairwise([0, *cells]), strict=True)
    mostly_cells = [2 * (kept - earlier) > rank - before for (before, rank), (earlier, kept) in steps]
    inside, outside = ("In the tissue", "Outside") if sample.spatial else ("Cells", "Empty droplets")
    for is_cell, run in groupby(range(len(ranks)), mostly_cells.__getitem__):
        points = list(run)
        own = slice(max(0, points[0] - 1), points[-1] + 1)
        lines.append(Line(inside if is_cell else outside, BLUE if is_cell else GREY, ranks[own], reads[own]))
    axes = log_axis("Barcodes, by rank", 1, ranks[-1]), log_axis("Reads with an exact barcode", reads[-1], reads[0])
    caption = f"{plural(sample.summary['cells'], sample.unit)}. {CELL_CALLING[sample.summary['cell_calling']]}"
    return Panel("Knee", caption, chart(*axes, lines))


def _saturation(sample: Sample) -> Iterator[Panel]:
    curves = sample.quality["saturation"]
    reads = curves["reads"]
    x = linear_axis("Counted cDNAs", reads[-1])
    if sample.saturation is not None:
        caption = (
            f"What fewer reads would have given. {percent(sample.saturation)} of the counted cDNAs repeat a molecule. "
            "While the curve climbs, more reads find more."
        )
        y = linear_axis("Molecules", curves["molecules"][-1])
        yield Panel("Saturation of molecules", caption, chart(x, y, [Line("", BLUE, reads, curves["molecules"])]))
    lines = [Line("In the sample", BLUE, reads, curves["genes"])]
    caption = f"{plural(curves['genes'][-1], 'gene')} seen"
    if per_cell := curves.get("mean_genes_per_cell"):
        lines.append(Line(f"Mean per {sample.unit}", ORANGE, reads, per_cell))
        caption += f", and {per_cell[-1]:,.1f} in the average {sample.unit}"
    caption += ". Once a curve is flat, more reads find few more genes."
    yield Panel("Saturation of genes", caption, chart(x, linear_axis("Genes", curves["genes"][-1]), lines))


def _lengths(lengths: dict[str, Any]) -> Panel:
    edges, lines = [*lengths["edges"], lengths["edges"][-1]], []
    middles = [max(10, (low * high) ** 0.5) for low, high in pairwise(edges)]
    for name, label, colour in ("reads", "Whole reads", GREY), ("counted_cdnas", "Counted cDNAs, trimmed", BLUE):
        counts = lengths[name]["counts"]
        used, total = [i for i, count in enumerate(counts) if count], sum(counts)
        own = slice(max(0, used[0] - 1), used[-1] + 2)
        lines.append(Line(label, colour, middles[own], [count / total for count in counts[own]]))
    x = log_axis("Bases", min(line.x[0] for line in lines), max(line.x[-1] for line in lines))
    caption = " ".join(
        f"{label} have a median of {whole(lengths[name]['median'])} bases and an N50 of {whole(lengths[name]['n50'])}."
        for name, label in (("reads", "Reads"), ("counted_cdnas", "Counted cDNAs"))
    )
    return Panel("Lengths", caption, chart(x, share_axis("Share", max(max(line.y) for line in lines)), lines))


def _size(own: dict[str, Any]) -> str:
    low, high = own["from_length"] / 1000, (own["to_length"] or 0) / 1000
    size = f"Over {low:g} kb" if not high else f"{low:g} to {high:g} kb" if low else f"Under {high:g} kb"
    return size.replace(" ", "\N{NO-BREAK SPACE}")


def _completeness(sizes: list[dict[str, Any]]) -> Iterator[Panel]:
    sizes = [own for own in sizes if own["molecules"] >= _LEAST_MOLECULES]
    if not sizes:
        yield Panel("Completeness", "Too few molecules fit an isoform to tell.")
        return
    rows = [(_size(own), whole(own["molecules"]), percent(own["median"]), percent(own["shares"][-1])) for own in sizes]
    yield Panel(
        "Completeness",
        "How much of its isoform a molecule covers, among up to about 8,000 taken at random. "
        "Nearly whole is 90% or more, which long isoforms seldom are, even in a good library.",
        Table(["Isoform", "Molecules", "Median covered", "Nearly whole"], rows, 1),
    )
    places = [(i + 0.5) / len(sizes[0]["coverage"]) for i in range(len(sizes[0]["coverage"]))]
    x = Axis("Place in the isoform", [0, 0.5, 1], write=lambda place: ("5'", "middle", "3'")[round(2 * place)])
    lines = (Line(_size(own), _SIZE_COLOURS[own["from_length"]], places, own["coverage"]) for own in sizes)
    caption = "A curve falls towards the end that molecules lack. With poly(T) priming that is mostly the 5' end."
    yield Panel("Coverage along isoforms", caption, chart(x, share_axis("Molecules that cover it"), lines))


def _arrays(arrays: dict[str, Any]) -> Iterator[Panel]:
    labels, adjacency = [name or "?" for name in arrays["adapters"]], arrays["adjacency"]
    most, none, squares = max(map(max, adjacency)), len(labels) - 1, []
    for row, counts in enumerate(adjacency):
        for column, count in enumerate(counts):
            colour = GREY if none in (row, column) else BLUE if abs(column - row) == 1 else ORANGE
            if count:
                squares.append((row, column, colour, round(0.08 + 0.92 * (count / most) ** 0.5, 2)))
    legend = [(BLUE, "Neighbours by design"), (ORANGE, "Out of order"), (GREY, "Adapter not found (?)")]
    yield Panel(
        "Arrays: adjacent adapters",
        f"cDNAs by the adapters on their two sides; the darkest square has {whole(most)}. "
        "Good arrays fill only the squares beside the diagonal, on one side for each strand.",
        Grid("Right adapter", "Left adapter", labels, squares, legend),
    )
    reads = {int(size): count for size, count in arrays["lengths"].items()}
    sizes = range(1, max(*reads, none - 1) + 1)
    steps = [(size + side, reads.get(size, 0)) for size in sizes for side in (-0.5, 0.5)]
    x, y = zip((0.5, 0), *steps, (sizes[-1] + 0.5, 0), strict=True)
    axes = linear_axis("cDNAs in the read", x[-1]), linear_axis("Reads", max(y))
    yield Panel("Arrays: length", f"A whole array has {none - 1} cDNAs.", chart(*axes, [Line("", BLUE, x, y)]))


def _short_reads(short: dict[str, Any]) -> Panel:
    caption = f"Paired reads, from fragments of {whole(short['mean_length'])} bases on average." * short["paired"]
    caption = (
        f"{caption or 'Single reads.'} {percent(short['forward_share'])} of the first reads are in the RNA's sense: "
        "about half in an unstranded library, and nearly all or none in a stranded one."
    )
    counts = {"Fit a gene": short["mapped"], "Fit none": short["fragments"] - short["mapped"]}
    return Panel("Short reads", caption, bars(counts))


def library_panels(sample: Sample, charts: bool) -> Iterator[Panel]:
    """Without `charts`, only the fates."""
    summary, quality = sample.summary, sample.quality
    if "read_fates" in summary:
        yield from _fates(sample)
    if "short_reads" in summary:
        yield _short_reads(summary["short_reads"])
    if not charts:
        return
    if "knee" in quality:
        yield _knee(sample)
    if quality:
        yield from _saturation(sample)
        yield _lengths(quality["lengths"])
        yield from _completeness(quality["completeness"])
    if "arrays" in summary:
        yield from _arrays(summary["arrays"])
    if "molecule_categories" in summary:
        caption = "What the aligned molecules are, leaving out empty droplets. Pre-mRNA counts for its gene only."
        yield Panel("Molecules", caption, bars(summary["molecule_categories"], CATEGORIES))
        caption = "The same molecules, by how their own exons compare with the given annotation."
        yield Panel("Isoform classes", caption, bars(summary["molecule_classes"], CLASSES))
