"""Long tables, a wide factor, groups, smooths, zeros and lifetimes, against the usual packages.

A table is a function of a generator and a number of rows, and has a line in `RACES`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.estimating import Case, race
from benchmarks.measuring import Row
from benchmarks.workloads import (
    QUICK_ROWS,
    Recipe,
    binary,
    frame,
    labels,
    predictors,
    uneven_groups,
    varying,
)


def long(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    X, eta = predictors(Recipe(rows, 20, -0.5, strength=1.6), rng)
    return frame(X, binary(eta, rng))


def claims(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    X, eta = predictors(Recipe(rows, 10, -1, strength=0.4), rng)
    g, effects = uneven_groups(rows, rows // 200, rng, evenness=5, sd=0.4)
    return frame(X, rng.poisson(np.exp(eta + effects))).assign(g=g)


def visits(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    X, eta = predictors(Recipe(rows, 5, -0.5), rng)
    g, effects = uneven_groups(rows, rows // 4, rng, evenness=20, sd=1.2)
    return frame(X, binary(eta + effects, rng)).assign(g=g)


def ratings(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    X, eta = predictors(Recipe(rows, 5, 0), rng)
    g, raters = uneven_groups(rows, rows // 25, rng, evenness=3, sd=0.35)
    h, items = uneven_groups(rows, rows // 75, rng, evenness=1, sd=0.5)
    return frame(X, rng.normal(eta + raters + items, 1.2)).assign(g=g, h=h)


def trials(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    X, eta = predictors(Recipe(rows, 2, 0, strength=0.7), rng)
    subject, item = np.indices((rows // 40, 40)).reshape(2, -1)
    eta += varying(X, subject, [0.9, 0.4, 0.1], rng) + varying(X[:, :1], item, [0.6, 0.25], rng)
    return frame(X, binary(eta, rng)).assign(g=labels(subject), h=labels(item))


def bends(X: np.ndarray) -> np.ndarray:
    """A wave, a parabola and a narrow bump. The fourth column has no effect."""
    wave, parabola, bump, _ = X.T
    return np.sin(2 * np.pi * wave) + 2 * parabola**2 + 1.5 * np.exp(-60 * (bump - 0.3) ** 2) - 1


def curves(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    X = rng.uniform(size=(rows, 4))
    return frame(X, rng.normal(bends(X)))


def long_curves(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    X = rng.uniform(size=(rows, 4))
    return frame(X, binary(bends(X), rng))


def zeros(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    X, eta = predictors(Recipe(rows, 10, 1, strength=0.5), rng)
    counts = rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, rows))
    return frame(X, counts * (1 - binary(X[:, 0] - 0.5 * X[:, 1] - 1, rng)))


def lifetimes(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """In whole days, so with many ties. About 40% are censored."""
    X, eta = predictors(Recipe(rows, 20, 0, strength=0.5), rng)
    deaths, exits = 1000 * rng.weibull(1.4, rows) / np.exp(eta), rng.uniform(0, 2500, rows)
    return frame(X, np.ceil(np.fmin(deaths, exits))).assign(event=1 * (deaths < exits))


class Race(NamedTuple):
    simulate: Callable[[np.random.Generator, int], pd.DataFrame]
    rows: int
    formula: str
    family: str
    peers: tuple[str, ...]
    limit: float  # pmlcore may take so many times as long as the first peer
    method: str = "auto"


def linear(count: int) -> str:
    return "y ~ " + " + ".join(f"x{number}" for number in range(1, count + 1))


SLOPES = "y ~ x1 + x2 + (1 + x1 + x2 | g) + (1 + x1 | h)"
SMOOTHS = "y ~ s(x1) + s(x2) + s(x3) + s(x4)"
INFLATED = f"{linear(10)}; zero ~ x1 + x2"
TIMES = linear(20).replace("y", "Surv(y, event)")
RACES = (
    Race(long, 2_000_000, linear(20), "logit", ("glum", "scikit-learn"), 1),
    Race(claims, 200_000, f"{linear(10)} + g", "poisson", ("glum", "pyfixest"), 10),
    Race(visits, 20_000, f"{linear(5)} + (1 | g)", "logit", ("lme4", "glmmTMB", "GPBoost"), 0.5),
    Race(ratings, 75_000, f"{linear(5)} + (1 | g) + (1 | h)", "gaussian", ("lme4", "GPBoost"), 0.5),
    Race(trials, 2400, SLOPES, "logit", ("lme4", "glmmTMB"), 2),
    Race(curves, 5000, SMOOTHS, "gaussian", ("mgcv bam", "mgcv gam"), 5),
    Race(long_curves, 200_000, SMOOTHS, "logit", ("mgcv bam",), 1),
    Race(zeros, 20_000, INFLATED, "zero_inflated_negative_binomial", ("pscl", "glmmTMB"), 1),
    Race(lifetimes, 50_000, TIMES, "cox", ("coxph",), 2),
    Race(lifetimes, 50_000, TIMES, "cox", ("coxph",), 0.5, "mle"),
    Race(lifetimes, 50_000, TIMES, "weibull", ("survreg",), 2),
)


def cases(quick: bool, seed: int = 0) -> Iterator[Case]:
    for simulate, rows, formula, family, peers, limit, method in RACES:
        name = simulate.__name__
        data = simulate(
            np.random.default_rng([seed, *name.encode()]), QUICK_ROWS if quick else rows
        )
        work = name.replace("_", " ") + f", {family}" * (simulate is lifetimes)
        work += f", {method}" * (method != "auto")
        yield Case(work, formula, family, data, peers, limit, method=method)


def measure(quick: bool) -> Iterator[Row]:
    for case in cases(quick):
        yield from race(case, quick)
