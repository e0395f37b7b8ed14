"""The report, the plots and the tables of a fit to a Surv(...) response."""

import re

import numpy as np
import pandas as pd
import pytest
from lifetimes import lifetimes

import pmlcore as pml
from pmlcore.errors import ModelError
from pmlcore.pages import plots
from pmlcore.pages.sections import survival
from pmlcore.pages.sections.subject import Subject

pytestmark = pytest.mark.filterwarnings("error::pmlcore.errors.ExtrapolationWarning")
FORMULA = "Surv(days, left) ~ x + arm"


def numbers(pattern, text):
    return [float(x) for x in re.search(pattern.replace("#", r"([\d.]+)"), text).groups()]


@pytest.mark.parametrize(("family", "ratio"), [("cox", "hazard"), ("weibull", "time")])
def test_a_finding_gives_the_shares_at_a_time_and_the_ratio(words, family, ratio):
    fit = pml.fit(FORMULA, rows := lifetimes(), family=family, seed=1)
    text = words(fit, time=365)
    assert "means that the event (left is yes) comes" in text
    assert "The fit passed its checks" in text
    found = numbers(
        r"arm = b rather than a raises the share without the event at days = 365 by # points "
        rf"\(.*?\). That is from #% to #%. The {ratio} ratio is # \(# to #\)",
        text,
    )
    a, b = (100 * fit.predict(rows.assign(arm=k), time=365)["estimate"].mean() for k in "ab")
    assert found[:3] == pytest.approx([b - a, a, b], abs=0.7)
    ratios = fit.summary(exponentiate=True).loc["arm[T.b]", ["estimate", "lower", "upper"]]
    assert found[3:] == pytest.approx(ratios.tolist(), abs=0.006)


def test_the_data_section_counts_events_and_follow_up(words):
    text = words(pml.fit(FORMULA, rows := lifetimes(), method="mle"))
    events = (rows["left"] == "yes").sum()
    assert (
        f"{events} ({events / 5:.3g}%) ended in the event (left is yes), and {500 - events} were"
        in text
    )
    assert f"to {rows['days'].max():.6g}, in the units of days" in text


def test_the_concordance_counts_pairs(words):
    fit = pml.fit(FORMULA, rows := lifetimes(), family="weibull", method="mle")
    later, days = fit.predict(rows, "link")["estimate"].to_numpy(), rows["days"].to_numpy()
    known = np.less.outer(days, days) & (rows["left"] == "yes").to_numpy()[:, None]
    assert f"C {np.less.outer(later, later)[known].mean():.2f}" in words(fit)


def test_a_time_past_the_follow_up_is_announced(words):
    rows = lifetimes()
    text = words(pml.fit(FORMULA, rows, method="mle"), time=1000)
    assert "There are no findings at days = 1,000, only hazard ratios" in text
    assert "arm = b rather than a multiplies the hazard by" in text
    text = words(pml.fit(FORMULA, rows, family="weibull", method="mle"), time=1000)
    assert "The time 1,000 is past the last follow-up" in text


def test_a_time_that_makes_no_sense_is_refused(words):
    with pytest.raises(ModelError, match="`time` is for a model of times to an event"):
        words(pml.fit("days ~ x", lifetimes()), time=100)
    with pytest.raises(ModelError, match="cannot be -1"):
        words(pml.fit(FORMULA, lifetimes(), method="mle"), time=-1)


@pytest.mark.parametrize("count", [400, 4200])
def test_matched_pairs_get_hazard_ratios_and_no_curves(words, count):
    rows = lifetimes(count).assign(pair=np.arange(count) // 2)
    fit = pml.fit(f"{FORMULA} + strata(pair)", rows, method="mle")
    found = numbers(r"rather than a multiplies the hazard by # \(# to #\)", words(fit))
    ratios = fit.summary(exponentiate=True).loc["arm[T.b]", ["estimate", "lower", "upper"]]
    assert found == pytest.approx(ratios.tolist(), abs=0.006)
    with pytest.raises(ModelError, match="too many or too small"):
        fit.plot("survival")


def test_strata_alone_give_their_survival(words):
    rows, formula = lifetimes(), "Surv(days, left) ~ strata(arm)"
    text = words(pml.fit(formula, rows, seed=1), time=365)
    found = numbers(r"is #% \(.*?\) where arm = a, #% \(.*?\) where arm = b", text)
    observed = pml.kaplan_meier("Surv(days, left) ~ arm", rows).at(365)["survival"]
    assert found == pytest.approx(100 * observed.to_numpy(), abs=1)


@pytest.mark.parametrize("method", ["auto", "mle"])
def test_a_stratum_without_events_has_the_interval_that_predict_gives(words, method):
    rows = lifetimes().assign(x=0.0)
    rows.loc[:19, ["arm", "days", "left"]] = "c", 800.0, "no"
    rows.loc[0, "arm"] = "d"
    fit = pml.fit("Surv(days, left) ~ strata(arm)", rows, method=method, seed=1)
    text, shares = words(fit, time=100), {}
    for arm in "abcd":
        shares[arm] = numbers(rf"#% \(# to #\) where arm = {arm}", text)
        own = fit.predict(rows[rows["arm"] == arm][:1], time=100)[["estimate", "lower", "upper"]]
        assert shares[arm] == pytest.approx(100 * own.to_numpy()[0], abs=1.5)
    assert "where arm = d (only 1 row)" in text
    solid = [shares[arm][0] for arm in "abc"]
    (finding,) = survival.baselines(Subject(fit, {}, time=100))
    assert numbers("#\N{EN DASH}#%", finding.figure) == [min(solid), max(solid)]


@pytest.mark.parametrize("family", ["cox", "weibull"])
@pytest.mark.parametrize("term", ["log(dose)", "log1p(dose)", "poly(dose, 2)", "I(dose > 4)"])
def test_the_change_in_a_transformed_number_is_true_as_worded(words, term, family):
    rows = lifetimes().assign(dose=lambda d: np.exp(d["x"]))
    fit = pml.fit(f"Surv(days, left) ~ {term} + arm", rows, family=family, method="mle")
    text = words(fit, time=365)
    if term == "log(dose)":
        told, ends = (
            "2 times the dose, the change is",
            [2 * rows["dose"], rows["dose"]],
        )
    elif term == "I(dose > 4)":
        told = r"dose = \S+ rather than \S+ lowers the share .*? by"
        ends = numbers("dose = # rather than # lowers", text)
    else:
        told, ends = "a range of", numbers("lowest near # and highest near #,", text)
    points, ratio = numbers(rf"{told} \D?# points .*? ratio.*? is #", text)
    ratio **= -1 if told == "a range of" else 1
    after, before = (rows.assign(dose=dose) for dose in ends)
    shares = [100 * fit.predict(x, time=365)["estimate"].mean() for x in (after, before)]
    assert points == pytest.approx(shares[1] - shares[0], abs=0.51)
    logs = fit.predict(after, "link")["estimate"] - fit.predict(before, "link")["estimate"]
    assert np.exp(logs).to_numpy() == pytest.approx(ratio, abs=0.051)


def test_a_ratio_that_is_not_one_for_all_is_said_so_or_left_out(words):
    text = words(pml.fit("Surv(days, left) ~ x * arm", lifetimes(), method="mle"))
    assert "The hazard ratio differs between rows, with a geometric mean of" in text
    assert "The hazard ratio is" not in text
    fit = pml.fit(f"{FORMULA}; sigma ~ arm", lifetimes(), family="weibull", method="mle")
    assert words(fit).count("he time ratio is") == 1


@pytest.mark.parametrize("time", [3000, 6000, 50_000])
def test_effects_far_past_the_follow_up_have_no_exponents(words, time):
    text = words(pml.fit(FORMULA, lifetimes(), family="weibull", seed=1), time=time)
    assert not re.search(r"\de[-\N{MINUS SIGN}]\d|0\.00000", text.partition("Coefficients with")[0])
    assert ("by less than 0.01 points. The time ratio is" in text) or time < 50_000


def test_an_average_over_split_subjects_names_its_rows(words):
    rows = lifetimes().assign(start=0.0)
    halves = [rows.assign(days=rows["days"] / 2, left="no"), rows.assign(start=rows["days"] / 2)]
    split = pd.concat(halves).sort_index(kind="stable").reset_index(drop=True)
    text = words(pml.fit("Surv(start, days, left) ~ log(exp(x) + 1)", split, method="mle"))
    assert "averaged over the subjects' first rows" in text
    assert "averaged over the rows" not in text


def test_a_frailty_and_the_traces_skip_the_unlisted_level(words):
    fit = pml.fit(f"{FORMULA} + (1 | site)", lifetimes(), seed=1)
    (sd,) = numbers("the baseline varies with an sd of #", words(fit))
    assert sd == pytest.approx(fit.summary()["estimate"].iloc[-1], abs=0.006)
    assert fit.plot("trace").axes[0].lines[0].get_ydata()[0] == fit.draws["beta"][0, 0, 0]


@pytest.mark.parametrize("family", ["gaussian", "beta"])
def test_numbers_with_limits_keep_their_findings_on_the_mean(words, family):
    rows = lifetimes(150).assign(share=lambda d: d["days"] / (300 + d["days"]))
    text = words(fit := pml.fit("Surv(share, left) ~ x", rows, family=family, method="mle"))
    assert "in x lowers the predicted uncensored share by" in text
    assert "without the event" not in text
    exact = (rows["left"] == "yes").sum()
    assert f"Values {exact} exact; {150 - exact} right-censored" in text
    assert "Events" not in text + str(fit) + pml.table({"fit": fit})


def test_a_loaded_fit_says_what_it_lacks(words, tmp_path):
    fit = pml.fit(FORMULA, rows := lifetimes(), seed=1)
    fit.save(tmp_path / "fit.nc")
    text = words(pml.load(tmp_path / "fit.nc"), time=365)
    assert "The hazard ratio of arm[T.b] is" in text
    assert "Proportional hazards This part needs the rows" in text
    assert "The fit passed its checks" not in text
    findings = words(fit).partition("Provenance The")[0].partition("Convergence passed")[0]
    assert words(pml.load(tmp_path / "fit.nc", data=rows)).startswith(findings)


@pytest.mark.parametrize(
    ("terms", "family", "kinds"),
    [
        ("s(x) + arm", "cox", {"coefficients", "effects", "smooths", "survival", "hazards"}),
        ("x; sigma ~ arm", "lognormal", {"coefficients", "effects", "survival"}),
        ("1", "cox", {"survival"}),
    ],
)
def test_each_plot_is_drawn_or_refused(terms, family, kinds, tmp_path):
    fit = pml.fit(f"Surv(days, left) ~ {terms}", lifetimes(150), family=family, method="mle")
    for kind in plots.KINDS:
        if kind in kinds:
            assert fit.plot(kind).axes
        else:
            with pytest.raises(ModelError, match=f"no '{kind}' plot, because"):
                fit.plot(kind)
    fit.report(tmp_path / "report.html")
    assert "Kaplan-Meier</text>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_table_keeps_the_partial_aic_apart():
    fits = {x: pml.fit(FORMULA, lifetimes(), family=x, method="mle") for x in ("cox", "weibull")}
    lines = [re.split(r" *\| *", line)[1:-1] for line in pml.table(fits).splitlines()]
    assert ["AIC", "", f"{fits['weibull'].aic:,.1f}"] in lines
    assert ["Partial AIC", f"{fits['cox'].aic:,.1f}", ""] in lines
