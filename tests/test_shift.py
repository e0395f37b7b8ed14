import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import SIGMAS

import pmlcore as pml


def draw(rows, rng):
    return pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "heavy": rng.standard_cauchy(rows),
            "rare": rng.poisson(0.02, rows),
            "g": rng.choice(list("abc"), rows, p=[0.7, 0.29, 0.01]),
            "town": np.char.add("t", rng.zipf(1.5, rows).astype(str)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=rows), "D"),
        }
    )


def test_tables_from_one_distribution_are_rarely_flagged():
    rng = np.random.default_rng(0)
    sizes = [(1000, 1), (1000, 5), (20, 1000), (3, 3), (500, 500)] * 5
    flagged = sum(bool(pml.detect_shift(draw(n, rng), draw(m, rng))) for n, m in sizes)
    assert flagged <= stats.binom.isf(0.01, len(sizes), 0.02)


def test_a_trivial_shift_in_a_huge_table_is_not_flagged():
    old, new = np.random.default_rng(0).normal(size=(2, 100_000))
    assert stats.ttest_ind(old, 1.03 * new + 0.05).pvalue < 1e-15
    assert not pml.detect_shift(pd.DataFrame({"x": old}), pd.DataFrame({"x": 1.03 * new + 0.05}))


@pytest.mark.parametrize(
    ("column", "change", "kind"),
    [
        ("x", lambda x: x + 0.5, "location"),
        ("x", lambda x: x * 0.6, "spread"),
        ("x", lambda x: x.where(x.index >= 15, 4.5), "range"),
        ("x", lambda x: x.where(x.index > 0, 1e6), "range"),
        ("x", lambda x: x.where(x.index >= 60), "missing"),
        ("x", lambda x: x * np.nan, "missing"),
        ("rare", lambda x: x.where(x.index >= 50, 1), "levels"),
        ("g", lambda g: g.where(g.index >= 150, "b"), "levels"),
        ("g", lambda g: g.where(g.index >= 20, "d"), "new levels"),
        ("day", lambda day: day + pd.Timedelta(days=100), "location"),
    ],
)
def test_the_column_and_the_kind_are_named(column, change, kind):
    rng = np.random.default_rng(0)
    training, new = draw(1000, rng).assign(y=1), draw(500, rng)
    new[column] = change(new[column])
    shift = pml.detect_shift(training, new)
    assert shift.columns == [column] and kind in shift.findings["kind"].tolist()
    assert f"{column}: " in repr(shift) and shift.weights.mean() == pytest.approx(1)
    assert not pml.detect_shift(training, new, ["heavy"])


def test_spelling_and_order_are_no_shift(tmp_path):
    training = draw(300, np.random.default_rng(0))
    respelled = training.assign(g=training.g.str.upper()).rename(columns={"x": "X"})
    respelled.iloc[::-1, ::-1].to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False)
    shift = pml.detect_shift(training, tmp_path / "new.csv")
    assert not shift and shift.effective_size == pytest.approx(300)


def test_weights_are_the_density_ratio_and_correct_the_risk():
    rng, rows = np.random.default_rng(0), 20_000
    training = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.random(rows) < 0.5})
    new = pd.DataFrame({"x": rng.normal(0.7, 0.8, rows), "g": rng.random(rows) < 0.8})
    shift = pml.detect_shift(training, new)
    ratio = (
        stats.norm.pdf(training.x, 0.7, 0.8) / stats.norm.pdf(training.x) * (0.4 + 1.2 * training.g)
    )
    # Four coefficients from 40,000 rows leave an error of about 2% in a weight.
    assert np.median(abs(shift.weights / ratio - 1)) < 0.05
    assert shift.effective_size == pytest.approx(ratio.sum() ** 2 / (ratio**2).sum(), rel=0.05)
    risk = pml.empirical_risk(training.x, 0, "squared", weights=shift.weights)
    assert abs(risk - (0.7**2 + 0.8**2)) < SIGMAS * stats.sem(new.x**2)


@pytest.mark.parametrize(
    ("new", "message"),
    [({"z": [1.0]}, "in common"), ({"x": []}, "needs rows"), ({"x": [np.inf]}, "infinite")],
)
def test_bad_input_is_named(new, message):
    with pytest.raises(pml.DataError, match=message):
        pml.detect_shift(pd.DataFrame({"x": [1.0, 2]}), pd.DataFrame(new))


def correlated(rows, correlation, rng):
    a, b, c = rng.normal(size=(3, rows))
    return pd.DataFrame({"a": a, "b": correlation * a + (1 - correlation**2) ** 0.5 * b, "c": c})


@pytest.mark.parametrize(("before", "after"), [(0.8, -0.8), (0, 0.5), (0.99, 0.9), (-0.9, -0.5)])
def test_a_change_of_correlation_alone_names_both_columns(before, after):
    rng = np.random.default_rng(0)
    training, new = correlated(2000, before, rng), correlated(1000, after, rng)
    training.loc[:20, "a"] = new.loc[:10, "a"] = np.nan
    shift = pml.detect_shift(training, new)
    assert shift.columns == ["a", "b"] and set(shift.findings["kind"]) == {"correlation"}


def with_gaps(table, share, rng):
    return table.mask(rng.random(table.shape) < share)


def test_gaps_neither_make_nor_hide_a_change_of_correlation():
    rng = np.random.default_rng(0)
    steady = (with_gaps(correlated(20_000, 0.99, rng), share, rng) for share in (0.03, 0.07))
    assert not pml.detect_shift(*steady)
    changed = (with_gaps(correlated(4000, value, rng), 0.5, rng) for value in (0.9, 0.6))
    assert pml.detect_shift(*changed).pairs == [("a", "b")]


def test_columns_that_share_no_rows_have_no_correlation():
    rng = np.random.default_rng(0)
    training, new = correlated(1000, 0.9, rng), correlated(1000, 0.9, rng)
    training.loc[:499, ["a", "b"]] = new.loc[:499, "a"] = new.loc[500:, "b"] = np.nan
    assert not pml.detect_shift(training, new)


def test_a_steady_correlation_is_rarely_flagged():
    rng = np.random.default_rng(0)
    sizes = [(1000, 1), (1000, 2), (1000, 5), (20, 1000), (300, 300)] * 5
    tables = ([correlated(rows, 0.95, rng) for rows in pair] for pair in sizes)
    flagged = sum(bool(pml.detect_shift(*pair)) for pair in tables)
    assert flagged <= stats.binom.isf(0.01, len(sizes), 0.02)


def test_weights_follow_a_shift_in_a_skewed_column():
    rng = np.random.default_rng(0)
    training, new = (pd.DataFrame({"x": rng.lognormal(mean, 2, 5000)}) for mean in (0, 1.5))
    shift = pml.detect_shift(training, new)
    share = np.average(training.x > 1, weights=shift.weights)
    assert share == pytest.approx(
        stats.norm.cdf(0.75), abs=SIGMAS * 0.5 / shift.effective_size**0.5
    )


def test_weights_restore_a_changed_correlation():
    rng = np.random.default_rng(0)
    training, new = correlated(20_000, 0, rng), correlated(20_000, 0.4, rng)
    shift = pml.detect_shift(training, new)
    product = np.average(training.a * training.b, weights=shift.weights)
    assert product == pytest.approx(0.4, abs=SIGMAS * (2 / shift.effective_size) ** 0.5)
