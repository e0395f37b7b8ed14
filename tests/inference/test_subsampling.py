"""Exact subsampling of a tall table, against sums over all of its rows."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from support import (
    SIGMAS,
    Quadrature,
    assert_agree,
    assert_means,
    assert_quantile,
    binary_log_posterior,
)

import pmlcore as pml
from pmlcore.families import Gaussian, Logit, Ordinal, Tobit
from pmlcore.inference import (
    marginal_estimates,
    mode,
    poisson_estimator,
    proposals,
    subsampling,
    tall_smooths,
)
from pmlcore.inference.mode import find_mode
from pmlcore.inference.poisson_estimator import Envelope, PoissonEstimator
from pmlcore.inference.sampling import MIN_ESS
from pmlcore.priors import Normal

FAMILIES = {
    "logit": ("yes", {"family": "logit", "frequency": "times"}),
    "probit": ("yes", {"family": "probit", "offset": "w"}),
    "cloglog": ("wins", {"family": "cloglog", "trials": "tries"}),
    "poisson": ("count", {"family": "poisson", "offset": "w"}),
    "negative binomial": ("count", {"family": "negative_binomial", "frequency": "times"}),
    "student": ("amount", {"family": "student"}),
    "tobit": ("amount", {"family": Tobit(-0.5, 2)}),
    "known sd": ("amount", {"family": Gaussian("tries")}),
    "ordinal logit": ("grade", {"family": "ordinal"}),
    "ordinal probit": ("grade", {"family": Ordinal("probit")}),
    "multinomial": ("grade", {"family": "multinomial"}),
}


@cache
def table(rows):
    rng = np.random.default_rng(rows)
    x, z, w = rng.standard_normal((3, rows)) * [[1], [1], [0.2]]
    eta, noise, tries = 0.7 * x - 0.4 * z, rng.logistic(size=rows), rng.integers(1, 4, rows)
    level = np.array(list("abcdef"))[np.digitize(np.arange(rows), [4, 12, 40, 120, rows // 2])]
    columns = {
        "yes": eta + noise > 0.5,
        "rare": eta + noise > 5.5,
        "wins": rng.binomial(tries, stats.gumbel_l.cdf(eta - 1)),
        "count": rng.poisson(np.exp(eta / 2) * rng.gamma(2, 0.5, rows)),
        "amount": eta + rng.standard_t(3, rows),
        "grade": np.digitize(eta + noise, [-1, 0.3, 1.5]),
        "far": rng.standard_t(1.5, rows),
        "times": rng.integers(1, 4, rows),
    }
    return pd.DataFrame(columns).assign(x=x, z=z, w=w, tries=tries, level=level)


def on_all_rows(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subsampling, "LEAST_ROWS", np.inf)
        return pml.fit(*arguments, **options)


def estimator_of(model, rng):
    around = find_mode(model).laplace()
    states = around.points(rng.standard_normal((100, model.size)))
    return PoissonEstimator(model, Envelope.of(model, around, states), rng)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "known sd"])
def test_the_estimate_is_unbiased_where_the_expansion_is_not(name, monkeypatch):
    monkeypatch.setattr(poisson_estimator, "DRAW_COST", 0.1)
    (y, options), rng = FAMILIES[name], np.random.default_rng(0)
    rows = table(1500 if name == "student" else 300)
    model = pml.fit(f"{y} ~ x + z", rows, method="map", **options).model("this test")
    estimator = estimator_of(model, rng)
    z = rng.standard_normal((20, model.size))
    points = estimator.envelope.around.points(3 * z / np.linalg.norm(z, axis=1)[:, None])
    exact = model.log_posterior(points)
    left_out = np.abs(exact - estimator.surrogate().log_posterior(points))
    repeats = np.repeat(points[[worst := left_out.argmax()]], 2000, axis=0)
    ratios = np.exp(estimator.log_posterior(repeats) - exact[worst])
    error = ratios.std() / len(ratios) ** 0.5
    assert abs(ratios.mean() - 1) < SIGMAS * error < left_out[worst] / 3
    assert estimator.check().passed


def test_a_state_outside_the_ellipsoid_takes_all_rows():
    model = pml.fit("count ~ x", table(5000), family="poisson", method="map").model("this test")
    estimator = estimator_of(model, np.random.default_rng(0))
    points = estimator.envelope.around.points(np.array([[0.0, 1], [0, 40], [-300, 0]]))
    gaps = np.abs(estimator.log_posterior(points) - model.log_posterior(points))
    assert gaps[0] > 1e-6 > gaps[1:].max()


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_agrees_with_the_sampler_on_all_rows(name):
    y, options = FAMILIES[name]
    arguments = f"{y} ~ x + z", table(20_000)
    fit = pml.fit(*arguments, seed=1, **options)
    assert fit.method == "subsampling"
    assert_agree(fit, on_all_rows(*arguments, seed=2, **options))


@pytest.mark.parametrize(
    "formula", ["yes ~ x + level", "yes ~ x + far", "rare ~ x + z", "rare ~ x + level"]
)
def test_rare_levels_high_leverage_and_rare_events(formula):
    fit = pml.fit(formula, table(12_000), seed=1)
    assert fit.method == "subsampling"
    assert_agree(fit, on_all_rows(formula, table(12_000), seed=2))


def test_a_level_without_events_matches_quadrature():
    rare = np.arange(10_000) < 30
    rows = pd.DataFrame({"rare": rare * 1.0, "y": (np.arange(10_000) % 50 == 0) & ~rare})
    fit = pml.fit("y ~ rare", rows, prior=Normal(0, 10), seed=1, draws=5000)
    assert fit.method == "subsampling" and "Divergences" in [check.name for check in fit.checks]
    log_posterior = binary_log_posterior("logit", np.c_[np.ones(10_000), rare], rows["y"], 10)
    exact = Quadrature(log_posterior, np.linspace(-4.4, -3.4, 401), np.linspace(-60, 5, 1301))
    assert_means(fit, {"Intercept": exact.mean(0), "rare": exact.mean(1)})
    for j, q in np.broadcast([[0], [1]], [0.01, 0.5, 0.99]):
        assert_quantile(fit.draws["beta"][..., j], q, exact.quantile(j, q))


@pytest.mark.parametrize("partitions", [0, 3])
def test_a_bound_that_fails_is_detected_and_all_rows_are_used(partitions, monkeypatch):
    rows = dd.from_pandas(table(5000), partitions) if partitions else table(5000)
    assert pml.fit("yes ~ x", rows, seed=1).method == "subsampling"
    monkeypatch.setattr(Logit, "trial_bounds", lambda *_: (0.02, 0.02))
    assert pml.fit("yes ~ x", rows, seed=1).method == "independence"


def test_the_threads_do_not_change_the_draws():
    one, two = (
        pml.fit("grade ~ x", table(200_000), family="ordinal", seed=1, threads=k) for k in (1, 2)
    )
    assert one.method == "subsampling"
    assert_array_equal(one.result.values, two.result.values)


def test_partitions_that_are_alike_draw_their_rows_independently(monkeypatch):
    """Were their rows shared, the estimate would be a power of an unbiased one."""
    monkeypatch.setattr(poisson_estimator, "DRAW_COST", 0.1)
    rows = pd.concat([table(300)[:12]] * 8, ignore_index=True)
    model = pml.fit("yes ~ x", dd.from_pandas(rows, 8), method="map").model("this test")
    estimator = estimator_of(model, np.random.default_rng(0))
    points = estimator.envelope.around.points(np.tile([2.0, 2.0], (20_000, 1)))
    ratios = np.exp(estimator.log_posterior(points) - model.log_posterior(points[:1]))
    assert abs(ratios.mean() - 1) < SIGMAS * ratios.std() / len(ratios) ** 0.5


def test_a_partitioned_table_gives_the_posterior_and_the_evidence():
    formula, rows = "count ~ x + z", table(20_000)
    options = {"family": "negative_binomial", "seed": 1}
    fits = [pml.fit(formula, dd.from_pandas(rows, 3), threads=k, **options) for k in (1, 2)]
    whole = on_all_rows(formula, rows, **options)
    assert fits[0].method == "subsampling"
    assert_array_equal(fits[0].result.values, fits[1].result.values)
    assert_agree(fits[0], whole)
    one, other = fits[0].log_evidence(), whole.log_evidence()
    assert abs(one.estimate - other.estimate) < SIGMAS * np.hypot(one.se, other.se) < 0.1


@pytest.mark.parametrize("method", ["mle", "map"])
def test_a_search_from_a_sample_ends_at_the_mode_of_all_rows(method, monkeypatch):
    """The sample lacks the rare level."""
    rows = table(40_000).assign(level=lambda t: np.roll(t["level"].replace("a", "b"), 300))
    ours = pml.fit("yes ~ x + level", rows, method=method).summary()
    monkeypatch.setattr(mode, "LEAST_SAMPLE", np.inf)
    theirs = pml.fit("yes ~ x + level", rows, method=method).summary()
    np.testing.assert_allclose(ours[["estimate", "sd"]], theirs[["estimate", "sd"]], rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("yes ~ s(x) + s(w) + level", "logit"),
        ("count ~ s(x) + z", "negative_binomial"),
        ("grade ~ s(x, k=8)", "multinomial"),
        ("grade ~ s(x, z, k=16)", "ordinal"),
    ],
)
def test_smooths_agree_with_the_sampler_on_all_rows(formula, family, monkeypatch):
    monkeypatch.setattr(subsampling, "MOST_SHARE", 1)
    fit = pml.fit(formula, table(20_000), family=family, seed=1)
    assert fit.method == "subsampling"
    monkeypatch.setattr(tall_smooths, "LEAST_ROWS", np.inf)
    whole = on_all_rows(formula, table(20_000), family=family, seed=2)
    a, b = fit.summary(), whole.summary()
    assert ((a["estimate"] - b["estimate"]).abs() < SIGMAS * np.hypot(a["mcse"], b["mcse"])).all()
    ours, theirs = (each.predict(table(20_000)[:9], of="link") for each in (fit, whole))
    error = SIGMAS * np.sqrt(2 / MIN_ESS)
    assert (np.abs(ours["estimate"] - theirs["estimate"]) < error * theirs["sd"]).all(axis=None)
    assert (np.abs(np.log(ours["sd"] / theirs["sd"])) < error).all(axis=None)


def test_a_tall_tables_basis_is_refined_as_the_general_search_would(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.random(20_000)
    rows = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(np.sin(30 * x)))})
    fit = pml.fit("y ~ s(x)", rows, family="poisson", seed=1)
    curve = fit.predict(rows[:200], of="link")
    assert np.mean(((curve["estimate"] - np.sin(30 * x[:200])) / curve["sd"]) ** 2) < 2
    monkeypatch.setattr(tall_smooths, "LEAST_ROWS", np.inf)
    assert fit.encoder.width == pytest.approx(
        pml.fit("y ~ s(x)", rows, family="poisson", seed=1).encoder.width, rel=0.1
    )


@pytest.mark.parametrize(("y", "family"), [("yes", "logit"), ("count", "negative_binomial")])
def test_sweeps_over_a_few_rows_agree_with_proposals_scored_on_all(y, family, monkeypatch):
    arguments = f"{y} ~ s(x, k=8) + level", table(20_000)
    whole = on_all_rows(*arguments, family=family, seed=2).summary()
    monkeypatch.setattr(proposals, "LEAST_EFFICIENCIES", [2])
    monkeypatch.setattr(proposals, "GOOD_EFFICIENCY", 2)
    fit = pml.fit(*arguments, family=family, seed=1)
    assert {"Divergences", "Proposal weights"} <= {check.name for check in fit.checks}
    ours = fit.summary()
    errors = np.hypot(ours["mcse"], whole["mcse"])
    assert ((ours["estimate"] - whole["estimate"]).abs() < SIGMAS * errors).all()


@pytest.mark.parametrize(
    ("formula", "method"),
    [("rare ~ s(x * x, k=8) + z", "reml"), ("yes ~ s(far, k=8) + level", "mle")],
)
def test_a_tall_tables_marginal_maximum_is_that_of_the_full_search(formula, method, monkeypatch):
    rows, fits = table(20_000), []
    for unused in "Search", "tall_maximum":
        with monkeypatch.context() as patch:
            patch.setattr(marginal_estimates, unused, lambda *_: None)
            fits.append(pml.fit(formula, rows, method=method))
    assert fits[0].log_likelihood == pytest.approx(fits[1].log_likelihood, abs=1e-4)
    ours, theirs = (fit.predict(rows[:20], of="link") for fit in fits)
    assert (np.abs(ours["estimate"] - theirs["estimate"]) < 0.01 * theirs["sd"]).all()
    np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=0.02)


def test_two_classes_under_the_multinomial_family_are_the_logit_model():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=20_000)
    data = {"x": x, "y": np.where(rng.logistic(0.3 * x - 1) > 0, "v", "u")}
    one, other = (pml.fit("y ~ x", data, family=f, seed=1) for f in ("multinomial", "logit"))
    assert one.method == "subsampling"
    (a, a_error), (b, b_error) = (f.summary()[["estimate", "mcse"]].T.values for f in (one, other))
    assert (np.abs(a - b) < SIGMAS * np.hypot(a_error, b_error)).all()
