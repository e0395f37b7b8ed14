"""More threads and more rows: time, and the memory of fitting and of predicting."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import pmlcore as pml
from benchmarks.measuring import Row, isolated, milliseconds, peak_megabytes
from benchmarks.point_estimates import TIMES, lifetimes
from benchmarks.racing import PRIOR
from benchmarks.workloads import arrays, table
from pmlcore.parallel import usable_cores

TERMS = 21
# A fit of mid is so short that one late wake-up of a thread can hide its whole gain.
REPEATS = {"mid": 25, "tall": 3}
fit_probit = partial(pml.fit_arrays, family="probit", prior=PRIOR, seed=1, progress=False)


def threads(name: str, quick: bool) -> Row:
    data, repeats = arrays(table(name, quick)), 1 if quick else REPEATS[name]
    fits = [fit_probit(data["X"], data["y"], threads=count) for count in (1, 2) * repeats]
    one, two = np.median(np.reshape([fit.timings["inference"] for fit in fits], (-1, 2)), axis=0)
    same = all(np.array_equal(fit.draws["beta"], fits[0].draws["beta"]) for fit in fits)
    return Row(f"{name}, probit, two threads", two, one, "one thread", "s", 1.7, same)


def simulate(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """No temporary is as large as the design, so none hides a fit's peak."""
    rng = np.random.default_rng(1)
    beta, X = rng.standard_normal(TERMS) / TERMS**0.5, rng.standard_normal((rows, TERMS))
    X[:, 0] = 1
    return X, rng.normal(X @ beta) > 0


def fitting(rows: int) -> tuple[float, float]:
    """Seconds, and the megabytes that the data and the fit add to those of a tiny fit."""
    fit_probit(*simulate(1000))
    before, (X, y) = peak_megabytes(), simulate(rows)
    (elapsed,) = milliseconds(partial(fit_probit, X, y), repeats=1, clock=time.perf_counter)
    return elapsed / 1e3, peak_megabytes() - before


def predicting(rows: int) -> tuple[float, float]:
    """The megabytes that the rows and their prediction add, and those of rows x draws."""
    fit = fit_probit(*simulate(1000))
    before = peak_megabytes()
    fit.predict(simulate(rows)[0])
    return peak_megabytes() - before, 8e-6 * rows * fit.draws["beta"][..., 0].size


def fitting_times(rows: int, tied: bool) -> tuple[float, float]:
    """As `fitting`, for a Cox model and its first survival curve, in CPU seconds."""

    def work(rows: int) -> float:
        data, rng = lifetimes(np.random.default_rng(1), rows), np.random.default_rng(2)
        data["y"] -= 0 if tied else rng.random(rows)
        started = time.process_time()
        pml.fit(TIMES, data, seed=1, threads=1, progress=False).predict(data[:1], time=365)
        return time.process_time() - started

    work(1000)
    before = peak_megabytes()
    return work(rows), peak_megabytes() - before


def cox(quick: bool, tied: bool) -> Iterator[Row]:
    few, many = sizes = (2000, 20_000) if quick else (100_000, 1_000_000)
    found = zip(*(isolated(fitting_times, rows, tied) for rows in sizes), strict=True)
    for (small, large), unit in zip(found, ("s", "MB"), strict=True):
        work = f"Cox, {many:,} rows, {'many' if tied else 'no'} ties"
        yield Row(work, large, 10 * small, f"ten times {few:,}", unit, 0.7)


def measure(quick: bool) -> Iterator[Row]:
    if usable_cores() > 1:
        yield from (threads(name, quick) for name in (["mid"] if quick else ["mid", "tall"]))
    few, many = sizes = (5000, 50_000) if quick else (200_000, 2_000_000)
    seconds, peaks = zip(*(isolated(fitting, rows) for rows in sizes), strict=True)
    yield Row(f"fit, {many:,} rows", seconds[1], 10 * seconds[0], f"ten times {few:,}", "s", 0.8)
    for rows, peak in zip(sizes, peaks, strict=True):
        design = 8e-6 * rows * TERMS
        yield Row(f"fit, {rows:,} rows: peak memory", peak, design, "the design", "MB", 1 / 2.5)
    peak, matrix = isolated(predicting, few // 2)
    yield Row(f"predict, {few // 2:,} rows: peak memory", peak, matrix, "rows x draws", "MB", 10)
    for tied in True, False:
        yield from cox(quick, tied)
