"""Censored Weibull times, with the departures that the checks should find."""

import numpy as np
import pandas as pd


def lifetimes(rows=500, seed=0, crossing=1.0, bend=0.0):
    """`crossing` multiplies the shape in the arm b, and `bend` is the coefficient of x squared."""
    rng = np.random.default_rng(seed)
    x, arm = rng.standard_normal(rows), rng.choice(["a", "b"], rows)
    eta = 0.6 * x + bend * x**2 - 0.7 * (arm == "b") * (crossing == 1)
    shape = 1.3 * np.where(arm == "b", crossing, 1)
    time = 300 * (rng.exponential(size=rows) * np.exp(-eta)) ** (1 / shape)
    watched = rng.uniform(100, 900, rows)
    outcome = {"days": np.minimum(time, watched), "left": np.where(time < watched, "yes", "no")}
    return pd.DataFrame({**outcome, "x": x, "arm": arm, "site": rng.integers(0, 8, rows)})
