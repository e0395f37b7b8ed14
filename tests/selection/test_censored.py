"""Cross-validating times to an event, against refits by hand and the times that censoring hid."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pmlcore as pml
from pmlcore.design import Times
from pmlcore.nonparametric.subjects import subjects
from pmlcore.selection.coarseness import are_coarse

FORMULA, SPLIT = "Surv(time, event) ~ x", "Surv(start, time, event) ~ x"
COSTS = pd.DataFrame({"wait": [0, 5], "act": [2, 2]}, index=[0, 1])


def lifetimes(rows, seed=1, entry=0.0):
    rng = np.random.default_rng(seed)
    x, start, site = rng.normal(size=rows), rng.uniform(0, entry, rows), rng.integers(0, 2, rows)
    true, lost = start + rng.exponential(np.exp(-x - site)), start + rng.exponential(1.5, rows)
    time, event = np.minimum(true, lost), 1 * (true <= lost)
    return pd.DataFrame({"x": x, "site": site, "start": start}).assign(
        time=time, event=event, true=true
    )


def split(table, cuts):
    """A row for each stretch between the cuts, in the subjects' order."""
    edges = zip([0, *cuts], [*cuts, np.inf], strict=True)
    parts = (
        table.assign(
            start=a, time=np.minimum(table["time"], b), event=table["event"] * (table["time"] <= b)
        )[table["time"] > a]
        for a, b in edges
    )
    return pd.concat(parts).rename_axis("id").sort_values(["id", "start"]).reset_index()


def validated(formula, table, **options):
    return pml.cross_validate(formula, table, **{"method": "mle", "folds": 4, "seed": 1} | options)


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_the_scores_are_those_of_refits_by_hand(family):
    table = lifetimes(120)
    found, right, pairs = validated(FORMULA, table, family=family, horizon=0.5), 0, 0
    for _, held in table.groupby(found.fold):
        fit = pml.fit(FORMULA, table.drop(held.index), family=family, method="mle")
        assert_allclose(found.pointwise[held.index], -fit.log_density(held))
        assert_allclose(found.predictions[held.index], fit.predict_proba(held, time=0.5)[1])
        time, x = held["time"].to_numpy(), held["x"].to_numpy()
        first = (time[:, None] < time) & (held[["event"]].to_numpy() == 1)
        right, pairs = right + np.sum(first & (x[:, None] > x)), pairs + first.sum()
    assert found.scores.loc["concordance", "estimate"] == pytest.approx(right / pairs)
    assert np.ptp(table.groupby(found.fold)["event"].sum()) <= 1
    for loss, risk in (
        ("brier", found.scores["estimate"]["brier"]),
        ("concordance", 1 - right / pairs),
    ):
        assert validated(
            FORMULA, table, family=family, horizon=0.5, loss=loss
        ).risk == pytest.approx(risk)


@pytest.mark.parametrize(("formula", "entry"), [(FORMULA, 0), (SPLIT, 1.2)])
def test_weighted_scores_recover_those_of_the_uncensored_times(formula, entry):
    table = lifetimes(6000, entry=entry)
    found = validated(formula, table, loss=COSTS, horizon=1)
    entered, happened = table["start"] < 1, table["true"] <= 1
    chance = -np.expm1(-np.exp(table["x"] + table["site"]) * (1 - table["start"]))
    assert np.corrcoef(chance[entered], found.probabilities[1][entered])[0, 1] > 0.85
    hidden = {
        "cost": np.where(found.predictions == "act", 2, 5 * happened),
        "brier": (happened - found.probabilities[1]) ** 2,
    }
    for name, values in hidden.items():
        gaps = found.pointwise_scores[name] - values * entered / entered.mean()
        assert abs(gaps.mean()) < 4.5 * gaps.sem()
    assert found.groups is None


@pytest.mark.slow
def test_the_error_of_concordance_is_its_spread_over_samples():
    runs = [validated(FORMULA, lifetimes(150, seed), folds=2).scores for seed in range(60)]
    estimates, errors = np.transpose([run.loc["concordance"] for run in runs])
    assert abs(np.log(estimates.std(ddof=1) / errors.mean())) < 4.5 / np.sqrt(2 * 59)


def test_a_model_without_predictors_only_guesses():
    found = validated("Surv(time, event) ~ 1", lifetimes(80), family="weibull", loss="concordance")
    assert found.risk == 0.5


def test_strata_get_credit_for_ranking_rows_as_a_term_does():
    table = lifetimes(2000)
    plain, stratified, term = (
        validated(FORMULA + more, table).pointwise_scores["concordance"]
        for more in ("", " + strata(site)", " + site")
    )
    assert (stratified - plain).mean() > 4.5 * (stratified - plain).sem()
    assert abs((stratified - term).mean()) < 0.005


def test_a_stratum_that_ends_before_the_horizon_is_still_scored():
    table = lifetimes(200).query("site == 0 or time < 0.3")
    found = validated(FORMULA + " + strata(site)", table, horizon=0.6)
    assert np.isfinite(found.scores).all(axis=None)
    assert found.predictions[table["site"] == 1].mean() > 0.9


@pytest.mark.parametrize("cuts", [[0.3], [0.25, 0.5, 0.75, 1, 1.25]])
def test_a_subjects_rows_share_a_fold(cuts):
    table = split(lifetimes(200), cuts)
    shuffled = table.sample(frac=1, random_state=1)
    for found in validated(SPLIT, table), validated(SPLIT, shuffled, groups="id"):
        assert (found.fold.groupby(table["id"]).nunique() == 1).all()
        assert list(found.scores.index) == ["log", "concordance"]
    for rows in shuffled, table.sort_values("start"):
        with pytest.raises(pml.DataError, match="Name the subject's column"):
            validated(SPLIT, rows)
    with pytest.raises(pml.ModelError, match="change from row to row"):
        validated(SPLIT, table, loss="brier")


@pytest.mark.parametrize("rows", [30, 300, 20_000])
@pytest.mark.parametrize("unit", [1, 0.1, 1e-3])
@pytest.mark.parametrize("late", [0.2, 1])
def test_delayed_entry_in_rounded_times_is_not_taken_for_split_subjects(rows, unit, late):
    rng = np.random.default_rng(2)
    entry = np.floor(rng.uniform(0, 15, rows) / unit) * unit * (rng.random(rows) < late)
    stop = entry + np.ceil(rng.exponential(8, rows) / unit) * unit
    for order in np.arange(rows), entry.argsort():
        assert subjects(Times(entry[order], stop[order], stop[order]), None) == (None, False)


def test_intervals_have_a_log_score_and_a_concordance_only():
    table = lifetimes(200)
    table = table.assign(low=np.floor(4 * table["true"]) / 4).eval("high = low + 0.25")
    formula = 'Surv(low, high, type="interval2") ~ x'
    assert list(validated(formula, table, family="weibull").scores.index) == ["log", "concordance"]
    with pytest.raises(pml.ModelError, match="interval-censored"):
        validated(formula, table, family="weibull", loss=COSTS)


def test_a_fit_keeps_its_event():
    table = lifetimes(100)
    named = table.assign(event=np.where(table["event"], "gone", "here"))
    fit = pml.fit(FORMULA, named, event="gone", method="mle")
    assert pml.cross_validate(fit, named, folds=4, seed=1).risk == validated(FORMULA, table).risk


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (FORMULA, {"loss": "squared"}, "censoring hides"),
        (FORMULA, {"horizon": 99}, "last follow-up"),
        (FORMULA, {"horizon": "soon"}, "is a time"),
        (FORMULA, {"time": 1}, "give `horizon`"),
        (FORMULA, {"loss": "concordance", "folds": 20, "method": "mle"}, "Use fewer folds"),
        ((FORMULA, pml.fit_generative), {}, "Only pml.fit"),
        ("time ~ x", {"loss": "concordance"}, "response such as Surv"),
        ("time ~ x", {"loss": "log", "horizon": 1}, "response such as Surv"),
        ("time ~ x", {}, "Say how to judge"),
    ],
)
def test_what_cannot_be_judged_is_refused(model, options, words):
    with pytest.raises(pml.ModelError, match=words):
        pml.cross_validate(model, lifetimes(20), **options)


def test_compare_ranks_cox_beside_time_models_of_the_same_event():
    table = lifetimes(300)
    fits = {k: pml.fit(FORMULA, table, family=k, seed=1) for k in ("cox", "weibull", "gaussian")}
    assert pml.compare(fits).index[-1] == "gaussian"
    with pytest.raises(pml.ModelError, match="different labels"):
        pml.compare(fits | {"other": pml.fit(FORMULA, table, event=0, seed=1)})


def in_steps(rows, per_unit=2):
    """An event is recorded at the end of its step, if the row was watched until then."""
    table, rng = lifetimes(rows), np.random.default_rng(2)
    true, lost = np.ceil(per_unit * table["true"]), rng.integers(1, 3 * per_unit, rows)
    return table.assign(time=np.minimum(true, lost), event=1 * (true <= lost))


@pytest.mark.parametrize(("family", "more"), [("cox", "strata(site)"), ("weibull", "site")])
def test_the_log_loss_of_coarse_times_is_that_of_their_steps(family, more):
    table, formula = in_steps(3000), f"{FORMULA} + {more}"
    found = validated(formula, table, family=family)
    held = table[found.fold == 0]
    fit = pml.fit(formula, table.drop(held.index), family=family, method="mle")
    curves = fit.predict(held, time=[0, 1, 2, 3, 4, 5])["estimate"].to_numpy().reshape(-1, 6)
    before, after = (curves[np.arange(len(held)), held["time"].astype(int) - k] for k in (1, 0))
    expected = np.where(held["event"], before - after, after)
    # The binned hazard has 10 parts in about 1,700 of a Cox fit's.
    assert_allclose(np.exp(-found.pointwise[held.index]), expected, atol=0.006 * (family == "cox"))

    stretches = split(table, [1, 3])
    parts = validated(f"{SPLIT} + {more}", stretches, family=family)
    gaps = parts.pointwise.groupby(stretches["id"]).sum() - found.pointwise
    assert abs(gaps.mean()) < 4.5 * gaps.sem()


@pytest.mark.parametrize("method", ["mle", None])
def test_a_step_without_training_events_has_a_chance(method):
    table = in_steps(100)
    table.loc[:2, ["time", "event"]] = [[0, 1], [2.5, 1], [9, 1]]
    options = {"method": method} if method else {}
    found = pml.cross_validate(FORMULA, table, folds=2, seed=1, **options)
    assert found.pointwise.between(0, 50).all()


def test_a_pile_at_one_time_does_not_cost_a_cox_fit_its_other_steps():
    table = lifetimes(1000).assign(time=lambda rows: rows["time"].clip(0.1))
    cox, weibull = (validated(FORMULA, table, family=k) for k in ("cox", "weibull"))
    gaps = cox.pointwise - weibull.pointwise
    assert gaps.mean() < 4.5 * gaps.sem()


def test_coarse_times_rank_families_by_cross_validation_only():
    table = in_steps(2000)
    cox, weibull = (validated(FORMULA, table, family=k) for k in ("cox", "weibull"))
    gaps = weibull.pointwise - cox.pointwise
    assert gaps.mean() > 4.5 * gaps.sem()

    families = "cox", "weibull"
    counted = table.assign(x=table["x"] > 0).value_counts(["time", "event", "x"]).reset_index()
    fits = {k: pml.fit(FORMULA, counted, family=k, frequency="count", seed=1) for k in families}
    with pytest.raises(pml.ModelError, match=r"share a time.*cross_validate"):
        pml.compare(fits)
    empty = pml.fit("Surv(time, event) ~ 1", counted, family="weibull", frequency="count", seed=1)
    assert pml.compare({"empty": empty, "x": fits["weibull"]}).index[0] == "x"


@pytest.mark.parametrize(("rows", "steps"), [(400, 52), (12, 30)])
def test_weeks_of_a_year_and_a_few_ties_are_not_coarse(rows, steps):
    time = np.random.default_rng(1).integers(1, steps + 1, rows).astype(float)
    time[1] = time[0]
    assert not are_coarse(Times(np.full(rows, -np.inf), time, time), None)


@pytest.mark.parametrize("groups", [None, "set", "straddling"])
def test_matched_sets_are_held_out_whole_and_paired_within(groups):
    rng, rows = np.random.default_rng(1), np.arange(240)
    own = rng.normal(size=(80, 3))
    case = (own + rng.gumbel(size=own.shape)).argmax(axis=1)[:, None] == np.arange(3)
    table = pd.DataFrame({"x": (own + rng.normal(0, 3, (80, 1))).ravel(), "case": case.ravel()})
    table = table.assign(set=rows // 3, straddling=rows // 2)
    formula = "Surv(1, case) ~ x + strata(set)"
    found = validated(formula, table, loss="concordance", groups=groups)
    assert 1 - found.risk == pytest.approx(np.sum(own[case][:, None] > own) / 160)
    assert (found.fold.groupby(table[groups or "set"]).nunique() == 1).all()
    assert (found.fold.groupby(table["set"]).nunique() == 1).all()
    assert list(found.scores.index) == ["concordance"] and "within_strata" in repr(found)
    for loss in None, "brier":
        with pytest.raises(pml.ModelError, match="many and small"):
            validated(formula, table, loss=loss, groups=groups)


def test_a_stratum_without_training_rows_gets_no_other_baseline():
    table, formula = lifetimes(200).assign(site=np.arange(200) % 4), FORMULA + " + strata(site)"
    with pytest.raises(pml.DataError, match="Each of the 4 strata"):
        validated(formula, table, groups="site")
    with pytest.warns(pml.FitWarning, match="1 of 200 held-out rows"):
        validated(formula, table.assign(site=np.append(9, table["site"][1:])), loss="concordance")
    assert validated(formula, table, groups="site", loss="concordance").within_strata
    with pytest.raises(pml.ModelError, match="slope of a stratum's own"):
        validated(FORMULA + " * strata(site)", table, groups="site", loss="concordance")


def test_numbers_with_limits_have_only_a_log_score():
    table = lifetimes(80).assign(y=lambda rows: np.log(rows["true"]).clip(-1))
    formula = 'Surv(y, y > -1, type="left") ~ x'
    found = validated(formula, table, family="gaussian")
    assert list(found.scores.index) == ["log"] and "horizon" not in repr(found)
    for options in {"loss": "brier"}, {"loss": "concordance"}, {"horizon": 0}:
        with pytest.raises(pml.ModelError, match="numbers with limits"):
            validated(formula, table, family="gaussian", **options)
