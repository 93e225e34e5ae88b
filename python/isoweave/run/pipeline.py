"""The pipeline on one machine. `main.nf` wires the same stages in the same way."""

import asyncio
import json
import shutil
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any

from isoweave.errors import EmptySample
from isoweave.run.assembly import assemble_loci, assembled_folder, digest_lanes
from isoweave.run.pool import Pool, together
from isoweave.run.samples import LongReads, model_short_reads, split_reads
from isoweave.run.settings import Sample, Settings
from isoweave.run.sizes import SHARDS_PER_BLOCK

Say = Callable[[str], None]
_WANTED, DESIGN = "known-fusions/pairs.arrow", "design.json"


async def _survivors[Item](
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


async def find_cells(
    samples: Sequence[Sample],
    scratch: Path,
    pool: Pool,
    say: Say,
    chunk_mb: float | None,
    shards: int,
    design: Path | None = None,
    idle: bool = False,
) -> list[LongReads]:
    """If cores are `idle`, a lone file is unpacked while it is inspected, since all else waits for that."""
    folders = {sample: scratch / f"sample-{number}" for number, sample in enumerate(samples) if sample.reads}
    spare, lone = len(folders) < len(samples), idle and sum(len(sample.reads) for sample in samples) == 1
    early = {own / "0": split_reads(sample, own / "0", chunk_mb, pool) for sample, own in folders.items() if lone}

    async def inspect(sample: Sample) -> None:
        arguments = {"reads": list(sample.reads), "sample": sample.name, "kit": sample.kit, "out": folders[sample]}
        arguments["shared_groups"] = sample.shared_groups
        say(await pool.run("inspect", **arguments, **sample.tables()))

    found = await _survivors(folders, inspect, say, spare)
    runs = [LongReads(sample, library, pool) for sample in found for library in sorted(folders[sample].glob("[0-9]*"))]
    if design:
        hybrid = [sample.name for sample in samples if sample.reads and sample.lanes]
        await pool.run("check-libraries", libraries=[run.library for run in runs], design=design, hybrid=hybrid)

    def call_cells(run: LongReads) -> Awaitable[None]:
        return run.find_cells(early.get(run.library) or split_reads(run.sample, run.library, chunk_mb, pool), shards)

    return await _survivors(runs, call_cells, say, spare)


def _link_folders(sources: Iterable[Path], folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number, source in enumerate(sources):
        (folder / str(number)).symlink_to(source)
    return folder


def _blocks(runs: list[LongReads]) -> int:
    return 1 + sum(run.shards for run in runs) // SHARDS_PER_BLOCK


def _assembled(settings: Settings, scratch: Path) -> Path | None:
    wanted = settings.discover and any(own.lanes for own in settings.samples)
    return assembled_folder(scratch, settings.cores) if wanted else None


async def _write_assembly(runs: list[LongReads], index: Path, settings: Settings, scratch: Path, pool: Pool) -> None:
    common, present, blocks = (
        {"catalogue": scratch / "catalogue", "design": scratch / DESIGN},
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
        inputs = {"digests": scratch / "digests", "index": index, "design": scratch / DESIGN, "evidence": evidence}
        await assemble_loci(settings.cores, pool, discoveries=found, out=assembled, **inputs)
    inputs = {"discoveries": found, "chimeras": chimeras, "out": catalogue}
    await pool.run("catalogue", wanted=wanted, assembled=assembled, **inputs, **common)
    return catalogue


async def _test_splicing(
    runs: list[LongReads], index: Path, catalogue: Path, settings: Settings, scratch: Path, pool: Pool
) -> None:
    results, blocks, tallies = scratch / "results", _blocks(runs), scratch / "tallies"
    shown = _link_folders((run.work / "counted" / "shown" for run in runs), scratch / "shown")
    common, folders = (
        {"cells": scratch / "cells.parquet", "design": scratch / DESIGN},
        [results / run.name for run in runs],
    )
    inputs = {"shown": shown, "catalogue": catalogue, "index": index, "blocks": blocks, "out": tallies}
    clusters = pool.run("cluster", samples=folders, cluster_on=settings.cluster_on, out=results / "combined", **common)
    await together([clusters, *(pool.run("tally", block=block, **inputs) for block in range(blocks))])
    threads = max(1, min(blocks, settings.cores) // len(runs))
    await together(
        pool.run("splicing", tallies=tallies, sample=own.name, threads=threads, out=own / "splicing", **common)
        for own in folders
    )
    folders, threads = [own / "splicing" for own in folders], min(blocks, settings.cores)
    await pool.run("conditions", samples=folders, threads=threads, out=results / "combined", **common)


async def count_samples(settings: Settings, scratch: Path, pool: Pool, say: Say) -> list[str]:
    index, results = settings.index or scratch / "index", scratch / "results"
    (scratch / DESIGN).write_text(settings.design().model_dump_json())

    async def prepare_reference() -> None:
        await asyncio.sleep(0.01)  # lets the inspections, which fail fast, go first
        if settings.weights_file:
            await pool.run("check-weights", model=settings.weights_file)
        if not settings.index:
            await pool.run(
                "index", fasta=settings.fasta, gtf=settings.gtf, threads=max(1, settings.cores // 2), out=index
            )
        if settings.known_fusions:
            await pool.run("known-fusions", pairs=settings.known_fusions, index=index, out=scratch / _WANTED)

    sizes, idle = (settings.chunk_mb, settings.shards), bool(settings.index) and settings.cores > 1
    runs, _ = await together(
        [find_cells(settings.samples, scratch, pool, say, *sizes, scratch / DESIGN, idle), prepare_reference()]
    )
    digests = digest_lanes(
        settings.samples if settings.discover else (), index, settings.cores, pool, scratch / "digests"
    )
    await together([*(run.collapse(index, settings.bam, settings.discover) for run in runs), digests])
    if any(run.has_cells for run in runs):
        pool.prepare("splicing", 1)
    catalogue = await _build_catalogue(runs, index, settings, scratch, pool)

    async def count(own: LongReads | Sample) -> None:
        sample, short = own if isinstance(own, Sample) else own.sample, None
        if sample.lanes:
            work = scratch / f"short-{settings.samples.index(sample)}"
            short = await model_short_reads(sample, work, index, catalogue, settings.cores, pool)
        if isinstance(own, Sample):
            await pool.run("abundances", reads=short, catalogue=catalogue, sample=own.name, out=results / own.name)
        else:
            await own.count(index, catalogue, short, settings, results / own.name)

    async def analyse_cells(long: list[LongReads]) -> None:
        await together(own.write_matrices(catalogue, results / own.name) for own in long)
        if celled := [own for own in long if own.has_cells]:
            await _test_splicing(celled, index, catalogue, settings, scratch, pool)

    async def combine(tables: list[Coroutine[Any, Any, None]]) -> None:
        await together(tables)
        await pool.run("combine", samples=results, design=scratch / DESIGN, out=results / "combined")

    async def count_all() -> list[str]:
        counted = await _survivors([*runs, *(sample for sample in settings.samples if not sample.reads)], count, say)
        long = [own for own in runs if own in counted]
        tables = [own.write_results(index, catalogue, settings, results / own.name) for own in long]
        assembly = [_write_assembly(long, index, settings, scratch, pool)] if settings.discover else []
        await together([analyse_cells(long), *assembly, combine(tables)])
        return [own.name for own in counted]

    names, _ = await together([count_all(), pool.run("transcripts", catalogue=catalogue, index=index, out=results)])
    (record := scratch / "settings.json").write_text(json.dumps(settings.record()))
    await pool.run("report", results=results, design=scratch / DESIGN, settings=record, out=results)
    return names
