"""A sparse linear model with ten times as many columns as rows, against NumPyro."""

from collections.abc import Iterator

import numpy as np

from benchmarks.measuring import Row
from benchmarks.peers import Length
from benchmarks.racing import SIGMA_PRIOR, Case, race
from benchmarks.workloads import frame, standardize
from pmlcore.priors import Horseshoe

EFFECTS = [2, -2, 1.5, -1.5, 1]


def measure(quick: bool) -> Iterator[Row]:
    rng = np.random.default_rng(1)
    rows, columns = (50, 60) if quick else (200, 2000)
    X = standardize(rng.standard_normal((rows, columns)))
    data = frame(X, rng.normal(X[:, : len(EFFECTS)] @ EFFECTS))
    # The peer's density has no slab.
    options = {"prior": Horseshoe(slab=False), "scale_prior": SIGMA_PRIOR, "draws": 1000}
    work, peers = f"horseshoe, {rows} x {columns:,}", ["NumPyro diagonal"]
    yield race(Case(work, "horseshoe", data, options, peers, Length(150, 250), 10, runs=1), quick)
