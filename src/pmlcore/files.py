"""Write outputs whole or not at all."""

import fcntl
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from pmlcore.errors import DataError

PathLike = str | os.PathLike[str]

_SCRATCH = re.compile(r"\.partial-[0-9a-f]+(\..*)?")
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")
# The scratch files that are being written, each with the path that the user gave for it.
_destinations: dict[Path, PathLike] = {}


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block succeeds.

    A pipe or a device stays what it is, and is sent the finished bytes.
    """
    target = Path(path).expanduser().absolute()
    name = _destinations.get(target, path)
    try:
        with _scratch_for(target) as scratch:
            _destinations[scratch] = name
            try:
                yield scratch
            finally:
                if scratch != target:
                    del _destinations[scratch]
    except OSError as error:
        raise DataError(f"Cannot write {name}: {error.strerror or error}.") from error


def clear_abandoned(folder: Path, recursive: bool = False) -> None:
    """Remove the scratch files of killed processes. One that is being written is locked."""
    for scratch in folder.glob("**/.partial-*" if recursive else ".partial-*"):
        if _SCRATCH.fullmatch(scratch.name) and scratch.is_file():
            with suppress(OSError), scratch.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                scratch.unlink()


def _scratch_for(target: Path) -> AbstractContextManager[Path]:
    if target in _destinations:
        return nullcontext(target)
    is_special = target.exists() and not (target.is_file() or target.is_dir())
    if is_special or _DESCRIPTOR.fullmatch(str(target)):
        return _sending(target)
    return _renaming(target.resolve())


@contextmanager
def _sending(target: Path) -> Iterator[Path]:
    with _held(Path(tempfile.gettempdir()), target.suffix, 0o600) as scratch:
        yield scratch
        with scratch.open("rb") as whole, target.open("ab") as stream:
            shutil.copyfileobj(whole, stream)


@contextmanager
def _renaming(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    with _held(target.parent, target.suffix, 0o666) as scratch:
        yield scratch
        if target.exists():
            scratch.chmod(target.stat().st_mode)  # A private file stays private.
        scratch.replace(target)


@contextmanager
def _held(folder: Path, suffix: str, mode: int) -> Iterator[Path]:
    """A new scratch file, locked until the block ends. A killed process loses its locks."""
    clear_abandoned(folder)
    while True:
        scratch = folder / f".partial-{secrets.token_hex(6)}{suffix}"
        descriptor = os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            with suppress(OSError):  # Where nothing can be locked, nothing is cleared.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if scratch.exists():  # Another writer may have cleared it before it was locked.
                yield scratch
                return
        finally:
            scratch.unlink(missing_ok=True)
            os.close(descriptor)
