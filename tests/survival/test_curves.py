"""Survival probabilities, medians, restricted means, densities and decisions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from support import SIGMAS

import pmlcore as pml

FORMULA = "Surv(time, status) ~ x + treated + strata(site)"
NEW = pd.DataFrame({"x": [0.0, 1.0, -1.0], "treated": [0, 1, 1], "site": [*"aba"]}, index=[*"pqr"])
RISKS = np.exp(0.7 * NEW["x"] - 0.5 * NEW["treated"]).to_numpy() * [1, 2, 1]
TIME_MODEL = FORMULA.replace("strata(site)", "site")


@pytest.fixture(scope="module", params=["auto", "mle"])
def cox(request, lifetimes):
    return pml.fit(FORMULA, lifetimes(400), method=request.param, seed=1)


@pytest.fixture(scope="module")
def weibull(lifetimes):
    return pml.fit(TIME_MODEL, lifetimes(400), family="weibull", seed=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        (FORMULA, "cox"),
        (FORMULA.replace("time,", "start, time,"), "cox"),
        (TIME_MODEL.replace("time,", "start, time,"), "weibull"),
    ],
)
def test_intervals_cover(lifetimes, formula, family):
    """The first time comes before most strata's first event. The parts are judged one by one."""
    times, tables, covered = np.array([0.03, 0.3, 0.8]), 120, []
    truth = np.exp(-np.outer(RISKS, times**1.5)).ravel()
    areas = [integrate.quad(lambda t, r=r: np.exp(-r * t**1.5), 0, 0.8)[0] for r in RISKS]
    for seed in range(tables):
        table = lifetimes(120, seed, entry="start" in formula)
        fit = pml.fit(formula, table, family=family, seed=seed, threads=1)
        curve = fit.predict(NEW, time=times, level=0.8)
        found = pd.concat([curve, fit.predict(NEW, "restricted_mean", 0.8, time=0.8)])
        covered.append(
            pd.Series([*truth, *areas], found.index).between(found["lower"], found["upper"])
        )
    shares, error = np.mean(covered, axis=0), np.sqrt(0.8 * 0.2 / tables)
    assert shares.min() > 0.8 - SIGMAS * error
    assert abs(np.delete(shares, [0, 3, 6]).mean() - 0.8) < 2.5 * error


def test_several_times_give_a_row_for_each(cox):
    rows = NEW.assign(x=[0, np.nan, 1])
    found = cox.predict(rows, "survival", time=[0, 1, 0.5])
    assert found.index.names == ["row", "time"]
    assert found.index.tolist() == [(row, t) for row in "pqr" for t in (0, 1, 0.5)]
    assert found.loc["q"].isna().all().all()
    assert found.loc[("p", 0)].tolist() == [1, 0, 1, 1]
    one = cox.predict(rows, time=0.5)
    pd.testing.assert_frame_equal(found.xs(0.5, level="time").rename_axis(None), one)


def test_the_restricted_mean_is_the_area_under_the_curve(cox, weibull):
    grid = (np.arange(400) + 0.5) / 400 * 1.2
    for fit in cox, weibull:
        curves = fit.predict(NEW, time=grid)["estimate"].to_numpy().reshape(3, -1)
        found = fit.predict(NEW, "restricted_mean", time=1.2)["estimate"]
        assert_allclose(found, 1.2 * curves.mean(axis=1), rtol=2e-3)


def test_the_median_is_where_the_curve_falls_to_a_half(cox):
    for row, median in cox.predict(NEW[:2], "median", plug_in=True)["estimate"].items():
        around = cox.predict(NEW.loc[[row]], time=[0.999999 * median, median], plug_in=True)
        assert around["estimate"].iloc[0] > 0.5 >= around["estimate"].iloc[1]
    found = cox.predict(NEW[:2], "median")
    truth = (np.log(2) / RISKS[:2]) ** (1 / 1.5)
    assert (np.abs(found["estimate"] - truth) < 3.5 * found["sd"]).all()
    ends = cox.predict(NEW[:1], time=found.iloc[0][["lower", "upper"]])
    assert_allclose([ends["lower"].iloc[0], ends["upper"].iloc[1]], 0.5, atol=0.02)


def test_the_baselines_own_uncertainty_is_a_gammas():
    """With no terms and nobody censored early, the hazard is a sum of exponentials and a half."""
    table = pd.DataFrame({"time": [1, 2, 3, *[9] * 997], "status": [1, 1, 1, *[0] * 997]})
    fit = pml.fit("Surv(time, status) ~ 1", table, draws=10_000, seed=1)
    for time, events in (0.5, 0), (2.5, 2), (8, 3):
        found = fit.predict(table[:1], time=time, level=0.8).iloc[0]
        shares = stats.gamma.cdf(-999 * np.log(found[["upper", "lower"]]), events + 0.5)
        assert_allclose(shares, [0.1, 0.9], atol=SIGMAS * np.sqrt(0.09 / 40_000))


def test_nothing_is_extrapolated_in_silence(cox, weibull, lifetimes):
    first, second = lifetimes(400).groupby("site")["time"].max()
    with pytest.warns(pml.ExtrapolationWarning, match="stratum of 1 of the 3 rows"):
        found = cox.predict(NEW, time=(first + second) / 2)
    assert found["estimate"].isna().tolist() == [False, True, False]
    with pytest.warns(pml.ExtrapolationWarning, match="stays above a half"):
        assert cox.predict(NEW.assign(x=-9), "median")["estimate"].isna().all()
    with pytest.warns(pml.ExtrapolationWarning):
        assert cox.decide(NEW, "zero_one", time=99)["action"].isna().all()
    with pytest.raises(pml.ModelError, match="last follow-up in one of the strata"):
        cox.effects(time=first)
    assert cox.effects().index.tolist() == ["x", "treated"]
    for of in "mean", "outcome":
        with pytest.raises(pml.ModelError, match="has no mean time"):
            cox.predict(NEW, of)
    for options in {"time": 9}, {"of": "median"}, {"of": "mean"}:
        with pytest.warns(pml.ExtrapolationWarning, match="shape of the weibull"):
            assert weibull.predict(NEW.assign(x=-5), **options).notna().all().all()


def test_a_decision_weighs_the_event_by_a_time(cox, weibull):
    costs = pml.losses.resolve(pd.DataFrame({"wait": [0, 4], "treat": [1, 1]}))
    for fit in cox, weibull:
        risk = 1 - fit.predict(NEW, time=0.5)["estimate"]
        assert_allclose(fit.predict_proba(NEW, time=0.5)[1], risk)
        found = fit.decide(NEW, costs, time=0.5)
        assert found["action"].tolist() == ["treat", "treat", "wait"]
        assert_allclose(found["expected_loss"], np.minimum(4 * risk, 1))
        with pytest.raises(pml.PmlError, match="time="):
            fit.decide(NEW, costs)


@pytest.mark.parametrize("of", ["survival", "restricted_mean"])
def test_an_effect_is_a_mean_difference_of_predictions(lifetimes, of):
    table = lifetimes(300)
    for family, method in ("cox", "auto"), ("cox", "mle"), ("weibull", "auto"):
        fit = pml.fit(TIME_MODEL, table, family=family, method=method, seed=1)
        means = [
            fit.predict(table.assign(treated=k), of, time=1)["estimate"].mean() for k in (0, 1)
        ]
        found = fit.effects(of=of, time=1)
        assert found["estimate"]["treated"] == pytest.approx(means[1] - means[0], 2e-3)
        assert (found["time"] == 1).all()


def test_an_average_over_many_small_strata_is_not_biased(lifetimes):
    """Most have had no event by then, and their priors' half events would outnumber the real."""
    table = lifetimes(900).assign(pack=np.arange(900) // 9)
    fit = pml.fit("Surv(time, status) ~ x + treated + site + strata(pack)", table, seed=1)
    risks = np.exp(0.7 * table["x"]) * (1 + (table["site"] == "b")) * 0.1**1.5
    truth = np.mean(np.exp(-risks * np.exp(-0.5)) - np.exp(-risks))
    found = fit.effects(time=0.1).loc["treated"]
    assert abs(found["estimate"] - truth) < 2.5 * found["sd"] < truth


def test_a_cox_density_has_a_total_of_one_and_is_near_the_truths(cox, lifetimes):
    grid = (np.arange(3000) + 0.5) / 2000
    rows = NEW.loc[["p"] * len(grid)].assign(time=grid, status=1)
    left = np.exp(cox.log_density(NEW[:1].assign(time=1.5, status=0))).item()
    assert np.exp(cox.log_density(rows)).sum() / 2000 + left == pytest.approx(1, abs=2e-3)
    later = lifetimes(4000, seed=9)
    risk = np.exp(0.7 * later["x"] - 0.5 * later["treated"]) * (1 + (later["site"] == "b"))
    truth = (
        later["status"] * np.log(1.5 * later["time"] ** 0.5 * risk) - risk * later["time"] ** 1.5
    )
    # It has about 18 parameters for 400 rows, each of which costs a half in all.
    assert -2 * 9 / 400 < (cox.log_density(later) - truth).mean() < 0


def test_a_bins_rate_is_its_events_over_its_exposure(lifetimes):
    """With one event a stratum has one bin, which also gets half an event."""
    table = lifetimes(80, entry=True)
    firsts = table[table["status"] == 1].groupby("site").head(1).index
    table["status"] = table.index.isin(firsts)
    fit = pml.fit("Surv(start, time, status) ~ offset(x) + strata(site)", table, method="mle")
    exposures = (table["time"] - table["start"]) * np.exp(table["x"])
    rates = 1.5 / exposures.groupby(table["site"]).transform("sum")
    expected = table["status"] * (np.log(rates) + table["x"]) - rates * exposures
    assert_allclose(fit.log_density(table), expected)


def test_leaving_one_out_agrees_with_refits(lifetimes):
    """A refit has other bins, which is the noise in each row."""
    table, formula = lifetimes(60), "Surv(time, status) ~ x"
    refits = [
        pml.fit(formula, table.drop(row), seed=1).log_density(table.loc[[row]]).item()
        for row in table.index
    ]
    found = pml.fit(formula, table, seed=1).loo()
    errors = found.pointwise - refits
    assert abs(errors.sum()) < SIGMAS * errors.std() * 60**0.5
    assert abs(errors.sum()) < found.p_loo / 2


def test_a_population_of_frailties_is_averaged_over(lifetimes):
    table, formula = lifetimes(600, frailty=1), "Surv(time, status) ~ x + (1 | g)"
    for family in "cox", "weibull":
        fit = pml.fit(formula, table, family=family, seed=1)
        averaged = fit.predict(NEW, time=1, groups="population")
        with pytest.warns(pml.NewGroupWarning):
            new = fit.predict(NEW.assign(g=-1), time=1)
        assert (
            np.abs(averaged["estimate"] - new["estimate"]) < SIGMAS * new["sd"] / 4000**0.5
        ).all()
        assert (averaged["sd"] < new["sd"] / 2).all()
        options = {"groups": "population", "plug_in": True}
        median = fit.predict(NEW[:1], "median", **options)["estimate"].item()
        at_median = fit.predict(NEW[:1], time=median, **options)["estimate"].item()
        assert at_median == pytest.approx(0.5, abs=0.004)  # A Cox curve falls in such steps.


def test_an_average_counts_a_split_subject_once(lifetimes):
    table = lifetimes(300)
    later = table[table["time"] > 0.5].assign(start=0.5)
    early = table.assign(time=table["time"].clip(upper=0.5))
    early.loc[later.index, "status"] = 0
    split, formula = (
        pd.concat([early, later]).sort_index(kind="stable"),
        FORMULA.replace("time,", "start, time,"),
    )
    tables = table, split, split.sample(frac=1, random_state=0)
    whole, *others = (pml.fit(formula, rows, method="mle").effects(time=1) for rows in tables)
    for found in others:
        assert_allclose(found["estimate"], whole["estimate"], rtol=1e-6)


@pytest.mark.parametrize("right", ["1", "x + strata(site, treated)", "s(x) + (1 | g)"])
def test_a_saved_fit_keeps_its_baseline(lifetimes, tmp_path, right):
    table = lifetimes(entry=True)
    fit = pml.fit(f"Surv(start, time, status) ~ {right}", table, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = pml.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    for of in "survival", "restricted_mean":
        pd.testing.assert_frame_equal(*(f.predict(table, of, time=0.9) for f in (fit, loaded)))
    pd.testing.assert_series_equal(loaded.log_density(table), fit.log_density(table))


def test_draws_at_close_times_have_the_noise_of_the_events_between():
    times = np.sort(np.random.default_rng(0).exponential(size=4000))
    fit = pml.fit(
        "Surv(t, dead) ~ x", {"t": times, "dead": times > 0, "x": np.arange(4000) % 2}, seed=1
    )
    draws = fit.predict_draws({"x": [0]}, time=times[[3000, 3016]])
    hazard = np.log(draws.iloc[:, 0] / draws.iloc[:, 1])
    # That of 16 events is a gamma variable of shape 16.
    assert hazard.std() / hazard.mean() == pytest.approx(1 / 4, rel=0.06)
