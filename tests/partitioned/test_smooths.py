"""A smooth on a partitioned table has the posterior that it has in memory."""

import numpy as np
import pandas as pd
import pytest
from linear_posteriors import assert_evidence, least_ess
from support import SIGMAS, assert_means

import pmlcore as pml

ROWS = 3000


@pytest.fixture(scope="module")
def curved():
    """Sorted by x, so that no partition sees the whole curve."""
    rng = np.random.default_rng(0)
    x, z = np.sort(rng.integers(12, size=ROWS)) / 4, rng.integers(5, size=ROWS) / 2
    u, f = rng.uniform(0, 3, ROWS), rng.choice(["a", "b"], ROWS)
    eta = np.sin(2 * x) * (1 + (f == "b")) / 2 + np.cos(2 * z) * x / 3 + np.sin(3 * u) / 2
    return pd.DataFrame({"x": x, "z": z, "u": u, "f": f}).assign(
        amount=rng.normal(eta),
        wild=eta + rng.standard_t(3, ROWS),
        paid=rng.logistic(2 * eta) > 0,
        claims=rng.poisson(np.exp(eta)),
        visits=rng.negative_binomial(1, 1 / (1 + np.exp(eta))),
        choice=np.array([*"abc"])[np.digitize(rng.logistic(2 * eta), [-0.5, 1])],
        rating=np.digitize(rng.logistic(2 * eta), [-1, 0, 1]),
        times=rng.integers(3, size=ROWS),
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("amount ~ z + s(u)", {"frequency": "times"}),
        ("amount ~ f + s(x, by=f)", {}),
        ("amount ~ s(x, z)", {}),
        ("amount ~ gp(u)", {}),
        ("paid ~ z + s(u)", {}),
        ("claims ~ s(u, period=2.1) + s(x)", {"family": "poisson"}),
        ("visits ~ s(u)", {"family": "negative_binomial"}),
        ("wild ~ s(u)", {"family": "student"}),
        ("rating ~ s(u)", {"family": "ordinal"}),
        ("choice ~ s(x)", {}),
    ],
)
def test_posterior(curved, split, formula, options):
    tables = split(curved).frame, curved
    ours, theirs = (pml.fit(formula, table, seed=1, **options) for table in tables)
    error = SIGMAS * np.hypot(least_ess(ours) ** -0.5, least_ess(theirs) ** -0.5)
    a, b = (fit.predict(curved[::100], of="link") for fit in (ours, theirs))
    assert np.abs((a["estimate"] - b["estimate"]) / b["sd"]).max() < error
    assert np.abs(a["sd"] / b["sd"] - 1).max() < error
    assert ours.cautions == theirs.cautions


@pytest.mark.parametrize("formula", ["amount ~ s(x)", "paid ~ s(x)"])
def test_evidence(curved, split, monkeypatch, formula):
    """A basis is that of the sample. With the same basis in memory, the models are the same."""
    ours = pml.fit(formula, split(curved).frame, seed=1)
    basis = ours.encoder.curves[0].basis
    monkeypatch.setattr(type(basis), "_with_knots", lambda *_: basis)
    theirs = pml.fit(formula, curved, seed=2)
    assert_means(ours, theirs.summary()["estimate"].to_dict(), SIGMAS * theirs.summary()["mcse"])
    assert_evidence(ours, theirs.log_evidence().estimate, theirs.log_evidence().se)
