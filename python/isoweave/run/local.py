"""The pipeline on one machine. `main.nf` wires the same stages in the same way."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from isoweave.design import Design
from isoweave.errors import EmptySample, InputError
from isoweave.reference.manifest import MANIFEST, check_sources
from isoweave.run.assembly import assemble_aligned, assemble_loci, digest_lanes, list_unaligned
from isoweave.run.pool import Pool, Progress, together
from isoweave.run.samples import LongReads, model_short_reads
from isoweave.run.settings import (
    CHUNK_MB,
    SHARDS_PER_BLOCK,
    Bam,
    Export,
    Sample,
    Settings,
    require_files,
)
from isoweave.run.workspace import clear_assembly, clear_combined, clear_results, publish, workspace

Say = Callable[[str], None]
Item = TypeVar("Item")
Result = TypeVar("Result")
_WANTED, _DESIGN = "known-fusions/pairs.arrow", "design.json"


async def _survivors(
    items: Iterable[Item], step: Callable[[Item], Awaitable[Any]], say: Say, spare: bool = False
) -> list[Item]:
    """Take a step for each sample, and give back those that did not turn out empty. With `spare`, there are others."""
    items, faults = list(items), []

    async def survives(item: Item) -> bool:
        try:
            await step(item)
        except EmptySample as fault:
            faults.append(fault)
            return False
        return True

    kept = [item for item, alive in zip(items, await together(map(survives, items)), strict=True) if alive]
    if not (kept or spare):
        raise faults[0]
    for fault in faults:
        say(f"Warning: {fault} This sample has no results; the others go on.")
    return kept


async def _find_cells(
    samples: Sequence[Sample], scratch: Path, pool: Pool, say: Say, chunk_mb: float, shards: int
) -> list[LongReads]:
    folders = {sample: scratch / f"sample-{number}" for number, sample in enumerate(samples) if sample.reads}
    spare = len(folders) < len(samples)

    async def inspect(sample: Sample) -> None:
        arguments = {"reads": list(sample.reads), "sample": sample.name, "kit": sample.kit, "out": folders[sample]}
        arguments["shared_groups"] = sample.shared_groups
        say(await pool.run("inspect", **arguments, **sample.tables()))

    found = await _survivors(folders, inspect, say, spare)
    runs = [LongReads(sample, library, pool) for sample in found for library in sorted(folders[sample].glob("[0-9]*"))]
    if len({run.name for run in runs}) < len(runs):
        raise InputError("A sample has the name that a part of another gets from its sample index. Rename it.")
    for run in runs:
        if run.sample.lanes and run.name != run.sample.name:
            raise InputError(
                f"Sample {run.sample.name} has several sample indexes, so its short reads belong to none. "
                "Split its long reads with 'isoweave demux' first."
            )
    return await _survivors(runs, lambda run: run.find_cells(chunk_mb, shards), say, spare)


def _link_folders(sources: Iterable[Path], folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number, source in enumerate(sources):
        (folder / str(number)).symlink_to(source)
    return folder


def _blocks(runs: list[LongReads]) -> int:
    return 1 + sum(run.shards for run in runs) // SHARDS_PER_BLOCK


def _assembled(settings: Settings, scratch: Path) -> Path | None:
    return scratch / "assembled" if settings.discover and any(own.lanes for own in settings.samples) else None


async def _write_assembly(runs: list[LongReads], index: Path, settings: Settings, scratch: Path, pool: Pool) -> None:
    common, present, blocks = (
        {"catalogue": scratch / "catalogue", "design": scratch / _DESIGN},
        scratch / "present",
        _blocks(runs),
    )
    if runs:
        pooled = _link_folders((run.work / "counted" / "pooled" for run in runs), scratch / "pooled")
        await together(
            pool.run("presence", pooled=pooled, block=block, blocks=blocks, out=present, **common)
            for block in range(blocks)
        )
    found = {"assembled": _assembled(settings, scratch), "present": present}
    await pool.run("assembly", index=index, out=scratch / "results" / "assembly", **found, **common)


async def _build_catalogue(runs: list[LongReads], index: Path, settings: Settings, scratch: Path, pool: Pool) -> Path:
    evidence, chimeras = (
        _link_folders((run.work / name for run in runs), scratch / name) for name in ("evidence", "chimeras")
    )
    blocks, found, catalogue = _blocks(runs), scratch / "discoveries", scratch / "catalogue"
    common = {"blocks": blocks, "index": index, "new": settings.discover}
    await together(
        pool.run(
            "discover",
            evidence=evidence,
            block=block,
            junction_tolerance=settings.junction_tolerance,
            out=found,
            **common,
        )
        for block in range(blocks)
    )
    wanted = settings.known_fusions and scratch / _WANTED
    if assembled := _assembled(settings, scratch):
        inputs = {"digests": scratch / "digests", "index": index, "design": scratch / _DESIGN, "evidence": evidence}
        await assemble_loci(settings.threads, pool, discoveries=found, out=assembled, **inputs)
    inputs = {"discoveries": found, "chimeras": chimeras, "out": catalogue}
    await pool.run("catalogue", wanted=wanted, assembled=assembled, **inputs, **common)
    return catalogue


async def _test_splicing(
    runs: list[LongReads], index: Path, catalogue: Path, settings: Settings, scratch: Path, pool: Pool
) -> None:
    results, blocks, tallies = scratch / "results", _blocks(runs), scratch / "tallies"
    shown = _link_folders((run.work / "counted" / "shown" for run in runs), scratch / "shown")
    common, folders = (
        {"cells": scratch / "cells.parquet", "design": scratch / _DESIGN},
        [results / run.name for run in runs],
    )
    inputs = {"shown": shown, "catalogue": catalogue, "index": index, "blocks": blocks, "out": tallies}
    clusters = pool.run("cluster", samples=folders, cluster_on=settings.cluster_on, out=results / "combined", **common)
    await together([clusters, *(pool.run("tally", block=block, **inputs) for block in range(blocks))])
    threads = max(1, min(blocks, settings.threads) // len(runs))
    await together(
        pool.run("splicing", tallies=tallies, sample=own.name, threads=threads, out=own / "splicing", **common)
        for own in folders
    )
    folders, threads = [own / "splicing" for own in folders], min(blocks, settings.threads)
    await pool.run("conditions", samples=folders, threads=threads, out=results / "combined", **common)


async def _count(settings: Settings, scratch: Path, pool: Pool, say: Say) -> list[str]:
    index, results = settings.index or scratch / "index", scratch / "results"
    design = Design.plan(settings.samples, settings.contrasts)
    (scratch / _DESIGN).write_text(design.model_dump_json())

    async def prepare_reference() -> None:
        await asyncio.sleep(0.01)  # lets the inspections, which fail fast, go first
        if settings.weights_file:
            await pool.run("check-weights", model=settings.weights_file)
        if not settings.index:
            await pool.run(
                "index", fasta=settings.fasta, gtf=settings.gtf, threads=max(1, settings.threads // 2), out=index
            )
        else:
            pool.prepare("collapse")
        if settings.known_fusions:
            await pool.run("known-fusions", pairs=settings.known_fusions, index=index, out=scratch / _WANTED)

    runs, _ = await together(
        [_find_cells(settings.samples, scratch, pool, say, settings.chunk_mb, settings.shards), prepare_reference()]
    )
    if design.group_contrasts:
        await pool.run("check-groups", libraries=[run.library for run in runs], design=scratch / _DESIGN)
    digests = digest_lanes(
        settings.samples if settings.discover else (), index, settings.threads, pool, scratch / "digests"
    )
    await together([*(run.collapse(index, settings.bam) for run in runs), digests])
    catalogue = await _build_catalogue(runs, index, settings, scratch, pool)

    async def count(own: LongReads | Sample) -> None:
        sample, short = own if isinstance(own, Sample) else own.sample, None
        if sample.lanes:
            work = scratch / f"short-{settings.samples.index(sample)}"
            short = await model_short_reads(sample, work, index, catalogue, settings.threads, pool)
        if isinstance(own, Sample):
            await pool.run("abundances", reads=short, catalogue=catalogue, sample=own.name, out=results / own.name)
        else:
            await own.count(index, catalogue, short, settings, results / own.name)

    async def test_splicing(own: list[LongReads]) -> None:
        if own:
            await _test_splicing(own, index, catalogue, settings, scratch, pool)

    async def combine(tables: list[Coroutine[Any, Any, None]]) -> None:
        await together(tables)
        await pool.run("combine", samples=results, design=scratch / _DESIGN, out=results / "combined")

    async def count_samples() -> list[str]:
        counted = await _survivors([*runs, *(sample for sample in settings.samples if not sample.reads)], count, say)
        long = [own for own in runs if own in counted]
        tables = [own.write_results(index, catalogue, settings, results / own.name) for own in long]
        assembly = [_write_assembly(long, index, settings, scratch, pool)] if settings.discover else []
        await together([test_splicing([own for own in long if own.has_cells]), *assembly, combine(tables)])
        return [own.name for own in counted]

    async def write_catalogue() -> None:
        await asyncio.sleep(0.01)  # so that it runs beside `quantify`, which takes one core
        await pool.run("transcripts", catalogue=catalogue, index=index, out=results)

    return (await together([count_samples(), write_catalogue()]))[0]


def _in_pool(
    work: Callable[[Pool], Coroutine[Any, Any, Result]], threads: int, progress: Progress, scratch: Path
) -> Result:
    async def main() -> Result:
        with Pool(threads, progress, scratch / "finished") as pool:
            return await work(pool)

    return asyncio.run(main())


def run_pipeline(settings: Settings, progress: Progress, say: Say) -> list[Path]:
    """Returns the samples' folders. Nothing appears in `settings.outdir` until every sample is done."""
    inputs = settings.files()
    require_files(*inputs)
    if settings.index:
        check_sources(settings.index, settings.fasta, settings.gtf)
        inputs.append(settings.index / MANIFEST)
    with workspace(settings.outdir, settings.model_dump_json(exclude={"threads", "outdir"}), inputs) as scratch:
        names = _in_pool(lambda pool: _count(settings, scratch, pool, say), settings.threads, progress, scratch)
        for name in {*names, *(sample.name for sample in settings.samples)}:
            if name not in names or (scratch / "results" / name / "summary.json").exists():  # not moved in already
                clear_results(settings.outdir / name)
        if not (moving := scratch / "finished" / "moving").exists():  # or those are this run's, moved in already
            clear_combined(settings.outdir / "combined")
            clear_assembly(settings.outdir / "assembly")
            moving.touch()
        publish(scratch / "results", settings.outdir)
    return [settings.outdir / name for name in names]


def run_assembly(
    samples: tuple[Sample, ...], reference: dict[str, Any], outdir: Path, threads: int, progress: Progress, say: Say
) -> None:
    """Write `assembly` alone. Aligned short reads are taken as they are; other reads go through the pipeline."""
    inputs = [*filter(None, (reference["fasta"], reference["gtf"])), *(path for own in samples for path in own.files())]
    require_files(*inputs)
    if reference["index"]:
        check_sources(**reference)
    has_genome = reference["index"] or reference["fasta"]
    unaligned = list_unaligned(samples, long_too=not has_genome)
    if unaligned and not has_genome:
        raise InputError(f"{unaligned[0]} needs a genome. Give --fasta or --index.")
    with workspace(outdir, repr((samples, reference)), inputs) as scratch:
        if unaligned:
            settings = Settings(samples=samples, outdir=outdir, threads=threads, bam=Bam.NONE, **reference)
            _in_pool(lambda pool: _count(settings, scratch, pool, say), threads, progress, scratch)
        else:
            (design := scratch / _DESIGN).write_text(Design.plan(samples, ()).model_dump_json())
            _in_pool(
                lambda pool: assemble_aligned(samples, reference, threads, scratch, design, pool),
                threads,
                progress,
                scratch,
            )
        clear_assembly(outdir / "assembly")
        publish(scratch / "results" / "assembly", outdir / "assembly")


def run_demux(sample: Sample, outdir: Path, form: Export, threads: int, progress: Progress, say: Say) -> list[Path]:
    """Returns `outdir`; or, for reads with several sample indexes, a folder in it for each."""
    require_files(*sample.files())
    with workspace(outdir, sample.model_dump_json() + form, sample.files()) as scratch:

        async def work(pool: Pool) -> list[str]:
            runs = await _find_cells([sample], scratch, pool, say, CHUNK_MB, 1)
            await together(run.export(form, scratch / "results" / (run.index_tag or "")) for run in runs)
            return [run.index_tag or "" for run in runs]

        names = _in_pool(work, threads, progress, scratch)
        publish(scratch / "results", outdir)
    return [outdir / name for name in names]
