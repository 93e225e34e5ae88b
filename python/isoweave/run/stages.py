"""Every stage by name. Each is a function from files to files, imported only by the process that runs it."""

import os
import pkgutil
from collections.abc import Callable
from typing import Any

STAGES = {
    "schemas": "run.schemas:write_schemas",
    "check": "run.plan:check",
    "plan": "run.plan:plan",
    "index": "align.stages:build_index",
    "check-index": "reference.manifest:check_sources",
    "check-weights": "quantify.hybrid:check_model",
    "inspect": "demux.library:inspect",
    "check-libraries": "demux.library:check_libraries",
    "split": "demux.stages:split",
    "segment": "demux.stages:segment",
    "call-cells": "demux.stages:call_cells",
    "route": "align.routing:route",
    "collapse": "molecules.stages:collapse",
    "known-fusions": "catalogue.known:resolve_pairs",
    "discover": "catalogue.discovery:discover",
    "outline": "assembly.outline:write_outline",
    "digest": "assembly.lanes:digest_lane",
    "chains": "assembly.lanes:tally_long_chains",
    "assemble": "assembly.stages:assemble",
    "presence": "assembly.presence:judge_presence",
    "assembly": "results.assembly:write_assembly",
    "catalogue": "catalogue.stages:build_catalogue",
    "match": "quantify.options:match",
    "lane": "short.stages:map_lane",
    "fragments": "short.stages:model_fragments",
    "quantify": "quantify.stages:quantify",
    "abundances": "results.abundances:write_abundances",
    "matrices": "results.matrices:write_matrices",
    "bam-piece": "results.alignments:write_bam_piece",
    "bam": "results.alignments:join_bam",
    "summary": "results.summary:write_summary",
    "export": "results.cdnas:export",
    "export-join": "results.cdnas:join_export",
    "fusions": "results.fusions:write_fusions",
    "combine": "results.combined:combine",
    "cluster": "results.cells:cluster_samples",
    "tally": "splicing.tallies:tally_splicing",
    "splicing": "results.splicing:write_splicing",
    "conditions": "results.splicing:combine_splicing",
    "transcripts": "results.catalogue:write_catalogue",
    "report": "report.page:write_report",
}
_THREAD_POOLS = "POLARS_MAX", "NUMBA_NUM", "OMP_NUM", "OPENBLAS_NUM", "MKL_NUM"


def use_one_thread() -> None:
    """Call before numeric libraries are imported. Work is spread over processes, and sums keep one order."""
    os.environ.update({f"{pool}_THREADS": "1" for pool in _THREAD_POOLS})


def load_stage(name: str) -> Callable[..., Any]:
    return pkgutil.resolve_name(f"isoweave.{STAGES[name]}")


def prepare_stage(name: str) -> None:
    """Do ahead of time what the first call in a process would have to."""
    load_stage(name)
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()


def run_stage(name: str, arguments: dict[str, Any]) -> Any:
    return load_stage(name)(**arguments)
