"""Carry out jobs for Snakemake, and leave each one's log and its receipt or its failure."""

import sys
import time
import traceback
import warnings
from pathlib import Path
from typing import Any

from pmlcore.errors import FitWarning, NewGroupWarning, PmlError
from pmlcore.pipeline import state
from pmlcore.pipeline.batches import Batch, Task
from pmlcore.pipeline.steps import STEPS


def perform(snakemake: Any) -> None:
    """Run the step of the job that Snakemake hands to a script."""
    outputs = {key: Path(path) for key, path in snakemake.output.items() if key != "receipt"}
    task = Task(snakemake.params.job, outputs, Path(snakemake.log[0]))
    with state.working(task.job.results):
        if not _attempt(task, snakemake.threads):
            sys.exit(1)


def perform_batch(batch: Batch, receipt: Path, log: Path) -> None:
    """Run what is left of a batch. A failure stops only its own model, and its report."""
    failed: list[Path] = []
    with (
        state.working(batch.tasks[0].job.results),
        log.open("w", encoding="utf-8", buffering=1) as lines,
    ):
        for task in batch.tasks:
            name = task.job.name
            if task.done or any(name.is_relative_to(x) or x.is_relative_to(name) for x in failed):
                continue
            print(f"{task.job.step} for {name}", file=lines)
            task.job.receipt.unlink(missing_ok=True)
            for path in [task.log, *task.outputs.values()]:
                path.parent.mkdir(parents=True, exist_ok=True)
            if not _attempt(task, threads=1):
                failed.append(name)
        if failed:
            sys.exit(1)
        state.write_note(receipt, {"digest": batch.digest})


def _attempt(task: Task, threads: int) -> bool:
    job, started = task.job, time.perf_counter()
    with (
        task.log.open("w", encoding="utf-8", buffering=1) as lines,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", FitWarning)
        warnings.simplefilter("always", NewGroupWarning)
        print(f"{job.step} for {job.name}, with {threads} thread(s)", file=lines)
        try:
            STEPS[job.step](job, threads, **task.outputs)
        except Exception as error:
            reason = str(error)
            if not isinstance(error, PmlError):
                traceback.print_exc(file=lines)
                reason = state.unexpected(error, task.log)
            print(reason, file=lines)
            state.leave_failure(job.receipt, str(job.name), reason)
            return False
        lines.writelines(f"{warning.category.__name__}: {warning.message}\n" for warning in caught)
        print(f"Done in {time.perf_counter() - started:.1f} s", file=lines)
        told = (w.message for w in caught if issubclass(w.category, FitWarning | NewGroupWarning))
        doubts = list(dict.fromkeys(f"{job.name}: {message}" for message in told))
        note = {"digest": job.digest, "warnings": doubts, "product": job.fingerprint()}
        state.write_note(job.receipt, note)
        return True
