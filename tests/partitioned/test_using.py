"""What a partitioned table refuses, and what a fit to one can do afterwards."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import pmlcore as pml
from pmlcore import progress
from pmlcore.families import Quantile
from pmlcore.priors import Horseshoe, Jeffreys

FORMULA = "paid ~ x + region"
COSTS = pd.DataFrame({"lend": [5, 0], "refuse": [0, 1]}, ["no", "yes"])


@pytest.fixture(scope="module")
def fit(table):
    return pml.fit(FORMULA, dd.from_pandas(table, npartitions=2), method="map", draws=50, seed=1)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("paid ~ x + (1 | region)", {}, r"C\(region\)"),
        ("paid ~ cr(x, df=5)", {}, "knots="),
        ("paid ~ cr(x, knots=[0], constraints='center')", {}, "constraints"),
        ("paid ~ poly(scale(x), 2)", {}, r"wait for scale\(x\)"),
        (FORMULA, {"prior": Horseshoe()}, "Horseshoe"),
        (FORMULA, {"family": "logit", "prior": Jeffreys()}, "Jeffreys"),
        (
            FORMULA,
            {"family": "probit", "method": "gibbs"},
            "These can: 'auto', 'mle', 'reml', 'map'",
        ),
        (FORMULA, {"method": "gibbs"}, "These can: 'auto', 'mle', 'reml', 'map'"),
        ("amount ~ x", {"method": "bootstrap"}, "bootstrap"),
        ("amount ~ x", {"family": Quantile(0.9)}, "quantile"),
        ("amount ~ x", {"offset": np.zeros(3000)}, "must name a column"),
    ],
)
def test_refusals_come_before_any_scan(table, split, formula, options, message):
    parts = split(table)
    with pytest.raises(pml.PmlError, match=message):
        pml.fit(formula, parts.frame, **options)
    assert not parts.reads


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(x=t["x"].mask(t.index == 2500, np.inf)), "partition 4.*x.*index 2500"),
        (lambda t: t.assign(x=np.nan), "All 3,000 rows have a missing value"),
        (lambda t: t.iloc[:0], "no rows"),
        (lambda t: t.assign(region="id" + t.index.astype(str)), "one for every row"),
        (
            lambda t: t.assign(region=t["region"].mask(t.index < 400, "SOUTH")),
            "differ only in case",
        ),
    ],
)
def test_bad_tables(table, split, change, message):
    with pytest.raises(pml.PmlError, match=message):
        pml.fit(FORMULA, split(change(table)).frame, method="mle")


def test_separation_is_found(table, split):
    separated = split(table.assign(y=table["z"] > 0), ends=())
    with pytest.raises(pml.ModelError, match="separation: z"):
        pml.fit("y ~ z", separated.frame, method="mle")


def test_predictions_are_lazy_and_those_of_memory(fit, table, split):
    parts = split(table)
    calls = [
        fit.predict,
        fit.predict_proba,
        fit.log_density,
        lambda data: fit.decide(data, COSTS),
    ]
    lazy = [call(parts.frame) for call in calls]
    assert not parts.reads
    for call, result in zip(calls, lazy, strict=True):
        pd.testing.assert_frame_equal(pd.DataFrame(result.compute()), pd.DataFrame(call(table)))
    with pytest.raises(pml.DataError, match="no column 'region'"):
        fit.predict(parts.frame[["x"]])


def test_printing_saving_and_reporting(fit, table, tmp_path):
    assert f"{table[['x', 'region']].notna().all(axis=1).sum():,} used" in str(fit)
    fit.save(tmp_path / "fit.nc")
    loaded = pml.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(table[:5]), fit.predict(table[:5]))
    for needs_rows in (fit.loo, fit.effects, loaded.loo):
        with pytest.raises(pml.ModelError, match="partitioned"):
            needs_rows()
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "partitioned table" in page and "region[T.west]" in page


@pytest.mark.parametrize(
    ("response", "method"), [("amount", "auto"), ("amount", "map"), ("paid", "auto")]
)
def test_a_saved_fit_keeps_its_evidence(table, split, tmp_path, response, method):
    fit = pml.fit(f"{response} ~ x", split(table).frame, method=method, seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = pml.load(tmp_path / "fit.nc")
    assert loaded.log_evidence() == fit.log_evidence()
    with pytest.raises(pml.ModelError, match="Fit the table again"):
        loaded.sensitivity()


def test_progress_counts_the_partitions(table, split, monkeypatch):
    shown = []
    monkeypatch.setattr(progress._Bar, "show", lambda bar, done: shown.append((bar.label, done)))
    pml.fit("amount ~ x", split(table).frame, method="mle", progress=True)
    for stage in ("Looking over the rows", "Factorizing the design"):
        assert len({done for label, done in shown if label == stage and done > 0}) == 6


def test_questions_take_rows_in_memory(fit, table):
    rows = table.dropna()[:200]
    parts, link = fit.explain(rows).sum(axis=1), fit.predict(rows, "link")["estimate"]
    np.testing.assert_allclose(parts - parts.mean(), link - link.mean(), atol=1e-9)
    before, after = (
        fit.predict(rows.assign(x=rows.x + h), by=[])["estimate"] for h in (-1e-4, 1e-4)
    )
    slope = fit.effects(data=rows, variables="x")["estimate"].item()
    assert slope == pytest.approx((after - before).item() / 2e-4, rel=1e-4)
