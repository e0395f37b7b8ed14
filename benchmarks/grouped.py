"""Logit with crossed intercepts: against NUTS, and alone with very many levels."""

import warnings
from collections.abc import Iterator

import numpy as np

import pmlcore as pml
from benchmarks.measuring import Row, isolated, milliseconds, peak_megabytes
from benchmarks.peers import Length
from benchmarks.racing import PRIOR, Case, race
from benchmarks.workloads import RECIPES, crossed, predictors, table
from pmlcore.inference.multilevel import WARM_UP, blocked_approximation
from pmlcore.inference.sweeps import Sweeps

FORMULA = "y ~ x1 + x2 + x3 + x4 + x5 + (1 | g1) + (1 | g2)"
OPTIONS = {"family": "logit", "prior": PRIOR, "group_prior": pml.priors.HalfNormal(1)}
PEERS = ("NumPyro diagonal", "nutpie diagonal", "nutpie low-rank")
DRAWS = 20


def cost(rows: int) -> tuple[float, float]:
    """Milliseconds for a sweep of one chain, and the whole process's peak megabytes."""
    rng = np.random.default_rng(1)
    X, eta = predictors(RECIPES["grouped"]._replace(rows=rows), rng, quick=False)
    data = crossed(X, eta, (rows // 10, max(rows // 1000, 5)), rng)
    with warnings.catch_warnings(action="ignore", category=pml.FitWarning):
        fit = pml.fit(FORMULA, data, draws=DRAWS, chains=1, seed=1, **OPTIONS)
    memory, specification = peak_megabytes(), fit.specification
    gaussian = blocked_approximation(specification.model(fit.design), rng)
    sampler = Sweeps(gaussian, [rng]).warm_up(WARM_UP)
    return milliseconds(lambda: sampler.draw(DRAWS, 1))[0] / DRAWS, memory


def measure(quick: bool) -> Iterator[Row]:
    data = table("grouped", quick)
    yield race(
        Case("grouped", "grouped", data, OPTIONS, PEERS, Length(200, 250), 15, FORMULA), quick
    )

    rows = 5000 if quick else 500_000
    (tenth, small), (sweep, memory) = isolated(cost, rows // 10), isolated(cost, rows)
    work = f"{rows:,} rows, {rows // 10:,} x {rows // 1000} levels"
    yield Row(f"{work}: a sweep", sweep, 10 * tenth, "ten times a tenth of each", "ms")
    yield Row(f"{work}: peak memory, {DRAWS} draws", memory, small, "a tenth of each", "MB", 0.1)
