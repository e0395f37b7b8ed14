"""Telling from a fit's histograms alone that new rows are unlike its training rows."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmlcore as pml
from pmlcore.design.histograms import LEAST_ROWS
from pmlcore.pipeline.outputs import prediction_csv
from pmlcore.pipeline.scoring import Asked
from pmlcore.pipeline.tables import Table
from pmlcore.shift import Shift, drift, drifting
from pmlcore.shift.differences import _fisher, _rank_test

FORMULA = "y ~ log(income) + children + region"
KINDS = {
    "regression": lambda rows: pml.fit(FORMULA, rows, method="mle", seed=1),
    "discriminant": lambda rows: pml.minimize_risk(FORMULA, rows, loss="logistic"),
    "generative": lambda rows: pml.fit_generative(FORMULA, rows),
    "labels": lambda rows: pml.fit_labels("y + z ~ income", rows, method="mle", seed=1),
    "mixture": lambda rows: pml.fit_mixture(rows, 1, columns=["income", "children"], seed=1),
}


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": rng.lognormal(10, 0.6, rows),
            "children": rng.poisson(1, rows),
            "region": rng.choice(list("abc"), rows, p=[0.6, 0.3, 0.1]),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=rows), "D"),
            "y": rng.random(rows) < 0.4,
            "z": rng.random(rows) < 0.5,
        }
    )


def yearly(rows):
    return rows.assign(income=12 * rows.income)


def in_folder(rows, folder):
    folder.mkdir()
    for start in range(0, len(rows), 200):
        rows[start : start + 200].to_parquet(folder / f"{start}.parquet", index=False)
    return folder


@pytest.fixture(scope="module")
def fit():
    return pml.fit(FORMULA + " + day", loans(1000, 0), method="mle", seed=1)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_saved_model_knows_its_rows(kind, tmp_path):
    fitted, new = KINDS[kind](loans(500, 0)), loans(200, 1)
    fitted.save(tmp_path / "fit.nc")
    loaded = pml.load(tmp_path / "fit.nc")
    assert not drift(loaded, new) and drift(loaded, yearly(new)).columns == ["income"]
    assert drift(loaded, yearly(new)).to_plain() == drift(fitted, yearly(new)).to_plain()


def test_a_handful_of_rows_shows_a_change_of_unit(fit):
    assert all(drift(fit, yearly(loans(5, seed))).columns == ["income"] for seed in range(1, 11))


def test_rows_like_the_training_rows_rarely_alarm(fit):
    sizes = [1, 3, 10, 100, 3000] * 8
    alarms = sum(bool(drift(fit, loans(size, seed))) for seed, size in enumerate(sizes, 1))
    assert alarms <= stats.binom.isf(0.01, len(sizes), 0.02)


@pytest.mark.parametrize(
    ("column", "change", "kind"),
    [
        ("income", lambda x: x.where(x.index > 0, 1e10), "range"),
        ("income", lambda x: x.where(x.index > 50), "missing"),
        ("children", lambda x: x.where(x.index > 150, 0), "levels"),
        ("region", lambda x: x.where(x.index > 150, "c"), "levels"),
        ("region", lambda x: x.where(x.index > 30, "d"), "new levels"),
        ("day", lambda x: x - pd.Timedelta(days=400), "location"),
    ],
)
def test_the_column_and_the_kind_are_named(column, change, kind, fit):
    new = loans(500, 1)
    shift = drift(fit, new.assign(**{column: change(new[column])}))
    assert shift.columns == [column] and kind in shift.findings["kind"].tolist()


def test_later_dates_and_new_groups_are_no_drift():
    old, new = loans(300, 0), loans(300, 1)
    old["shop"], new["shop"] = old.index // 10, 100 + new.index // 10
    fitted = pml.fit("income ~ day + (1 | shop)", old, method="mle", seed=1)
    assert not drift(fitted, new.assign(day=new.day + pd.Timedelta(days=400)))


def test_a_table_of_counts_stands_for_its_cases():
    old = loans(2000, 0).groupby(["region", "children", "y"]).size().reset_index(name="n")
    fitted = pml.fit("y ~ region + children", old, frequency="n", method="mle", seed=1)
    new = loans(1000, 1)
    assert not drift(fitted, new) and not drift(fitted, old)
    assert drift(fitted, new.assign(region="c")).columns == ["region"]


def test_folders_are_read_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(drifting, "MOST_ROWS", 300)
    fitted, new = KINDS["regression"](in_folder(loans(600, 0), tmp_path / "old")), loans(600, 1)
    assert not drift(fitted, in_folder(new, tmp_path / "same"))
    shift = drift(fitted, in_folder(pd.concat([new[:400], yearly(new[400:])]), tmp_path / "new"))
    assert shift.columns == ["income"] and shift.sizes == (600, 600)


@pytest.mark.parametrize("rows", [6, 12, 40, 120, 1000])
def test_a_histogram_singles_out_no_row(rows):
    table = loans(rows, 0).assign(y=np.arange(rows) % 2)
    table.loc[0, ["income", "children"]] = 987_654_321, 17
    fitted = pml.minimize_risk("y ~ log(income) + children", table, loss="logistic", penalty=1)
    for name, histogram in fitted.histograms.columns.items():
        x, points = table[name], histogram.points
        assert not points or (x >= points[-1]).sum() >= LEAST_ROWS <= (x <= points[0]).sum()
        assert not any(0 < count < LEAST_ROWS for each in histogram.counts for count in each[1:-1])


def test_a_fit_without_histograms_says_nothing():
    rows = loans(50, 0)
    assert drift(pml.fit_arrays(rows[["income"]], rows.y, method="mle", seed=1), rows) is None
    for name in "offset", "discriminant", "generative", "labels", "mixture":
        assert drift(pml.load(Path(__file__).parent / f"posterior/saved/{name}.nc"), rows) is None


def test_a_pickled_classifier_holds_no_rows():
    rows = loans(50, 0)
    pickled = pickle.dumps(KINDS["generative"](rows))
    assert not any(income.tobytes() in pickled for income in rows.income.to_numpy())
    assert drift(pickle.loads(pickled), yearly(rows))


def test_a_shift_is_kept_as_json(fit):
    for shift in drift(fit, loans(50, 1)), drift(fit, yearly(loans(50, 1))):
        again = Shift.from_plain(json.loads(json.dumps(shift.to_plain(), allow_nan=False)))
        assert (repr(again), again.columns) == (repr(shift), shift.columns)


def test_scoring_warns_once_or_hands_over_the_shift(fit, tmp_path):
    new, shifts = yearly(loans(50, 1)), []
    new.to_csv(tmp_path / "new.csv", index=False)
    with pytest.warns(pml.FitWarning, match="unlike the training.*In income, the median") as caught:
        list(prediction_csv(fit, Table(tmp_path / "new.csv"), Asked()))
    list(prediction_csv(fit, Table(tmp_path / "new.csv"), Asked(), shifts.append))
    assert len(caught) == 1 and repr(shifts) == repr([drift(fit, new)])


@pytest.mark.parametrize("counts", [(0, 10, 0, 3), (5, 1000, 3, 5), (4000, 10**6, 500, 10**5)])
def test_fishers_test_is_scipys(counts):
    before, rows, after, new_rows = counts
    exact = stats.hypergeom.sf(after - 1, rows + new_rows, before + after, new_rows)
    assert _fisher(*counts) == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("new", [[99], [97, 98, 99], [0, 5, 9, 30], range(60, 100, 2)])
def test_the_rank_test_bounds_the_exact_one(new):
    after = np.isin(scores := np.arange(100.0), new)
    exact = stats.mannwhitneyu(scores[after], scores[~after], method="exact").pvalue
    assert _rank_test(scores, ~after, after) >= exact
