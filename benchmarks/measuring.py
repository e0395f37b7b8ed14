"""The clocks that all groups use, and the row that they all return."""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

ROOT = Path(__file__).parents[1]
RATE = "ESS/s"  # The one unit in which more is better.
LOSS = "nats"  # that of a log loss


@dataclass(frozen=True)
class Row:
    """One comparison. `ratio` is how many times better ours is, and `target` the least it may be.

    `details` are further columns of the page's table.
    """

    work: str
    ours: float
    peer: float
    peer_name: str
    unit: str
    target: float | None = None
    agrees: bool = True
    details: dict[str, float | str] = field(default_factory=dict)

    @property
    def ratio(self) -> float:
        return self.ours / self.peer if self.unit == RATE else self.peer / self.ours

    @property
    def missed(self) -> bool:
        """Work that failed, whose figure is NaN, has missed its target."""
        return self.target is not None and not self.ratio >= self.target

    @property
    def goal(self) -> float:
        """Our figure, if it just met the target."""
        return self.peer * self.target if self.unit == RATE else self.peer / self.target


def digits(value: float, count: int = 3) -> str:
    """So many significant digits, with no exponent."""
    if np.isnan(value):
        return "not reached"
    rounded = float(f"{value:.{count}g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def milliseconds(
    *works: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """The least time of each piece of work. They take turns, to meet the same noise."""
    times = np.empty((repeats, len(works)))
    for repeat, turn in np.ndindex(times.shape):
        started = clock()
        works[turn]()
        times[repeat, turn] = clock() - started
    return (1e3 * times.min(axis=0)).tolist()


def least_seconds(work: Callable[[], T], runs: int, patience: float = np.inf) -> tuple[float, T]:
    """The least CPU time of the runs, and a result. None begins after `patience` seconds."""
    times: list[float] = []
    while len(times) < runs and sum(times) < patience:
        started = time.process_time()
        result = work()
        times.append(time.process_time() - started)
    return min(times), result


def peak_megabytes() -> float:
    """The largest that this process's resident set has been."""
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, ru_maxrss starts from the parent's peak.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def isolated(work: Callable[..., T], *arguments: Any) -> T:
    """Call `work` in a fresh process, whose peak memory and whose crashes are its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()
