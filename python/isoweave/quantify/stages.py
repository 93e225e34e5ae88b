"""The stages from molecules to counts."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.sparse import csr_array

from isoweave.catalogue.classes import Class, classify
from isoweave.catalogue.folder import Catalogue
from isoweave.demux.library import read_library
from isoweave.dna import scramble_all
from isoweave.errors import EmptySample, reconcile
from isoweave.fates import Fate
from isoweave.graphs import joined_by_rows
from isoweave.molecules.misalignment import TRUSTED
from isoweave.quantify.counting import Counts, count_molecules
from isoweave.quantify.em import estimate
from isoweave.quantify.ends import Ends, learn_ends, likelihoods
from isoweave.quantify.fused import fusion_options
from isoweave.quantify.matching import OPTION_FIELDS, Kind, find_options
from isoweave.quantify.neighbours import group_cells
from isoweave.ragged import Ragged, run_offsets
from isoweave.reference.blocks import lengths_of
from isoweave.reference.index import Index
from isoweave.reference.sites import poly_a_at
from isoweave.tables import column, files_in, notes, numbered, read_table, with_columns, write_table

_LEARNING_MOLECULES = 60_000
_POOLED_WEIGHT = 20.0  # molecules for each community, with which the whole sample's shares enter a group's


def _describe(blocks: Ragged, seen: np.ndarray, genome: np.ndarray) -> dict[str, np.ndarray]:
    """What the model of ends needs to know of each molecule."""
    a_rich, a_run = poly_a_at(blocks.lasts(), genome)
    facts = {"bases": lengths_of(blocks).astype(np.int32), "a_rich": a_rich, "a_run": a_run}
    return facts | {"start_seen": seen[:, 0], "end_seen": seen[:, 1]}


def _options(found: np.ndarray, rows: np.ndarray, facts: dict[str, np.ndarray]) -> pa.Table:
    own = dict(zip(OPTION_FIELDS, np.ascontiguousarray(found.T), strict=True))
    return pa.table(own | {name: values[rows] for name, values in facts.items()})


def match(
    molecules: Path, chimeras: Path, catalogue: Path, index: Path, droplets: Path, junction_tolerance: int, out: Path
) -> None:
    """Correct and classify a shard's molecules and list what each could be, as `places` and `options` in `out`."""
    reference, listed, places = Index(index), Catalogue(catalogue), read_table(molecules)
    trusted, molecule = column(places, "agreeing") >= TRUSTED, column(places, "molecule").astype(np.int32)
    blocks, changed = listed.corrections.apply(Ragged.from_arrow(places["blocks"]), trusted)
    seen = np.column_stack([column(places, "start_seen"), column(places, "end_seen")])
    facts = _describe(blocks, seen, reference.genome)
    classes, events, _ = classify(blocks, seen & np.column_stack([np.zeros_like(trusted), ~facts["a_rich"]]), reference)
    found = find_options(blocks, listed.models, reference.genome, junction_tolerance)

    fused, of_fusions = fusion_options(pl.DataFrame(read_table(chimeras)), listed, reference.genome)
    numbers = np.array([one.molecule for one in fused], np.int32)
    joined = Ragged.from_lists([np.concatenate(one.parts) for one in fused])
    seen = np.array([(one.start_seen, one.end_seen) for one in fused], bool).reshape(-1, 2)
    rows, in_fusion = of_fusions[:, 0].copy(), np.isin(molecule, numbers)
    of_fusions[:, 0], found = molecule.searchsorted(numbers)[rows], found[~in_fusion[found[:, 0]]]
    classes[in_fusion], events[in_fusion] = Class.FUSION, 0
    options = pa.concat_tables(
        [_options(found, found[:, 0], facts), _options(of_fusions, rows, _describe(joined, seen, reference.genome))]
    ).sort_by("place")

    barcodes = column(read_table(droplets), "barcode")[column(places, "droplet")]
    chances = scramble_all(scramble_all(barcodes) ^ column(places, "umi")) / 2**63
    shared = {"molecule": molecule, "droplet": column(places, "droplet"), "chance": chances}
    options = with_columns(options, **{name: values[column(options, "place")] for name, values in shared.items()})
    write_table(out / "options" / molecules.name, options)
    described = {"blocks": blocks.to_list(), "corrected": changed, "class": classes, "events": events}
    write_table(out / "places" / molecules.name, with_columns(places, **described))


def _ends(options: pa.Table) -> Ends:
    return Ends(column(options, "kind") == Kind.ISOFORM, *(column(options, name) for name in Ends._fields[1:]))


def _targets(shards: list[pa.Table], catalogue: Catalogue) -> Ragged:
    """Each molecule's targets, numbered through the transcripts, the genes' pre-mRNAs and their unknown isoforms."""
    transcripts, genes = len(catalogue.features.transcripts), len(catalogue.features.genes)
    values, lengths = [], []
    for options in shards:
        kind, gene, transcript = (column(options, name) for name in ("kind", "gene", "transcript"))
        values.append(np.where(kind == Kind.ISOFORM, transcript, transcripts + (kind - 1) * genes + gene))
        lengths.append(np.diff(run_offsets(column(options, "molecule"))))
    return Ragged.from_lengths(np.concatenate(values).astype(np.int64), np.concatenate(lengths))


def _posteriors(shards: list[pa.Table], catalogue: Catalogue, is_cell: np.ndarray, bulk: bool) -> np.ndarray:
    """First over the whole sample, then within each group of similar cells. Empty droplets are a group of their own."""
    targets = _targets(shards, catalogue)
    share = _LEARNING_MOLECULES / (len(targets.offsets) - 1)
    # The low bits of the hash, since the high ones will draw the molecule's gene.
    sample = [options.filter(column(options, "chance") * 2**20 % 1 < share) for options in shards]
    model = learn_ends(_ends(pa.concat_tables(sample)), _targets(sample, catalogue))
    weights = np.concatenate([likelihoods(_ends(options), model) for options in shards])
    count = targets.values.max() + 1
    pooled = estimate(targets, weights, np.zeros(count))
    if bulk:
        return pooled

    droplet, gene = (column(pa.concat_tables(shards), name) for name in ("droplet", "gene"))
    expression = csr_array((pooled, (droplet, gene)), (len(is_cell), len(catalogue.features.genes)))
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
    fate = np.where(column(places, "class")[place] == Class.ANTISENSE, Fate.ANTISENSE, Fate.INTERGENIC).astype(np.uint8)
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
    table |= {name: places[name].take(place) for name in ("umi", "reads", "corrected", "class", "events")}
    return pa.table(table | {"transcripts": Ragged.from_lengths(counts.transcripts.values, fitted).to_list()})


def quantify(places: Path, options: Path, catalogue: Path, library: Path, droplets: Path, out: Path) -> None:
    """Count a sample's molecules. Writes a table for each shard to `verdicts`, `genes` and `isoforms` in `out`."""
    listed, shards = read_table(droplets), [read_table(path) for path in files_in(options)]
    reconcile("Shards", planned=notes(listed)["shards"], matched=len(shards), placed=len(files_in(places)))
    is_cell = column(listed, "is_cell")
    if not any(is_cell[column(shard, "droplet")].any() for shard in shards):
        raise EmptySample(
            f"Sample {read_library(library).sample}: no read aligns to a gene. "
            "Check that the genome and annotation are those of the sample's species."
        )
    posteriors = Ragged.from_lengths(
        _posteriors(shards, Catalogue(catalogue), is_cell, notes(listed)["method"] == "bulk"),
        np.array([len(shard) for shard in shards]),
    )
    for number, shard in enumerate(shards):
        counts = count_molecules(shard, posteriors.row(number), is_cell)
        verdicts = _verdicts(read_table(numbered(places, number)), shard, counts, is_cell)
        for name, table in ("verdicts", verdicts), ("genes", counts.genes), ("isoforms", counts.isoforms):
            write_table(numbered(out / name, number), table)
