"""Proportional hazards, and fitted curves beside Kaplan and Meier's."""

import re

import numpy as np
import pandas as pd
import pytest
from lifetimes import lifetimes
from numpy.testing import assert_allclose
from scipy import stats
from support import SIGMAS, reference

import pmlcore as pml
from pmlcore.criticism.survival.review import Review
from pmlcore.errors import ModelError
from pmlcore.pages.sections import survival_checks
from pmlcore.pages.sections.subject import Subject

FORMULA = "Surv(days, left) ~ x + arm"
# The chi-squares of cox.zph in R's survival package, with its global test last.
ZPH = [
    (
        "cox_strata_veteran",
        "Surv(time, status) ~ trt + celltype + karno",
        [0.206307412, 14.531710396, 12.813325591, 22.859685275],
        [1, 3, 1, 5],
    ),
    (
        "cox_strata_veteran",
        "Surv(time, status) ~ trt + karno + age + strata(celltype)",
        [0.00465549745, 6.72046454448, 2.52332333669, 12.18403089111],
        [1, 1, 1, 3],
    ),
    (
        "cox_startstop_heart",
        "Surv(start, stop, event) ~ age + year + surgery + transplant",
        [0.8668747109, 1.7164144292, 0.0973950591, 0.2029343882, 3.4731022988],
        [1, 1, 1, 1, 4],
    ),
]


@pytest.mark.parametrize(("name", "formula", "statistics", "df"), ZPH)
def test_the_statistics_are_those_of_cox_zph(name, formula, statistics, df):
    table = pml.fit(formula, reference(name)[0], method="mle").proportional_hazards()
    assert_allclose(table["statistic"], statistics, rtol=1e-5)
    assert table["df"].tolist() == df


def test_a_frequency_is_so_many_rows():
    rows = lifetimes(200).assign(days=lambda d: np.ceil(d["days"] / 50), n=lambda d: 1 + d["site"])
    counted = pml.fit(FORMULA, rows, frequency="n", method="mle")
    repeated = pml.fit(FORMULA, rows.loc[rows.index.repeat(rows["n"])], method="mle")
    pd.testing.assert_frame_equal(counted.proportional_hazards(), repeated.proportional_hazards())


def test_early_and_late_are_near_the_ratios_fitted_to_each_half():
    rows = lifetimes(4000, crossing=1.5)
    middle = rows["days"][rows["left"] == "yes"].median()
    halves = [
        rows.assign(left=(rows["left"] == "yes") & (rows["days"] <= middle)),
        rows[rows["days"] > middle],
    ]
    own = [pml.fit(FORMULA, half, method="mle").summary().loc["arm[T.b]"] for half in halves]
    found = pml.fit(FORMULA, rows, method="mle").proportional_hazards().loc["arm"]
    for ratio, half in zip(found[["early", "late"]], own, strict=True):
        assert abs(np.log(ratio) - half["estimate"]) < 2 * half["sd"]


@pytest.mark.slow
@pytest.mark.parametrize("terms", ["x + arm", "x + arm + (1 | site)", "s(x) + arm"])
def test_p_values_are_uniform_under_proportional_hazards(terms):
    fits = (
        pml.fit(f"Surv(days, left) ~ {terms}", lifetimes(200, k), method="mle") for k in range(40)
    )
    p_values = np.array([fit.proportional_hazards()["p_value"].iloc[:2] for fit in fits])
    assert stats.kstest(p_values.ravel(), "uniform").pvalue > 1e-4


@pytest.mark.slow
def test_crossing_hazards_are_named_and_the_remedy_cures_them(words):
    rows = lifetimes(crossing=2.5)
    text = words(fit := pml.fit(FORMULA, rows, seed=1))
    assert (
        "The effect of arm reverses with time: the hazard ratio of arm = b rather than a rises"
        in text
    )
    assert "The fit passed its checks" not in text
    (banner,) = survival_checks.concerns(Subject(fit, {}))
    assert banner.code == "Surv(days, left) ~ x + strata(arm)"
    assert "The fit passed its checks" in words(cured := pml.fit(banner.code, rows, seed=1))
    assert "“plain”: The hazards are not proportional." in words({"plain": fit, "cured": cured})


def drifting(values, count=1500):
    """The rows with a `dose` above its median have a hazard of another shape."""
    rng = np.random.default_rng(0)
    dose = values(rng, count)
    days = rng.exponential(size=count) ** np.where(dose >= np.median(dose), 0.4, 1)
    return pd.DataFrame({"days": days, "dose": dose, "z": rng.standard_normal(count)})


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("log(dose)", lambda rng, n: rng.lognormal(0, 2, n)),
        ("s(dose)", lambda rng, n: rng.normal(0, 1e-3, n)),
        ("dose", lambda rng, n: rng.uniform(0, 50, n).clip(0, 10)),
    ],
)
def test_a_number_is_cut_into_strata_that_hold_any_new_row(term, values):
    rows = drifting(values)
    fit = pml.fit(f"Surv(days) ~ {term} + z", rows, method="mle")
    (banner,) = survival_checks.concerns(Subject(fit, {}))
    cured = pml.fit(banner.code, rows, method="mle")
    assert np.bincount(cured.design.strata.astype(int).ravel()).min() > 0.15 * len(rows)
    beyond = pd.DataFrame({"dose": [0.99 * rows["dose"].min(), 1.01 * rows["dose"].max()], "z": 0})
    assert cured.predict(beyond, time=0.5)["estimate"].notna().all()


def test_a_number_with_few_values_gives_way_to_its_strata():
    rows = drifting(lambda rng, n: rng.integers(1, 4, n))
    fit = pml.fit("Surv(days) ~ dose + z", rows, method="mle")
    assert survival_checks.concerns(Subject(fit, {}))[0].code == "Surv(days) ~ strata(dose) + z"


@pytest.mark.parametrize("term", ["dose", "sqrt(dose)", "poly(dose, 2)", "s(dose)"])
def test_a_drift_is_that_of_the_contrast_that_it_names(term):
    rows = drifting(lambda rng, n: rng.uniform(20, 90, n)).eval("days = days * 50 / dose")
    fit = pml.fit(f"Surv(days) ~ {term} + z", rows, method="mle")
    subject = Subject(fit, {})
    drift = subject.review.drifts[0]
    ends = [float(x) for x in re.findall(r"\d+", drift.contrast)]
    new = pd.DataFrame({"dose": ends if len(ends) == 2 else [50 + ends[0], 50], "z": 0})
    after, before = fit.predict(new, "link")["estimate"]
    assert drift.fitted == pytest.approx(after - before, rel=1e-4)
    assert term == "s(dose)" or "poly" in term or drift.contrast == subject.effects.changes[0].words


def test_a_drift_that_is_real_but_slight_does_not_fail():
    table = pml.fit(FORMULA, lifetimes(60_000, crossing=1.06), method="mle").proportional_hazards()
    assert table.loc["arm", "p_value"] < 1e-3
    assert not table["fails"].any()


def test_only_a_cox_fit_with_terms_has_the_check():
    with pytest.raises(ModelError, match="its family is weibull, and not cox"):
        pml.fit(FORMULA, lifetimes(), family="weibull").proportional_hazards()
    with pytest.raises(ModelError, match="no coefficients"):
        pml.fit("Surv(days, left) ~ strata(arm)", lifetimes()).proportional_hazards()


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_a_missing_curve_is_found(family):
    misfit = Review(pml.fit(FORMULA, lifetimes(bend=0.4), family=family, method="mle")).misfit
    assert [term.text for term in misfit.mean] == ["s(x)"]


def inspected(rows):
    """Each event is known only to the 100 days."""
    lower = np.floor(rows["days"] / 100) * 100
    return rows.assign(lower=lower, upper=(lower + 100).where(rows["left"] == "yes"))


def test_true_time_models_are_seldom_said_to_miss():
    def misses(seed):
        rows = lifetimes(300, seed)
        rows["entry"] = np.random.default_rng([seed, 1]).uniform(0, 150, 300)
        late = rows[rows["days"] > rows["entry"]]
        fit = pml.fit("Surv(entry, days, left) ~ x + arm", late, family="weibull", method="mle")
        return Review(fit).miss is not None

    assert sum(map(misses, range(40))) <= stats.binom.isf(1e-5, 40, 0.01)


def test_a_time_model_that_misses_is_offered_cox(words):
    rows = lifetimes(crossing=3)
    text = words(pml.fit(FORMULA, rows, family="weibull", method="mle"))
    assert "The weibull model misses the observed curves" in text
    assert 'family="cox", whose baseline hazard has any shape, with strata(arm)' in text
    assert "The fit passed its checks" not in text
    cured = pml.fit(f"{FORMULA}; sigma ~ arm", rows, family="weibull", method="mle")
    assert Review(cured).miss is None


def test_cox_is_not_offered_for_intervals(words):
    rows, formula = inspected(lifetimes(1000, crossing=3)), "Surv(lower, upper, type='interval2')"
    text = words(pml.fit(f"{formula} ~ x + arm", rows, family="weibull", method="mle"))
    assert "where the Turnbull estimate has" in text
    assert "the family lognormal or gamma. Or add sigma ~ arm." in text


@pytest.mark.parametrize("count", [200, 5000])
def test_a_fitted_curve_is_the_mean_of_its_rows_curves(count):
    fit = pml.fit(FORMULA, rows := lifetimes(count), method="mle")
    for curve in Review(fit, [300.0]).comparisons[0].curves:
        own = fit.predict(rows[rows["arm"] == curve.label], "survival", time=300, plug_in=True)
        assert curve.fitted.loc[300, "estimate"] == pytest.approx(own["estimate"].mean(), abs=1e-3)


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_curves_agree_where_rows_enter_late_and_change_their_predictors(family):
    """Those of high risk enter last, so the mean of the rows' own curves would be far off."""
    rng, count = np.random.default_rng(0), 20_000
    x = rng.standard_normal(count)
    entry, switch = 1 + 0.5 * (x > 0) + rng.random(count) / 10, rng.uniform(1.7, 2.5, count)
    first = entry + rng.exponential(np.exp(-x))
    later = (switch + rng.exponential(np.exp(-x - 1)))[kept := first > switch]
    rows = pd.concat(
        [
            pd.DataFrame({"a": entry, "b": np.minimum(first, switch), "e": ~kept, "x": x, "on": 0}),
            pd.DataFrame(
                {"a": switch[kept], "b": later.clip(0, 3), "e": later < 3, "x": x[kept], "on": 1}
            ),
        ],
        ignore_index=True,
    )
    fit = pml.fit("Surv(a, b, e) ~ x + on", rows, family=family, method="mle")
    review = Review(fit, [2.2])
    assert review.miss is None
    assert review.comparisons[0].conditional
    for curve in review.comparisons[0].curves:
        observed = curve.observed.at(2.2).iloc[0]
        gap = curve.fitted.loc[2.2, "estimate"] - observed["survival"]
        assert abs(gap) < SIGMAS * observed["sd"] < 0.2


def test_the_figure_counts_the_rows_at_risk():
    rows = lifetimes()
    axes = pml.fit(FORMULA, rows, seed=1).plot("survival").axes[0]
    texts = [text.get_text() for text in axes.texts]
    expected = ["At risk"]
    for arm, days in rows.groupby("arm")["days"]:
        expected += [arm, *(str((days >= tick).sum()) for tick in axes.get_xticks())]
    assert texts == expected
