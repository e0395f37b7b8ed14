"""Carry out a rule's step, and leave its log and its receipt or its failure."""

import inspect
import signal
import time
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from pmlcore.errors import PmlError
from pmlcore.pipeline import state
from pmlcore.pipeline.cautions import catching_warnings, cautions_among
from pmlcore.pipeline.workers import EndedError, Workers

Step = Callable[..., None]
_workers = Workers()


def start_workers(count: int, draws: bool) -> None:
    """If a job `draws`, Matplotlib is loaded first, once for them all."""
    if draws:
        import_module("pmlcore.pipeline.reporting")
    _workers.fork(count)


def perform(step: Step, inputs: Any, outputs: Any, params: Any, logs: Any, threads: int) -> None:
    """Give a step those of its rule's files, settings and threads that it has arguments for."""
    files = {name: _paths(found) for name, found in [*inputs.items(), *outputs.items()]}
    given = {"threads": threads, **files, **dict(params.items())}
    arguments = {name: given[name] for name in inspect.signature(step).parameters if name in given}
    receipt, log = files["receipt"], Path(logs[0])
    try:
        reason = _workers.call(attempt, step, arguments, receipt, log, given.get("seal"))
    except EndedError as end:
        if (code := end.args[0]) in (-signal.SIGINT, -signal.SIGTERM):
            raise PmlError("The job was interrupted.") from None
        reason = f"Its process ended with status {code}."
        reason += " The machine may have run out of memory." * (code == -signal.SIGKILL)
    if reason:
        state.leave_failure(receipt, reason)
        raise PmlError(reason)


def attempt(
    step: Step, arguments: dict[str, Any], receipt: Path, log: Path, seal: state.Seal | None
) -> str:
    """Run a step in a worker. Give the reason why it failed, or "" if it did not."""
    subject, started = state.subject(receipt), time.perf_counter()
    with (
        state.working(receipt),
        log.open("w", encoding="utf-8", buffering=1) as lines,
        catching_warnings() as caught,
    ):
        threads = arguments.get("threads", 1)
        print(f"{step.__name__} for {subject}, with {threads} thread(s)", file=lines)
        try:
            step(**arguments)
            if seal:
                seal.apply()
            state.leave_receipt(receipt, [f"{subject}: {text}" for text in cautions_among(caught)])
        except Exception as error:
            reason = str(error)
            if not isinstance(error, PmlError):
                traceback.print_exc(file=lines)
                reason = state.unexpected(error, log)
            print(reason, file=lines)
            return reason
        lines.writelines(f"{warning.category.__name__}: {warning.message}\n" for warning in caught)
        print(f"Done in {time.perf_counter() - started:.1f} s", file=lines)
        return ""


def _paths(files: str | list[str]) -> Any:
    return Path(files) if isinstance(files, str) else [Path(file) for file in files]
