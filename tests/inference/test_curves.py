"""What a smooth promises: bands that cover, a basis that does not matter, and straight ends."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from support import SIGMAS

import pmlcore as pml

GRID = pd.DataFrame({"x": np.linspace(0.02, 0.98, 25)})


def bump(x):
    return np.sin(5 * x) + np.exp(-40 * (x - 0.6) ** 2)


def noisy(curve, rows=300, sd=0.3, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.random((2, rows))
    return pd.DataFrame({"x": x, "z": z, "y": curve(x) + sd * rng.standard_normal(rows)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("term", "family", "method"),
    [
        ("s(x)", "gaussian", "auto"),
        ("s(x)", "gaussian", "reml"),
        ("s(x)", "logit", "auto"),
        ("s(x)", "poisson", "mle"),
        ("gp(x, kernel='matern52')", "gaussian", "reml"),
    ],
)
def test_bands_cover_a_known_curve(term, family, method):
    """The rate is the mean along the curve (Nychka 1988). A band too wide would fail as well."""
    shares, squares = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        eta = bump(x := rng.random(400))
        responses = {"gaussian": rng.normal(eta), "poisson": rng.poisson(np.exp(eta))}
        y = responses.get(family, rng.random(400) < special.expit(eta))
        options = {"family": family, "method": method, "seed": seed, "threads": 1}
        band = pml.fit(f"y ~ {term}", {"x": x, "y": y}, **options).predict(GRID, of="link")
        shares.append(bump(GRID["x"]).between(band["lower"], band["upper"]).mean())
        squares.append(np.mean(((band["estimate"] - bump(GRID["x"])) / band["sd"]) ** 2))
    assert np.mean(shares) > 0.95 - SIGMAS * np.std(shares) / 40**0.5
    assert np.mean(squares) > 0.5


def test_a_null_smooth_shrinks_to_a_line():
    table = noisy(lambda x: 2 * x, rows=2000)
    smooth, line = (pml.fit(formula, table, seed=1) for formula in ("y ~ s(x)", "y ~ x"))
    assert smooth.edf["s(x)"] < 2.5
    gaps = smooth.predict(GRID)["estimate"] - line.predict(GRID)["estimate"]
    assert (gaps.abs() < line.predict(GRID)["sd"]).all()


def test_beyond_the_rows_a_smooth_is_straight_and_its_band_widens():
    fit = pml.fit("y ~ s(x)", noisy(bump), seed=1)
    for far in (np.linspace(1, 3, 5), np.linspace(0, -2, 5)):
        found = fit.predict({"x": far})
        assert_allclose(np.diff(found["estimate"], 2), 0, atol=1e-9)
        assert (np.diff(found["sd"]) > 0).all()


def test_far_from_the_rows_a_process_returns_to_its_mean_and_amplitude():
    fit = pml.fit("y ~ gp(x)", noisy(bump), method="reml")
    far, summary = fit.predict({"x": [-50, 7, 1e6]}), fit.summary()
    amplitude = summary["estimate"]["amplitude(gp(x))"]
    assert_allclose(far["estimate"], summary["estimate"]["Intercept"], atol=0.05 * amplitude)
    assert_allclose(far["sd"], np.hypot(amplitude, summary["sd"]["Intercept"]), rtol=0.05)


@pytest.mark.parametrize("term", ["s(x)", "gp(x)"])
def test_a_basis_grows_to_follow_fine_detail(term):
    def waves(x):
        return np.sin(150 * x)

    fit = pml.fit(f"y ~ {term}", noisy(waves, rows=3000), method="reml")
    assert fit.summary()["estimate"]["sigma"] == pytest.approx(0.3, rel=SIGMAS / 6000**0.5)
    found = fit.predict(GRID)
    assert (abs(found["estimate"] - waves(GRID["x"])) < SIGMAS * found["sd"]).all()
    assert not fit.cautions


def test_a_given_k_is_kept():
    fit = pml.fit("y ~ s(x, k=5)", noisy(lambda x: np.sin(40 * x)), method="reml")
    assert fit.encoder.width == 5


def test_detail_beyond_the_largest_basis_is_named():
    fit = pml.fit("y ~ s(x)", noisy(lambda x: np.sin(1500 * x), rows=8000), method="reml")
    assert "finer detail than s(x) can follow" in fit.cautions[0]


@pytest.mark.parametrize("term", ["s(x)", "s(x, z)", "gp(x)", "s(x, by=z)"])
def test_units_and_origins_change_no_prediction(term):
    table = noisy(bump)
    other = table.assign(x=1.7e9 + 1e5 * table["x"], z=table["z"] / 1000, y=100 * table["y"])
    plain, moved = (pml.fit(f"y ~ {term}", t, method="reml").predict(t) for t in (table, other))
    assert_allclose(moved / 100, plain, atol=0.02 * plain["sd"].min())


def test_a_cycle_joins_up():
    fit = pml.fit("y ~ s(x, period=1)", noisy(lambda x: np.cos(2 * np.pi * x + 1)), seed=1)
    found = fit.predict({"x": [0.3, 1.3, -4.7, -1e-6, 0, 1e-6]})["estimate"].to_numpy()
    assert_allclose(found[:3], found[0])
    assert_allclose(np.diff(found[3:]) / 1e-6, -2 * np.pi * np.sin(1), rtol=0.2)


def test_a_slope_that_varies_is_found():
    table = noisy(lambda x: 0 * x, rows=2000).assign(y=lambda d: d["y"] + d["z"] * bump(d["x"]))
    fit = pml.fit("y ~ s(x, by=z)", table, seed=1)
    high, low = (fit.predict(GRID.assign(z=z)) for z in (1, 0))
    assert (abs(high["estimate"] - low["estimate"] - bump(GRID["x"])) < SIGMAS * high["sd"]).all()


def test_the_effect_of_a_curve_is_its_mean_slope():
    table = noisy(bump, rows=2000)
    effect = pml.fit("y ~ s(x)", table, seed=1).effects().loc["x"]
    truth = np.mean(bump(table["x"] + 1e-6) - bump(table["x"] - 1e-6)) / 2e-6
    assert abs(effect["estimate"] - truth) < SIGMAS * effect["sd"] < 0.5


def test_the_summary_lists_scales_and_never_the_basis():
    fit = pml.fit("y ~ s(z) + gp(x)", noisy(bump), seed=1)
    scales = ["sd(s(z))", "amplitude(gp(x))", "lengthscale(gp(x))"]
    assert list(fit.summary().index) == ["Intercept", "s(z)[linear]", "sigma", *scales]
    assert f"gp(x) (edf {fit.edf['gp(x)']:.1f})" in str(fit)
    assert_allclose(fit.estimate, fit.summary()["estimate"])


@pytest.mark.parametrize(("term", "method"), [("s(x, by=f)", "auto"), ("gp(x)", "reml")])
def test_a_saved_fit_keeps_its_refined_bases(tmp_path, term, method):
    table = noisy(lambda x: np.sin(60 * x), rows=1000).assign(f=np.resize(["a", "b"], 1000))
    fit = pml.fit(f"y ~ f + {term}", table, method=method, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = pml.load(tmp_path / "fit.nc", table)
    assert loaded.encoder.width > 50 and str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.predict(table[:9]), fit.predict(table[:9]))
    pd.testing.assert_frame_equal(loaded.effects(), fit.effects())


def test_a_surface_through_every_row_needs_a_proper_prior_for_sigma():
    with pytest.raises(pml.ModelError, match="sigma's posterior is improper"):
        pml.fit("y ~ s(x, z)", noisy(bump, rows=40), prior=pml.priors.Jeffreys())


@pytest.mark.parametrize("method", ["auto", "reml"])
def test_a_curve_that_separates_the_classes_is_named(method):
    x = np.random.default_rng(0).standard_normal(3000)
    with pytest.raises(pml.ModelError, match=r"separation: with s\(x\) the model predicts"):
        pml.fit("y ~ s(x)", {"x": x, "y": np.abs(x) < 1}, method=method, seed=1)


def test_a_sharp_bend_does_not_loosen_a_sparse_tail():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.5, 1000)
    fit = pml.fit("y ~ s(x)", {"x": x, "y": rng.normal(np.log(x + 0.1), 0.5)}, seed=1)
    found = fit.predict({"x": (far := np.linspace(10, x.max(), 30))})
    assert (abs(found["estimate"] - np.log(far)) < SIGMAS * found["sd"]).all()
    assert found["sd"].max() < 1


def test_what_rows_with_one_x_share_is_not_taken_for_detail():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.random(500), 4)
    y = x + np.repeat(rng.standard_normal(500), 4) * 0.3 + rng.standard_normal(2000)
    assert pml.fit("y ~ s(x)", {"x": x, "y": y}, method="reml").encoder.width == 20


def test_a_far_value_that_no_length_scale_serves_is_named():
    table = noisy(bump)
    table.loc[0, "x"] = 9999
    with pytest.raises(pml.PmlError, match=r"gp\(x\).*Look for a far value"):
        pml.fit("y ~ gp(x)", table)


@pytest.mark.parametrize("term", ["s(x, 5)", "gp(x, 5)"])
def test_a_number_is_no_input(term):
    with pytest.raises(pml.FormulaError, match="must be columns"):
        pml.fit(f"y ~ {term}", noisy(bump))


def test_a_far_quantile_does_not_chase_single_rows():
    fit = pml.fit("y ~ s(x)", noisy(bump), family=pml.families.Quantile(0.95), seed=1)
    found = fit.predict(GRID)
    assert fit.encoder.width == 20 and fit.edf["s(x)"] < 12
    assert (abs(found["estimate"] - bump(GRID["x"]) - 0.3 * 1.645) < SIGMAS * found["sd"]).all()


def test_an_optimum_that_passes_through_every_row_is_refused():
    with pytest.raises(pml.ModelError, match="pass through every row"):
        pml.fit("y ~ s(x)", noisy(bump, rows=12, sd=1e-3), method="reml")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_rows_without_curvature_do_not_lead_the_search_away_from_a_separating_curve(seed):
    x = np.random.default_rng(0).standard_normal(5000)
    with pytest.raises(pml.ModelError, match="separation"):
        pml.fit("y ~ s(x)", {"x": x, "y": x**2 > 1}, seed=seed)
