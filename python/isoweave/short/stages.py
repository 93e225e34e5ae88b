"""The stages from a sample's short reads to what the EM needs of them."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from isoweave.catalogue.folder import Catalogue
from isoweave.defaults import LONGEST_FRAGMENT
from isoweave.errors import EmptySample, InputError, reconcile
from isoweave.formats.pairs import Block, read_lane
from isoweave.quantify.alike import merge_alike
from isoweave.quantify.em import SHORT, Rows, of_one_kind
from isoweave.quantify.joint import Reads, save_reads
from isoweave.quantify.matching import Kind
from isoweave.quantify.targets import number_targets
from isoweave.ragged import Ragged, expand
from isoweave.reference.blocks import lengths_of
from isoweave.reference.index import Index
from isoweave.reference.models import exons_of, genes_of
from isoweave.short.lookup import build_lookup
from isoweave.short.mapping import OPTION_FIELDS, map_block
from isoweave.short.model import Options, Targets, fit_fragments
from isoweave.tables import column, files_in, notes, numbered, read_table, write_table
from isoweave.threads import in_threads


class _Classes(NamedTuple):
    table: np.ndarray  # rows of key, fragments and number of options
    options: np.ndarray
    lengths: np.ndarray


_NONE = _Classes(
    np.empty((0, 3), np.int64), np.empty((0, len(OPTION_FIELDS)), np.int32), np.zeros(LONGEST_FRAGMENT + 1, int)
)


def _merge(parts: list[_Classes]) -> _Classes:
    """In the order of their keys."""
    tables, options, lengths = zip(*parts, strict=True)
    table = np.concatenate(tables)
    keys, firsts, which = np.unique(table[:, 0], return_index=True, return_inverse=True)
    kept = expand(np.append(0, np.cumsum(table[:, 2])), firsts)
    merged = np.column_stack([keys, np.bincount(which, table[:, 1]).astype(np.int64), kept.lengths()])
    return _Classes(merged, np.concatenate(options)[kept.values], np.sum(lengths, axis=0))


def map_lane(
    catalogue: Path,
    index: Path,
    number: int,
    threads: int,
    out: Path,
    first: Path | None = None,
    second: Path | None = None,
    bam: Path | None = None,
) -> None:
    """Map one lane of short reads, given as one or two FASTQ files or as BAM, and count its classes."""
    listed, reference, sizes = Catalogue(catalogue), Index(index), Counter[int]()
    lookup, seeds = build_lookup(listed.models, reference.genome), (reference.seeds, listed.seeds)
    templates = len(listed.models.transcript) + len(listed.models.body_gene)

    def counted(blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            sizes[len(block)] += len(block[0])
            yield block

    def work(block: Block) -> _Classes:
        one, other = (Ragged.from_arrow(mates["calls"]) for mates in (*block, block[0][:0])[:2])
        return _Classes(*map_block(one, other, seeds, lookup, reference.genome, templates))

    parts = [_NONE]
    for part in in_threads(work, counted(read_lane(first, second, bam)), threads):
        parts.append(part)
        if sum(len(own.table) for own in parts[1:]) > max(1_000_000, len(parts[0].table)):
            parts = [_merge(parts)]
    table, options, lengths = _merge(parts)
    rows = {
        "key": table[:, 0],
        "count": table[:, 1],
        "options": Ragged.from_lengths(options.ravel(), table[:, 2] * options.shape[1]).to_list(),
    }
    write_table(numbered(out, number), pa.table(rows), single=sizes[1], paired=sizes[2], lengths=lengths.tolist())


def _read_classes(table: pa.Table) -> _Classes:
    options, fields = Ragged.from_arrow(table["options"]), len(OPTION_FIELDS)
    rows = np.column_stack([column(table, "key"), column(table, "count"), options.lengths() // fields])
    return _Classes(rows, options.flat().reshape(-1, fields), np.array(notes(table)["lengths"]))


def _templates(catalogue: Catalogue) -> tuple[np.ndarray, Targets]:
    """Each template's target, and what the model needs to know of it. A group is a position as yet."""
    models = catalogue.models
    exons, bodies = exons_of(models), Ragged(models.body_exons, models.body_exon_offsets)
    mature, last_start = (
        np.arange(len(models.transcript) + len(models.body_gene)) < len(models.transcript),
        exons.values[exons.offsets[1:] - 2],
    )
    kinds, genes = np.where(mature, Kind.ISOFORM, Kind.SHORT_PRE_MRNA), np.append(genes_of(models), models.body_gene)
    numbers = number_targets(kinds, genes, np.append(models.transcript, models.body_gene), catalogue.features)
    facts = (
        np.append(lengths_of(exons), bodies.lasts() - bodies.firsts()),
        mature,
        np.append(exons.lasts() - last_start, np.zeros_like(models.body_gene)),
        np.append(last_start, np.zeros_like(models.body_gene)),
    )
    return numbers, Targets(*facts)


def model_fragments(lanes: Path, count: int, catalogue: Path, sample: str, out: Path) -> None:
    """Learn how a sample's fragments arise, from the classes of its `count` lanes. Writes a folder for the EM."""
    tables, listed = list(map(read_table, files_in(lanes))), Catalogue(catalogue)
    reconcile("Lanes", given=count, mapped=len(tables))
    single, paired = (sum(notes(table)[kind] for table in tables) for kind in ("single", "paired"))
    if single and paired:
        raise InputError(f"Sample {sample} has both paired and single short reads. Keep one kind.")
    classes = _NONE
    for table in tables:
        classes = _merge([classes, _read_classes(table)])
    if not len(classes.table):
        raise EmptySample(
            f"Sample {sample}: none of its {single + paired:,} short reads fits a gene. "
            "Check that the genome and annotation are those of the sample's species."
        )
    numbers, templates = _templates(listed)
    rows = Ragged.from_lengths(np.empty(0), classes.table[:, 2])
    order = np.argsort(rows.owners() << 32 | 2 * classes.options[:, 0] + classes.options[:, 1])
    template, backwards, to_end, length = classes.options[order].T
    used, own = np.unique(template, return_inverse=True)
    targets = Targets(*(field[used] for field in templates))
    targets = targets._replace(group=np.unique(targets.group, return_inverse=True)[1])
    options, counts = Options(Ragged(own, rows.offsets), backwards, to_end, length), classes.table[:, 1].astype(float)
    problem, *learned = fit_fragments(options, counts, classes.lengths, paired > 0, targets)

    # A transcript at several places, as on X and Y, is one target with the exposure of them all.
    merged, target = np.unique(numbers[used], return_inverse=True)
    alike = merge_alike([Rows(Ragged(target[own], rows.offsets), problem.likelihoods, counts)])
    facts = dict(zip(("forward_share", "mean_length", "new_poly_a_sites"), learned, strict=True))
    facts |= {"fragments": single + paired, "paired": paired > 0, "mapped": int(counts.sum())}
    save_reads(
        out, Reads(of_one_kind(alike, SHORT, np.bincount(target, problem.exposure[SHORT])), merged), short_reads=facts
    )
