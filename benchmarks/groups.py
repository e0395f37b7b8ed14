"""The groups of benchmarks. Each is a module whose `measure(quick)` yields rows."""

import json
import os
import platform
from dataclasses import asdict
from importlib import import_module, metadata
from pathlib import Path

from benchmarks import peers
from benchmarks.page import line
from pmlcore._native import INSTRUCTION_SET
from pmlcore.files import replacing

GROUPS = (
    *("variates", "sweeps", "risk", "mixtures", "mle", "model_choice", "reading", "start_up"),
    *("point_estimates", "mixed_models", "operations", "averages", "weights", "imputation"),
    *("samplers", "scaling", "families", "grouped", "horseshoe", "partitioned", "first_model"),
)
# The others are pinned to one core, and so are their peers.
THREADED = ("scaling", "reading", "partitioned")
OURS = ("pmlcore", "numpy", "scipy", "pandas", "arviz_stats")
THEIRS = (
    *("numpyro", "jax", "nutpie", "pymc"),
    *("statsmodels", "glum", "scikit_learn", "pyfixest", "gpboost"),
)


def describe_machine() -> str:
    processor, listing = platform.machine(), Path("/proc/cpuinfo")
    if listing.exists() and "model name" in (text := listing.read_text()):
        processor = text.partition("model name")[2].splitlines()[0].strip("\t :")
    path = [str(folder) for folder in peers.PYTHON.parents[1].glob("lib/*/site-packages")]
    found = [
        *map(metadata.distribution, OURS),
        *(each for name in THEIRS for each in metadata.distributions(name=name, path=path)),
    ]
    versions = {each.name: each.version for each in found} | peers.r_versions()
    if peers.r_versions():
        versions["R's BLAS"] = peers.r_blas()
    return (
        f"{processor}, {os.cpu_count()} cores, {INSTRUCTION_SET} kernels, {platform.system()}, "
        f"Python {platform.python_version()}; {', '.join(map(' '.join, versions.items()))}."
    )


def run_group(name: str, quick: bool, path: Path) -> None:
    """Print and save each row as it comes, so that a failure loses none. A quick run saves none."""
    if name not in THREADED and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    saved = {"machine": describe_machine(), "rows": []}
    for row in import_module(f"benchmarks.{name}").measure(quick):
        print(" ", line(row), flush=True)
        saved["rows"].append(asdict(row))
        if not quick:
            with replacing(path) as draft:
                draft.write_text(json.dumps(saved, indent=1))
