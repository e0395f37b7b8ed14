import html
import re

import numpy as np
import pandas as pd
import pytest
from support import simulated, table_t

import pmlcore as pml
from pmlcore.report.digits import interval


@pytest.mark.filterwarnings("error")
def test_the_page_is_whole_and_keeps_labels_as_text(tmp_path):
    table = simulated("logit").rename(columns={"x": "收入", "y": "a/b"})
    table["g"] = table["g"].map({"a": "$x$", "b": "<script>", "c": "{{ 7 * 7 }}"})
    pml.fit("`a/b` ~ 收入 + g", table, seed=1).report(tmp_path / "new" / "report.html")
    text = (tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    assert re.findall("<h2>(.*)</h2>", text)[:3] == ["Findings", "Data", "Model"]
    assert not re.search(r"<script|<link|<img|https?:|@import", text)
    drawn = set(map(html.unescape, re.findall("<text[^>]*>([^<]*)", text)))
    assert {"收入", "$x$", "<script>", "{{ 7 * 7 }}", "a/b = 1"} <= drawn


def test_findings_give_the_change_in_points(words):
    text = words(pml.fit("y ~ x", pd.concat([table_t()] * 25), method="mle"))
    # 3/4 - 1/4, give or take 1.96 sqrt(2 * 3/16 / 100).
    assert "x = 1 rather than 0 raises the probability of y = yes by 50 points (38 to 62)" in text
    assert "That is from 25% to 75%. The odds ratio is 9.0 (4.7 to 17.1)." in text
    assert "associations" in text


@pytest.mark.parametrize(
    ("method", "intervals"),
    [
        ("gibbs", "95% credible"),
        ("mle", "95% confidence"),
        ("bootstrap", "95% confidence"),
        *((method, "approximate 95% credible") for method in ("map", "em", "vb")),
    ],
)
def test_intervals_are_called_what_they_are(words, method, intervals):
    draws = 25 if method == "bootstrap" else None
    text = words(pml.fit("y ~ x + z", simulated("logit"), method=method, draws=draws, seed=1))
    assert f"Brackets give {intervals} intervals" in text
    assert ("credible" in text) == ("credible" in intervals)


def test_a_curve_that_turns_is_not_passed_off_as_a_slope(words):
    table = simulated("gaussian").assign(y=lambda t: t.x**2 + t.z / 3)
    assert "falls to a trough and rises again" in words(
        pml.fit("y ~ x + I(x ** 2)", table, method="mle", seed=1)
    )
    text = words(pml.fit("y ~ x", table, method="mle", seed=1))
    assert "trough" not in text
    assert "It misses a curve in x" in text


def test_a_failed_fit_says_so_before_any_finding(words):
    with pytest.warns(pml.FitWarning):
        fit = pml.fit("y ~ x", simulated("logit"), draws=3, seed=1)
    text = words(fit)
    assert text.index("The fit failed its checks") < text.index("more in x")
    assert "passed its checks" not in text


def test_dropped_rows_are_counted_and_no_row_is_shown(words):
    table = simulated("gaussian").set_axis([f"patient-{i}" for i in range(200)])
    table.loc["patient-0", "x"] = 7.654321
    table.iloc[1:5, 1] = table.iloc[3:7, 2] = np.nan
    text = words(pml.fit("y ~ x + z", table, method="mle"))
    assert "194 rows were used, and 6 (3%) left out for a missing value in x, z" in text
    assert not re.search(r"patient|7\.65", text)


def test_a_loaded_fit(words, tmp_path):
    table = simulated("logit")
    fit = pml.fit("y ~ x + g", table, seed=123456)
    fit.save(tmp_path / "fit.nc")
    text = words(pml.load(tmp_path / "fit.nc"))
    assert all(part in text for part in ("needs the rows", "123456", fit.provenance.digest))
    assert "The coefficient of x is" in text
    assert words(pml.load(tmp_path / "fit.nc", table)) == words(fit)


def test_several_models_and_a_known_truth(words):
    table = simulated("gaussian")
    fits = {name: pml.fit(f"y ~ {name}", table, method="mle") for name in ("1", "x + z + g")}
    text = words(fits, title="Trial <1>", truth={"x": 0.8, "z": 5, "absent": 1})
    assert text.startswith("Trial <1>")
    assert "1 of 2 intervals holds the true value. Missed: z." in text
    assert "Model: 1 " in text
    with pytest.raises(pml.ModelError, match="at least one"):
        words({})


@pytest.mark.parametrize("formula", ["y ~ x + (1 | g)", "y ~ x + C(g)"])
def test_a_true_model_of_small_groups_is_not_called_a_misfit(words, formula):
    rng, g = np.random.default_rng(0), np.arange(450) // 3
    table = pd.DataFrame({"g": g, "x": rng.normal(size=450)})
    mean = table["x"] + rng.normal(size=150)[g]
    true, heavy = (mean + noise for noise in (rng.normal(size=450), rng.standard_t(2, 450)))
    assert "look like the real one" in words(pml.fit(formula, table.assign(y=true), seed=1))
    assert "misses something" in words(pml.fit(formula, table.assign(y=heavy), seed=1))


def test_many_terms_from_arrays(words):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 120))
    fit = pml.fit_arrays(X, 3 * X[:, 77] + rng.standard_normal(300), method="mle", seed=1)
    text = words(fit)
    assert re.search(r"\d more in (\w+)", text)[1] == "x77"
    assert "misses something" not in text
    assert (
        "6 variables that matter most, of 120, and among so many some stand out by chance" in text
    )


@pytest.mark.parametrize(
    ("response", "options", "expected"),
    [
        ("count", {"family": "poisson"}, "overdispersed"),
        ("rating", {"family": "ordinal"}, "predicted score of rating (0 to 2)"),
        ("rating", {"family": "multinomial"}, "probability of each class of rating"),
        ("rating", {"family": "logit", "trials": "two"}, "stand for 400 observations"),
        ("y", {"family": "quantile"}, "predicted median y"),
    ],
)
def test_other_families_are_worded_as_they_need(words, response, options, expected):
    table = simulated("gaussian").assign(two=2, rating=lambda t: np.digitize(t.y, [0, 1]))
    table["count"] = np.exp(table.y + 1).astype(int)
    assert expected in words(pml.fit(f"{response} ~ x", table, method="map", seed=1, **options))


def test_the_same_fit_gives_the_same_bytes(tmp_path):
    fit = pml.fit("y ~ x", simulated("gaussian", 6000), method="mle", seed=1)
    for name in "ab":
        fit.report(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_prior_that_contradicts_the_data_is_among_the_findings(words):
    table = simulated("gaussian")
    prior = pml.priors.Normal({"x": -1}, {"x": 0.1})
    findings = words(pml.fit("y ~ x + z", table, prior=prior, seed=1)).partition("rows were used")[
        0
    ]
    assert re.search(
        "The prior conflicts with the data. They point to different values of x", findings
    )
    text = words(pml.fit("y ~ x + z", table, seed=1))
    assert "conflict" not in text
    assert "Bits gained" in text


def test_a_classifier_learns_the_mutual_information(words):
    # 1 - H(1/4) bits.
    assert "0.19 bits" in words(pml.fit("y ~ x", pd.concat([table_t()] * 25), method="mle"))


@pytest.mark.parametrize(("bend", "passes"), [(0, True), (0.8, False)])
def test_survival_times_pass_as_poisson_events_unless_a_curve_is_missed(words, bend, passes):
    rng = np.random.default_rng(0)
    x, stop = rng.normal(size=1000), rng.exponential(3, 1000)
    time = rng.exponential(np.exp(-x - bend * x**2))
    table = pd.DataFrame({"x": x, "died": time < stop, "time": np.minimum(time, stop)})
    text = words(pml.fit("died ~ x", table, family="poisson", offset="log(time)", seed=1))
    assert ("The fit passed its checks" in text) == passes
    assert ("It misses a curve in x" in text) != passes


def test_survival_findings_are_ratios_of_rates(words):
    arms = pd.DataFrame({"arm": ["a", "b"], "died": 1, "time": [4.0, 1.0]})
    table = pd.concat([arms] * 50 + [arms.assign(died=0)] * 10)
    text = words(pml.fit("died ~ arm", table, family="poisson", offset="log(time)", method="mle"))
    # The log ratio has the variance 1/50 + 1/50.
    assert "arm = b rather than a multiplies the rate of died by 4.0 (2.7 to 5.9)" in text


def test_counts_with_varying_slopes_are_headlined_as_ratios(words):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.repeat(list("abcde"), 40), "x": np.tile([0, 1], 100)})
    table["y"] = rng.poisson(np.repeat([10, 40, 200, 1000, 5000], 40) * 2**table.x)
    text = words(pml.fit("y ~ x + (x | g)", table, family="poisson", seed=1, threads=1))
    ratio = re.search(r"multiplies the rate of y by (\S+) \((\S+) to (\S+)\)", text).groups()
    np.testing.assert_allclose(np.array(ratio, float), 2, atol=0.15)
    assert "The predicted y in a typical group" in text


def test_separation_hides_no_misfit(words):
    rng, rare = np.random.default_rng(0), np.arange(600) < 15
    x = rng.normal(size=600)
    y = (x + 2 * x**2 + rng.logistic(size=600) > 2) & ~rare
    text = words(pml.fit("y ~ x + rare", {"x": x, "y": y, "rare": rare}, seed=1, threads=1))
    assert "The data show separation" in text
    assert "It misses a curve in x" in text


def test_a_near_miss_is_not_called_the_whole(words):
    x = np.arange(50.0)
    text = words(pml.fit("y ~ x", {"x": x, "y": x + np.sin(x)}, method="mle"))
    assert "accounts for over 99% of the variance" in text


def test_a_lopsided_interval_keeps_the_digits_of_its_near_end():
    assert interval(23.4, 11.8, 450_000) == ["23", "12", "450,000"]


def test_a_change_beyond_the_response_s_range_is_no_headline(words):
    x = np.append(np.linspace(0, 1, 20), np.linspace(9, 10, 20))
    table = pd.DataFrame({"x": x, "g": np.where(x < 5, "a", "b"), "y": np.sin(4 * x)})
    text = words(pml.fit("y ~ poly(x, 3) * g", table, method="mle"))
    assert "The model gives no sound figure for g" in text
    assert not re.search("rather than a (raises|lowers|changes)", text)


def test_predictions_that_are_worse_than_the_average_are_called_so(words):
    rng, x = np.random.default_rng(0), np.append(np.linspace(0, 2, 300), 6)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(2 * np.minimum(x, 2))))
    text = words(pml.fit("y ~ x", {"x": x, "y": y}, family="negative_binomial", method="mle"))
    assert "the plain average of y has a smaller squared error" in text
