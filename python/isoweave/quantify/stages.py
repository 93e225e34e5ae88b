"""The stages from molecules to counts."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from isoweave.demux.library import read_library
from isoweave.dna import scramble_all
from isoweave.errors import EmptySample, reconcile
from isoweave.fates import Fate
from isoweave.graphs import joined_by_rows
from isoweave.molecules.misalignment import MEANT, SEEN, apply_corrections
from isoweave.quantify.counting import Counts, count_molecules
from isoweave.quantify.em import estimate
from isoweave.quantify.ends import Ends, learn_ends, likelihoods
from isoweave.quantify.matching import OPTION_FIELDS, Kind, find_options, poly_a_at
from isoweave.quantify.neighbours import group_cells
from isoweave.ragged import Ragged, run_offsets
from isoweave.reference.index import Index
from isoweave.reference.regions import regions_of
from isoweave.tables import column, files_in, gather, notes, numbered, read_table, with_columns, write_table

_LEARNING_MOLECULES = 60_000
_POOLED_WEIGHT = 20.0  # molecules for each community, with which the whole sample's shares enter a group's


def match(molecules: Path, corrections: Path, index: Path, droplets: Path, out: Path) -> None:
    """Correct one shard's molecules and list what each could be. Writes to `places` and `options` in `out`."""
    reference, places, fixes = Index(index), read_table(molecules), gather(files_in(corrections))
    runs = np.column_stack([column(fixes, name) for name in SEEN + MEANT])
    blocks, changed = apply_corrections(Ragged.from_arrow(places["blocks"]), column(places, "agreeing"), runs)
    opposite = Ragged(reference.contigs.mirror - blocks.values[::-1], blocks.offsets[-1] - blocks.offsets[::-1])
    antisense = regions_of(opposite, reference.models.loci)[::-1] % 2 == 1
    places = with_columns(places, blocks=blocks.to_list(), corrected=changed, antisense=antisense)
    write_table(out / "places" / molecules.name, places)

    found = find_options(blocks, reference.models, reference.genome)
    options = dict(zip(OPTION_FIELDS, np.ascontiguousarray(found.T), strict=True))
    barcodes = column(read_table(droplets), "barcode")[column(places, "droplet")]
    a_rich, a_run = poly_a_at(blocks.lasts(), reference.genome)
    shared = {
        "molecule": column(places, "molecule").astype(np.int32),
        "droplet": column(places, "droplet"),
        "chance": scramble_all(scramble_all(barcodes) ^ column(places, "umi")) / 2**63,
        "bases": np.add.reduceat(np.diff(blocks.values)[::2], blocks.offsets[:-1] // 2).astype(np.int32),
        "a_rich": a_rich,
        "a_run": a_run,
        "start_seen": column(places, "start_seen"),
        "end_seen": column(places, "end_seen"),
    }
    table = pa.table(options | {name: values[options["place"]] for name, values in shared.items()})
    write_table(out / "options" / molecules.name, table)


def _ends(options: pa.Table) -> Ends:
    return Ends(column(options, "kind") == Kind.KNOWN_ISOFORM, *(column(options, name) for name in Ends._fields[1:]))


def _targets(shards: list[pa.Table], index: Index) -> Ragged:
    """Each molecule's targets, numbered through the transcripts, the genes' pre-mRNAs and their unknown isoforms."""
    transcripts, genes = len(index.features.transcripts), len(index.features.genes)
    values, lengths = [], []
    for options in shards:
        kind, gene, transcript = (column(options, name) for name in ("kind", "gene", "transcript"))
        values.append(np.where(kind == Kind.KNOWN_ISOFORM, transcript, transcripts + (kind - 1) * genes + gene))
        lengths.append(np.diff(run_offsets(column(options, "molecule"))))
    return Ragged.from_lengths(np.concatenate(values).astype(np.int64), np.concatenate(lengths))


def _posteriors(shards: list[pa.Table], index: Index, is_cell: np.ndarray, bulk: bool) -> np.ndarray:
    """First over the whole sample, then within each group of similar cells. Empty droplets are a group of their own."""
    targets = _targets(shards, index)
    share = _LEARNING_MOLECULES / (len(targets.offsets) - 1)
    # The low bits of the hash, since the high ones will draw the molecule's gene.
    sample = [options.filter(column(options, "chance") * 2**20 % 1 < share) for options in shards]
    model = learn_ends(_ends(pa.concat_tables(sample)), _targets(sample, index))
    weights = np.concatenate([likelihoods(_ends(options), model) for options in shards])
    count = targets.values.max() + 1
    pooled = estimate(targets, weights, np.zeros(count))
    if bulk:
        return pooled

    droplet, gene = (column(pa.concat_tables(shards), name) for name in ("droplet", "gene"))
    expression = csr_array((pooled, (droplet, gene)), (len(is_cell), len(index.features.genes)))
    groups = np.zeros(len(is_cell), np.int64)
    groups[is_cell] = 1 + group_cells(expression[np.flatnonzero(is_cell)])
    abundance, community = np.bincount(targets.values, pooled, count), joined_by_rows(targets, count)
    prior = _POOLED_WEIGHT * abundance / np.maximum(np.bincount(community, abundance), 1e-30)[community]
    prior = np.tile(prior, groups.max() + 1)
    return estimate(Ragged(groups[droplet] * count + targets.values, targets.offsets), weights, prior)


def _verdicts(places: pa.Table, options: pa.Table, counts: Counts, is_cell: np.ndarray) -> pa.Table:
    """A row for each molecule of a shard: the place chosen for it, and what it was counted as."""
    offsets = run_offsets(column(places, "molecule"))
    place, chosen = offsets[:-1].copy(), options.take(counts.chosen)
    genic = column(chosen, "molecule")
    place[genic] = column(chosen, "place")
    droplet = column(places, "droplet")[place]
    fate = np.where(column(places, "antisense")[place], Fate.ANTISENSE, Fate.INTERGENIC).astype(np.uint8)
    fate[genic] = np.where(is_cell[droplet[genic]], Fate.COUNTED, Fate.EMPTY_DROPLET)
    gene, kind, fitted = (
        np.full(len(place), -1, np.int32),
        np.full(len(place), -1, np.int8),
        np.zeros(len(place), np.int64),
    )
    gene[genic], kind[genic], fitted[genic] = (
        column(chosen, "gene"),
        column(chosen, "kind"),
        counts.transcripts.lengths(),
    )
    table = {"place": place, "droplet": droplet, "fate": fate, "gene": gene, "kind": kind}
    table |= {name: places[name].take(place) for name in ("umi", "reads", "corrected")}
    return pa.table(table | {"transcripts": Ragged.from_lengths(counts.transcripts.values, fitted).to_list()})


def quantify(places: Path, options: Path, index: Path, library: Path, droplets: Path, out: Path) -> None:
    """Count a sample's molecules. Writes a table for each shard to `verdicts`, `genes` and `isoforms` in `out`."""
    reference, listed, shards = Index(index), read_table(droplets), [read_table(path) for path in files_in(options)]
    reconcile("Shards", planned=notes(listed)["shards"], matched=len(shards), placed=len(files_in(places)))
    is_cell = column(listed, "is_cell")
    if not any(is_cell[column(shard, "droplet")].any() for shard in shards):
        raise EmptySample(
            f"Sample {read_library(library).sample}: no read aligns to an annotated gene. "
            "Check that the genome and annotation are those of the sample's species."
        )
    posteriors = Ragged.from_lengths(
        _posteriors(shards, reference, is_cell, notes(listed)["method"] == "bulk"),
        np.array([len(shard) for shard in shards]),
    )
    for number, shard in enumerate(shards):
        counts = count_molecules(shard, posteriors.row(number), is_cell)
        verdicts = _verdicts(read_table(numbered(places, number)), shard, counts, is_cell)
        for name, table in ("verdicts", verdicts), ("genes", counts.genes), ("isoforms", counts.isoforms):
            write_table(numbered(out / name, number), table)
