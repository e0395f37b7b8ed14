"""A clustered, stratified and weighted sample, with a response of each kind."""

import numpy as np
import pandas as pd

import pmlcore as pml

DESIGN = {"weights": "w", "cluster": "c", "strata": "h"}


def sample(rows=600, clusters=24, seed=0):
    rng = np.random.default_rng(seed)
    c, (x, z) = np.arange(rows) % clusters, rng.standard_normal((2, rows))
    eta = 0.3 + 0.5 * x + rng.normal(0, 0.5, clusters)[c]
    time = rng.exponential(np.exp(-eta))
    responses = {
        "y": rng.normal(eta),
        "b": 1 * (rng.logistic(eta) > 0),
        "n": rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
        "o": pd.cut(rng.logistic(eta), [-np.inf, -0.5, 1, np.inf], labels=[*"abc"]),
        "t": np.minimum(time, 1.5),
        "event": time < 1.5,
    }
    design = {"w": rng.lognormal(0, 0.5, rows), "c": c, "h": c % 4}
    return pd.DataFrame({"x": x, "z": z, **responses, **design})


TABLE = sample()


def mle(formula, table=TABLE, **options):
    return pml.fit(formula, table, method="mle", seed=1, **options)
