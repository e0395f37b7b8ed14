"""Folds that follow time."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.model_selection import TimeSeriesSplit

import pmlcore as pml
from pmlcore.selection.folds import deal_in_time
from pmlcore.selection.units import ranks_in_time


def series(rows=120):
    rng = np.random.default_rng(0)
    x, walk = rng.standard_normal(rows), rng.standard_normal(rows).cumsum()
    day = pd.date_range("2020-01-01", periods=rows)
    return pd.DataFrame({"day": day, "x": x, "y": x + walk, "shop": np.arange(rows) % 10})


def validate(table, **options):
    settings = {"loss": "squared", "folds": 5, "time": "day", "method": "mle", "seed": 1}
    return pml.cross_validate("y ~ x", table, **settings | options)


def test_each_period_is_predicted_as_by_scikit_learns_splits():
    table, errors = series(), []
    for train, test in TimeSeriesSplit(5).split(table):
        line = np.polyfit(table.x[train], table.y[train], 1)
        errors.append((table.y[test] - np.polyval(line, table.x[test])) ** 2)
    found = validate(table.sample(frac=1, random_state=0))
    pd.testing.assert_series_equal(
        found.pointwise.sort_index(), pd.concat(errors), check_names=False
    )
    assert found.se == pytest.approx(stats.sem([each.mean() for each in errors]))


def test_dates_may_be_text_numbers_or_ordered_labels():
    table = series()
    text = table.day.dt.strftime("%d %b %Y")
    risk = validate(table).risk
    assert validate(table.assign(day=text)).risk == risk
    for time in (text, np.arange(120) / 7, pd.Categorical(text, text, ordered=True)):
        assert validate(table, time=time).risk == risk


@pytest.mark.parametrize(
    ("step", "form"),
    [("M", x) for x in ("%Y-%m", "%b %Y", "%B, %Y", "%Y %b", "%m/%Y", "%m.%Y", "%YM%m", "%b-%y")]
    + [("Q", x) for x in ("%YQ%q", "%Y-Q%q", "Q%q %Y", "%qQ%y")],
)
def test_months_and_quarters_come_in_the_calendars_order(step, form):
    written = pd.period_range("1996-07", periods=60, freq=step).strftime(form).repeat(2)
    shuffled = pd.Series(written).sample(frac=1, random_state=0)
    assert ranks_in_time(shuffled).tolist() == (shuffled.index // 2).tolist()


@pytest.mark.parametrize("labels", [["Jul-12", "Jun-13"], ["2024Q1", "2024-05"], ["Jul", "Aug"]])
def test_labels_whose_order_is_in_doubt_are_refused(labels):
    with pytest.raises(pml.DataError, match="in which order"):
        ranks_in_time(pd.Series(labels))


def test_a_file_of_months_is_validated_as_their_dates_are(tmp_path):
    table = series().assign(day=pd.date_range("1960-01-01", periods=120, freq="MS"))
    table.assign(day=table.day.dt.strftime("%b %Y")).to_csv(tmp_path / "months.csv", index=False)
    assert validate(tmp_path / "months.csv").risk == pytest.approx(validate(table).risk)


def test_a_models_clusters_are_forecast_from_their_own_past():
    table = series()
    assert validate(table, cluster="shop").risk == pytest.approx(validate(table).risk)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 20), st.integers(1, 50)), min_size=9))
def test_no_fold_is_empty_or_trains_on_its_own_time_or_group(rows):
    times, groups, frequency = np.transpose(rows)
    if (starts := pd.Series(times).groupby(groups).min().nunique()) < 3:
        return
    dealt = deal_in_time(folds := min(starts - 1, 4), times, frequency, groups)
    for fold in range(folds):
        held, trained = dealt.row[dealt.fold == fold], dealt.training(fold) > 0
        assert times[trained].max() < times[held].min()
        assert not {*groups[trained]} & {*groups[held]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": np.arange(120) // 30}, "4 different times, and 5 folds need 6"),
        ({"time": ["spring", "summer", "autumn"] * 40}, "in which order"),
        ({"time": [np.nan, *range(119)]}, "`time` is missing in 1 row"),
        ({"groups": np.arange(120) % 2}, "no `groups`"),
        (
            {"time": np.arange(120) // 10, "groups": "shop"},
            r"only 1 starting time.* Use no `groups`",
        ),
        ({"time": np.arange(120) // 60}, r"2 different times.* Use a finer `time`\.$"),
    ],
)
def test_times_that_give_no_folds_are_refused(options, message):
    with pytest.raises(pml.PmlError, match=message):
        validate(series(), **options)
