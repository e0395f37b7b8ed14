import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special
from support import SIGMAS, simulated, table_t

import pmlcore as pml
from pmlcore.prediction import effects
from pmlcore.prediction.changes import changes
from pmlcore.prediction.variables import variables_of


def mean_change(fit, table, before, after):
    """By brute force, through `predict`."""
    start, end = (fit.predict(table.assign(**x))["estimate"].mean() for x in (before, after))
    return end - start


@pytest.mark.parametrize("family", ["logit", "probit"])
def test_maximum_likelihood_matches_statsmodels(family):
    table = simulated(family, 400).assign(t=lambda t: 1.0 * (t.g == "b"))
    ours = pml.fit("y ~ x + z + t", table, family=family, method="mle").effects(0.9)
    theirs = getattr(smf, family)("y ~ x + z + t", table).fit(disp=0).get_margeff(dummy=True)
    assert list(ours.index) == ["x", "z", "t"]
    np.testing.assert_allclose(ours["estimate"], theirs.margeff, rtol=1e-6)
    np.testing.assert_allclose(ours["sd"], theirs.margeff_se, rtol=1e-5)
    np.testing.assert_allclose(ours[["lower", "upper"]], theirs.conf_int(0.1), atol=1e-6)
    np.testing.assert_allclose(ours["p_value"], theirs.pvalues, rtol=1e-3)


@pytest.mark.parametrize("method", ["auto", "mle", "map", "vb", "bootstrap", "exact"])
def test_a_linear_models_effects_are_its_coefficients(method):
    table = simulated("gaussian", 60).assign(x=lambda t: t.x + 1e6, y=lambda t: t.y + 1e6)
    options = {"exact": {"prior": pml.priors.Jeffreys()}, "bootstrap": {"draws": 20}}
    fit = pml.fit("y ~ x + z + g", table, method=method, seed=1, **options.get(method, {}))
    found = fit.effects()
    expected = fit.summary().loc[["x", "z", "g[T.b]", "g[T.c]"]].rename_axis("variable")
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3, atol=1e-12)


def test_a_parabola_has_one_row_near_zero():
    x = np.linspace(-2, 2, 201)
    table = pd.DataFrame({"x": x, "y": x**2 + np.random.default_rng(0).normal(0, 0.1, 201)})
    fit = pml.fit("y ~ x + I(x ** 2)", table, seed=1)
    assert list(fit.effects().index) == ["x"]
    assert fit.effects().loc["x", "estimate"] == pytest.approx(0, abs=0.03)


def test_posterior_through_a_transform_and_an_interaction():
    table = simulated("logit").assign(w=lambda t: np.exp(3 * t.z))
    fit = pml.fit("y ~ log(w) * x", table, seed=1)
    b = fit.draws["beta"].reshape(-1, 4).T
    x, w = (table[[name]].to_numpy() for name in "xw")
    p = special.expit(b[0] + b[1] * np.log(w) + b[2] * x + b[3] * np.log(w) * x)
    slopes = np.array(
        [p * (1 - p) * (b[1] + b[3] * x) / w, p * (1 - p) * (b[2] + b[3] * np.log(w))]
    )
    draws = slopes.mean(axis=1)
    expected = [draws.mean(1), draws.std(1, ddof=1), *np.quantile(draws, [0.025, 0.975], axis=1)]
    np.testing.assert_allclose(fit.effects().iloc[:, :4].T, expected, rtol=1e-3)


def test_levels_are_compared_with_the_formulas_reference():
    table = simulated("logit").assign(k=np.arange(200) % 3 + 1, flag=lambda t: t.z > 0)
    fit = pml.fit("y ~ bs(x, df=4) + C(g, ref='b') * x + C(k) + flag", table, method="mle")
    expected = {
        "x": mean_change(fit, table, {"x": table.x - 1e-6}, {"x": table.x + 1e-6}) / 2e-6,
        "g[T.a]": mean_change(fit, table, {"g": "b"}, {"g": "a"}),
        "g[T.c]": mean_change(fit, table, {"g": "b"}, {"g": "c"}),
        "k[T.2]": mean_change(fit, table, {"k": 1}, {"k": 2}),
        "k[T.3]": mean_change(fit, table, {"k": 1}, {"k": 3}),
        "flag": mean_change(fit, table, {"flag": False}, {"flag": True}),
    }
    assert fit.effects()["estimate"].to_dict() == pytest.approx(expected, rel=1e-4)


def test_a_number_with_two_values_is_compared_and_not_differentiated():
    fit = pml.fit("y ~ x", table_t(), method="mle")
    assert fit.effects().loc["x", "estimate"] == pytest.approx(3 / 4 - 1 / 4)
    assert fit.effects().loc["x", "sd"] == pytest.approx(np.sqrt(2 * 3 / 16 / 4), rel=1e-4)


@pytest.mark.parametrize(
    ("term", "shape"), [("I(x > 5)", lambda x: 1.0 * (x > 5)), ("sqrt(x)", np.sqrt)]
)
def test_a_formula_without_a_derivative_gets_the_slope_of_a_step(term, shape):
    x = np.linspace(0, 10, 501)
    table = pd.DataFrame({"x": x, "y": shape(x) + np.random.default_rng(0).normal(0, 1e-3, 501)})
    found = pml.fit(f"y ~ {term}", table, method="mle").effects().loc["x", "estimate"]
    assert found == pytest.approx((shape(10) - shape(0)) / 10, rel=0.1)


def test_dates_arrays_and_redundant_columns():
    table = simulated("gaussian").assign(one=1.0, twin=lambda t: t.x)
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(200), "D")
    table.loc[::9, "x"] = np.nan
    fit = pml.fit("y ~ one + x + day", table, method="mle")
    expected = fit.summary()["estimate"][["x", "day"]].to_dict()
    assert fit.effects()["estimate"].to_dict() == pytest.approx(expected)
    arrays = pml.fit_arrays(table[["one", "x", "twin", "z"]], table.y, method="mle")
    with pytest.warns(pml.FitWarning, match="effect of x1, x2 is NaN"):
        found = arrays.effects()["estimate"]
    np.testing.assert_allclose(found, [np.nan, np.nan, arrays.estimate[2]])
    assert pml.fit("y ~ 1", table, method="mle").effects().empty


@pytest.mark.parametrize(("family", "method"), [("gaussian", "auto"), ("logit", "mle")])
@pytest.mark.parametrize(
    "formula", ["y ~ g + side + z", "y ~ side + z + g", "y ~ 0 + z + side + g"]
)
def test_a_factor_has_no_effect_apart_from_one_nested_in_it(family, method, formula):
    table = simulated(family).assign(side=lambda t: np.where(t.g == "c", "right", "left"))
    with pytest.warns(pml.FitWarning, match=r"side\[T.right\].* is NaN. The rows do not"):
        found = pml.fit(formula, table, method=method, seed=1).effects()
    plain = pml.fit("y ~ g + z", table, method=method, seed=1).effects()
    # In a linear model, b less a is the same on either side. Otherwise only the left shows it.
    known = ["g[T.b]", "z"] if family == "gaussian" else ["z"]
    assert sorted(found.dropna(how="all").index) == known
    gaps = (found["estimate"] - plain["estimate"])[known] / plain["sd"][known]
    assert gaps.abs().max() < (0.15 if method == "auto" else 1e-5)


@pytest.mark.parametrize("formula", ["y ~ g * h + x", "y ~ x + h:g"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_an_empty_cell_leaves_the_contrasts_that_do_not_need_it(formula, unit, tmp_path):
    table = simulated("gaussian").assign(h=lambda t: np.where(t.z > 0, "u", "v"))
    table = table[(table.g != "c") | (table.h == "u")].assign(y=lambda t: unit * t.y)
    fit = pml.fit(formula, table, method="mle")
    with pytest.warns(pml.FitWarning, match="combination of levels never occurs"):
        found = fit.effects()["estimate"]
    assert sorted(found.index[found.isna()]) == ["g[T.c]", "h[T.v]"]
    assert found["g[T.b]"] == pytest.approx(
        mean_change(fit, table, {"g": "a"}, {"g": "b"}), 1e-6, 0
    )
    fit.report(tmp_path / "page.html")
    assert "The effect of h is unknown" in (tmp_path / "page.html").read_text()


def test_a_step_is_centred_on_each_row_and_stays_within_the_data():
    table = simulated("logit").assign(age=lambda t: (45 + 14 * t.x).round())
    fit = pml.fit("y ~ age + log(1 - u)", table := table.assign(u=np.linspace(0, 0.99, 200)))
    age, u = changes(fit, variables_of(fit))
    assert (age.words, u.words) == ("10 more in age", "0.2 more in u")
    start = (table.age - 5).clip(table.age.min(), table.age.max() - 10)
    assert age.estimate == pytest.approx(
        mean_change(fit, table, {"age": start}, {"age": start + 10})
    )
    start = (table.u - 0.1).clip(0, 0.79)
    assert u.estimate == pytest.approx(mean_change(fit, table, {"u": start}, {"u": start + 0.2}))


@pytest.mark.parametrize("term", ["bs(x, df=12)", "poly(x, 9)"])
def test_a_curve_s_step_agrees_with_its_slope(term):
    x = np.random.default_rng(0).uniform(0, 100, 2000)
    fit = pml.fit(f"y ~ {term}", {"x": x, "y": x + 5 * np.sin(x / 6)}, method="mle")
    (change,) = changes(fit, variables_of(fit))
    assert change.words == "20 more in x"
    assert change.estimate == pytest.approx(20 * fit.effects()["estimate"]["x"], rel=0.2)


@pytest.mark.parametrize("term", ["bs(x, df=8)", "poly(log(x), 3)", "log(x)"])
@pytest.mark.parametrize("family", ["gaussian", "multinomial"])
def test_a_step_is_shortened_where_the_curve_bends(term, family):
    rng = np.random.default_rng(0)
    y = np.log(x := rng.lognormal(3, 1.5, 1000)) + rng.normal(size=1000)
    y = y if family == "gaussian" else np.digitize(y, [1, 4])
    fit = pml.fit(f"y ~ {term}", {"x": x, "y": y}, family=family, method="map", seed=1)
    (variable,) = variables_of(fit)
    change = changes(fit, [variable])[0]
    step, slope = float(change.words.split()[0]), fit.effects()["estimate"].iloc[0]
    assert step < variable.step
    assert abs(change.estimate - step * slope) < 0.15 * abs(change.estimate) + change.sd / 4


def test_a_sample_of_rows_gives_nearly_the_same_interval_in_bounded_memory(monkeypatch):
    fit = pml.fit("y ~ x * g + z", simulated("logit", 8000), seed=1, draws=500, threads=1)
    tracemalloc.start()
    exact = fit.effects()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 8000 * 2000 / 4
    monkeypatch.setattr(effects, "EFFORT", effects.EFFORT._replace(budget=0, persists=False))
    gaps = (fit.effects() - exact).abs().div(exact["sd"], axis=0)
    assert gaps["estimate"].max() < 0.01
    assert gaps["sd"].max() < 3 / np.sqrt(500)


def test_a_loaded_fit_needs_its_rows(tmp_path):
    table = simulated("logit")
    fit = pml.fit("y ~ x + g", table, method="mle")
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(pml.DataError, match="data="):
        pml.load(tmp_path / "fit.nc").effects()
    pd.testing.assert_frame_equal(pml.load(tmp_path / "fit.nc", table).effects(), fit.effects())
    with pytest.raises(pml.ModelError, match="level"):
        fit.effects(95)


@pytest.mark.parametrize("family", ["logit", "gaussian"])
def test_frequencies_count_as_the_rows_they_stand_for(family):
    table = simulated(family).assign(n=np.arange(200) % 4 + 1)
    short = pml.fit("y ~ x * g", table, frequency="n", method="mle")
    long = pml.fit("y ~ x * g", table.loc[table.index.repeat(table.n)], method="mle")
    pd.testing.assert_frame_equal(short.effects(), long.effects(), rtol=1e-4)


def test_trials_give_effects_on_the_probability():
    table = pd.DataFrame({"x": [0, 1], "s": [1, 3], "n": [4, 4]})
    found = pml.fit("s ~ x", table, trials="n", family="logit", method="mle").effects()
    expected = pml.fit("y ~ x", table_t(), method="mle").effects()
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4)


def test_counts_with_an_offset():
    table = simulated("gaussian")
    table["y"] = np.random.default_rng(0).poisson(np.exp(table.x / 2 + table.z))
    fit = pml.fit("y ~ x", table, family="poisson", offset="z", method="mle")
    # The slope of exp is exp, and the fitted counts add up to the observed ones.
    expected = fit.summary().loc["x", "estimate"] * table.y.mean()
    assert fit.effects().loc["x", "estimate"] == pytest.approx(expected)


def test_classes_with_and_without_an_order():
    table = simulated("gaussian").assign(y=lambda t: np.digitize(t.y, [0, 1]))
    ours = pml.fit("y ~ x + z", table, family="multinomial", method="mle").effects()
    theirs = smf.mnlogit("y ~ x + z", table).fit(disp=0).get_margeff()
    assert list(ours.index) == [f"{k}: {name}" for k in range(3) for name in "xz"]
    np.testing.assert_allclose(ours["estimate"], theirs.margeff.T.ravel(), atol=1e-7)
    np.testing.assert_allclose(ours["sd"], theirs.margeff_se.T.ravel(), rtol=1e-4)
    fit = pml.fit("y ~ 0 + x + z", table, family="ordinal", method="mle")
    slope = mean_change(fit, table, {"z": table.z - 1e-6}, {"z": table.z + 1e-6}) / 2e-6
    assert fit.effects().loc["z", "estimate"] == pytest.approx(slope, rel=1e-5)


def test_the_levels_of_a_wide_factor_are_compared_to_within_monte_carlo_error():
    rng = np.random.default_rng(1)
    codes = np.append(np.arange(60).repeat(2), (60 * rng.random(5880) ** 2).astype(int))
    x = rng.normal(size=6000)
    table = pd.DataFrame({"x": x, "f": codes, "y": rng.poisson(np.exp(x + np.sin(codes) - 1))})
    fit = pml.fit("y ~ C(f) + x", table, family="poisson", seed=1)
    first, *levels, slope = fit.draws["beta"].reshape(-1, 61).T
    rates = np.exp(first + np.outer(x, slope))
    differences = np.expm1(levels) * rates.mean(axis=0)
    slopes = slope * np.mean(rates * np.exp([0 * first, *levels])[codes], axis=0)
    each, found = np.vstack([differences, slopes]), fit.effects()
    sd = each.std(axis=1)
    assert_allclose((found["estimate"] - each.mean(axis=1)) / sd, 0, atol=4000**-0.5)
    assert_allclose(found["sd"], sd, rtol=SIGMAS * 8000**-0.5)
    ends = np.quantile(each, [0.025, 0.975], axis=1)
    assert_allclose((found[["lower", "upper"]].T - ends) / sd, 0, atol=SIGMAS * 0.042)
