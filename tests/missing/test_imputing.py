"""Imputation recovers what dropping the rows gets wrong, and its fit is an ordinary one."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import SIGMAS

import pmlcore as pml


def hidden(values, score, rng):
    """A quarter is missing, mostly where the score is high."""
    score = np.asarray((score - score.mean()) / score.std())
    return pd.Series(values).mask(rng.random(len(score)) < expit(1.5 * score - 1.5))


def errors(fit, truth):
    found = fit.summary().loc[list(truth)]
    return ((found["estimate"] - pd.Series(truth)) / found["sd"]).abs()


def test_the_estimate_is_andersons():
    """For normal columns the likelihood factors into p(y) p(x | y), each with its own estimate."""
    rng, rows = np.random.default_rng(0), 3000
    y = rng.normal(x := rng.standard_normal(rows))
    table = pd.DataFrame({"y": y, "x": hidden(x, y, rng)})

    def slope(table):
        seen = table.dropna()
        line, spread = np.polyfit(seen["y"], seen["x"], 1), table["y"].var(ddof=0)
        noise = np.var(seen["x"] - np.polyval(line, seen["y"]))
        return line[0] * spread / (noise + line[0] ** 2 * spread)

    found = pml.fit("y ~ x", table, method="mle", missing="impute", seed=1).summary().loc["x"]
    assert abs(found["estimate"] - slope(table)) < SIGMAS * 0.1 * found["sd"]
    resampled = [slope(table.sample(rows, replace=True, random_state=rng)) for _ in range(400)]
    assert found["sd"] == pytest.approx(np.std(resampled), rel=SIGMAS / np.sqrt(800))
    complete = pml.fit("y ~ x", table.assign(x=x), method="mle").summary().loc["x", "sd"]
    assert found["fmi"] == pytest.approx(1 - (complete / np.std(resampled)) ** 2, abs=0.2)


def simulated(case, rng, rows=6000):
    z, noise = rng.standard_normal((2, rows))
    x, columns = 0.5 * z + 0.8 * rng.standard_normal(rows), {"z": z}
    if case == "interaction":
        formula, truth, y = "y ~ x * z", {"x": 1, "x:z": 0.5}, x + 0.5 * x * z + noise
    elif case == "square":
        formula, truth, y = "y ~ z + I(x * x)", {"I(x * x)": 0.5}, 0.5 * x**2 + z + noise
    elif case == "log":
        formula, truth, y, x = "y ~ z + log(x)", {"log(x)": 1}, x + z + noise, np.exp(x)
    elif case == "factor":
        codes = (np.outer(z, [0, 1, -1]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
        formula, truth = "y ~ x + z", {"x[T.b]": 1, "x[T.c]": 2, "z": 1}
        y, x = codes + z + noise, np.array(["a", "b", "c"])[codes]
    elif case == "logit":
        formula, truth, y = "y ~ x + z", {"x": 1, "z": 0}, 1 * (rng.logistic(x) > 0)
    elif case == "cox":
        time, end = rng.exponential(np.exp(-x)), rng.exponential(3, rows)
        formula, truth, y = "Surv(y, ended) ~ x + z", {"x": 1, "z": 0}, np.minimum(time, end)
        columns["ended"] = time < end
    score = {"logit": (y - 0.5) * z, "cox": np.sign(z) * (y > np.median(y))}.get(case, y)
    table = pd.DataFrame(columns | {"y": y, "x": hidden(x, score, rng)})
    return formula, table, truth | ({} if case in ("logit", "cox") else {"Intercept": 0})


@pytest.mark.slow
@pytest.mark.parametrize("case", ["interaction", "square", "log", "factor", "logit", "cox"])
def test_the_truth_is_found_where_dropping_misses_it(case):
    formula, table, truth = simulated(case, np.random.default_rng(1))
    assert errors(pml.fit(formula, table, method="mle"), truth).max() > SIGMAS
    fit = pml.fit(formula, table, method="mle", missing="impute", seed=1)
    assert errors(fit, truth).max() < SIGMAS


@pytest.mark.slow
def test_weights_and_clusters_combine_with_it():
    rng, rows = np.random.default_rng(2), 6000
    y = rng.normal(x := rng.standard_normal(rows))
    table = pd.DataFrame({"y": y, "x": hidden(x, -y, rng), "w": 1 / expit(y + 1)})
    table = table.assign(unit=np.arange(rows) // 150)[rng.random(rows) * table["w"] < 1]
    options, truth = {"method": "mle", "seed": 1}, {"Intercept": 0, "x": 1}
    assert errors(pml.fit("y ~ x", table, missing="impute", **options), truth).max() > SIGMAS
    options |= {"weights": "w", "cluster": "unit"}
    assert errors(pml.fit("y ~ x", table, **options), truth).max() > SIGMAS
    fit = pml.fit("y ~ x", table, missing="impute", **options)
    assert errors(fit, truth).max() < SIGMAS
    assert fit.design_df == 39


@pytest.mark.slow
def test_imputed_values_are_like_the_observed_ones():
    rng, rows = np.random.default_rng(3), 1000
    g = np.arange(rows) // 10
    whole = pd.DataFrame(
        {
            "debt": np.maximum(rng.standard_normal(rows), 0) ** 2,
            "visits": rng.poisson(3, rows).astype(float),
            "trait": rng.standard_normal(100)[g],
        }
    )
    absent = rng.random(whole.shape) < 0.1
    absent[:, 2] |= g < 8
    table = whole.mask(absent).assign(g=g, y=rng.normal(whole["trait"] + whole["debt"]))
    fit = pml.fit("y ~ debt + visits + trait + (1 | g)", table, missing="impute", seed=1)
    filled = fit.design.table
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(table[filled.columns].isna()), fit.design.given_table)
    debts = filled["debt"][absent[:, 0]]
    assert debts.min() == 0
    assert (debts == 0).mean() == pytest.approx(0.5, abs=SIGMAS * 0.5 / len(debts) ** 0.5)
    assert (filled["visits"] == filled["visits"].clip(0).round()).all()
    assert (filled.groupby("g", observed=True)["trait"].nunique() == 1).all()
    assert errors(fit, {"debt": 1, "visits": 0, "trait": 1}).max() < SIGMAS


def test_no_imputation_leaves_the_formula_undefined_or_fills_an_empty_cell(gappy):
    table = gappy.assign(
        x=gappy["x"].clip(-2, 2),
        f=gappy["f"].mask(gappy["flag"].fillna(False) & (gappy["f"] == "a"), "b"),
    )
    formula = "y ~ log(x + 2.001) + cut(size, c(0, 1, 5.5)) + f * flag"
    fit = pml.fit(formula, table.dropna(subset="flag"), method="mle", missing="impute", seed=1)
    assert np.isfinite(fit.design.X).all()
    assert len(fit.redundant) == 1


@pytest.fixture(scope="module")
def fit(gappy):
    formula = "y ~ s(x, k=5) + log(size) + f + flag + C(code) + day + (1 | g)"
    return pml.fit(formula, gappy, missing="impute", seed=1, threads=1)


def test_a_seed_gives_one_fit_on_any_threads(gappy):
    one, two = (
        pml.fit("event ~ x + f", gappy, missing="impute", seed=3, threads=k) for k in (1, 2)
    )
    assert (one.result.values == two.result.values).all()
    assert one.draws["beta"].shape == (4, 1000, 4)


def test_more_is_imputed_where_more_is_missing(whole):
    counts = [
        pml.fit(
            "y ~ x",
            whole.assign(x=whole["x"].mask(whole.index < n)),
            missing="impute",
            method="mle",
            seed=1,
        ).imputations
        for n in (0, 6, 300)
    ]
    assert counts[:2] == [0, 20]
    assert counts[2] > 40


def test_a_loaded_fit_is_the_same_and_holds_no_row(fit, gappy, tmp_path):
    fit.save(path := tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(pml.load(path).summary(), fit.summary())
    pd.testing.assert_frame_equal(pml.load(path, data=gappy).effects(), fit.effects())
    stored, sizes = fit.to_stored(), gappy["size"].dropna()
    assert not any(repr(size) in str(stored.state) for size in sizes)
    assert not any(np.isin(array, sizes).any() for array in stored.arrays.values())


def test_what_would_see_a_response_twice_is_refused(fit, gappy):
    for ask in fit.loo, fit.log_evidence, lambda: fit.to_arviz(log_likelihood=True):
        with pytest.raises(pml.ModelError, match="cross_validate"):
            ask()
    with pytest.raises(pml.ModelError, match="Give each case a row"):
        pml.fit("y ~ x", gappy.assign(n=2), frequency="n", missing="impute")


def test_the_printout_and_the_report_say_what_was_done(fit, gappy, tmp_path):
    assert fit.dropped == {"g": gappy["g"].isna().sum()}
    count = gappy.dropna(subset="g")["x"].isna().sum()
    assert f"x in {count}" in fit.describe()["Missing"]
    assert f"imputed {fit.imputations} times" in str(fit)
    fit.report(tmp_path / "report.html")
    assert (
        f"The gaps were imputed {fit.imputations} times" in (tmp_path / "report.html").read_text()
    )


def test_a_failed_check_in_an_imputation_is_the_fits(gappy):
    with pytest.warns(pml.FitWarning, match="ESS in imputation 1"):
        pml.fit("y ~ x", gappy, missing="impute", draws=30, seed=1)


@pytest.mark.parametrize("method", ["auto", "mle"])
def test_each_draws_baseline_hazard_is_breslows_on_its_own_table(method):
    rng, rows = np.random.default_rng(0), 200
    x = rng.standard_normal(rows)
    table = pd.DataFrame({"t": rng.exponential(np.exp(-x)), "x": x, "ended": True}).sort_values("t")
    table.loc[table.index[5::10], "x"] = np.nan
    fit = pml.fit("Surv(t, ended) ~ x", table, missing="impute", method=method, seed=1)
    baseline, values, estimates = fit.baseline, fit.result.values.reshape(-1, 2), []

    def breslow(x, values):
        risks = np.exp(values[:, :1] + values[:, 1:] * x[::-1])
        return np.sum(1 / risks.cumsum(axis=1), axis=1)

    for design, draws in fit.design.pooled():
        x = design.table["x"].to_numpy()
        found = baseline.jumps @ baseline.ratios[baseline.pieces][:, draws]
        assert found == pytest.approx(breslow(x, values[draws]), rel=1e-5)
        estimates.append(breslow(x, fit.centre[None]))
    assert len(np.unique(estimates)) == fit.imputations
    assert baseline.jumps.sum() == pytest.approx(np.mean(estimates))


def test_an_effect_allows_for_the_values_that_it_is_averaged_over(whole):
    """That of z is 20 times the mean of x. Where z is 0, the response says nothing of x."""
    absent, rng = whole.index < 150, np.random.default_rng(1)
    x, z = rng.standard_normal(len(whole)), whole["z"].mask(absent, 0)
    table = pd.DataFrame({"x": np.where(absent, np.nan, x), "z": z, "y": rng.normal(20 * x * z)})
    fit = pml.fit("y ~ x * z", table, missing="impute", method="mle", seed=1)
    found, sd = fit.effects().loc["z"], 20 * np.sqrt(150 + 150**2 / 450) / 600
    assert found["sd"] == pytest.approx(sd, rel=SIGMAS / np.sqrt(40))  # from 21 tables
    assert abs(found["estimate"] - 20 * x.mean()) < SIGMAS * sd


def test_an_imputed_row_stays_in_its_subgroup(gappy):
    fit = pml.fit("y ~ x * flag", gappy, missing="impute", method="mle", seed=1)
    slopes = fit.summary()["estimate"].filter(regex="^x").cumsum()
    found = fit.effects(variables="x", by="flag")["estimate"]
    assert found.to_numpy() == pytest.approx(slopes.to_numpy())


@pytest.mark.slow
def test_a_survival_report_divides_the_rows_of_one_table(gappy, tmp_path):
    formula = "Surv(exp(y), event) ~ x + f + is.na(z)"
    pml.fit(formula, gappy, missing="impute", method="mle", seed=1).report(tmp_path / "report.html")
    assert "The gaps were imputed" in (tmp_path / "report.html").read_text()
