"""The Cox model's likelihood and posterior, against Efron's formula written out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import assert_agree, assert_expectation

import pmlcore as pml
from pmlcore import priors

FULL = "Surv(start, time, status) ~ x + treated + strata(site)"


def efron(table, eta):
    """The partial log likelihood at each column of eta (row, point)."""
    start, time, status, site = (table[k].to_numpy() for k in ("start", "time", "status", "site"))
    total, risk = status @ eta, np.exp(eta)
    for own, t in set(zip(site[status == 1], time[status == 1], strict=True)):
        at_risk = (site == own) & (start < t) & (t <= time)
        tied = at_risk & (time == t) & (status == 1)
        shares = np.arange(tied.sum())[:, None] / tied.sum()
        total = total - np.log(at_risk @ risk - shares * (tied @ risk)).sum(axis=0)
    return total


def curvature(function, point, step=1e-3):
    steps = step * np.eye(len(point))
    corners = [
        [[point + i * a + j * b for b in steps] for a in steps]
        for i, j in [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    ]
    values = function(np.reshape(corners, (-1, len(point))).T).reshape(4, len(point), -1)
    return (values[1] + values[2] - values[0] - values[3]) / (4 * step**2)


@pytest.mark.parametrize("entry", [False, True])
@pytest.mark.parametrize(("rows", "days"), [(90, None), (400, 20), (3000, 2)])
def test_the_mle_maximizes_efrons_likelihood(lifetimes, rows, days, entry):
    table = lifetimes(rows, days=days, entry=entry)
    fit, X = pml.fit(FULL, table, method="mle"), table[["x", "treated"]].to_numpy()
    best = optimize.minimize(lambda b: -efron(table, X @ b[:, None])[0] / rows, [0, 0], tol=1e-9)
    assert_allclose(fit.estimate, best.x, atol=1e-5)
    assert fit.log_likelihood == pytest.approx(-rows * best.fun, rel=1e-10)
    covariance = np.linalg.inv(curvature(lambda b: efron(table, X @ b), best.x))
    assert_allclose(fit.summary()["sd"], np.diag(covariance) ** 0.5, rtol=1e-4)


@pytest.mark.parametrize("entry", [False, True])
@pytest.mark.parametrize("days", [None, 2])
def test_many_points_are_scored_as_each_alone(lifetimes, days, entry):
    table = lifetimes(1500, days=days, entry=entry).assign(n=np.arange(1500) % 3)
    formula = f"{FULL} + (1 + x | g) + offset(x)"
    model = pml.fit(formula, table, frequency="n", method="map").model("a test")
    states = np.random.default_rng(0).normal(0, 0.5, (27, model.index.size))
    assert_allclose(model.log_likelihood(states), model.likelihood.density().values(states), 1e-12)


def test_the_posterior_is_the_prior_times_the_partial_likelihood(lifetimes):
    """The column is far from zero, where a prior on an intercept would hold its slope back."""
    table = lifetimes(25, days=8, entry=True).eval("x = x + 50")
    prior, formula = priors.Normal(0.3, 0.8), "Surv(start, time, status) ~ x + strata(site)"
    draws = pml.fit(formula, table, prior=prior, draws=10_000, seed=1).draws["beta"][..., 0]
    grid = np.linspace(-3, 5, 801)
    logs = efron(table, np.outer(table["x"] - 50, grid)) + stats.norm.logpdf(grid, 0.3, 0.8)
    for power in 1, 2:
        assert_expectation(draws**power, special.softmax(logs) @ grid**power)


def test_a_frailtys_mle_maximizes_laplaces_approximation(lifetimes):
    """The groups are nested in the strata, so that the baselines take up much of their spread."""
    table = lifetimes(150, days=10, entry=True, frailty=0.9)
    table["site"], Z = table["g"] // 3, np.eye(12)[table["g"]]
    fit = pml.fit("Surv(start, time, status) ~ x + strata(site) + (1 | g)", table, method="mle")

    def laplace(slope, sd):
        def joint(b):
            eta = slope * table[["x"]].to_numpy() + Z @ b
            return efron(table, eta) + stats.norm.logpdf(b, 0, sd).sum(axis=0)

        b, steps = np.zeros(12), 1e-5 * np.eye(12)
        for _ in range(6):
            gradient = (joint(b[:, None] + steps) - joint(b[:, None] - steps)) / 2e-5
            b = b + np.linalg.solve(bend := curvature(joint, b), gradient)
        return joint(b[:, None])[0] - np.linalg.slogdet(bend / (2 * np.pi))[1] / 2

    assert fit.log_likelihood == pytest.approx(laplace(*fit.estimate), abs=1e-5)
    for step in np.diag(0.01 * fit.summary()["sd"]):
        rise = laplace(*fit.estimate + step) - laplace(*fit.estimate - step)
        assert abs(rise) / 0.02 < 0.005  # which is the distance from the maximum, in sds


def test_many_levels_need_not_be_coupled(lifetimes, monkeypatch):
    table = lifetimes(800, frailty=0.8).assign(g=np.arange(800) % 240)
    formula = "Surv(time, status) ~ x + treated + (1 | g)"
    whole = pml.fit(formula, table, method="mle").summary()
    monkeypatch.setattr("pmlcore.inference.gaussian.blocks.COUPLING_COST", 0)
    sparse = pml.fit(formula, table, method="mle").summary()
    assert (np.abs(sparse["estimate"] - whole["estimate"]) < 0.05 * whole["sd"]).all()
    with pytest.raises(pml.ModelError, match="many groups within small strata"):
        pml.fit(f"{formula} + strata(h)", table.assign(h=table["g"] // 4), method="mle")


def test_a_frequency_is_so_many_tied_rows(lifetimes):
    table = lifetimes(60, days=5, entry=True).assign(n=np.arange(60) ** 2 % 47)
    counted = pml.fit(FULL, table, frequency="n", method="mle")
    written = pml.fit(FULL, table.loc[table.index.repeat(table["n"])], method="mle")
    pd.testing.assert_frame_equal(counted.summary(), written.summary(), rtol=1e-6)
    assert counted.follow_up == written.follow_up
    first, second = (fit.predict(table, time=3)["estimate"] for fit in (counted, written))
    assert_allclose(first, second, rtol=1e-6)


def test_splitting_a_subjects_time_changes_nothing(lifetimes):
    table = lifetimes(120)
    cut = table["time"] * np.random.default_rng(1).uniform(0.1, 0.9, 120)
    split = pd.concat([table.assign(time=cut, status=0), table.assign(start=cut)])
    whole, parts = (pml.fit(FULL, rows, method="mle") for rows in (table, split))
    pd.testing.assert_frame_equal(whole.summary(), parts.summary(), rtol=1e-6)
    assert_allclose(*(fit.predict(table, time=0.7)["estimate"] for fit in (whole, parts)), 1e-6)
    assert_agree(*(pml.fit(FULL, rows, prior=priors.Normal(), seed=1) for rows in (table, split)))


def test_a_trend_that_all_rows_share_is_absorbed_or_refused(lifetimes):
    table, formula = lifetimes(300, days=10), "Surv(start, time, status) ~ x"
    days = table.loc[table.index.repeat(table["time"])]
    days = days.assign(start=days.groupby(level=0).cumcount())
    days = days.assign(status=days["status"] * (days["start"] + 1 == days["time"]))
    days["time"] = days["start"] + 1
    plain = pml.fit(formula, days, method="mle").summary()
    for slope in 1, 2, 3, 4, 8:
        try:
            found = pml.fit(formula, days.eval(f"x = x + {slope} * start"), method="mle").summary()
            assert_allclose(found[["estimate", "sd"]], plain[["estimate", "sd"]], rtol=1e-3)
        except pml.ModelError as error:
            assert slope > 1 and "too far apart to compute" in str(error)


def test_times_that_differ_by_rounding_are_tied(lifetimes):
    table = lifetimes(300, days=10)
    born = np.random.default_rng(0).integers(20, 80, 300) + 0.3
    aged = table.assign(time=(born + table["time"] / 10) - born)
    assert aged["time"].nunique() > table["time"].nunique()
    curves = (pml.kaplan_meier("Surv(time, status) ~ 1", rows) for rows in (table, aged))
    assert_allclose(*(km.at(t)["survival"] for km, t in zip(curves, (7.5, 0.75), strict=True)))
    days, years = (pml.fit(FULL, rows, method="mle") for rows in (table, aged))
    assert years.log_likelihood == pytest.approx(days.log_likelihood, rel=1e-12)
    assert_allclose(*(f.predict(table, time=t)["estimate"] for f, t in [(days, 7), (years, 0.7)]))


def test_matched_pairs_give_conditional_logistic_regression():
    """That is a logit without an intercept, on the differences. The strata have no curves."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 2))
    first = rng.random(5000) < special.expit(0.5 * (x[:, 0] - x[:, 1]))
    pairs = {"x": x.ravel(), "case": np.c_[first, ~first].ravel(), "pair": np.arange(10_000) // 2}
    table = pd.DataFrame(pairs).assign(time=1)
    fit = pml.fit("Surv(time, case) ~ x + strata(pair)", table, method="mle")
    logit = pml.fit("y ~ 0 + x", pd.DataFrame({"y": first, "x": x @ [1, -1]}), method="mle")
    pd.testing.assert_frame_equal(fit.summary(), logit.summary(), rtol=1e-6)
    with pytest.raises(pml.ModelError, match="5,000 strata .* limit of 2,000"):
        fit.predict(table, time=1)


def test_a_smooth_follows_the_log_hazard_ratio():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 1500)
    table = pd.DataFrame({"x": x, "time": rng.exponential(np.exp(-np.sin(2 * x)))})
    grid = pd.DataFrame({"x": np.linspace(-1.8, 1.8, 13)})
    for method in "auto", "mle":
        link = pml.fit("Surv(time) ~ s(x)", table, method=method, seed=1).predict(grid, "link")
        gaps = link["estimate"] - np.sin(2 * grid["x"])
        assert (np.abs(gaps - gaps.mean()) < 3.5 * link["sd"]).all()
        assert link["sd"].max() < 0.15
