"""The pipeline on one machine. `main.nf` wires the same stages in the same way."""

import asyncio
import json
import shutil
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from pathlib import Path
from typing import Any, TypeVar

from isoweave.errors import EmptySample, InputError
from isoweave.reference.manifest import MANIFEST, check_sources
from isoweave.run.pool import Pool, Progress, together
from isoweave.run.settings import (
    CHUNK_MB,
    MOST_BAM_PIECES,
    SHARDS_PER_BLOCK,
    Bam,
    Export,
    Sample,
    Settings,
    require_files,
)
from isoweave.run.workspace import clear_results, publish, workspace

Say = Callable[[str], None]
Item = TypeVar("Item")
Result = TypeVar("Result")
_WANTED = "known-fusions/pairs.arrow"


class _SampleRun:
    """One sample's stages, and the folders between them. A task that an earlier run finished is skipped by the pool."""

    def __init__(self, sample: Sample, library: Path, pool: Pool):
        facts = json.loads((library / "library.json").read_bytes())
        self.reads, self.name, self.index_tag, self.run = sample.reads, facts["sample"], facts["sample_index"], pool.run
        self.work, self.shards = library.with_name(f"work-{library.name}"), 0
        self.library, self.droplets = library, self.work / "droplets.arrow"
        self.common = {"library": library, "droplets": self.droplets}

    def _files(self, folder: str) -> list[Path]:
        return sorted((self.work / folder).glob("*.arrow"))

    def _folders(self, *names: str) -> dict[str, Path]:
        return {name: self.work / name for name in names}

    async def find_cells(self, chunk_mb: float, shards: int) -> None:
        run, library, outputs = self.run, self.library, self._folders("segments", "tallies")
        await together(
            run("split", reads=path.absolute(), number=number, chunk_mb=chunk_mb, chunks=self.work / "chunks")
            for number, path in enumerate(self.reads)
        )
        await together(run("segment", path, chunk=path, library=library, **outputs) for path in self._files("chunks"))
        self.shards = await run(
            "call-cells", tallies=outputs["tallies"], library=library, shards=shards, out=self.droplets
        )

    async def export(self, form: Export, out: Path) -> None:
        common = self.common | self._folders("pieces", "ledgers")
        await together(self.run("export", path, chunk=path, form=form, **common) for path in self._files("segments"))
        await self.run("export-join", form=form, out=out, **common)

    async def collapse(self, index: Path, bam: Bam) -> None:
        inputs = self.common | self._folders("routed", "ledgers")
        await together(self.run("route", path, chunk=path, index=index, **inputs) for path in self._files("segments"))
        inputs = {"routed": self.work / "routed", "index": index, "library": self.library, "out": self.work}
        await together(self.run("collapse", shard=shard, bam=bam, **inputs) for shard in range(self.shards))
        shutil.rmtree(self.work / "routed", ignore_errors=True)

    async def count(self, index: Path, catalogue: Path, settings: Settings, out: Path) -> None:
        run, common = self.run, self.common | {"catalogue": catalogue}
        inputs = {"catalogue": catalogue, "index": index, "droplets": self.droplets, "out": self.work}
        await together(
            run(
                "match",
                path,
                molecules=path,
                chimeras=self.work / "chimeras" / path.name,
                junction_tolerance=settings.junction_tolerance,
                **inputs,
            )
            for path in self._files("molecules")
        )
        await run("quantify", out=self.work / "counted", **self._folders("places", "options"), **common)
        common |= self._folders("counted")
        matrices, common = run("matrices", out=out, **common), common | {"index": index}
        summary = run("summary", out=out, **self._folders("ledgers", "members"), **common)
        fusions = [run("fusions", out=out, **self._folders("chimeras"), **common)] if settings.discover else []
        await together([matrices, self._write_bam(settings.bam, common, out), summary, *fusions])

    async def _write_bam(self, bam: Bam, common: dict[str, Path], out: Path) -> None:
        if bam != Bam.NONE:
            pieces, inputs = min(self.shards, MOST_BAM_PIECES), common | self._folders("alignments", "places")
            inputs["out"] = self.work / "pieces"
            await together(
                self.run("bam-piece", bam=bam, piece=piece, pieces=pieces, **inputs) for piece in range(pieces)
            )
            await self.run("bam", bam=bam, out=out, **self._folders("pieces", "counted"))


async def _survivors(items: Iterable[Item], step: Callable[[Item], Awaitable[Any]], say: Say) -> list[Item]:
    """Take a step for each sample, and give back those that did not turn out empty."""
    items, faults = list(items), []

    async def survives(item: Item) -> bool:
        try:
            await step(item)
        except EmptySample as fault:
            faults.append(fault)
            return False
        return True

    kept = [item for item, alive in zip(items, await together(map(survives, items)), strict=True) if alive]
    if not kept:
        raise faults[0]
    for fault in faults:
        say(f"Warning: {fault} This sample has no results; the others go on.")
    return kept


async def _find_cells(
    samples: Iterable[Sample], scratch: Path, pool: Pool, say: Say, chunk_mb: float, shards: int
) -> list[_SampleRun]:
    folders = {sample: scratch / f"sample-{number}" for number, sample in enumerate(samples)}

    async def inspect(sample: Sample) -> None:
        arguments = {"reads": list(sample.reads), "sample": sample.name, "kit": sample.kit, "out": folders[sample]}
        say(await pool.run("inspect", **arguments, **sample.tables()))

    found = await _survivors(folders, inspect, say)
    runs = [_SampleRun(sample, library, pool) for sample in found for library in sorted(folders[sample].glob("[0-9]*"))]
    if len({run.name for run in runs}) < len(runs):
        raise InputError("A sample has the name that a part of another gets from its sample index. Rename it.")
    return await _survivors(runs, lambda run: run.find_cells(chunk_mb, shards), say)


def _link_folders(sources: Iterable[Path], folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number, source in enumerate(sources):
        (folder / str(number)).symlink_to(source)
    return folder


async def _build_catalogue(runs: list[_SampleRun], index: Path, settings: Settings, scratch: Path, pool: Pool) -> Path:
    evidence, chimeras = (
        _link_folders((run.work / name for run in runs), scratch / name) for name in ("evidence", "chimeras")
    )
    blocks, found, catalogue = (
        1 + sum(run.shards for run in runs) // SHARDS_PER_BLOCK,
        scratch / "discoveries",
        scratch / "catalogue",
    )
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
    await pool.run("catalogue", discoveries=found, chimeras=chimeras, wanted=wanted, out=catalogue, **common)
    return catalogue


async def _count(settings: Settings, scratch: Path, pool: Pool, say: Say) -> list[str]:
    index, results = settings.index or scratch / "index", scratch / "results"

    async def prepare_reference() -> None:
        await asyncio.sleep(0.01)  # lets the inspections, which fail fast, go first
        if not settings.index:
            await pool.run(
                "index", fasta=settings.fasta, gtf=settings.gtf, threads=max(1, settings.threads // 2), out=index
            )
        if settings.known_fusions:
            await pool.run("known-fusions", pairs=settings.known_fusions, index=index, out=scratch / _WANTED)

    runs, _ = await together(
        [_find_cells(settings.samples, scratch, pool, say, settings.chunk_mb, settings.shards), prepare_reference()]
    )
    await together(run.collapse(index, settings.bam) for run in runs)
    catalogue = await _build_catalogue(runs, index, settings, scratch, pool)

    async def count_samples() -> list[str]:
        counted = await _survivors(runs, lambda run: run.count(index, catalogue, settings, results / run.name), say)
        if settings.discover:
            await pool.run("combine", samples=results, out=results / "combined")
        return [run.name for run in counted]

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
    inputs = [path for path in (settings.fasta, settings.gtf, settings.known_fusions) if path] + [
        path for own in settings.samples for path in own.files()
    ]
    require_files(*inputs)
    if settings.index:
        check_sources(settings.index, settings.fasta, settings.gtf)
        inputs.append(settings.index / MANIFEST)
    with workspace(settings.outdir, settings.model_dump_json(exclude={"threads", "outdir"}), inputs) as scratch:
        names = _in_pool(lambda pool: _count(settings, scratch, pool, say), settings.threads, progress, scratch)
        for name in {*names, *(sample.name for sample in settings.samples)}:
            if name not in names or (scratch / "results" / name / "summary.json").exists():  # not moved in already
                clear_results(settings.outdir / name)
        if not settings.discover:
            (settings.outdir / "combined" / "fusions.tsv").unlink(missing_ok=True)
        publish(scratch / "results", settings.outdir)
    return [settings.outdir / name for name in names]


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
