"""Time and peak memory of `read_table` against `pandas.read_csv`, on clean files of a million rows.

Each reading has a process to itself. Time is CPU time over all threads, and memory is how far the
resident set rose during the call. pandas is left at its defaults, so it does not parse the dates.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import Row, isolated, peak_megabytes
from pmlcore.io.reading import read_table


def numeric_table(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Ten columns of floats and a 0/1 response."""
    table = pd.DataFrame(rng.standard_normal((rows, 10)).round(6)).add_prefix("x")
    return table.assign(y=rng.integers(2, size=rows))


def mixed_table(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Whole numbers, floats with gaps, a date, two factors and a yes/no."""
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "age": rng.integers(18, 90, rows),
            "income": np.where(
                rng.random(rows) < 0.05, np.nan, rng.lognormal(10, 1, rows).round(2)
            ),
            "score": rng.standard_normal(rows).round(4),
            "opened": np.datetime64("2015-01-01") + rng.integers(3650, size=rows),
            "region": rng.choice(["north", "south", "east", "west"], rows),
            "branch": rng.choice([f"Branch {number}" for number in range(500)], rows),
            "default": rng.choice(["no", "yes"], rows),
        }
    )


def read_once(reader: Callable[[Path], pd.DataFrame], path: Path) -> tuple[float, float]:
    memory, start = peak_megabytes(), time.process_time()
    reader(path)
    return time.process_time() - start, peak_megabytes() - memory


def measure(quick: bool) -> Iterator[Row]:
    rows, repeats = (50_000, 1) if quick else (1_000_000, 2)
    with tempfile.TemporaryDirectory() as folder:
        for name, make in {"numeric": numeric_table, "mixed": mixed_table}.items():
            path = Path(folder, f"{name}.csv")
            make(np.random.default_rng(1), rows).to_csv(path, index=False)
            ours, peer = (
                np.min([isolated(read_once, reader, path) for _ in range(repeats)], axis=0)
                for reader in (read_table, pd.read_csv)
            )
            for place, (what, unit) in enumerate([("time", "s"), ("peak memory", "MB")]):
                work = f"read a {name} CSV of {rows:,} rows: {what}"
                yield Row(work, ours[place], peer[place], "pandas.read_csv", unit, 1 / 2)
