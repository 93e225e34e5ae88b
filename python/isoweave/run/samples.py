"""The stages of one sample, and the folders between them. The pool skips a task that an earlier run finished."""

import asyncio
import json
import shutil
from pathlib import Path

from isoweave.run.disk import Disk
from isoweave.run.options import Bam, Export
from isoweave.run.pool import Pool, together
from isoweave.run.settings import Sample, Settings
from isoweave.run.sizes import MOST_BAM_PIECES, MOST_THREADS


def split_reads(sample: Sample, library: Path, chunk_mb: float | None, pool: Pool) -> asyncio.Task:
    """Start to cut the sample's files into chunks, for a library that need not be there yet."""
    common = {"chunk_mb": chunk_mb or sample.chunk_mb(Disk()), "chunks": _work_of(library) / "chunks"}
    tasks = (pool.run("split", reads=path.absolute(), number=at, **common) for at, path in enumerate(sample.reads))
    splitting = asyncio.create_task(together(tasks))
    splitting.add_done_callback(lambda own: own.cancelled() or own.exception())  # another fault may end the run first
    return splitting


def _work_of(library: Path) -> Path:
    return library.with_name(f"work-{library.name}")


class LongReads:
    def __init__(self, sample: Sample, library: Path, pool: Pool):
        facts = json.loads((library / "library.json").read_bytes())
        self.sample, self.name, self.index_tag, self.run = sample, facts["sample"], facts["sample_index"], pool.run
        self.work, self.shards = _work_of(library), 0
        self.library, self.droplets = library, self.work / "droplets.arrow"
        self.common = {"library": library, "droplets": self.droplets}
        self.has_cells: bool = facts["has_cells"]

    def _files(self, folder: str) -> list[Path]:
        return sorted((self.work / folder).glob("*.arrow"))

    def _folders(self, *names: str) -> dict[str, Path]:
        return {name: self.work / name for name in names}

    def _threads(self, settings: Settings) -> int:
        """For a task that sees the whole sample."""
        return min(max(1, settings.cores // len(settings.samples)), self.shards, MOST_THREADS)

    async def find_cells(self, splitting: asyncio.Task, shards: int) -> None:
        run, library, outputs = self.run, self.library, self._folders("segments", "tallies")
        segmenting: dict[Path, asyncio.Task] = {}
        finished = False
        while not finished:  # a file is unpacked by one core, and the others need not wait for its end
            finished = bool((await asyncio.wait([splitting], timeout=0.1))[0] and splitting.result())
            for path in self._files("chunks"):
                if path not in segmenting:
                    segmenting[path] = asyncio.create_task(run("segment", path, chunk=path, library=library, **outputs))
        await asyncio.gather(*segmenting.values())
        self.shards = await run(
            "call-cells", tallies=outputs["tallies"], library=library, shards=shards, out=self.droplets
        )

    async def export(self, form: Export, out: Path) -> None:
        common = self.common | self._folders("pieces", "ledgers")
        await together(self.run("export", path, chunk=path, form=form, **common) for path in self._files("segments"))
        await self.run("export-join", form=form, out=out, **common)

    async def collapse(self, index: Path, bam: Bam, new: bool) -> None:
        inputs = self.common | self._folders("routed", "ledgers")
        await together(self.run("route", path, chunk=path, index=index, **inputs) for path in self._files("segments"))
        inputs = {"routed": self.work / "routed", "index": index, "library": self.library, "out": self.work}
        await together(self.run("collapse", shard=shard, bam=bam, new=new, **inputs) for shard in range(self.shards))
        shutil.rmtree(self.work / "routed", ignore_errors=True)

    async def count(self, index: Path, catalogue: Path, short: Path | None, settings: Settings, out: Path) -> None:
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
        hybrid, pooled = {"short": short, "hybrid_weights": settings.hybrid_weights}, self.work / "counted" / "pooled"
        inputs = common | self._folders("places", "options")
        await run("quantify", threads=self._threads(settings), out=self.work / "counted", **hybrid, **inputs)
        if settings.keep_pooled:
            shutil.copytree(pooled, out / "pooled", dirs_exist_ok=True)
            shutil.copytree(catalogue, out / "pooled" / "catalogue", dirs_exist_ok=True)

    async def write_matrices(self, catalogue: Path, out: Path) -> None:
        await self.run("matrices", catalogue=catalogue, out=out, **self.common, **self._folders("counted"))

    async def write_results(self, index: Path, catalogue: Path, settings: Settings, out: Path) -> None:
        run, common = self.run, self.common | {"catalogue": catalogue, "index": index} | self._folders("counted")
        abundances = run(
            "abundances", reads=common["counted"] / "pooled", catalogue=catalogue, sample=self.name, out=out
        )
        summary = run("summary", out=out, **self._folders("ledgers", "members"), **common)
        fusions = [run("fusions", out=out, **self._folders("chimeras"), **common)] if settings.discover else []
        await together([abundances, self._write_bam(settings, common, out), summary, *fusions])

    async def _write_bam(self, settings: Settings, common: dict[str, Path], out: Path) -> None:
        if (bam := settings.bam) != Bam.NONE:
            pieces, inputs = min(self.shards, MOST_BAM_PIECES), common | self._folders("alignments", "places")
            inputs["out"] = self.work / "pieces"
            await together(
                self.run("bam-piece", bam=bam, piece=piece, pieces=pieces, **inputs) for piece in range(pieces)
            )
            await self.run(
                "bam", bam=bam, threads=self._threads(settings), out=out, **self._folders("pieces", "counted")
            )


async def model_short_reads(sample: Sample, work: Path, index: Path, catalogue: Path, threads: int, pool: Pool) -> Path:
    """Returns the folder that the EM reads."""
    common = {"catalogue": catalogue, "index": index, "threads": min(threads, MOST_THREADS), "out": work / "lanes"}
    await together(pool.run("lane", number=number, **dict(lane), **common) for number, lane in enumerate(sample.lanes))
    await pool.run(
        "fragments",
        lanes=work / "lanes",
        count=len(sample.lanes),
        catalogue=catalogue,
        sample=sample.name,
        out=work / "fragments",
    )
    return work / "fragments"
