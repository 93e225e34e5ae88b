"""The results of `isoweave demux`: trimmed, oriented cDNAs with their tags, and what became of every read."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from xopen import xopen

from isoweave.demux.library import read_layout
from isoweave.demux.stages import assign_droplets, write_ledger
from isoweave.dna import spell, to_words
from isoweave.errors import reconcile
from isoweave.fates import FATE_NAMES, Fate
from isoweave.formats.bam import join_pieces, sam_records, spell_tags, write_piece
from isoweave.formats.barcodes import BARCODE_SUFFIX
from isoweave.ragged import Ragged
from isoweave.results.ledger import write_json, write_reads_table
from isoweave.tables import column, files_in, notes, read_table, with_columns

_UNALIGNED = {"flag": 4, "contig": pl.lit("*"), "position": 0, "mapq": 0, "cigar": pl.lit("*")}


def export(chunk: Path, library: Path, droplets: Path, form: str, pieces: Path, ledgers: Path) -> None:
    """Correct the barcodes of a chunk's cDNAs, and write those of cells as a piece of FASTQ or BAM."""
    cdnas, listed, layout = assign_droplets(chunk, library, droplets), read_table(droplets), read_layout(library)
    droplet, fate = column(cdnas, "droplet"), column(cdnas, "fate")
    fate[droplet >= 0] = np.where(column(listed, "is_cell")[droplet[droplet >= 0]], Fate.COUNTED, Fate.EMPTY_DROPLET)
    umis = spell(np.where(droplet < 0, -1, to_words(Ragged.from_arrow(cdnas["umi"]).to_rows())), layout.umi_length)
    cdnas = with_columns(cdnas, fate=fate, umi=umis)
    write_ledger(ledgers / chunk.name, cdnas, "umi")
    kept = cdnas.filter(fate == Fate.COUNTED)
    tags = {
        "CB": spell(column(listed, "barcode")[column(kept, "droplet")], layout.barcode_length, BARCODE_SUFFIX),
        "CR": spell(column(kept, "raw_barcode"), layout.barcode_length),
        "UB": kept["umi"],
    }
    records = sam_records(kept, _UNALIGNED, np.zeros(len(kept), bool), True, pl.lit(spell_tags(tags)))
    pieces.mkdir(parents=True, exist_ok=True)
    if form == "bam":
        last = pl.concat_str("qualities", "tags", separator="\t", ignore_nulls=True)
        write_piece(pieces / f"{chunk.stem}.bam", {}, [records.with_columns(last).drop("tags")])
        return
    header = "@" + pl.concat_str("name", "tags", separator="\t", ignore_nulls=True)
    lines = records.select(header.alias("header"), "bases", pl.lit("+"), "qualities")
    with xopen(pieces / f"{chunk.stem}.gz", "wb", threads=0) as file:
        file.write(lines.write_csv(separator="\n", include_header=False, quote_style="never").encode())


def join_export(pieces: Path, ledgers: Path, library: Path, droplets: Path, form: str, out: Path) -> None:
    """Join the pieces, and write the table of reads and the summary."""
    listed, paths = read_table(droplets), sorted(pieces.glob("*.bam" if form == "bam" else "*.gz"))
    reconcile("Chunks", planned=len(notes(listed)["first_cdna"]), exported=len(paths), listed=len(files_in(ledgers)))

    def judge(ledger: pa.Table, _: int) -> tuple[dict[str, pa.Array], np.ndarray]:
        return {"umi": ledger["umi"]}, column(ledger, "fate")

    summary = write_reads_table(ledgers, library, listed, judge, ["written", *FATE_NAMES[1:]], out)
    if form == "bam":
        join_pieces(paths, out / "cdna.bam")
    else:
        with (out / "cdna.fastq.gz").open("wb") as joined:  # gzip files may be joined as they are
            for path in paths:
                with path.open("rb") as piece:
                    shutil.copyfileobj(piece, joined)
    write_json(out, summary)
