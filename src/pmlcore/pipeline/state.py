"""What runs keep in the hidden folder of the results: locks, logs, receipts and failures.

A note is any small JSON file there.

Snakemake removes the outputs of a job that it starts, or that fails. So results are marked
`update()`, which keeps them, and each job also writes a receipt, which is removed in their place.
"""

import fcntl
import hashlib
import json
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from pmlcore.errors import DataError
from pmlcore.files import replacing

HIDDEN = ".pmlcore"


class Seal(NamedTuple):
    """A setting that changes when a `file` that later steps read is damaged or replaced.

    Snakemake would take such a file for a result. The `note` has the checksum that it had when it
    was written, and the number of `repairs` until then.
    """

    file: Path
    note: Path
    repairs: int

    @classmethod
    def of(cls, file: Path, note: Path) -> Self:
        kept = read_note(note)
        is_broken = bool(kept) and kept["checksum"] != fingerprint(file)
        return cls(file, note, kept.get("repairs", 0) + is_broken)

    def apply(self) -> None:
        """Note the checksum of the file that a job has just written."""
        write_note(self.note, {"checksum": fingerprint(self.file), "repairs": self.repairs})


def hidden_folder(note: Path) -> Path:
    """The hidden folder that holds a note, at any depth."""
    return next(folder for folder in note.parents if folder.name == HIDDEN)


def subject(note: Path) -> str:
    """The analysis or the model that a note is on."""
    return note.parent.relative_to(hidden_folder(note)).as_posix()


def read_note(path: Path) -> Any:
    """The JSON in a file, or an empty mapping if there is none to read."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}


def write_note(path: Path, content: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content))


def fingerprint(path: Path) -> str | None:
    """The SHA-256 of a file, or None if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def checksum(parts: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:32]


@cache
def claim(results: Path) -> IO[str]:
    """Wait until no other run uses a folder, then hold it until this process ends.

    Snakemake's own lock is a file, which outlives `kill -9`. The kernel releases this one.
    """
    try:
        (results / HIDDEN).mkdir(parents=True, exist_ok=True)
        run = (results / HIDDEN / "run.lock").open("a+")
        _wait_for(run, results)
        # The jobs of a run that was killed may still be writing.
        with (results / HIDDEN / "jobs.lock").open("a+") as jobs:
            _wait_for(jobs, results)
    except OSError as error:
        raise DataError(f"Cannot write results to {results}: {error.strerror}.") from None
    for failure in (results / HIDDEN).rglob("*.failed"):
        if failure.is_file():
            failure.unlink()
    return run


@contextmanager
def working(receipt: Path) -> Iterator[None]:
    """Keep any new run waiting while a job writes."""
    with (hidden_folder(receipt) / "jobs.lock").open("a+") as jobs:
        fcntl.flock(jobs, fcntl.LOCK_SH)
        yield


def leave_receipt(receipt: Path, warnings: Iterable[str] = ()) -> None:
    """Mark a job as done. The time changes its bytes, by which Snakemake knows a small file."""
    write_note(receipt, {"time": time.time_ns(), "warnings": list(warnings)})


def leave_stamps(paths: Iterable[str], versions: dict[str, str]) -> None:
    """Note the software's versions, in files that every job depends on."""
    for path in paths:
        write_note(Path(path), {"time": time.time_ns(), "versions": versions})


def leave_failure(receipt: Path, reason: str) -> None:
    """Note why a job has no receipt, for `failures`."""
    write_note(receipt.with_suffix(".failed"), {"subject": subject(receipt), "reason": reason})


def unexpected(error: Exception, log: Path) -> str:
    """The reason to give for a fault that is not the user's, whose traceback is in `log`."""
    return f"Unexpected {error!r:.200}. See {log.absolute()}."


def failures(results: Path) -> list[str]:
    """Which jobs of the latest run failed and why, with each reason given once."""
    subjects: dict[str, list[str]] = {}
    for path in sorted((results / HIDDEN).rglob("*.failed")):
        if note := read_note(path):
            subjects.setdefault(note["reason"], []).append(note["subject"])
    return [f"{' and '.join(who)} failed: {why}" for why, who in subjects.items()]


def _wait_for(lock: IO[str], results: Path) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print(f"Waiting for another run in {results} to end.", file=sys.stderr, flush=True)
        fcntl.flock(lock, fcntl.LOCK_EX)
