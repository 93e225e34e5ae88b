"""What looks wrong with a library, in plain words. The limits are rules of thumb, which docs/report.md lists."""

from collections.abc import Iterator
from typing import NamedTuple

from isoweave.report.samples import ALIGNED, Sample
from isoweave.report.words import fate_labels, percent, plural, whole

_ENOUGH = 100  # cDNAs, molecules or fragments, to judge a share by
_LEAST_COUNTED = 0.3
_LEAST_MAPPED = 0.5
_LEAST_SATURATION = 0.2
_MOST_PRE_MRNA = 0.5
_LEAST_COVERED = 0.3  # in good public libraries, the median molecule of a 1-2 kb isoform covers about half
_JUDGED_ISOFORMS = 500, 1000  # sizes, up to 2 kb. Few molecules span longer ones, even in a good library.
_TRIED = *ALIGNED, "unaligned", "aligner_failed"
_NO_BARCODE = "barcode_unknown", "barcode_ambiguous"


class Finding(NamedTuple):
    title: str
    seen: str
    cause: str
    advice: str
    warning: bool = True  # or a note: worth knowing, but usual in good libraries too


class _Loss(NamedTuple):
    fates: tuple[str, ...]
    among: tuple[str, ...]  # fates; none for all
    limit: float
    finding: Finding  # whose `seen` has a place for the share


_LOSSES = (
    _Loss(
        ("tso_tso",),
        (),
        0.2,
        Finding(
            "TSO-TSO artefacts",
            "{} of the cDNAs have the template-switch adapter (TSO) at both ends, and cannot be used.",
            "The TSO primed reverse transcription or PCR, and its products were not removed.",
            "The counts are sound, but shallower. Next time, enrich for complete cDNA with a biotinylated primer.",
        ),
    ),
    _Loss(
        ("r1_r1",),
        (),
        0.1,
        Finding(
            "One adapter at both ends",
            "{} of the cDNAs have the barcode's or poly(T) primer's adapter at both ends.",
            "Left-over primer took part in PCR, or cDNAs were joined end to end.",
            "They are left out. Next time, clean up the cDNA before PCR and use fewer cycles.",
        ),
    ),
    _Loss(
        ("no_adapter", "no_barcode_adapter"),
        (),
        0.4,
        Finding(
            "Adapters missing",
            "{} of the cDNAs lack the adapter that carries the barcode or UMI.",
            "The basecaller trimmed it, the reads broke off or are of poor quality, or the kit is another.",
            "Basecall again without trimming, and check the kit.",
        ),
    ),
    _Loss(
        ("too_short",),
        (),
        0.2,
        Finding(
            "Empty inserts",
            "{} of the cDNAs are under 50 bases.",
            "Primer dimers, which abound when there was little or degraded RNA.",
            "They are left out. Next time, select for size more strictly.",
        ),
    ),
    _Loss(
        ("misordered",),
        (),
        0.05,
        Finding(
            "Misordered arrays",
            "{} of the cDNAs lie between array adapters that do not follow each other.",
            "The array was ligated out of order, or it is of another design than the one named in the kit.",
            "They are left out. See which adapters are joined in the plot of arrays, and check those primers.",
        ),
    ),
    _Loss(
        ("index_unknown",),
        (),
        0.3,
        Finding(
            "Unknown sample indexes",
            "{} of the cDNAs that are not another sample's have no known sample index.",
            "The indexes are read badly, or the pool has a sample too rare to be recognised.",
            "Check that every sample of the pool is in this report.",
        ),
    ),
    _Loss(
        _NO_BARCODE,
        (*_TRIED, *_NO_BARCODE),
        0.4,
        Finding(
            "Barcodes not recognised",
            "{} of the cDNAs that should have a barcode could not be given one.",
            "The reads are noisy or few, or the list of barcodes or positions is of another kit or slide.",
            "Check that list, or give the vendor's with --barcode-list. Basecall with the most accurate model.",
        ),
    ),
    _Loss(
        ("unaligned", "aligner_failed"),
        _TRIED,
        0.25,
        Finding(
            "Reads that do not align",
            "{} of the usable cDNAs do not align to the genome.",
            "The genome is partial or of another species, or the sample has foreign RNA or spike-ins.",
            "Search a database for a few 'unaligned' reads of reads.parquet, and add what is missing to the genome.",
        ),
    ),
)
_IN_DROPLETS = _Loss(
    ("empty_droplet",),
    ("counted", "empty_droplet"),
    0.3,
    Finding(
        "Much RNA in empty droplets",
        "{} of the cDNAs with a gene are in droplets that are not cells.",
        "Broken cells shed RNA into the suspension, or cells with little RNA were not called.",
        "Look at the knee, and give the cells with --cells if the cut is wrong. Otherwise correct for ambient RNA "
        "with SoupX or CellBender, from raw_genes/.",
    ),
)
_IN_TISSUE = _Loss(
    ("empty_droplet",),
    ("counted", "empty_droplet"),
    0.5,
    Finding(
        "Much RNA outside the tissue",
        "{} of the cDNAs with a gene are in spots outside the tissue.",
        "RNA spread while the tissue was permeabilised, or the positions mark the wrong spots as tissue.",
        "Compare the tissue map with the section's image.",
    ),
)
_BY_ANNOTATION = (
    _Loss(
        ("antisense",),
        ALIGNED,
        0.25,
        Finding(
            "Many antisense reads",
            "{} of the aligned cDNAs are on the wrong strand of a gene.",
            "Priming within introns or on genomic DNA, as is common with nuclei. From about half, the kit's strand "
            "is probably wrong.",
            "Check the kit (3' or 5'), and the strand of the cDNA in a layout of your own.",
        ),
    ),
    _Loss(
        ("intergenic",),
        ALIGNED,
        0.25,
        Finding(
            "Many reads outside genes",
            "{} of the aligned cDNAs are in no gene.",
            "The sample has genomic DNA, or the annotation is incomplete or of another build of the genome.",
            "Check that genome and annotation belong together. If they do, treat the RNA with DNase next time.",
        ),
    ),
)


def _losses(sample: Sample, annotated: bool) -> Iterator[Finding]:
    for loss in (*_LOSSES, _IN_TISSUE if sample.spatial else _IN_DROPLETS, *(_BY_ANNOTATION if annotated else ())):
        among = sample.cdnas(*loss.among)
        if among >= _ENOUGH and (share := sample.cdnas(*loss.fates) / among) > loss.limit:
            yield loss.finding._replace(seen=loss.finding.seen.format(percent(share)))


def _yield(sample: Sample) -> Iterator[Finding]:
    total, counted = sample.cdnas(), sample.cdnas("counted")
    if 0 < total < _ENOUGH:
        yield Finding(
            "Too few reads to judge",
            f"The sample has only {plural(total, 'cDNA')}.",
            "This is a trial, or some of its files were not given.",
            "Most checks were skipped. Do not rely on its counts.",
        )
    elif counted < _LEAST_COUNTED * total:
        losses = sorted((own for own in sample.fates.items() if own[0] != "counted"), key=lambda own: -own[1])
        labels = fate_labels(sample.spatial)
        largest = (f"{labels[name]} ({percent(count / total)})" for name, count in losses[:3] if count >= total / 20)
        yield Finding(
            "Few reads counted",
            f"Only {percent(counted / total)} of the cDNAs are in the counts.",
            f"The largest losses are: {'; '.join(largest)}.",
            "Start with the largest. reads.parquet has each read's fate.",
        )


def _cells(sample: Sample) -> Iterator[Finding]:
    if sample.summary.get("cell_calling") == "fallback":
        yield Finding(
            "The number of cells is a guess",
            f"No clear drop parts cells from empty droplets. {plural(sample.summary['cells'], 'barcode')} were kept.",
            "There are too few reads, the reads were filtered to cells already, the cells had broken, or this is a "
            "tissue without its positions.",
            "Compare that number with the cells that you loaded. If you know their barcodes, give them with --cells; "
            "for a tissue, give --positions.",
        )
    saturation = sample.saturation
    # Reads that came tagged may have been deduplicated too.
    judged = "cells" in sample.summary and sample.summary["kit"] != "tagged" and sample.cdnas("counted") >= _ENOUGH
    if judged and saturation is not None and saturation < _LEAST_SATURATION:
        yield Finding(
            "Low saturation",
            f"Only {percent(saturation)} of the counted cDNAs repeat a molecule.",
            "The library has far more molecules than were read, as is common with long reads.",
            f"More sequencing of it would give more molecules for each {sample.unit}, and stronger tests.",
            warning=False,
        )


def _molecules(sample: Sample) -> Iterator[Finding]:
    categories = sample.summary.get("molecule_categories", {})
    if (total := sum(categories.values())) >= _ENOUGH and categories["pre_mrna"] > _MOST_PRE_MRNA * total:
        yield Finding(
            "Mostly pre-mRNA",
            f"{percent(categories['pre_mrna'] / total)} of the molecules are unspliced RNA.",
            "This is expected of nuclei. In whole cells it suggests that they lost their cytoplasm, or genomic DNA.",
            "They count for their genes but for no isoform, so isoform counts are shallower than gene counts.",
            warning=False,
        )
    sizes = [own for own in sample.quality.get("completeness", []) if own["from_length"] in _JUDGED_ISOFORMS]
    if (molecules := sum(own["molecules"] for own in sizes)) >= _ENOUGH:
        tenths = round(10 * _LEAST_COVERED)
        partial = sum(own["molecules"] * sum(own["shares"][:tenths]) for own in sizes) / molecules
        if partial > 0.5:
            yield Finding(
                "Truncated molecules",
                f"Among isoforms of 0.5 to 2 kb, {percent(partial)} of the molecules cover under "
                f"{_LEAST_COVERED:.0%} of their isoform.",
                "The RNA was degraded, the cDNA was fragmented, or reverse transcription stopped early.",
                "Gene counts hold, but isoforms are told apart less well: see the intervals in abundance.tsv. "
                "Check the RNA's integrity, and sequence cDNA from before any fragmentation.",
            )


def _arrays(sample: Sample) -> Iterator[Finding]:
    if (arrays := sample.summary.get("arrays")) and (reads := sum(arrays["lengths"].values())) >= _ENOUGH:
        designed = len(arrays["adapters"]) - 2
        mean = sum(int(size) * count for size, count in arrays["lengths"].items()) / reads
        if mean < designed / 2:
            yield Finding(
                "Short arrays",
                f"A read has {mean:.1f} cDNAs on average, where a whole array has {designed}.",
                "Ligation was incomplete, or one adapter's reaction failed.",
                "The counts are sound, but shallower. Look for a gap in the diagonal of the plot of arrays.",
            )


def _short_reads(sample: Sample) -> Iterator[Finding]:
    short = sample.summary.get("short_reads")
    if short and short["fragments"] >= _ENOUGH and short["mapped"] < _LEAST_MAPPED * short["fragments"]:
        yield Finding(
            "Short reads that do not map",
            f"Only {percent(short['mapped'] / short['fragments'])} of the short fragments fit a gene.",
            "They have ribosomal RNA, genomic DNA or long adapters, or are of another species or sample.",
            "Check them with FastQC, trim their adapters, and check that the genome and annotation are whole.",
        )


def examine(sample: Sample, annotated: bool) -> list[Finding]:
    """Warnings first. Without an annotation, reads outside genes are to be expected."""
    if not sample.summary:
        return [
            Finding(
                "No results",
                "This sample is in the sheet, but nothing of it could be counted.",
                "Its files have no reads, too few barcodes to find a cell, or no read that aligns to a gene.",
                "The run's log says which. Check its files, its kit and its species.",
            )
        ]
    found = [*_yield(sample), *_losses(sample, annotated)]
    found += [finding for check in (_cells, _molecules, _arrays, _short_reads) for finding in check(sample)]
    if missing := sample.summary.get("transcripts_not_in_genome"):
        found.append(
            Finding(
                "Annotation beyond the genome",
                f"The genome lacks the sequences of {whole(missing)} of the annotated transcripts.",
                "The annotation has patches or scaffolds that the genome leaves out.",
                "Their counts are zero. If you need them, give a genome that has those sequences.",
                warning=False,
            )
        )
    return sorted(found, key=lambda finding: not finding.warning)
