"""A saved model on later rows, against scikit-learn, SciPy and arithmetic by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from support import simulated
from typer.testing import CliRunner

import pmlcore as pml
from pmlcore.cli.commands import app
from pmlcore.pipeline.evaluation import Evaluation
from pmlcore.pipeline.sections.evaluation import sections
from pmlcore.pipeline.simulation import Simulation
from pmlcore.pipeline.tables import Table
from pmlcore.report import canvas
from pmlcore.report.terminal import as_text

COSTS = pd.DataFrame({"lend": [0, "0.6 * amount"], "refuse": [3, 0]})


def halves(family):
    table = simulated(family, 800).assign(amount=np.arange(800) % 17)
    return table[:400], table[400:]


def judged(fit, rows, **options):
    found = Evaluation.of(fit, Table(rows), **options)
    return found.risks().set_index("loss"), " ".join(as_text(sections(found, None)).split())


@pytest.fixture(scope="module")
def lender():
    earlier, later = halves("logit")
    return pml.fit("y ~ x + z + g", earlier, method="mle"), earlier, later


def test_the_risk_the_cost_and_their_baselines_for_two_classes(lender):
    fit, _, later = lender
    risks, text = judged(fit, later, costs=COSTS)
    p, y = fit.predict(later)["estimate"], later.y
    logs = -np.log(np.where(y, p, 1 - p))
    expected = 400, logs.mean(), stats.sem(logs), metrics.log_loss(y, np.full(400, y.mean()))
    np.testing.assert_allclose(risks.loc["log"], expected)
    refuse, lend = 3 * (1 - y), 0.6 * later.amount * y
    paid, blind = (
        np.where(3 - 3 * q < 0.6 * later.amount * q, refuse, lend) for q in (p, y.mean())
    )
    best = min(blind.mean(), refuse.mean(), lend.mean())
    np.testing.assert_allclose(risks.loc["cost"], [400, paid.mean(), stats.sem(paid), best])
    assert f"AUC {metrics.roc_auc_score(y, p):.2f}" in text
    assert "These rows show no fault" in judged(fit, later)[1]


def test_rows_that_cannot_be_judged_are_counted_and_the_rest_keep_their_costs(lender):
    fit, _, later = lender
    spoilt = later.astype({"g": str, "y": float, "amount": float})
    spoilt.loc[400, "g"], spoilt.loc[401, "y"], spoilt.loc[402, "amount"] = "new", np.nan, np.nan
    spoilt.loc[403, "y"] = 9
    risks, text = judged(fit, spoilt, costs=COSTS)
    assert "3 of 400 rows could not be judged" in text and "no value in 1 row" in text
    np.testing.assert_allclose(
        risks.loc["cost"], judged(fit, later[4:], costs=COSTS)[0].loc["cost"]
    )


def test_costs_that_many_rows_lack_are_a_reason_for_doubt(lender):
    fit, _, later = lender
    some = later.assign(amount=later.amount.where(later.index % 4 > 0))
    assert "25% of the rows have no costs" in judged(fit, some, costs=COSTS)[1]


def test_a_word_among_numbers_or_an_overflow_costs_only_its_own_row(tmp_path):
    earlier, later = halves("poisson")
    fit = pml.fit("y ~ x", earlier, family="poisson", method="mle")
    huge = 1e5 * np.sign(fit.summary()["estimate"]["x"])
    spoilt = later.assign(x=["n.k.", huge, *later.x[2:]], y=[*later.y[:2], "lost", *later.y[3:]])
    spoilt.to_csv(tmp_path / "later.csv", index=False)
    risks, text = judged(fit, tmp_path / "later.csv")
    assert "3 of 400 rows could not be judged" in text and "too large to compute (1)" in text
    np.testing.assert_allclose(risks, judged(fit, later[3:])[0])


@pytest.mark.parametrize(
    ("value", "options", "note"),
    [
        (2.5, {"family": "poisson"}, "whole numbers from 0 up (1)"),
        (999, {"family": "logit", "trials": "n"}, "The successes exceed the trials (1)"),
    ],
)
def test_a_response_that_the_family_cannot_give_costs_only_its_own_row(value, options, note):
    earlier, later = (half.assign(n=500) for half in halves("poisson"))
    fit = pml.fit("y ~ x", earlier, method="mle", **options)
    risks, text = judged(fit, later.assign(y=[value, *later.y[1:]]))
    assert note in text
    np.testing.assert_allclose(risks, judged(fit, later[1:])[0])


@pytest.mark.parametrize(("left", "family"), [("t", "gamma"), ("Surv(t, y)", "weibull")])
def test_a_negative_amount_or_time_costs_only_its_own_row(left, family):
    earlier, later = (half.assign(t=np.exp(half.z)) for half in halves("logit"))
    fit = pml.fit(f"{left} ~ x", earlier, family=family, method="mle")
    risks, text = judged(fit, later.assign(t=[-1, *later.t[1:]]))
    assert "1 of 400 rows could not be judged" in text and "negative" in text
    np.testing.assert_allclose(risks, judged(fit, later[1:])[0])


def test_a_changed_rate_a_changed_slope_and_the_training_rows_are_named(lender):
    fit, earlier, later = lender
    worse = later.assign(y=later.y.where(later.index % 3 > 0, 1))
    assert "The predictions for y = 1 are too low" in judged(fit, worse)[1]
    noise = judged(fit, later.assign(y=later.y.to_numpy()[::-1]))[1]
    assert "too extreme" in noise and "clearly worse than having no predictors" in noise
    assert "fitted to these very rows" in judged(fit, earlier)[1]


def test_a_rare_event_that_fails_to_happen_is_no_miscalibration():
    x = np.random.default_rng(0).standard_normal(2050)
    table = pd.DataFrame({"x": x, "y": (np.arange(2050) % 50 == 0) & (np.arange(2050) < 2000)})
    assert "too high" not in judged(pml.fit("y ~ x", table[:2000], method="mle"), table[2000:])[1]


def test_numbers_have_their_error_their_density_and_their_coverage():
    earlier, later = halves("gaussian")
    fit = pml.fit("y ~ x", earlier, method="mle")
    risks, text = judged(fit, later)
    mean, sigma = fit.predict(later)["estimate"], fit.summary()["estimate"]["sigma"]
    expected = [
        [metrics.mean_squared_error(later.y, mean), later.y.var(ddof=0)],
        [
            -stats.norm(mean, sigma).logpdf(later.y).mean(),
            stats.norm(0, later.y.std(ddof=0)).entropy(),
        ],
    ]
    np.testing.assert_allclose(risks[["risk", "hindsight"]], expected, rtol=1e-5)
    assert f"95% {100 * np.mean(abs(later.y - mean) < 1.959964 * sigma):.1f} ±" in text
    assert "intervals are too narrow" in judged(fit, later.assign(y=2 * later.y - mean))[1]


def test_the_baseline_of_counts_knows_their_exposure():
    earlier, later = (x.assign(t=1 + x.amount / 10) for x in halves("poisson"))
    fit = pml.fit("y ~ x + offset(log(t))", earlier, family="poisson", method="mle")
    expected = later.t * later.y.sum() / later.t.sum()
    baselines = -stats.poisson(expected).logpmf(later.y).mean(), np.mean((later.y - expected) ** 2)
    np.testing.assert_allclose(judged(fit, later)[0]["hindsight"], baselines, rtol=1e-5)


def test_trials_and_frequencies_count_as_their_rows_written_out():
    cells = pd.DataFrame({"x": range(6), "n": 10, "k": [1, 3, 4, 4, 7, 9]})
    both = pd.concat([cells.assign(y=1, m=cells.k), cells.assign(y=0, m=10 - cells.k)])
    each = both.iloc[np.arange(12).repeat(both.m)]
    fits = [
        (pml.fit("k ~ x", cells, trials="n", method="mle"), cells),
        (pml.fit("y ~ x", both, frequency="m", method="mle"), both),
        (pml.fit("y ~ x", each, method="mle"), each),
    ]
    costs = COSTS.replace("0.6 * amount", "1 + x")
    by_trials, by_frequency, written = (judged(*pair, costs=costs)[0] for pair in fits)
    np.testing.assert_allclose(by_frequency, written, rtol=1e-5)
    means = ["risk", "hindsight"]
    np.testing.assert_allclose(by_trials[means][1:], written[means][1:])
    assert by_trials["hindsight"]["log"] == pytest.approx(
        -stats.binom(10, 28 / 60).logpmf(cells.k).mean()
    )


def test_without_censoring_a_time_is_judged_as_the_event_by_the_horizon():
    table = Simulation({"Intercept": 3, "x": 0.8, "sigma": 1}, 400, "weibull", 1e6).draw(1)
    fit, later = pml.fit("Surv(time, event) ~ x", table[:200], method="mle"), table[200:]
    risks, text = judged(fit.without_rows(), later, horizon=12)
    happened, chance = later["time"] <= 12, 1 - fit.predict(later, time=12)["estimate"]
    expected = metrics.brier_score_loss(happened, chance), happened.var(ddof=0)
    np.testing.assert_allclose(risks.loc["brier", ["risk", "hindsight"]], expected)
    tau = stats.kendalltau(later["time"], later.x).statistic
    assert risks["risk"]["concordance"] == pytest.approx((1 - tau) / 2)
    assert "Brier score for the event by time 12" in text and risks["hindsight"].notna().all()


def test_other_kinds_are_judged_by_their_own_losses():
    earlier, later = (x.assign(b=x.g == "b") for x in halves("logit"))
    classes = pml.fit_generative("g ~ x", earlier)
    some = later[later.g != "c"]  # Later rows need not have every class.
    expected = metrics.log_loss(some.g, classes.predict_proba(some), labels=list("abc"))
    assert judged(classes, some)[0]["risk"]["log"] == pytest.approx(expected)
    line = pml.minimize_risk("x ~ z", earlier, loss=pml.losses.Pinball(0.8))
    guesses = line.predict(later)["estimate"], np.full(400, np.sort(later.x)[319])
    expected = [metrics.mean_pinball_loss(later.x, each, alpha=0.8) for each in guesses]
    np.testing.assert_allclose(judged(line, later)[0][["risk", "hindsight"]], [expected])
    labels = pml.fit_labels("y + b ~ x", earlier, method="mle")
    wrong = ((labels.predict_proba(later) > 0.5) != later[["y", "b"]].astype(bool)).sum(axis=1)
    assert judged(labels, later)[0]["risk"]["hamming"] == pytest.approx(wrong.mean())


def test_the_command_prints_the_drift_and_leaves_the_fits_own_files(lender, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(canvas, "as_svg", lambda panel, prefix: "")
    fit, _, later = lender
    fit.save("fit.nc")
    later.assign(x=12 * later.x).to_csv("later.csv", index=False)
    (tmp_path / "costs.yaml").write_text("0: {<a>: 0, b: 3}\n1: {<a>: 0.6 * amount, b: 0}")
    arguments = ["evaluate", "fit.nc", "later.csv", "--costs", "costs.yaml", "--out", "."]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "look unlike the training rows in x." in result.stdout
    html = (tmp_path / "evaluation.html").read_text(encoding="utf-8")
    assert "&lt;a&gt;" in html and "<a>" not in html and not (tmp_path / "report.html").exists()
    assert list(pd.read_csv("evaluation.csv")["loss"]) == ["log", "zero_one", "cost"]
    with pytest.raises(pml.ModelError, match="`--time` is for a response such as Surv"):
        CliRunner().invoke(app, [*arguments, "--time", "3"], catch_exceptions=False)
