"""The scale mixtures' densities, and what they make of a design."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from support import SIGMAS, simulated

import pmlcore as pml
from pmlcore._native.densities.density import ScaleDensity
from pmlcore._native.densities.slab import Slab
from pmlcore.priors import Flat, Horseshoe, Laplace, Normal, Ridge, StudentT, ZellnerG

MIXTURES = [StudentT(2.5), Laplace(), Horseshoe()]


def model_of(prior, family="gaussian", formula="y ~ x + z"):
    table = simulated(family, 30)
    with pytest.warns(pml.FitWarning):
        return pml.fit(formula, table, family=family, prior=prior, draws=8, seed=0).model("a test")


@pytest.mark.parametrize("prior", MIXTURES, ids=str)
def test_density_integrates_the_local_scale_out(prior):
    z, s = np.array([1e-3, 0.4, -2.0, 12.0, 40.0]), np.linspace(-25, 25, 5001)[:, None]
    joint = ScaleDensity(0, *prior.local()).values(s)[:, None] + stats.norm.logpdf(z, 0, np.exp(s))
    mixed = integrate.trapezoid(np.exp(joint), s, axis=0)
    np.testing.assert_allclose(prior.log_density(z), np.log(mixed), atol=1e-7)


@pytest.mark.parametrize("prior", [Ridge(), *MIXTURES], ids=str)
def test_draws_follow_the_density(prior):
    z = prior.sample(np.random.default_rng(0), (20_000,))
    for end in (0.2, 1.0, 3.0):
        share = 2 * integrate.quad(lambda x: np.exp(prior.log_density(np.array(x))), 0, end)[0]
        assert abs(np.mean(np.abs(z) < end) - share) < SIGMAS * np.sqrt(share * (1 - share) / 2e4)


@pytest.mark.parametrize("scale", [1e-4, 0.5, 30.0])
@pytest.mark.parametrize(
    ("prior", "local"),
    [
        (Horseshoe(), lambda x: stats.halfcauchy.pdf(x)),
        (StudentT(0.5), lambda x: 2 * x * stats.invgamma.pdf(x**2, 0.25, scale=0.25)),
        (StudentT(2.9), lambda x: 2 * x * stats.invgamma.pdf(x**2, 1.45, scale=1.45)),
    ],
    ids=["horseshoe", "t 0.5", "t 2.9"],
)
def test_density_and_draws_under_a_slab_are_as_documented(prior, local, scale):
    z, sds = np.array([1e-3, 0.4, 2.0, 300.0]), np.exp(np.linspace(-30, 30, 3001))[:, None]
    weights = local(sds) * sds / (1 + (scale * sds / 2) ** 2)
    weights /= weights.sum()
    found = Slab(ScaleDensity(0, *prior.local()), 2).marginal(z, scale)[0]
    expected = np.sum(weights * stats.norm.pdf(z, 0, sds), axis=0)
    np.testing.assert_allclose(np.exp(found), expected, rtol=1e-5)

    drawn = prior.sample_slopes(np.random.default_rng(0), np.full((20_000, 1), scale), 2)
    shares = np.sum(weights * stats.halfnorm.cdf(z, 0, sds), axis=0)
    counts = np.sum(np.abs(drawn) < scale * z, axis=0)
    assert stats.binom.cdf(counts, 20_000, shares).min() > 1e-6
    assert stats.binom.sf(counts - 1, 20_000, shares).min() > 1e-6


@pytest.mark.parametrize(
    ("prior", "width"),
    [
        ("horseshoe", 2.5),
        ({"horseshoe": {"slab": False}}, None),
        (Horseshoe(slab=7), 7),
        (StudentT(1, scale=2), 5),
        (StudentT(3), None),
    ],
    ids=str,
)
def test_the_slabs_width_is_as_documented(prior, width):
    described = model_of(prior, "logit").prior.description
    assert f"slab of width {width}" in described if width else "slab of" not in described


def test_a_slab_that_would_do_nothing_is_refused():
    with pytest.raises(pml.ModelError, match="only with df below 3"):
        StudentT(5, slab=2)


def test_a_horseshoe_of_format_1_has_no_slab():
    saved = Path(__file__).parents[1] / "posterior" / "saved"
    old = {"slab": False, "heavy_intercept": False}
    assert pml.load(saved / "horseshoe.nc").specification.prior == Horseshoe(**old)
    labels = pml.load(saved / "cauchy_labels.nc").fits.values()
    assert {fit.specification.prior for fit in labels} == {StudentT(1, **old)}


def test_log_prior_is_the_documented_density():
    model, y = model_of(Laplace()), simulated("gaussian", 30)["y"]
    a, b, c, sigma, scale = 0.3, -0.2, 0.9, 1.4, 0.6
    expected = (
        stats.norm.logpdf(a, 0, 2.5 * y.std())
        + stats.laplace.logpdf([b, c], 0, scale).sum()
        + np.log(2 * sigma * stats.t.pdf(sigma, 3, 0, y.std()))
        + np.log(2 * scale * stats.t.pdf(scale, 3, 0, 2.5 * y.std() / np.sqrt(2)))
    )
    assert model.prior.proper
    assert model.log_prior(np.array([[a, b, c, *np.log([sigma, scale])]])) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("prior", "family"),
    [(prior, "gaussian") for prior in (Ridge(), Ridge(0.5), *MIXTURES, Normal(1, 2), ZellnerG())]
    + [(Horseshoe(slab=0.2), "logit")],
    ids=str,
)
def test_a_models_prior_draws_and_gradient_agree_with_its_density(prior, family):
    """Under the density itself, the derivative of f plus f times the score has mean zero."""
    model = model_of(prior, family)
    points, density = model.sample_prior(np.random.default_rng(0), 1500), model.prior_density()
    f = np.tanh(points)
    stein = 1 - f**2 + f * density.gradients(points)
    assert np.abs(stats.ttest_1samp(stein, 0).statistic).max() < SIGMAS

    steps = 1e-7 * np.eye(model.size)
    slopes = (density.values(points[0] + steps) - density.values(points[0] - steps)) / 2e-7
    np.testing.assert_allclose(density.gradients(points[:1])[0], slopes, rtol=1e-4, atol=1e-5)


def test_an_improper_prior_has_no_draws():
    with pytest.raises(pml.ModelError, match="improper"):
        model_of(Flat()).sample_prior(np.random.default_rng(0), 3)


@pytest.mark.parametrize("prior", [Ridge(), Horseshoe()], ids=str)
def test_units_and_origins_change_no_prediction(prior):
    table = simulated("gaussian", 40)
    moved = table.assign(x=1e6 * table["x"] + 3e9, z=table["z"] / 1e4 - 7, y=50 * table["y"] + 1e5)
    first, second = (
        pml.fit("y ~ x + z + g", t, prior=prior, seed=0, chains=2).predict(t)
        for t in (table, moved)
    )
    gaps = ((second["estimate"] - 1e5) / 50 - first["estimate"]) / first["sd"]
    assert gaps.abs().max() < SIGMAS * np.sqrt(2 / 400)


def test_constant_columns_are_dropped_and_duplicates_share_their_effect():
    table = simulated("gaussian").assign(twin=lambda t: t["x"], same=0.1, nothing=0.0)
    fit = pml.fit("y ~ x + same + twin + nothing", table, prior=Ridge(), method="em")
    estimate = fit.summary()["estimate"]
    assert fit.redundant == ["same", "nothing"]
    assert estimate["x"] == pytest.approx(estimate["twin"])
    assert fit.predict(table)["estimate"].mean() == pytest.approx(table["y"].mean())


def test_ridge_is_the_default_with_as_many_columns_as_rows(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((9, 8)), columns=list("yabcdefg"))
    formula = "y ~ a + b + c + d + e + f + g"
    assert "slope_scale" not in pml.fit(formula, table, seed=0).draws
    fit = pml.fit(formula, table[:8], seed=0)
    assert fit.prior_description.startswith("Ridge()")
    assert fit.summary().index[-1] == "slope_scale"
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(pml.load(tmp_path / "fit.nc").predict(table), fit.predict(table))


@pytest.mark.parametrize(
    "make",
    [lambda: Ridge(0), lambda: StudentT(-1), lambda: Laplace("a"), lambda: Horseshoe(slab=0)],
)
def test_arguments_must_be_positive(make):
    with pytest.raises(pml.ModelError, match="must be a positive number"):
        make()


@pytest.mark.parametrize(
    ("prior", "method", "able"),
    [(Horseshoe(), "em", "'gibbs'"), (Laplace(1), "vb", "'auto'"), (Ridge(), "map", "'em'")],
)
def test_a_method_that_cannot_serve_says_which_can(prior, method, able):
    with pytest.raises(pml.ModelError, match=f"These can: .*{able}"):
        pml.fit("y ~ x", simulated("logit"), prior=prior, method=method)
