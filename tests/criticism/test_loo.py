import arviz_stats
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from support import Quadrature, binary_log_posterior, simulated

import pmlcore as pml
from pmlcore.diagnostics.weights import harmonic_mean
from pmlcore.inference.leverage import held_out_given_scales
from pmlcore.priors import Flat, Jeffreys, Normal, NormalInverseGamma

# A row's Monte Carlo error is below 0.02 for ordinary rows, and is held to 0.05 for a refit.
ORDINARY, REFITTED = 0.09, 0.22


def conjugate_loo(X, y, variance, shape=2.0, scale=2.0):
    """Each row's Student t density under the posterior from the other rows."""
    logs = []
    for i in range(len(y)):
        rest, values = np.delete(X, i, axis=0), np.delete(y, i)
        covariance = np.linalg.inv(rest.T @ rest + np.eye(X.shape[1]) / variance)
        mean = covariance @ rest.T @ values
        a = shape + len(values) / 2
        b = scale + (np.sum((values - rest @ mean) ** 2) + mean @ mean / variance) / 2
        spread = np.sqrt(b / a * (1 + X[i] @ covariance @ X[i]))
        logs.append(stats.t.logpdf(y[i], 2 * a, X[i] @ mean, spread))
    return np.array(logs)


def conjugate_fit(formula, table, variance=100.0, **options):
    fit = pml.fit(formula, table, prior=NormalInverseGamma(0, variance, 2, 2), seed=1, **options)
    return fit, conjugate_loo(fit.design.X, table["y"].to_numpy(), variance)


@pytest.mark.parametrize("method", ["auto", "exact", "map", "em", "vb"])
def test_a_linear_model_agrees_with_refits(method):
    fit, expected = conjugate_fit("y ~ x + z + g", simulated("gaussian", 300), method=method)
    loo = fit.loo()
    np.testing.assert_allclose(loo.pointwise, expected, atol=ORDINARY)
    assert loo.elpd == pytest.approx(expected.sum(), abs=0.25)
    assert loo.se == pytest.approx(np.sqrt(300) * expected.std(ddof=1), rel=0.01)
    assert loo.p_loo == pytest.approx(6, abs=1)


@pytest.mark.parametrize("family", ["probit", "logit"])
def test_a_binary_model_agrees_with_quadrature(family):
    table = simulated(family, 25)
    X, y, axis = np.c_[np.ones(25), table["x"]], table["y"].to_numpy(), np.linspace(-6, 8, 71)

    def evidence(rows):
        density = binary_log_posterior(family, X[rows], y[rows], 2.0)
        return Quadrature(density, axis, axis).log_evidence

    expected = [evidence(slice(None)) - evidence(np.arange(25) != i) for i in range(25)]
    loo = pml.fit("y ~ x", table, family=family, prior=Normal(0, 2), seed=1).loo()
    np.testing.assert_allclose(loo.pointwise, expected, atol=ORDINARY)


@pytest.mark.parametrize("size", [8, 1000])
def test_an_outlier_is_refitted(size):
    table = simulated("gaussian", 30)
    table.loc[7, "y"] += size
    fit, expected = conjugate_fit("y ~ x + z", table)
    loo = fit.loo()
    assert loo.pareto_k[7] > 0.7
    assert list(loo.refitted) == [7]
    np.testing.assert_allclose(loo.pointwise, expected, atol=REFITTED)


@pytest.mark.parametrize("variance", [1e2, 1e10])
def test_the_only_row_of_a_level_is_predicted_from_the_prior(variance):
    table = simulated("gaussian", 270)
    table.loc[260, "g"] = "rare"
    fit, expected = conjugate_fit("y ~ x + g", table, variance)
    assert list(fit.loo().refitted) == [260]
    np.testing.assert_allclose(fit.loo().pointwise, expected, atol=REFITTED)


def test_a_closed_form_needs_no_refits():
    table = simulated("gaussian", 110).assign(g=[f"g{i}" for i in [0, *range(109)]])
    table.loc[0, "y"] += 1000
    fit, expected = conjugate_fit("y ~ x + g", table, method="exact")
    np.testing.assert_allclose(fit.loo().pointwise, expected, rtol=1e-6)


def test_a_closed_form_leaves_out_one_repeat_and_keeps_the_offset():
    table = simulated("gaussian", 20).assign(n=np.arange(20) % 3 + 1)
    long = table.loc[table.index.repeat(table["n"])]
    expected = pd.Series(conjugate_fit("y ~ x", long.assign(y=long.y - long.z))[1], long.index)
    fit = conjugate_fit("y ~ x", table, method="exact", frequency="n", offset="z")[0]
    np.testing.assert_allclose(fit.loo().pointwise, expected.groupby(level=0).first())


@pytest.mark.parametrize("options", [{"prior": Flat()}, {"prior": Jeffreys(), "method": "exact"}])
def test_the_only_row_of_a_level_has_no_prediction_under_a_flat_prior(options):
    table = simulated("gaussian", 40)
    table.loc[5, "g"] = "rare"
    with pytest.raises(pml.ModelError, match=r"index 5.*improper"):
        pml.fit("y ~ x + g", table, seed=1, **options).loo()


def test_many_influential_rows_of_a_linear_model_need_no_refits():
    table = simulated("gaussian", 130).assign(g=[f"g{i}" for i in [0, *range(129)]])
    sampled, exact = (
        pml.fit("y ~ g", table, prior=NormalInverseGamma(0, 100, 2, 2), method=method, seed=1).loo()
        for method in ("auto", "exact")
    )
    assert (sampled.pareto_k > 0.7).sum() > 100 and not len(sampled.refitted)
    assert sampled.elpd == pytest.approx(exact.elpd, abs=0.5)


def test_a_wide_ridge_agrees_with_its_gaussian_process():
    """Given the scales, y is normal with the covariance of the standardized columns."""
    rng = np.random.default_rng(0)
    Z = stats.zscore(rng.normal(size=(30, 50)))
    y = Z[:, 0] + rng.normal(size=30)
    model = pml.fit_arrays(np.column_stack([Z, np.ones(30)]), y, seed=1).model("this test")
    point = np.append(np.zeros(51), np.log([0.7, 0.2]))
    inverse = np.linalg.inv(0.7**2 * np.eye(30) + 0.2**2 * Z @ Z.T + (2.5 * y.std(ddof=1)) ** 2)
    precisions = np.diag(inverse)
    exact = stats.norm.logpdf(inverse @ (y - y.mean()) / precisions, 0, precisions**-0.5)
    assert held_out_given_scales(model, point[None])(np.arange(30))[:, 0] == pytest.approx(exact)


def test_many_influential_rows_are_otherwise_left_out_in_folds():
    """Each row has a mean of its own, so without it the row is N(0, 3^2 + 1)."""
    y = np.random.default_rng(0).normal(0, 10**0.5, 130)
    table = pd.DataFrame(np.eye(130)).add_prefix("x").assign(y=y, se=1.0)
    family = pml.families.Gaussian(known_sd="se")
    loo = pml.fit("y ~ 0 + .", table, family=family, prior=Normal(0, 3), seed=1).loo()
    assert len(loo.refitted) > 100
    assert loo.elpd == pytest.approx(stats.norm.logpdf(y, 0, 10**0.5).sum(), abs=2)


def test_one_of_a_row_s_repeats_is_left_out():
    table = simulated("gaussian", 20).assign(n=np.arange(20) % 3 + 1)
    table.loc[1, "y"] += 30
    long = table.loc[table.index.repeat(table["n"])]
    expected = pd.Series(conjugate_fit("y ~ x", long)[1], long.index)
    fit = conjugate_fit("y ~ x", table, frequency="n")[0]
    loo = fit.loo()
    assert list(loo.refitted) == [1]
    np.testing.assert_allclose(loo.pointwise, expected.groupby(level=0).first(), atol=REFITTED)
    assert (loo.elpd, loo.se) == pytest.approx((expected.sum(), expected.std() * 39**0.5), abs=0.5)
    assert fit.to_arviz(log_likelihood=True)["log_likelihood"].sizes["row"] == 39


def test_rows_keep_their_index_and_threads_change_nothing():
    table = simulated("logit", 600).set_axis(["a", "b", "c"] * 200)
    table.iloc[4, 1] = np.nan
    one, two = (pml.fit("y ~ x", table, seed=1, threads=threads) for threads in (1, 2))
    assert one.loo().pointwise.index.equals(table.dropna().index)
    pd.testing.assert_series_equal(one.loo().pointwise, two.loo().pointwise, check_exact=True)
    assert one.loo() is one.loo()


def test_maximum_likelihood_says_what_to_use():
    with pytest.raises(pml.ModelError, match="cross_validate"):
        pml.fit("y ~ x", simulated("logit"), method="mle").loo()


@pytest.mark.parametrize("family", ["gaussian", "logit"])
def test_arviz_takes_the_draws_and_the_saved_file(family, tmp_path):
    table = simulated(family, 60)
    fit = pml.fit("y ~ x + g", table, seed=1)
    tree = fit.to_arviz(log_likelihood=True)
    np.testing.assert_array_equal(tree["observed_data"]["y"], table["y"])
    theirs = arviz_stats.loo(tree, pointwise=True, reff=1.0)
    # With reff=1 the draws count as independent, whereas loo() allows for their correlation.
    logs = tree["log_likelihood"]["y"].to_numpy().reshape(-1, 60).T
    np.testing.assert_allclose(theirs.elpd_i, harmonic_mean(logs)[0], atol=1e-3)
    np.testing.assert_allclose(fit.loo().pointwise, harmonic_mean(logs, chains=4)[0])

    fit.save(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as saved:
        means = arviz_stats.summary(saved, kind="stats", round_to="none")["mean"]
    np.testing.assert_allclose(means, fit.summary()["estimate"])
