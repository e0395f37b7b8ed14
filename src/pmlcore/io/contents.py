"""The bytes of a table, from a path or an open file, with any compression undone."""

import io
import lzma
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any, BinaryIO, Self
from weakref import WeakKeyDictionary

import pyarrow as pa

from pmlcore.errors import DataError, PmlError, listing, suggestion

STANDARD_INPUT = "-"
UNNAMED = "The open file"

_ARROW_CODECS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY&SY",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}
# A fit looks at its table several times, and an open file gives its bytes only once.
_drained: WeakKeyDictionary[Any, bytes | str] = WeakKeyDictionary()


@contextmanager
def reading(title: object, what: str) -> Iterator[None]:
    """Report a library's failure on a damaged file, whose exceptions have no common class."""
    try:
        yield
    except (PmlError, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".") or type(error).__name__
        raise DataError(f"Cannot read {title} as {what}: {cause}.") from error


@dataclass(frozen=True)
class Content:
    """Bytes on a disk or in memory. `name` is the file's own, without a suffix of compression."""

    title: str
    name: PurePath
    store: Path | bytes = field(repr=False)
    compression: str | None = None
    decoded: bool = False  # Whether an open file gave text, which is held as UTF-8.

    def stream(self) -> pa.NativeFile:
        """The bytes from first to last."""
        source = self.store if isinstance(self.store, Path) else pa.py_buffer(self.store)
        return pa.input_stream(source, self.compression)

    def native(self) -> pa.NativeFile:
        """The bytes in any order, for which compressed ones must be held in memory."""
        if not self.compression:
            return self.stream()
        with self.stream() as stream:
            return pa.BufferReader(stream.read_buffer())

    def seekable(self) -> BinaryIO:
        """The content as a seekable Python file."""
        return io.BufferedReader(self.native())

    def start(self) -> bytes:
        """Enough bytes to tell the format by."""
        with self.stream() as stream:
            return stream.read(512)

    def unpacked(self) -> Self:
        """What a compressed file holds, and any other file as it is."""
        start, name = self.start(), PurePath(self.name.stem)
        for codec, magic in _ARROW_CODECS.items():
            if re.match(magic, start):
                return replace(self, name=name, compression=codec)
        if start.startswith(b"\xfd7zXZ"):
            with self.seekable() as file, lzma.open(file) as inner:
                return replace(self, name=name, store=inner.read())
        if start.startswith(b"PK\3\4"):
            with self.seekable() as file, zipfile.ZipFile(file) as archive:
                if _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
                    member = _only_member(archive, self.title)
                    return replace(self, name=PurePath(member), store=archive.read(member))
        return self


def is_file(data: Any) -> bool:
    """Whether `data` is a path or an open file, and so not a table in memory."""
    return isinstance(data, str | os.PathLike) or callable(getattr(data, "read", None))


def content_of(data: Any) -> Content:
    """The content of a path, of an open file, or for "-" of standard input."""
    if not isinstance(data, str | os.PathLike):
        name = getattr(data, "name", None)
        return _drain(data, name if isinstance(name, str) else UNNAMED)
    if os.fspath(data) == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise DataError("`-` stands for standard input, and no table is piped into that.")
        return _drain(getattr(sys.stdin, "buffer", sys.stdin), "Standard input")
    path = Path(data).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 (Path's own raises on a name that is too long)
        raise DataError(_absent(path))
    return Content(str(path), path, path)


def _drain(file: Any, title: str) -> Content:
    with reading(title, "a table"):
        held = _drained[file] = file.read() or _drained.get(file, b"")
        if isinstance(held, str):
            return Content(title, PurePath(title), held.encode(), decoded=True)
    return Content(title, PurePath(title), held)


def _only_member(archive: zipfile.ZipFile, title: str) -> str:
    """Pass over folders, and the hidden files that macOS adds."""
    members = [name for name in archive.namelist() if not re.search(r"(^|/)\.[^/]*$|/$", name)]
    if len(members) != 1:
        raise DataError(
            f"{title} is a zip archive of {len(members)} files ({listing(members)}). "
            "Unpack it, and give the one that holds the table."
        )
    return members[0]


def _absent(path: Path) -> str:
    if os.path.exists(path):  # noqa: PTH110
        return f"{path} is not a file. Give the path of a table, or `-` for standard input."
    siblings = [file.name for file in path.parent.glob("*.*")]
    hint = suggestion(path.name, siblings)
    return f"There is no file {path}." + (f" {hint}" if hint.startswith("Did") else "")
