"""The stages of assembly on one machine."""

from collections.abc import Sequence
from pathlib import Path

from isoweave.errors import reading
from isoweave.run.pool import Pool, together
from isoweave.run.settings import Sample
from isoweave.run.sizes import MOST_THREADS


def list_unaligned(samples: Sequence[Sample], long_too: bool) -> list[Path]:
    """The files that cannot be used as they are. With `long_too`, long reads can, as guides to short ones."""
    import pysam

    def aligned(path: Path) -> bool:
        with reading(path), pysam.AlignmentFile(str(path), check_sq=False) as file:
            return file.nreferences > 0

    guided = {sample.condition for sample in samples if sample.lanes and long_too}
    short = [
        Path(str(own.bam or own.first))
        for sample in samples
        for own in sample.lanes
        if not (own.bam and aligned(own.bam))
    ]
    return short + [
        path
        for sample in samples
        for path in sample.reads
        if not (sample.condition in guided and path.suffix.lower() == ".bam" and aligned(path))
    ]


async def digest_lanes(
    samples: Sequence[Sample], index: Path, threads: int, pool: Pool, out: Path, realign: bool = True
) -> None:
    lanes = [(sample.name, lane) for sample in samples for lane in sample.lanes]
    await together(
        pool.run(
            "digest",
            **dict(lane),
            sample=name,
            index=index,
            realign=realign,
            threads=1 if lane.bam else min(threads, MOST_THREADS),
            out=out / str(number),
        )
        for number, (name, lane) in enumerate(lanes)
    )


def assembled_folder(scratch: Path, threads: int) -> Path:
    """There is a block for each thread, and a run may be resumed with other threads."""
    return scratch / f"assembled-{threads}"


async def assemble_loci(threads: int, pool: Pool, **folders: Path | None) -> None:
    await together(pool.run("assemble", block=block, blocks=threads, **folders) for block in range(threads))


async def assemble_aligned(
    samples: Sequence[Sample], reference: dict[str, Path | None], threads: int, scratch: Path, design: Path, pool: Pool
) -> None:
    """From BAM files as they are aligned. `reference` may have an `index`, or a `fasta` or `gtf`."""
    index, long = reference["index"] or scratch / "outline", [(own.name, path) for own in samples for path in own.reads]
    pool.prepare("digest", threads)
    if not reference["index"]:
        bams = [lane.bam for sample in samples for lane in sample.lanes]
        await pool.run("outline", bams=bams, fasta=reference["fasta"], gtf=reference["gtf"], out=index)
    chains = (
        pool.run("chains", bam=path, sample=name, index=index, out=scratch / "evidence" / "0" / str(number))
        for number, (name, path) in enumerate(long)
    )
    await together([digest_lanes(samples, index, threads, pool, scratch / "digests", False), *chains])
    common, assembled = {"index": index, "design": design}, assembled_folder(scratch, threads)
    await assemble_loci(
        threads, pool, digests=scratch / "digests", evidence=scratch / "evidence", out=assembled, **common
    )
    await pool.run("assembly", catalogue=index, assembled=assembled, out=scratch / "results" / "assembly", **common)
