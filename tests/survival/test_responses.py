"""How Surv(...) and strata(...) are read, and what is refused."""

import numpy as np
import pandas as pd
import pytest

import pmlcore as pml

FORMULA = "Surv(time, status) ~ x"
CODINGS = [(1, 2), (False, True), ("no", "yes"), ("No", "Yes"), (0.0, 1.0)]
CAUSE = ["a", "b", None, None] * 20


@pytest.fixture(scope="module")
def table(lifetimes):
    return lifetimes(80)


@pytest.mark.parametrize("family", ["cox", "weibull"])
@pytest.mark.parametrize("labels", [*CODINGS, ("lost", "dead")])
def test_any_coding_of_the_event_gives_the_same_fit(table, tmp_path, labels, family):
    options = {"family": family, "method": "mle"}
    plain, coded = pml.fit(FORMULA, table, **options), table["status"].map(dict(enumerate(labels)))
    table.assign(status=coded).to_csv(path := tmp_path / "rows.csv")
    fit = pml.fit(FORMULA, path, event=None if labels in CODINGS else "dead", **options)
    pd.testing.assert_frame_equal(fit.summary(), plain.summary())
    event = str(labels[1]).removesuffix(".0")
    assert fit.describe()["Events"].startswith(f"{table['status'].sum()} where status is {event};")
    censored = table[table["status"] == 0]  # New rows that show one label are read as the fit's.
    found = fit.log_density(censored.assign(status=labels[0]))
    pd.testing.assert_series_equal(found, plain.log_density(censored))


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_a_refit_keeps_the_event(table, family):
    flipped = table.assign(status=1 - table["status"])
    plain = pml.fit(FORMULA, table, family=family, method="mle", seed=1)
    fit = pml.fit(FORMULA, flipped, family=family, method="mle", seed=1, event=0)
    pd.testing.assert_frame_equal(
        pml.fit(FORMULA, flipped, **fit.options).summary(), plain.summary()
    )
    assert (
        pml.cross_validate(fit, flipped, folds=3, seed=1).scores["estimate"]["concordance"] > 0.55
    )


@pytest.mark.parametrize(
    "left",
    [
        "Surv(time, status == 1)",
        "survival::Surv(time=time, event=status, type='right')",
        "Surv(start, time, status)",
        "Surv(end - day, status)",
        "Surv(time, upper, type='interval2')",
    ],
)
def test_other_spellings_give_the_same_fit(table, left):
    day, upper = pd.Timestamp("2020-01-01"), table["time"].where(table["status"] == 1)
    rows = table.assign(day=day, end=day + pd.to_timedelta(table["time"], "D"), upper=upper)
    first, second = (pml.fit(f, rows, method="mle") for f in (FORMULA, f"{left} ~ x"))
    pd.testing.assert_frame_equal(first.summary(), second.summary())


def test_other_outcomes_are_censored(table):
    rows = table.assign(status=np.where(table["status"], "relapse", table["site"]))
    plain, named = pml.fit(FORMULA, table, seed=1), pml.fit(FORMULA, rows, event="relapse", seed=1)
    pd.testing.assert_frame_equal(named.summary(), plain.summary())
    pd.testing.assert_series_equal(named.log_density(rows), plain.log_density(table))
    gaps = rows.assign(status=rows["status"].where(table["status"] == 1))
    listed = pml.fit("Surv(time, status %in% c('relapse')) ~ x", gaps, seed=1)
    pd.testing.assert_frame_equal(listed.summary(), plain.summary())


def test_a_duration_is_in_days(table):
    fit = pml.fit(FORMULA, table.assign(time=pd.to_timedelta(table["time"], "D")), method="mle")
    for time in pd.Timedelta(hours=12), np.timedelta64(12, "h"):
        pd.testing.assert_frame_equal(fit.predict(table, time=time), fit.predict(table, time=0.5))


def test_strata_that_never_came_together_have_no_curve(table):
    seen = table.query("site == 'a' or treated == 1")
    fit = pml.fit(f"{FORMULA} + strata(site, treated)", seen, method="mle")
    for options in {"time": 0.5}, {"of": "median"}:
        with pytest.raises(pml.DataError, match="combination that no training row had"):
            fit.predict(table, **options)


def test_hazard_ratios_have_no_intercept(table):
    fit = pml.fit("Surv(time, status) ~ x * strata(site) + treated", table, method="mle")
    assert fit.terms == ["x", "treated", "x:strata(site)[T.b]"]
    assert np.allclose(fit.summary(exponentiate=True)["estimate"], np.exp(fit.estimate))
    rows = table.assign(x=0, treated=1)
    assert np.allclose(fit.predict(rows, "link")["estimate"], fit.estimate[1])


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_a_level_without_events_is_moderate(table, family):
    rows = table.assign(status=table["status"] * (table["g"] > 1), safe=table["g"] < 2)
    fit = pml.fit(f"{FORMULA} + safe", rows, family=family, seed=1)
    assert 1 < abs(fit.summary()["estimate"]["safe"]) < 7
    assert "set apart by safe" in fit.cautions[0]
    with pytest.raises(pml.ModelError, match="set apart by safe"):
        pml.fit(f"{FORMULA} + safe", rows, family=family, method="mle")


def test_a_stratum_without_events_has_some_risk(table):
    rows = table.assign(status=table["status"] * (table["site"] == "a"))
    fit = pml.fit(f"{FORMULA} + strata(site)", rows, seed=1)
    found = fit.predict(pd.DataFrame({"x": [0], "site": "b"}), time=0.5).iloc[0]
    assert 0.7 < found["lower"] < found["estimate"] < 1


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        (FORMULA, {"time": lambda t: t["time"] - 0.05}, {}, "a negative time in .*rows"),
        (FORMULA, {"status": 0}, {}, "has no events"),
        (FORMULA, {"status": "no"}, {"family": "weibull"}, "has no events"),
        (FORMULA, {"status": lambda t: t["g"] % 3}, {}, "0, 1, 2, .* as `event`"),
        ("Surv(status, time) ~ x", {}, {}, "the time comes first"),
        (FORMULA, {"time": lambda t: t["time"].where(t["status"] == 1)}, {}, "where status is 0"),
        ("Surv(time, cause == 'a') ~ x", {"cause": CAUSE}, {}, "though the time is known"),
        (f"{FORMULA} + (1 | id)", {"id": range(80)}, {}, "only one row"),
        (FORMULA, {"status": lambda t: t["site"]}, {}, "'a', 'b', .* as `event`"),
        (FORMULA, {"time": pd.Timestamp("2020-01-01")}, {}, "holds dates"),
        (FORMULA, {"time": lambda t: t["site"]}, {}, "number"),
        (FORMULA, {}, {"family": "poisson"}, "takes no Surv"),
        (FORMULA, {}, {"trials": "g"}, "takes no trials"),
        ("Surv(time, start, status) ~ x", {}, {}, "start is not after time in"),
        ("Surv(time, start, type='interval2') ~ x", {}, {}, "wrong order"),
        ("Surv(start, time, type='interval2') ~ x", {}, {}, 'family="weibull"'),
        ("Surv(start, time, status, type='interval') ~ x", {}, {}, "interval2"),
        ("Surv(time, type='counting') ~ x", {}, {}, r"takes \(start, stop, event\)"),
        (FORMULA, {"x": lambda t: -t["time"]}, {"method": "mle"}, "With x .* their order"),
        (f"{FORMULA} + strata(g) + (1 | g)", {}, {}, "No stratum has two levels of g"),
        ("time ~ x", {}, {"family": "cox"}, r"Surv\(time, event\)"),
        ("time ~ x + strata(site)", {}, {}, "needs a response such as Surv"),
        ("x ~ Surv(time, status)", {}, {}, "stands on the left"),
        ("log(Surv(time, status)) ~ x", {}, {}, "is a response"),
        (f"{FORMULA} + (strata(site) | g)", {}, {}, "must be a term"),
        (f"{FORMULA} + frailty(g)", {}, {}, r"\(1 \| g\)"),
        (f"{FORMULA} + site + strata(site)", {}, {"method": "mle"}, r"differ in site\[T.b\]"),
        (f"{FORMULA}; sigma ~ x", {}, {}, "has no parameter 'sigma'"),
    ],
)
def test_a_mistake_is_named(table, formula, change, options, message):
    with pytest.raises(pml.PmlError, match=message):
        pml.fit(formula, table.assign(**change), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"of": "survival"}, "needs a `time`"),
        ({"time": -1}, "counted from 0"),
        ({"time": "a year"}, "must be a number"),
        ({"time": [1, np.nan]}, "must be a number"),
        ({"time": []}, "is empty"),
        ({"of": "median", "time": 1}, '"survival" or "restricted_mean"'),
        ({"times": 1}, "Did you mean `time`"),
    ],
)
def test_a_mistaken_question_is_named(table, options, message):
    with pytest.raises(pml.ModelError, match=message):
        pml.fit(FORMULA, table, method="mle").predict(table, **options)
