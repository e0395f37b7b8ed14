"""What an analysis's report opens with, and how it states the held-out errors."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from analyses import COSTS, held_out, loans, run
from scipy import stats

import pmlcore as pml
from pmlcore.pipeline.held_out import DENSITY, HeldOut
from pmlcore.pipeline.measures import measure
from pmlcore.pipeline.sections import ranking
from pmlcore.pipeline.standings import Standings
from pmlcore.report import Verdict
from pmlcore.report.digits import with_error


def models(**formulas):
    return "models:", *(f"  {name}: {{formula: {text}}}" for name, text in formulas.items())


def prices():
    x, z, noise = np.random.default_rng(0).standard_normal((3, 200))
    return pd.DataFrame({"x": x, "z": z, "y": 3e5 + 8e4 * x + 4e4 * noise})


def held(family="", **losses):
    """A model's losses on 400 rows. The first is its own."""
    (loss, pointwise), *second = losses.items()
    rows = np.arange(400) % 2, np.ones(400), np.empty(0), np.empty(0)
    return HeldOut("y", loss, [], False, pointwise, *rows, None, family, *(second or [()])[0])


def test_errors_are_held_out_ones_in_the_units_of_the_response(tmp_path):
    table = prices()
    listed = models(poor="y ~ z, method: mle", good="y ~ x, method: mle")
    text = run(tmp_path, table, "folds: 4", *listed)
    fold, errors = held_out(tmp_path, "good").fold, np.empty(200)
    for k in range(4):
        line = np.polyfit(table.x[fold != k], table.y[fold != k], 1)
        errors[fold == k] = (table.y - np.polyval(line, table.x))[fold == k]
    root = np.sqrt(np.mean(errors**2))
    stated = re.search(r"root mean squared error is ([\d,]+) ± ([\d,]+), in the units of y", text)
    size, error = (float(number.replace(",", "")) for number in stated.groups())
    assert size == pytest.approx(root, abs=50)
    assert error == pytest.approx(np.std(errors**2, ddof=1) / np.sqrt(200) / 2 / root, abs=60)
    assert f"R² {1 - root**2 / table.y.var(ddof=0):.2f} The model explains" in text
    assert "comes no closer to y than its plain average" in text
    assert "was fitted to" not in text
    assert text.index("from model “good”") < text.index("Ranking") < text.index("Model: poor")


def test_a_gap_in_root_mean_squared_error_is_as_clear_as_that_in_squared_error():
    near, far = np.random.default_rng(0).chisquare(1, (2, 400)) * [[1], [1.5]]
    best, other = held(squared=near), held(squared=far)
    gap, error = measure("squared", best).gap(other, best)
    assert gap == pytest.approx(np.sqrt(far.mean()) - np.sqrt(near.mean()))
    assert gap / error == pytest.approx(20 * np.mean(far - near) / np.std(far - near, ddof=1))


def test_a_gap_between_a_few_groups_is_judged_by_students_t():
    rows = held(squared=np.ones(400))
    groups = replace(rows, groups=np.arange(400) % 4)
    assert groups.margin == pytest.approx(stats.t.ppf(stats.norm.cdf(2), 3), abs=0.05)
    assert rows.is_clear((3, 1)) and not groups.is_clear((3, 1))


def test_billions_are_written_as_a_word():
    assert with_error(1.29e9, 1.4e8).split() == ["1.29", "billion", "±", "0.14", "billion"]


def test_losses_that_disagree_make_one_verdict_that_says_why():
    base, noise = np.random.default_rng(0).chisquare(1, (2, 400))
    found = {
        "tree": held(squared=base + 2 * noise),
        "normal": held("gaussian", squared=base, **{DENSITY: base + noise}),
        "heavy": held("student", squared=base + noise, **{DENSITY: base}),
    }
    fitted = dict.fromkeys(found, pml.fit("y ~ x", prices(), method="mle"))
    (result,) = ranking.rankings(fitted, found)
    assert result.ranked == ["heavy", "normal", "tree"]
    (verdict,) = (block for block in result.blocks if isinstance(block, Verdict))
    assert "“heavy” predicts y best, by a clear margin" in verdict.headline
    assert "only the predicted mean, and there “normal” does clearly better" in verdict.detail


def test_the_focus_comes_from_the_best_model_that_has_it_and_before_the_decision(tmp_path):
    table = loans().assign(w=np.random.default_rng(1).standard_normal(300))
    formulas = {"alone": "y ~ w", "best": "y ~ x + z", "adjusted": "y ~ w + x"}
    listed = models(**{name: f"{text}, method: mle" for name, text in formulas.items()})
    text = run(tmp_path, table, "focus: w", "folds: 3", COSTS, *listed)
    assert re.match(r"a t.csv · 300 rows · model “adjusted” Findings \S+ more in w ", text)
    assert "gives no effect of w" in text
    assert text.index("The effect of w in each model") < text.index("Choose “refuse”")


@pytest.mark.filterwarnings("ignore::pmlcore.errors.FitWarning")
def test_a_fit_that_failed_its_checks_does_not_answer(tmp_path):
    listed = models(short="y ~ x + z, draws: 20", sound="y ~ z, method: mle")
    text = run(tmp_path, loans(), "folds: 2", COSTS, *listed)
    assert "model “sound”, whose decisions cost least of those that passed their checks" in text
    text = run(tmp_path, loans(), "folds: 2", *listed)
    assert "from model “sound”. Model “short” ranks first in prediction, but failed its" in text


def test_rows_to_predict_that_have_shifted_are_a_doubt_in_the_one_verdict(tmp_path):
    table, listed = prices(), models(m="y ~ x, method: mle")
    assert "passed its checks" in run(tmp_path, table, "predict: new.csv", *listed)
    text = run(tmp_path, table, "predict: new.csv", *listed, new=table.assign(x=table.x + 3))
    assert text.count("look unlike the training rows") == 1
    assert "passed its checks" not in text


def test_rows_that_another_model_lacks_count_as_left_out(tmp_path):
    table = prices()
    table.loc[table.y.nlargest(40).index, "z"] = np.nan
    text = run(tmp_path, table, *models(small="y ~ x, method: mle", large="y ~ x + z, method: mle"))
    assert text.count("160 rows were used, and 40 (20%) left out") == 2
    assert "The 40 rows that were left out for a missing value in z" in text.split("All models")[0]


@pytest.mark.parametrize("kind", ["generative", "discriminant, loss: logistic", "tree"])
def test_a_classifier_opens_with_the_variable_that_matters_whatever_its_units(tmp_path, kind):
    table = loans().assign(x=lambda t: 1000 * t.x, w=np.random.default_rng(1).random(300) / 1000)
    text = run(tmp_path, table, *models(m=f"y ~ w + x, kind: {kind}"))
    assert "Findings In this model, y is tied most closely to x" in text


def test_a_doubtful_model_is_marked_among_the_effects_of_the_focus(tmp_path):
    table = prices().assign(y=lambda t: t.y + 8e4 * t.x**2)
    listed = models(line="y ~ x, method: mle", curve="y ~ x + I(x ** 2), method: mle")
    text = run(tmp_path, table, "focus: x", *listed).partition("in each model")[2]
    listing = text.partition("The model that predicts best")[0]
    assert listing.count("in doubt") == 1
    assert re.search(r"line [^“]*?\)\. This model is in", listing)


def test_folds_in_time_prefer_the_model_that_forecasts(tmp_path):
    walk = np.random.default_rng(0).standard_normal(200).cumsum()
    table = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=200), "y": walk})
    listed = models(flat="y ~ 1, method: mle", wavy='"y ~ poly(day, 6)", method: mle')
    at_random = run(tmp_path, table, "folds: 4", *listed)
    assert "from model “wavy”" in at_random and "The folds ignore day" in at_random
    in_time = run(tmp_path, table, "folds: {count: 4, time: day}", *listed)
    assert "from model “flat”" in in_time and "The folds ignore" not in in_time
    assert "cut by day into 5 periods" in in_time and "Leave-one-out" not in in_time


@pytest.mark.parametrize(("periods", "is_clear"), [(4, False), (5, True)])
def test_a_forecast_that_runs_off_once_and_always_loses_is_worse(periods, is_clear):
    fold = np.arange(400) % periods
    each = {"steady": np.ones(400), "wild": np.where(fold, 2.0, 1e5)}
    rivals = {
        k: replace(held(squared=x), fold=fold, groups=fold, time="day") for k, x in each.items()
    }
    assert Standings(rivals).is_behind("wild", "steady") == is_clear


@pytest.mark.parametrize(("worst", "is_clear"), [(3.0, False), (1e5, True)])
def test_a_gap_that_dwarfs_the_winners_error_is_no_noise(worst, is_clear):
    fold = np.arange(400) % 3
    each = {"steady": 1 + fold / 2, "wild": np.where(fold, 1.5, worst)}
    rivals = {
        k: replace(held(squared=x), fold=fold, groups=fold, time="day") for k, x in each.items()
    }
    assert Standings(rivals).is_behind("wild", "steady") == is_clear


def test_a_forecasts_r2_is_against_the_mean_of_earlier_rows(tmp_path):
    day = np.arange(120)
    table = pd.DataFrame({"day": day, "y": np.minimum(day, 40) + np.sin(day)})
    text = run(tmp_path, table, "folds: {count: 2, time: day}", *models(flat="y ~ 1, method: mle"))
    assert "R² 0.00 In held-out rows the model comes no closer to y than the average of the" in text
