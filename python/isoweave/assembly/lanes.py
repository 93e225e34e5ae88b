"""The stages that reduce a file of reads to what assembly needs."""

from pathlib import Path

import numpy as np
import polars as pl

from isoweave.assembly.digest import write_digest
from isoweave.errors import InputError
from isoweave.formats.alignments import read_header, read_placed
from isoweave.reference.agreement import reconcile_names
from isoweave.reference.genome import Contigs
from isoweave.reference.index import Index, map_genome, read_contigs
from isoweave.tables import write_table


def _starts(lengths: dict[str, int], contigs: Contigs) -> np.ndarray | None:
    """Of the file's sequences on the axis, -1 for those that it lacks; or None if the file is of another genome."""
    renamed = reconcile_names(pl.Series(list(lengths), dtype=pl.String), contigs.names)
    number = {name: row for row, name in enumerate(contigs.names)}
    rows = np.array([number.get(renamed.get(name, name), -1) for name in lengths], np.int64)
    if (rows < 0).all() or (contigs.lengths[rows] != list(lengths.values()))[rows >= 0].any():
        return None
    return np.where(rows < 0, -1, contigs.starts[rows])


def _other_genome(bam: Path) -> InputError:
    return InputError(
        f"{bam} is not aligned to the same genome as the rest. Align it anew, or give its reads as FASTQ."
    )


def digest_lane(
    index: Path,
    sample: str,
    threads: int,
    out: Path,
    first: Path | None = None,
    second: Path | None = None,
    bam: Path | None = None,
    realign: bool = True,
) -> None:
    """Digest one lane of short reads. With `realign`, a BAM file that is not aligned to this genome is aligned here."""
    contigs, genome = read_contigs(index), map_genome(index)
    lengths, by_position = read_header(bam) if bam else ({}, False)
    starts = _starts(lengths, contigs)
    if bam and starts is not None:
        write_digest(read_placed(bam, starts), by_position, genome, out, source=str(bam), sample=sample)
    elif bam and not realign:
        raise _other_genome(bam)
    else:
        from isoweave.formats.pairs import read_lane  # these are slow to load, and aligned reads do without
        from isoweave.short.placing import place_mates

        placed = place_mates(read_lane(first, second, bam), Index(index), threads, out)
        write_digest(placed, False, genome, out, source=str(bam or first), sample=sample)


def tally_long_chains(bam: Path, sample: str, index: Path, out: Path) -> None:
    """The intron chains of aligned long reads, as `collapse` tallies them, but all on the forward strand."""
    from isoweave.molecules.evidence import tally_chains

    if (starts := _starts(read_header(bam)[0], read_contigs(index))) is None:
        raise _other_genome(bam)
    tables = [tally_chains(placed.blocks) for placed in read_placed(bam, starts)]
    if not sum(map(len, tables)):
        raise InputError(f"{bam} has no spliced alignment. Align it with a spliced aligner, or give --fasta.")
    write_table(
        out / "chains.arrow", pl.concat(tables).group_by("sites", "donor").sum().sort("donor").to_arrow(), sample=sample
    )
