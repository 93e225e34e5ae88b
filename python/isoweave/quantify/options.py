"""The stage that holds a shard's molecules against the catalogue."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from isoweave.catalogue.classes import Class, classify
from isoweave.catalogue.folder import Catalogue
from isoweave.dna import scramble_all
from isoweave.molecules.misalignment import TRUSTED
from isoweave.quantify.fused import fusion_options
from isoweave.quantify.matching import OPTION_FIELDS, find_options
from isoweave.ragged import Ragged
from isoweave.reference.blocks import lengths_of
from isoweave.reference.index import Index
from isoweave.reference.sites import poly_a_at
from isoweave.tables import column, read_table, with_columns, write_table


def _describe(blocks: Ragged, seen: np.ndarray, genome: np.ndarray) -> dict[str, np.ndarray]:
    """What the model of ends needs to know of each molecule."""
    a_rich, a_run = poly_a_at(blocks.lasts(), genome)
    facts = {"bases": lengths_of(blocks).astype(np.int32), "a_rich": a_rich, "a_run": a_run, "end": blocks.lasts()}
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
