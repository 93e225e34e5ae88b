"""How the report writes numbers, and what it calls the codes of the result files."""

FATES = {
    "counted": "Counted",
    "empty_droplet": "In an empty droplet",
    "antisense": "On the wrong strand of a gene",
    "intergenic": "Outside genes",
    "unaligned": "Not aligned to the genome",
    "aligner_failed": "The aligner failed",
    "barcode_ambiguous": "Barcode uncertain",
    "barcode_unknown": "Barcode unknown",
    "other_sample": "Another sample's index",
    "index_unknown": "Sample index unknown",
    "misordered": "Out of order in its array",
    "too_short": "Under 50 bases",
    "r1_r1": "Barcode's adapter at both ends",
    "tso_tso": "TSO adapter at both ends",
    "no_barcode_adapter": "No adapter at the barcode's end",
    "no_adapter": "No adapter",
    "too_long": "Over 500 kb",
}
CATEGORIES = {
    "known_isoform": "Annotated isoform",
    "new_isoform": "New isoform",
    "new_gene": "New gene",
    "fusion": "Fusion",
    "unknown_isoform": "Spliced like no listed isoform",
    "pre_mrna": "Pre-mRNA",
    "antisense": "Antisense",
    "intergenic": "Outside genes",
}
CLASSES = {
    "full-splice_match": "All junctions of a known isoform (FSM)",
    "incomplete-splice_match": "Part of a known isoform (ISM)",
    "novel_in_catalog": "Known splice sites, newly combined (NIC)",
    "novel_not_in_catalog": "A new splice site (NNC)",
    "genic": "Unspliced, partly in an exon",
    "genic_intron": "Within an intron",
    "antisense": "Antisense",
    "intergenic": "Outside annotated genes",
    "fusion": "Two genes",
}
CELL_CALLING = {
    "knee": "They are the barcodes above the drop.",
    "given": "Their barcodes were given, not chosen from this curve.",
    "tagged": "All barcodes that came with the reads were kept.",
    "fallback": "No clear drop was found, so the cut is a guess.",
}


def fate_labels(spatial: bool) -> dict[str, str]:
    return FATES | {"empty_droplet": "Outside the tissue"} if spatial else FATES


def whole(value: float) -> str:
    return f"{value:,.0f}"


def percent(share: float) -> str:
    """Never 0% for some, nor 100% for not all."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def brief(value: float) -> str:
    """For an axis."""
    size, letter = next((own for own in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= own[0]), (1, ""))
    return f"{value / size:.3g}{letter}"


def plural(count: float, noun: str) -> str:
    return f"{whole(count)} {noun}{'s' * (count != 1)}"
