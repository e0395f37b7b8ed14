"""A factor that is kept as an index gives what its columns give."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from linear_posteriors import LinearPosterior, assert_evidence, gram, least_ess, same
from scipy import stats
from support import SIGMAS

import pmlcore as pml
from pmlcore.design import columns
from pmlcore.priors import Flat, HalfNormal

ROWS = 480
# A column that the levels absorb leaves their effects undetermined, which both fits must say.
pytestmark = pytest.mark.filterwarnings("ignore:The effect of .* is NaN")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    f, h, g = rng.choice(6, ROWS, p=np.arange(4, 10) / 39), *rng.integers(5, size=(2, ROWS))
    x = rng.standard_normal(ROWS) + f / 4
    eta = 0.5 * x - 0.25 * f + 0.1 * h + 0.2 * g - 0.2
    latent, names = rng.logistic(eta), np.array([*"abcdef"])
    predictors = {"x": x, "f": names[f], "h": names[h], "g": g, "of_f": f**2.0, "kind": f > 2}
    return pd.DataFrame(predictors).assign(
        amount=rng.normal(eta),
        paid=latent > 0,
        claims=rng.poisson(np.exp(eta)),
        rating=np.digitize(latent, [-0.7, 0.7]),
        choice=names[np.digitize(latent, [-0.7, 0.7])],
    )


@contextmanager
def every_factor_wide():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "WIDE_LEVELS", 4)
        patch.setattr(columns, "WIDE_CELLS", 0)
        yield


def indexed_and_dense(formula, table, **options):
    with every_factor_wide():
        indexed = pml.fit(formula, table, seed=1, threads=1, **options)
    dense = pml.fit(formula, table, seed=2, threads=1, **options)
    assert "reference" in indexed.draws and "reference" not in dense.draws
    return indexed, dense


def assert_close(ours, theirs, error):
    """Two tables' estimates and sds, to within this share of the sd."""
    pd.testing.assert_index_equal(ours.index, theirs.index)
    gaps = (ours[["estimate", "sd"]] - theirs[["estimate", "sd"]]).div(theirs["sd"], axis=0)
    assert ours["sd"].isna().equals(theirs["sd"].isna()) and gaps.abs().max(axis=None) < error


MODELS = [
    ("amount ~ x + f", "gaussian"),
    ("amount ~ 0 + f + x", "gaussian"),
    ("amount ~ 0 + kind + x + h", "gaussian"),
    ("amount ~ f + x + of_f + kind", "gaussian"),
    ("claims ~ f + x + h", "poisson"),
    ("paid ~ 0 + f + h + x + x:kind", "logit"),
    ("rating ~ x + f", "ordinal"),
    ("choice ~ f + x + h", "multinomial"),
]


@pytest.mark.parametrize("method", ["mle", "map"])
@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_optima(table, formula, family, method):
    prior = {"prior": Flat()} if method == "map" else {}
    ours, theirs = indexed_and_dense(formula, table, family=family, method=method, **prior)
    assert ours.redundant == theirs.redundant
    assert_close(ours.summary(), theirs.summary(), 1e-4)
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, abs=1e-6)
    assert ours.aic == pytest.approx(theirs.aic, abs=1e-6)
    plugged = (fit.log_density(table, plug_in=True) for fit in (ours, theirs))
    np.testing.assert_allclose(*plugged, atol=1e-5)
    assert_close(*(fit.predict(table[:20], of="link") for fit in (ours, theirs)), 1e-4)


@pytest.mark.parametrize(
    ("formula", "family"),
    [*MODELS[1::2], MODELS[6], ("amount ~ f + s(x, k=5) + (1 | g)", "gaussian")],
)
def test_posteriors(table, formula, family):
    ours, theirs = indexed_and_dense(formula, table, family=family, prior=Flat())
    error = SIGMAS * np.hypot(least_ess(ours) ** -0.5, least_ess(theirs) ** -0.5)
    assert_close(*(fit.summary()[: fit.draws["beta"][0, 0].size] for fit in (ours, theirs)), error)
    assert_close(*(fit.predict(table[:20], of="link") for fit in (ours, theirs)), error)
    assert_close(ours.effects(), theirs.effects(), error)
    assert abs(ours.loo().elpd - theirs.loo().elpd) < error * (2 * theirs.loo().p_loo) ** 0.5


def test_a_column_that_the_levels_absorb_is_dropped_wherever_it_stands(table):
    ours, theirs = indexed_and_dense("amount ~ of_f + x + f", table, method="mle")
    assert ours.redundant == ["of_f"] and len(theirs.redundant) == 1
    assert_close(ours.summary().loc[["x", "sigma"]], theirs.summary().loc[["x", "sigma"]], 1e-4)
    assert_close(ours.predict(table), theirs.predict(table), 1e-4)


@pytest.mark.parametrize("method", ["auto", "gibbs"])
def test_the_default_prior_matches_quadrature(table, method):
    """Each level's indicator is one more standardized effect."""
    rows = table[:40]
    with every_factor_wide():
        fit = pml.fit("amount ~ x + f", rows, scale_prior=HalfNormal(1), method=method, seed=1)
    levels, x = same(rows.f), (rows.x - rows.x.mean()) / rows.x.std(ddof=0)
    covariance = (2.5 * rows.amount.std()) ** 2 * (1 + gram(x) + levels / levels.mean(axis=0))
    sigma = {"sigma": stats.halfnorm.logpdf}
    exact = LinearPosterior(
        fit, rows.amount, lambda _: covariance, sigma, centre=rows.amount.mean()
    )
    exact.assert_draws(fit, rows)
    assert_evidence(fit, exact.log_evidence)
    exact.assert_loo(fit)


@pytest.mark.parametrize("method", ["auto", "mle"])
@pytest.mark.parametrize("formula", ["amount ~ 0 + f + x + h + of_f", "choice ~ x + f"])
def test_a_saved_fit_keeps_its_index(table, tmp_path, formula, method):
    table = table[:120]
    with every_factor_wide():
        fit = pml.fit(formula, table, method=method, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = pml.load(tmp_path / "fit.nc", data=table)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    pd.testing.assert_frame_equal(loaded.predict(table, of="link"), fit.predict(table, of="link"))
    pd.testing.assert_frame_equal(loaded.effects(), fit.effects())
    if method == "auto":
        assert loaded.loo().elpd == pytest.approx(fit.loo().elpd)


@pytest.mark.parametrize("method", ["mle", "reml"])
@pytest.mark.parametrize("formula", ["amount ~ f + s(x)", "paid ~ f + x + (1 | g)"])
def test_optima_beside_other_terms(table, formula, method):
    ours, theirs = indexed_and_dense(formula, table, method=method)
    assert_close(ours.summary().loc[ours.terms], theirs.summary().loc[ours.terms], 0.01)
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, abs=1e-3)


def test_many_coefficients_have_nearly_the_errors_that_differences_give(table, monkeypatch):
    exact = pml.fit("paid ~ f + x + (1 | g)", table, method="mle").summary()
    monkeypatch.setattr("pmlcore.inference.marginal_mode.MOST_DIFFERENCED", 0)
    assert_close(pml.fit("paid ~ f + x + (1 | g)", table, method="mle").summary(), exact, 0.03)


@pytest.mark.parametrize("options", [{"prior": Flat()}, {"method": "reml"}], ids=str)
@pytest.mark.parametrize(
    ("formula", "family", "value"),
    [
        ("claims ~ x + f", "poisson", 0),
        ("paid ~ s(x) + f", "logit", True),
        ("choice ~ x + f", "multinomial", "b"),
    ],
)
def test_a_level_at_one_end_is_named_under_a_flat_prior(table, formula, family, value, options):
    response = formula.split()[0]
    rows = table.assign(**{response: table[response].mask(table["f"] == "c", value)})
    with every_factor_wide(), pytest.raises(pml.ModelError, match=r"f\[T\.c\].*is infinite"):
        pml.fit(formula, rows, family=family, **options)


@pytest.mark.parametrize(("formula", "family"), [MODELS[0], MODELS[4], MODELS[6]])
def test_bootstrap(table, formula, family):
    indexed, dense = indexed_and_dense(formula, table, family=family, method="bootstrap")
    # Each sd has a relative error of 1 / sqrt(2 x 4,000), and the two runs are independent.
    assert_close(indexed.summary(), dense.summary(), SIGMAS / np.sqrt(4000))
