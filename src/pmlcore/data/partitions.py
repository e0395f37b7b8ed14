"""A table that is read one partition at a time, and sums over its partitions, which Dask runs."""

import os
from collections.abc import Callable, Collection
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pmlcore import progress
from pmlcore.data.tables.sources import reading
from pmlcore.errors import DataError, PmlError
from pmlcore.parallel import add

# Files larger than this are read a few row groups at a time.
PARTITION_SIZE = "64MiB"


@dataclass(frozen=True, eq=False)
class Partitions:
    """A Dask DataFrame, and the options of `read_table` that settle what it leaves open."""

    frame: Any
    options: dict[str, Any] = field(default_factory=dict)
    folder: Path | None = None  # where its Parquet files are, if it was opened here

    @property
    def header(self) -> list[str]:
        return list(map(str, self.frame.columns))

    def select(self, columns: Collection[str]) -> Any:
        """The frame with only some columns. They keep its order, since another costs a copy."""
        return self.frame[[name for name in self.frame.columns if str(name) in columns]]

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
        with reading(self.folder, "Parquet files") if self.folder else nullcontext():
            return _compute(sums[0], terms, threads)


def is_partitioned(data: Any) -> bool:
    """Whether `data` is a Dask table or a folder. Dask is not imported to find out."""
    if isinstance(data, str | os.PathLike):
        return os.path.isdir(Path(data).expanduser())  # noqa: PTH112 (Path's own can raise)
    return isinstance(data, Partitions) or hasattr(type(data), "map_partitions")


def as_partitions(data: Any, **options: Any) -> Partitions:
    """Open a Dask DataFrame, or a folder of Parquet files. No row is read."""
    if isinstance(data, Partitions):
        return data
    if not isinstance(data, str | os.PathLike):
        if not hasattr(data, "columns"):
            raise DataError("The data must be a Dask DataFrame, not a single column.")
        return Partitions(data, options)
    folder = Path(data).expanduser()
    if not (files := parquet_files(folder)):
        raise DataError(f"{folder} is a folder with no Parquet files. Give the path of a table.")
    try:
        import dask.dataframe as dd
    except ImportError:
        raise DataError(
            f"{folder} is a folder, and reading one needs Dask: pip install 'pmlcore[dask]'."
        ) from None
    with reading(folder, "Parquet files"):
        frame = dd.read_parquet(
            list(map(str, files)), split_row_groups="adaptive", blocksize=PARTITION_SIZE
        )
    return Partitions(frame, options, folder)


def parquet_files(folder: Path) -> list[Path]:
    """Those in a folder and below it, apart from the hidden and unfinished ones of a writer."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in (".parquet", ".parq", ".pq") and path.is_file()
        if not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    )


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
