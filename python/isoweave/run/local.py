"""The pipeline on one machine. `main.nf` wires the same stages in the same way."""

import asyncio
import shutil
import tempfile
from pathlib import Path

from isoweave.errors import InputError
from isoweave.reference.manifest import check_sources
from isoweave.run.pool import Pool, Progress, together
from isoweave.run.settings import MOST_BAM_PIECES, SHARDS_PER_GENE_BLOCK, Bam, Sample, Settings, require_files

SUMMARY = "summary.json"


class _SampleRun:
    """One sample's stages, and the folders between them."""

    def __init__(self, sample: Sample, settings: Settings, pool: Pool, scratch: Path, number: int):
        self.sample, self.settings, self.run = sample, settings, pool.run
        self.scratch, self.work, self.results = scratch, scratch / str(number), scratch / "results" / sample.name
        self.library, self.droplets = self.work / "library", self.work / "droplets.arrow"
        self.index = settings.index or scratch / "index"
        self.shards = 0

    def _files(self, folder: str) -> list[Path]:
        return sorted((self.work / folder).iterdir())

    async def inspect(self) -> None:
        sample = self.sample
        lists = {"barcode_list": sample.barcode_list, "cells": sample.cells}
        await self.run("inspect", reads=list(sample.reads), kit=sample.kit, out=self.library, **lists)

    async def demultiplex(self) -> None:
        run, work, library = self.run, self.work, self.library
        await together(
            run("split", reads=path, number=number, chunk_mb=self.settings.chunk_mb, chunks=work / "chunks")
            for number, path in enumerate(self.sample.reads)
        )
        outputs = {"segments": work / "segments", "tallies": work / "tallies"}
        await together(run("segment", path, chunk=path, library=library, **outputs) for path in self._files("chunks"))
        self.shards = await run(
            "call-cells",
            tallies=work / "tallies",
            library=library,
            sample=self.sample.name,
            shards=self.settings.shards,
            out=self.droplets,
        )
        outputs = {"routed": work / "routed", "ledgers": work / "ledgers"}
        await together(
            run("route", path, chunk=path, library=library, droplets=self.droplets, **outputs)
            for path in self._files("segments")
        )

    async def collapse(self) -> None:
        inputs = {
            "routed": self.work / "routed",
            "index": self.index,
            "library": self.library,
            "bam": self.settings.bam,
        }
        await together(self.run("collapse", shard=shard, out=self.work, **inputs) for shard in range(self.shards))
        shutil.rmtree(self.work / "routed")
        shutil.move(self.work / "attributions", self.scratch / "attributions" / self.work.name)

    async def count(self) -> None:
        run, work, name = self.run, self.work, self.sample.name
        common = {"index": self.index, "droplets": self.droplets}
        await together(
            run("match", path, molecules=path, corrections=self.scratch / "corrections", out=work, **common)
            for path in self._files("molecules")
        )
        matched = {"places": work / "places", "options": work / "options"}
        await run("quantify", sample=name, out=work / "counted", **matched, **common)
        common |= {"counted": work / "counted", "library": self.library}
        await together(
            [
                run("matrices", out=self.results, **common),
                self._write_bam(common),
                run(
                    "summary",
                    ledgers=work / "ledgers",
                    members=work / "members",
                    sample=name,
                    out=self.results,
                    **common,
                ),
            ]
        )
        shutil.rmtree(work)

    async def _write_bam(self, common: dict[str, Path]) -> None:
        work, bam, pieces = self.work, self.settings.bam, min(self.shards, MOST_BAM_PIECES)
        if bam != Bam.NONE:
            inputs = common | {"alignments": work / "alignments", "places": work / "places"}
            await together(
                self.run("bam-piece", bam=bam, piece=piece, pieces=pieces, out=work / "pieces", **inputs)
                for piece in range(pieces)
            )
            await self.run("bam", pieces=work / "pieces", counted=work / "counted", bam=bam, out=self.results)


async def _run(settings: Settings, scratch: Path, progress: Progress) -> None:
    with Pool(settings.threads, progress) as pool:
        runs = [_SampleRun(sample, settings, pool, scratch, number) for number, sample in enumerate(settings.samples)]
        index = runs[0].index

        async def demultiplex() -> None:
            await together(run.inspect() for run in runs)
            await together(run.demultiplex() for run in runs)

        async def build_index() -> None:
            await asyncio.sleep(0)  # lets the inspections, which fail fast, go first
            if not settings.index:
                cores = max(1, settings.threads // 2)
                await pool.run("index", fasta=settings.fasta, gtf=settings.gtf, threads=cores, out=index)

        await together([demultiplex(), build_index()])
        (scratch / "attributions").mkdir()
        await together(run.collapse() for run in runs)
        folders = {"attributions": scratch / "attributions", "corrections": scratch / "corrections", "index": index}
        blocks = 1 + sum(run.shards for run in runs) // SHARDS_PER_GENE_BLOCK
        await together(pool.run("correct", block=block, blocks=blocks, **folders) for block in range(blocks))
        await together([*(run.count() for run in runs), pool.run("catalogue", index=index, out=scratch / "results")])


def _publish(results: Path, outdir: Path) -> None:
    """Move the results in. Of what is there, only earlier results are replaced. The summary comes last."""
    for source in sorted(results.iterdir(), key=Path.is_dir):
        target = outdir / source.name
        if source.is_file():
            source.replace(target)
            continue
        for stale in SUMMARY, "aligned.bam", "aligned.bam.bai", "aligned.bam.csi":
            (target / stale).unlink(missing_ok=True)
        for path in sorted(
            (path for path in source.rglob("*") if path.is_file()), key=lambda path: path.name == SUMMARY
        ):
            (target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target / path.relative_to(source))


def run_pipeline(settings: Settings, progress: Progress = lambda *_: None) -> None:
    """Nothing appears in `settings.outdir` until every sample is done."""
    require_files(settings.fasta, settings.gtf, *(path for sample in settings.samples for path in sample.files()))
    if settings.index:
        check_sources(settings.index, settings.fasta, settings.gtf)
    for folder in settings.outdir, *(settings.outdir / sample.name for sample in settings.samples):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, where the results need a folder. Choose another --outdir.")
    settings.outdir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".isoweave-", dir=settings.outdir) as scratch:
        asyncio.run(_run(settings, Path(scratch), progress))
        _publish(Path(scratch) / "results", settings.outdir)
