"""Independent answers, and the tables that several test files share."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

REFERENCE = Path(
    os.environ.get("PMLCORE_REFERENCE") or Path(__file__).parents[2] / "shared" / "reference"
)

# A Monte Carlo error this many times its standard error has probability 7e-6.
SIGMAS = 4.5

LOG_CDF = {"probit": special.log_ndtr, "logit": special.log_expit}


def reference(name):
    """A published table and its results, or a skip where they are absent."""
    folder = REFERENCE / name
    if not folder.is_dir():
        pytest.skip(f"no reference data at {folder}; set PMLCORE_REFERENCE")
    table = pd.read_csv(folder / "data.csv")
    return table, json.loads((folder / "expected.json").read_text())


def table_t():
    """One event in four at x = 0 and three in four at x = 1: the logit slope is ln 9."""
    y = ["no", "no", "no", "yes", "no", "yes", "yes", "yes"]
    return pd.DataFrame({"x": [0] * 4 + [1] * 4, "y": y})


def simulated(family, rows=200, seed=0):
    """y given two numbers and a factor of three levels."""
    rng = np.random.default_rng(seed)
    x, z = rng.standard_normal((2, rows))
    g = rng.choice(["a", "b", "c"], rows)
    eta = 0.3 + 0.8 * x - 0.5 * z + 0.6 * (g == "b")
    latent = eta + (rng.logistic(size=rows) if family == "logit" else rng.standard_normal(rows))
    y = latent if family == "gaussian" else (latent > 0).astype(int)
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g})


def assert_means(fit, expected, slack=0.0):
    """Posterior means, by name, within Monte Carlo error. `slack` is the reference's own error."""
    summary = fit.summary().loc[list(expected)]
    gaps = (summary["estimate"] - pd.Series(expected)).abs()
    assert (gaps <= SIGMAS * summary["mcse"] + slack).all(), gaps / summary["mcse"]


def assert_agree(first, second):
    """Two fits' means and sds, within Monte Carlo error."""
    a, b = first.summary(), second.summary()
    assert ((a["estimate"] - b["estimate"]).abs() < SIGMAS * np.hypot(a["mcse"], b["mcse"])).all()
    error = np.sqrt(1 / a["ess_tail"] + 1 / b["ess_tail"])
    assert (np.log(a["sd"] / b["sd"]).abs() < SIGMAS * error).all()


def assert_expectation(values, expected):
    """The mean of values (chain, draw) within Monte Carlo error, as ArviZ estimates it."""
    from arviz_stats.base import array_stats

    values = np.asarray(values, dtype=float)
    error = array_stats.mcse(values, chain_axis=0, draw_axis=1)
    assert abs(values.mean() - expected) <= SIGMAS * error, (values.mean(), expected, error)


def assert_quantile(values, q, expected):
    """A share q of values (chain, draw) lies below `expected`."""
    assert_expectation(values <= expected, q)


class Quadrature:
    """A posterior on a grid. `log_density` takes points along the last axis."""

    def __init__(self, log_density, *axes):
        self.axes = axes
        logs = log_density(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1))
        self.mass = special.softmax(logs)
        self.log_evidence = special.logsumexp(logs) + sum(np.log(a[1] - a[0]) for a in axes)
        edges = (self.marginal(j)[[0, -1]].max() for j in range(len(axes)))
        assert max(edges) < 1e-6, "the grid cuts the posterior off"

    def marginal(self, j):
        return self.mass.sum(axis=tuple(k for k in range(len(self.axes)) if k != j))

    def mean(self, j):
        return self.marginal(j) @ self.axes[j]

    def sd(self, j):
        return np.sqrt(self.marginal(j) @ (self.axes[j] - self.mean(j)) ** 2)

    def quantile(self, j, q):
        return np.interp(q, self.marginal(j).cumsum() - self.marginal(j) / 2, self.axes[j])


def binary_log_posterior(family, X, y, sd):
    """The log joint density under independent N(0, sd^2) priors, written with SciPy alone."""
    rows, counts = np.unique(X * (2 * np.asarray(y)[:, None] - 1), axis=0, return_counts=True)
    return lambda b: LOG_CDF[family](b @ rows.T) @ counts + stats.norm.logpdf(b, 0, sd).sum(-1)


def killed(number):
    """A step that ends its process by a signal. It is here so that a new Python can import it."""
    signal.raise_signal(number)
