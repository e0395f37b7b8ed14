"""A table in Parquet files, fitted by scans: memory, scans, time, workers, and a worker's death."""

import os
import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

import pmlcore as pml
from benchmarks.measuring import Row, isolated, peak_megabytes
from pmlcore.io.partitions import Partitions

PREDICTORS, THREADS = 20, 2


class Run(NamedTuple):
    seconds: float
    megabytes: float
    scans: int
    beta: np.ndarray
    summary: pd.DataFrame


def write(folder: Path, files: int, rows: int) -> Path:
    """Files of a probit model's rows. Random doubles do not compress, so none is tried."""
    folder.mkdir()
    beta = np.random.default_rng(0).standard_normal(PREDICTORS) / PREDICTORS**0.5
    for number in range(files):
        rng = np.random.default_rng([1, number])
        X = rng.standard_normal((PREDICTORS, rows)).T
        part = pd.DataFrame(X, copy=False).add_prefix("x").assign(y=rng.normal(X @ beta) > 0)
        part.to_parquet(folder / f"{number:04}.parquet", compression=None, use_dictionary=False)
    return folder


def run(data: Any) -> Run:
    with patch.object(Partitions, "scan", autospec=True, side_effect=Partitions.scan) as scan:
        started = time.perf_counter()
        fit = pml.fit("y ~ .", data, family="probit", seed=1, threads=THREADS, progress=False)
        seconds = time.perf_counter() - started
    return Run(seconds, peak_megabytes(), scan.call_count, fit.draws["beta"], fit.summary())


def on_threads(folder: Path) -> Run:
    import dask.dataframe  # noqa: F401  (no part of a rate per row)

    return run(folder)


def reading(folder: Path) -> float:
    """The seconds that it takes only to read each file into a DataFrame."""
    pd.read_parquet(min(folder.iterdir()))
    started = time.perf_counter()
    with ThreadPoolExecutor(THREADS) as pool:
        sum(pool.map(lambda file: len(pd.read_parquet(file, use_threads=False)), folder.iterdir()))
    return time.perf_counter() - started


def in_memory(folder: Path) -> Run:
    return run(pd.read_parquet(folder))


def on_workers(folder: Path, workers: int, warm_up: Path) -> tuple[Run, Run | None]:
    """A fit and, given two workers, another in which one of them is killed halfway."""
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=folder.parent,
        silence_logs=50,
    )
    with cluster, Client(cluster) as client:
        run(warm_up)  # The workers import what they need.
        whole = run(folder)
        if workers == 1:
            return whole, None
        victim = min(client.run(os.getpid).values())
        killer = Timer(0.6 * whole.seconds, os.kill, (victim, signal.SIGKILL))
        killer.start()
        wounded = run(folder)
        killer.cancel()
        assert victim not in client.run(os.getpid).values(), "the fit ended before the kill"
        return whole, wounded


def agree(one: Run, other: Run) -> bool:
    gaps = (one.summary["estimate"] - other.summary["estimate"]).abs()
    return bool((gaps < 4.5 * np.hypot(one.summary["mcse"], other.summary["mcse"])).all())


def measure(quick: bool) -> Iterator[Row]:
    rows, files = (5000, 4) if quick else (125_000, 16)
    few, many = f"{rows * files:,} rows", f"{10 * rows * files:,} rows"
    with TemporaryDirectory() as name:
        small, tiny = write(Path(name, "small"), files, rows), write(Path(name, "tiny"), 4, 1000)
        memory, scanned = isolated(in_memory, small), isolated(on_threads, small)
        yield Row(
            f"{few}, from files",
            scanned.seconds,
            memory.seconds,
            "in memory",
            "s",
            None,
            agree(scanned, memory),
        )

        folder = write(Path(name, "large"), 10 * files, rows)
        large, once = isolated(on_threads, folder), isolated(reading, folder)
        details: dict[str, float | str] = {
            "core-microseconds per row": 1e6 * THREADS * large.seconds / (10 * rows * files)
        }
        yield Row(
            f"{many}, from files",
            large.seconds,
            large.scans * once,
            "reading them once for each scan",
            "s",
            1 / 4,
            details=details,
        )
        yield Row(
            f"{many}: growth", large.seconds, 10 * scanned.seconds, f"ten times {few}", "s", 0.9
        )
        yield Row(f"{many}: peak memory", large.megabytes, scanned.megabytes, few, "MB", 0.5)
        yield Row(f"{many}: scans", large.scans, scanned.scans, few, "scans", 0.5)

        (one, _), (two, wounded) = (isolated(on_workers, small, count, tiny) for count in (1, 2))
        assert wounded is not None
        same = [np.array_equal(each.beta, scanned.beta) for each in (one, two, wounded)]
        yield Row(
            f"{few}, two workers", two.seconds, one.seconds, "one worker", "s", 1.6, all(same[:2])
        )
        yield Row(
            f"{few}, a worker killed",
            wounded.seconds,
            two.seconds,
            "none killed",
            "s",
            None,
            same[2],
        )
