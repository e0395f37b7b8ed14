"""A table that is read one partition at a time, and sums over its partitions, which Dask runs."""

import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pmlcore import progress
from pmlcore.errors import DataError, PmlError
from pmlcore.io.files import table_name
from pmlcore.io.folders import Folder, Piece, is_folder
from pmlcore.parallel import add, serial_blas


@dataclass(frozen=True, eq=False)
class Partitions:
    """A Dask DataFrame, and the options of `read_table` that settle what it leaves open."""

    frame: Any
    options: dict[str, Any] = field(default_factory=dict)
    source: str = ""  # the name of the folder, if it was read from one

    @property
    def header(self) -> list[str]:
        return list(map(str, self.frame.columns))

    def select(self, columns: Collection[str]) -> Any:
        """The frame with only some columns. They keep its order, since another costs a copy."""
        return self.frame[[name for name in self.frame.columns if str(name) in columns]]

    def each(self) -> Iterator[pd.DataFrame]:
        """The partitions in order, read one at a time."""
        return (part.compute().reset_index(drop=True) for part in self.frame.to_delayed())

    def scan(
        self, work: Callable[[pd.DataFrame, int], Any], columns: Collection[str], threads: int
    ) -> Any:
        """Read some columns once, and `add` up `work(partition, its number)`.

        The terms are added in pairs by their numbers, so neither the scheduler, nor the order in
        which tasks end, nor a task that is run again changes the rounding.
        """
        from dask import delayed

        parts = self.select(columns).to_delayed()
        sums = terms = [
            delayed(partial(_run, work, number), name="pmlcore-scan")(part)
            for number, part in enumerate(parts)
        ]
        while len(sums) > 1:
            sums = [delayed(add)(*sums[k : k + 2]) for k in range(0, len(sums), 2)]
        return _compute(sums[0], terms, threads)


def is_partitioned(data: Any) -> bool:
    """Whether `data` is a Dask table or a folder. Dask is not imported to find out."""
    return is_folder(data) or isinstance(data, Partitions) or hasattr(type(data), "map_partitions")


def as_partitions(data: Any, **options: Any) -> Partitions:
    """Open a Dask DataFrame, or a folder of Parquet files. No row is read."""
    if isinstance(data, Partitions):
        return data
    if not isinstance(data, str | os.PathLike):
        if not hasattr(data, "columns"):
            raise DataError("The data must be a Dask DataFrame, not a single column.")
        return Partitions(data, options)
    folder = Folder.open(Path(data).expanduser())
    try:
        import dask
        import dask.dataframe as dd
    except ImportError:
        raise DataError(
            f"{data} is a folder, and reading one needs Dask: pip install 'pmlcore[dask]'."
        ) from None
    with dask.config.set({"dataframe.convert-string": False}):
        read = partial(_read, list(folder.empty.columns))
        frame = dd.from_map(read, folder.pieces, meta=folder.empty, enforce_metadata=False)
    return Partitions(frame, options, table_name(Path(data).expanduser().absolute()))


def _read(header: list[str], piece: Piece, columns: list[str] | None = None) -> pd.DataFrame:
    """Dask passes the `columns` that a scan needs."""
    return piece.read(header if columns is None else columns)


@serial_blas()
def _run(work: Callable[[pd.DataFrame, int], Any], number: int, partition: pd.DataFrame) -> Any:
    try:
        return work(partition.rename(columns=str), number) if len(partition) else None
    except PmlError as error:
        raise type(error)(f"In partition {number}: {error}") from None


def _compute(total: Any, terms: list[Any], threads: int) -> Any:
    """Run on the active client, or else on local threads, and show how many terms are done."""
    from dask.base import get_scheduler
    from dask.callbacks import Callback

    client = getattr(get_scheduler(), "__self__", None)
    if hasattr(client, "gather"):
        from distributed import as_completed

        assert client is not None
        result, *futures = client.compute([total, *terms])
        ending = as_completed(futures, loop=client.loop)
        del futures  # The cluster keeps a term for as long as its future lives.
        for done, future in enumerate(ending, 1):
            if future.status == "error":
                break
            progress.advance(done / len(terms))
        return result.result()

    waiting = {term.key for term in terms}

    def count(key: Any, *_: Any) -> None:
        waiting.discard(key)
        progress.advance(1 - len(waiting) / len(terms))

    with Callback(posttask=count):
        return total.compute(num_workers=threads)
