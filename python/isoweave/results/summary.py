"""A counted sample's `reads.parquet`, `profile.json`, `quality.json` and `summary.json`."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from isoweave.catalogue.classes import CLASS_NAMES, name_events
from isoweave.catalogue.folder import Catalogue
from isoweave.catalogue.naming import Origin
from isoweave.demux.library import read_given, read_layout
from isoweave.dna import spell
from isoweave.errors import reconcile
from isoweave.fates import FATE_NAMES, PENDING, Fate
from isoweave.quantify.matching import Kind
from isoweave.ragged import Ragged
from isoweave.reference.index import Index
from isoweave.reference.models import Features
from isoweave.results.ledger import lookup, named, write_json, write_reads_table
from isoweave.results.profile import PROFILE, write_profile
from isoweave.results.quality import Lengths, write_quality
from isoweave.tables import column, files_in, gather, notes, read_table, with_columns

CATEGORIES = (
    "known_isoform",
    "new_isoform",
    "new_gene",
    "fusion",
    "unknown_isoform",
    "pre_mrna",
    "antisense",
    "intergenic",
)


def _categories(verdicts: pa.Table, features: Features) -> np.ndarray:
    """A molecule that fits an annotated isoform is of a known one, although it may fit a new one too."""
    kind, fate, fitted = column(verdicts, "kind"), column(verdicts, "fate"), Ragged.from_arrow(verdicts["transcripts"])
    gene = np.append(features.genes["origin"], Origin.ANNOTATED)[column(verdicts, "gene")]
    annotated = features.transcripts["origin"].to_numpy()[fitted.flat()] == Origin.ANNOTATED
    holds = {
        "antisense": fate == Fate.ANTISENSE,
        "intergenic": fate == Fate.INTERGENIC,
        "fusion": gene == Origin.FUSION,
        "pre_mrna": kind == Kind.PRE_MRNA,
        "new_gene": gene == Origin.NEW,
        "unknown_isoform": kind == Kind.UNKNOWN_ISOFORM,
        "known_isoform": np.bincount(fitted.owners()[annotated], minlength=len(kind)) > 0,
    }
    numbers = [np.uint8(CATEGORIES.index(name)) for name in (*holds, "new_isoform")]
    return np.select(list(holds.values()), numbers[:-1], numbers[-1])


class _Judge:
    """Joins the ledger of a chunk's cDNAs with what later stages made of them."""

    def __init__(self, members: Path, verdicts: Path, features: Features, umi_length: int, droplets: pa.Table):
        self.umi_length = umi_length
        self.gene_ids = features.genes["gene_id"].to_arrow().cast(pa.string())
        self.transcript_ids = features.transcripts["transcript_id"].to_arrow().cast(pa.string())
        self.molecule = np.full(notes(droplets)["cdnas"], -1, np.int32)
        self.fate = np.full(len(self.molecule), PENDING, np.uint8)
        self.tiers, self.lengths, earlier = Counter[str](), Lengths(), 0
        for own, judged in zip(map(read_table, files_in(members)), map(read_table, files_in(verdicts)), strict=True):
            cdna, molecule, fate = (column(own, name) for name in ("cdna", "molecule", "fate"))
            placed = molecule >= 0
            fate[placed] = column(judged, "fate")[molecule[placed]]
            self.molecule[cdna[placed]], self.fate[cdna] = earlier + molecule[placed], fate
            self.tiers.update(notes(own))
            earlier += len(judged)
        self.verdicts = gather(files_in(verdicts)).drop_columns("place").combine_chunks()
        self.verdicts = with_columns(self.verdicts, category=_categories(self.verdicts, features))

    def rows(self, ledger: pa.Table, first: int) -> tuple[dict[str, pa.Array], np.ndarray]:
        """The columns that describe a chunk's molecules, and its fates."""
        molecule = self.molecule[first : first + len(ledger)]
        fate = np.minimum(column(ledger, "fate"), self.fate[first : first + len(ledger)])
        reconcile("cDNAs", found=len(fate), judged=np.count_nonzero(fate != PENDING))
        self.lengths.add(ledger, fate)
        placed = molecule >= 0
        own, spread = self.verdicts.take(molecule[placed]), np.where(placed, np.cumsum(placed) - 1, -1)
        transcripts = Ragged.from_arrow(own["transcripts"])
        fitted = pa.ListArray.from_arrays(
            transcripts.offsets.astype(np.int32), self.transcript_ids.take(transcripts.flat())
        )
        table = {
            "umi": lookup(spell(column(own, "umi"), self.umi_length), spread),
            "molecule": pa.array(molecule, mask=~placed),
            "gene_id": lookup(lookup(self.gene_ids, column(own, "gene")), spread),
            "transcript_ids": lookup(fitted, spread),
            "category": lookup(pa.array(CATEGORIES).take(own["category"]), spread),
            "class": lookup(pa.array(CLASS_NAMES).take(own["class"]), spread),
            "events": lookup(name_events(column(own, "events")), spread),
        }
        return table, fate


def _describe_molecules(verdicts: pa.Table, genes: pa.Table, droplets: pa.Table) -> dict[str, Any]:
    is_cell, droplet = column(droplets, "is_cell"), column(verdicts, "droplet")
    counted = column(verdicts, "fate") == Fate.COUNTED
    categories, classes = (column(verdicts, name)[is_cell[droplet]] for name in ("category", "class"))
    per_cell = {"molecules": droplet[counted], "genes": column(genes, "droplet")}
    return {
        "molecules": int(counted.sum()),
        "molecule_categories": named(CATEGORIES, np.bincount(categories, minlength=len(CATEGORIES))),
        "molecule_classes": named(CLASS_NAMES, np.bincount(classes, minlength=len(CLASS_NAMES))),
        "corrected_molecules": int(column(verdicts, "corrected")[counted].sum()),
    } | {
        f"median_{name}_per_cell": float(np.median(np.bincount(numbers, minlength=len(is_cell))[is_cell]))
        for name, numbers in per_cell.items()
        if notes(droplets)["method"] != "bulk"
    }


def write_summary(
    ledgers: Path, members: Path, counted: Path, catalogue: Path, index: Path, library: Path, droplets: Path, out: Path
) -> None:
    """Write a sample's table of reads and its summary."""
    reference, listed = Index(index), read_table(droplets)
    features = Catalogue(catalogue).features
    judge = _Judge(members, counted / "verdicts", features, read_layout(library).umi_length, listed)
    summary = write_reads_table(ledgers, library, listed, judge.rows, FATE_NAMES, out)
    reconcile(
        "Aligned cDNAs",
        by_tiers=judge.tiers.total(),
        in_molecules=column(judge.verdicts, "reads").sum(),
        with_a_fate=sum(summary["cdna_fates"][name] for name in FATE_NAMES[: Fate.INTERGENIC + 1]),
    )
    summary |= _describe_molecules(judge.verdicts, gather(files_in(counted / "genes")), listed) | {
        "cdnas_aligned_by": judge.tiers,
        "renamed_sequences": reference.renamed,
        "transcripts_not_in_genome": int((~features.transcripts["placed"]).sum()),
    }
    facts = notes(read_table(counted / "pooled" / "rows.arrow"))
    write_profile(out / PROFILE, read_table(counted / "pooled" / "ends.arrow"), read_given(library, "probe"), reference)
    write_quality(out, judge.lengths, counted, listed, len(features.genes), judge.umi_length > 0)
    write_json(out, summary | {name: facts[name] for name in facts.keys() & {"short_reads"}})
