"""The methods that optimize or approximate."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from support import SIGMAS, Quadrature, binary_log_posterior, simulated, table_t

import pmlcore as pml
from pmlcore.inference import bootstrap
from pmlcore.priors import Flat, Jeffreys, Normal

FAMILIES = ["gaussian", "probit", "logit"]
FORMULA = "y ~ x * z + g"
SEPARATED = pd.DataFrame({"x": [0, 0, 0, 1, 1, 1], "y": [0, 0, 0, 1, 1, 1]})


def statsmodels_fit(family, table, **options):
    if family == "gaussian":
        return smf.ols(FORMULA, table).fit(**options)
    return getattr(smf, family)(FORMULA, table).fit(disp=0, tol=1e-12, **options)


@pytest.mark.parametrize("family", FAMILIES)
def test_mle_agrees_with_statsmodels(family):
    table = simulated(family)
    fit, peer = pml.fit(FORMULA, table, family=family, method="mle"), statsmodels_fit(family, table)
    expected = np.column_stack([peer.params, peer.bse, peer.conf_int(0.1), peer.pvalues])
    assert_allclose(fit.summary(0.9).loc[peer.params.index], expected, rtol=1e-6)
    sigma = family == "gaussian"  # which statsmodels does not count as a parameter
    assert_allclose(fit.log_likelihood, peer.llf)
    assert_allclose([fit.aic, fit.bic], [peer.aic + 2 * sigma, peer.bic + np.log(200) * sigma])

    frame = peer.get_prediction(table[:5]).summary_frame()
    assert_allclose(fit.predict(table[:5]).iloc[:, :2], frame.iloc[:, :2], rtol=1e-6)
    if sigma:
        assert_allclose(fit.predict(table[:5]).iloc[:, 2:], frame.iloc[:, 2:4])
        assert_allclose(fit.predict(table[:5], of="outcome").iloc[:, 2:], frame.iloc[:, 4:])


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (0, 1), (1, 2), (-1, 1)])
def test_any_coding_of_the_response_in_any_order(labels):
    table = table_t().sample(frac=1, random_state=0)
    table["y"] = table["y"].map(dict(zip(("no", "yes"), labels, strict=True)))
    fit = pml.fit("y ~ x", table, method="mle")
    assert (fit.family.name, fit.event) == ("logit", labels[1])
    assert_allclose(fit.summary().loc["x"][:2], [np.log(9), np.sqrt(8 / 3)])
    reverse = pml.fit("y ~ x", table, method="mle", event=labels[0])
    assert_allclose(reverse.estimate[1], -np.log(9))


@pytest.mark.parametrize("family", ["probit", "logit"])
@pytest.mark.parametrize("method", ["mle", "bootstrap"])
def test_separation_is_named(family, method):
    complete = simulated(family).assign(y=lambda t: t["x"] > 0.2)
    with pytest.raises(pml.ModelError, match="separation: x can"):
        pml.fit("y ~ x + z", complete, family=family, method=method)
    partial = simulated(family, 5000).assign(rare=lambda t: t.index == t["y"].idxmax())
    with pytest.raises(pml.ModelError, match="separation: rare"):
        pml.fit("y ~ x + z + rare", partial, family=family, method=method)


@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e8])
def test_a_far_outlier_on_the_right_side_is_not_separation(outlier):
    table = simulated("logit")
    extended = pd.concat([table, table[:1].assign(x=outlier, y=1)])
    without, fit = (pml.fit("y ~ x + z", t, method="mle") for t in (table, extended))
    assert_allclose(fit.estimate, without.estimate, rtol=1e-5)


@pytest.mark.parametrize("method", ["map", "em"])
def test_firth_estimate_under_separation(method):
    fit = pml.fit("y ~ x", SEPARATED, prior=Jeffreys(), method=method)
    assert_allclose(fit.estimate, [-np.log(7), 2 * np.log(7)], rtol=1e-6)


@pytest.mark.parametrize("family", ["probit", "logit"])
def test_map_agrees_with_a_direct_maximization(family):
    table = simulated(family, 30)
    density = binary_log_posterior(family, np.c_[np.ones(30), table["x"]], table["y"], 0.7)
    peer = optimize.minimize(lambda b: -density(b), [0, 0], method="Nelder-Mead", tol=1e-10)
    fit = pml.fit("y ~ x", table, family=family, prior=Normal(0, 0.7), method="map")
    assert_allclose(fit.estimate, peer.x, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("prior", [None, Flat(), Normal(0.2, 0.3)], ids=str)
def test_em_climbs_to_the_same_mode(family, prior):
    em, newton = (
        pml.fit(FORMULA, simulated(family), family=family, prior=prior, method=method)
        for method in ("em", "map")
    )
    assert_allclose(em.summary(), newton.summary(), atol=1e-6)
    assert (np.diff(em.trace) >= 0).all()


@pytest.mark.parametrize("family", ["probit", "logit"])
def test_em_is_accelerated_on_rare_events(family):
    """Plain EM gains under 2% of the distance a step here."""
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(5000), rng.standard_normal(5000)]
    y = X @ [-3.2, 0.6] + rng.standard_normal(5000) > 0
    em, newton = (pml.fit_arrays(X, y, family=family, method=m) for m in ("em", "map"))
    assert_allclose(em.estimate, newton.estimate, atol=1e-4)
    assert len(em.trace) < 60


@pytest.mark.parametrize("family", ["probit", "logit"])
def test_vb_is_the_gaussian_with_the_highest_elbo(family):
    table = simulated(family, 150)
    density = binary_log_posterior(family, np.c_[np.ones(150), table["x"]], table["y"], 5)
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    z = np.stack(np.meshgrid(nodes, nodes), axis=-1)

    def elbo(v):
        points = v[:2] + z @ np.array([[v[2], v[3]], [0, v[4]]])
        entropy = np.log(2 * np.pi * np.e * abs(v[2] * v[4]))
        return weights @ density(points) @ weights / (2 * np.pi) + entropy

    best = optimize.minimize(lambda v: -elbo(v), [0, 0, 0.2, 0, 0.2])
    fit = pml.fit("y ~ x", table, family=family, prior=Normal(0, 5), method="vb", seed=1)
    assert_allclose(fit.summary()["estimate"], best.x[:2], rtol=1e-3)
    assert_allclose(fit.summary()["sd"], [best.x[2], np.hypot(*best.x[3:])], rtol=1e-3)
    assert_allclose(fit.elbo, -best.fun, atol=1e-3)
    exact = Quadrature(density, np.linspace(-1.5, 2.5, 101), np.linspace(-1, 3, 101))
    assert exact.log_evidence - 0.01 < fit.elbo < exact.log_evidence


def test_vb_warns_where_no_gaussian_fits():
    with pytest.warns(pml.FitWarning, match='Importance weights.*method="auto"'):
        pml.fit("y ~ x", SEPARATED, prior=Normal(0, 30), method="vb", seed=1)


@pytest.mark.parametrize("family", FAMILIES)
def test_bootstrap_gives_the_sandwich_errors(family):
    table = simulated(family, 3000)
    if family == "gaussian":
        table["y"] += table["x"] * np.random.default_rng(1).standard_normal(3000)
    fit = pml.fit(FORMULA, table, family=family, method="bootstrap", draws=250, seed=1)
    peer = statsmodels_fit(family, table, cov_type="HC0")
    summary = fit.summary().loc[peer.params.index]
    assert_allclose(summary["estimate"], peer.params, rtol=1e-6)
    assert_allclose(summary["sd"], peer.bse, rtol=SIGMAS / np.sqrt(2 * 1000))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gaussian", "logit", "negative_binomial", "student"])
@pytest.mark.parametrize("rows", [60, 2000])
def test_bootstrap_replicates_are_the_modes_that_newton_finds(family, rows, monkeypatch):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {"x": np.append(rng.normal(size=rows - 1), 6), "rare": np.arange(rows) < 4}
    )
    noisy = table["x"] / 2 + rng.standard_t(3, rows)
    counts = rng.negative_binomial(1, 1 / (1 + np.exp(table["x"] / 2 + 1)))
    table["y"] = {"logit": 1 * (noisy > 0), "negative_binomial": counts}.get(family, noisy)
    table.loc[:3, "y"] = [0, 1, 0, 1]
    options = {"family": family, "method": "bootstrap", "draws": 100, "seed": 1}
    quick = pml.fit("y ~ x + rare", table, **options).draws["beta"]
    monkeypatch.setattr(bootstrap, "MOST_STEPS", 0)
    exact = pml.fit("y ~ x + rare", table, **options).draws["beta"]
    errors = (quick - exact) / exact.std(axis=(0, 1))
    assert 0 < np.quantile(np.abs(errors), 0.98) < 4000**-0.5


def test_bootstrap_is_the_same_on_two_threads_and_keeps_a_rare_level():
    table = simulated("logit", 6000)
    table.loc[:1, ["g", "y"]] = [["rare", 0], ["rare", 1]]
    one, two = (
        pml.fit("y ~ x + g", table, method="bootstrap", draws=10, seed=1, threads=threads)
        for threads in (1, 2)
    )
    assert_array_equal(one.draws["beta"], two.draws["beta"])
    assert np.abs(one.draws["beta"]).max() < 15


def test_least_squares_with_a_coefficient_for_each_row_has_no_errors():
    table = pd.DataFrame({"x": [0, 1, 2], "y": [1, 0, 5]})
    fit = pml.fit("y ~ x + I(x ** 2)", table, method="mle")
    assert_allclose(fit.estimate[:3], [1, -4, 3])
    assert fit.summary()["sd"].isna().all()
    assert_allclose(fit.predict(table)["estimate"], table["y"], atol=1e-12)
    assert "cannot be estimated" in fit.cautions[0]
