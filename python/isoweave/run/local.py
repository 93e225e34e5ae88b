"""The commands that run stages on one machine, from checking their input to moving their results into place."""

import asyncio
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from isoweave.design import Design
from isoweave.errors import InputError
from isoweave.reference.manifest import MANIFEST, check_sources
from isoweave.run.assembly import assemble_aligned, list_unaligned
from isoweave.run.disk import require_files
from isoweave.run.options import Bam, Export
from isoweave.run.pipeline import DESIGN, Say, count_samples, find_cells
from isoweave.run.pool import Pool, Progress, open_pool, together
from isoweave.run.settings import Sample, Settings
from isoweave.run.workspace import clear_assembly, clear_combined, clear_multiqc, clear_results, publish, workspace


def _in_pool[Result](
    work: Callable[[Pool], Coroutine[Any, Any, Result]], threads: int, progress: Progress, scratch: Path
) -> Result:
    async def main() -> Result:
        with open_pool(threads, progress, scratch / "finished") as pool:
            return await work(pool)

    return asyncio.run(main())


def run_pipeline(settings: Settings, progress: Progress, say: Say) -> list[Path]:
    """Returns the samples' folders. Nothing appears in `settings.outdir` until every sample is done."""
    inputs = settings.files()
    require_files(*inputs)
    if settings.index:
        check_sources(settings.index, settings.fasta, settings.gtf)
        inputs.append(settings.index / MANIFEST)
    with workspace(settings.outdir, repr(settings.record()), inputs) as scratch:
        names = _in_pool(lambda pool: count_samples(settings, scratch, pool, say), settings.cores, progress, scratch)
        for name in {*names, *(sample.name for sample in settings.samples)}:
            if name not in names or (scratch / "results" / name / "summary.json").exists():  # not moved in already
                clear_results(settings.outdir / name)
        if not (moving := scratch / "finished" / "moving").exists():  # or those are this run's, moved in already
            clear_combined(settings.outdir / "combined")
            clear_assembly(settings.outdir / "assembly")
            clear_multiqc(settings.outdir / "multiqc")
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
            _in_pool(lambda pool: count_samples(settings, scratch, pool, say), threads, progress, scratch)
        else:
            (design := scratch / DESIGN).write_text(Design.plan(samples, ()).model_dump_json())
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
            runs = await find_cells([sample], scratch, pool, say, None, 1)
            await together(run.export(form, scratch / "results" / (run.index_tag or "")) for run in runs)
            return [run.index_tag or "" for run in runs]

        names = _in_pool(work, threads, progress, scratch)
        publish(scratch / "results", outdir)
    return [outdir / name for name in names]
