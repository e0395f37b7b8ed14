"""New rows are read as the fit's were, and arrays are matched by their labels."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pmlcore as pml
from pmlcore.pipeline.outputs import prediction_table
from pmlcore.pipeline.tables import Table

SAVED = Path(__file__).parents[1] / "posterior" / "saved"
CITIES = ["Москва", "Казань", "Омск", "Уфа"]


def mle(formula, data, **options):
    return pml.fit(formula, data, method="mle", draws=50, threads=1, **options)


def saved(fit, folder):
    fit.save(folder / "fit.nc")
    return pml.load(folder / "fit.nc")


def by_label(labels, encoding):
    """A file in which each label's mean is its position."""
    rows = (f"{label},{k + noise}\n" for k, label in enumerate(labels) for noise in (-0.5, 0.5))
    return io.BytesIO(("g,y\n" + "".join(rows)).encode(encoding))


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [(CITIES, "cp1251"), (["男", "女"], "gbk"), (["Wrocław", "Plzeň", "Přerov"], "cp1250")],
)
def test_one_label_is_decoded_as_the_fit_knows_it(tmp_path, labels, encoding):
    fit = saved(mle("y ~ g", by_label(labels, "utf-8")), tmp_path)
    for k, label in enumerate(labels):
        for written in (encoding, "utf-8", "utf-16"):
            assert_allclose(fit.predict(by_label([label], written)).estimate, k, atol=1e-9)


def test_a_named_encoding_is_kept_for_new_files(tmp_path):
    table = pml.read_table(by_label(CITIES, "koi8-r"), encoding="koi8-r")
    fit = saved(mle("y ~ g", table), tmp_path)
    (tmp_path / "new.csv").write_text("g,note\nУфа,я\n", "koi8-r")
    row = prediction_table(fit, Table(tmp_path / "new.csv")).iloc[0]
    assert (row.g, row.note, row.estimate) == ("Уфа", "я", pytest.approx(3))
    with pytest.raises(pml.DataError, match="has not seen: 'Тула'"):
        fit.predict(by_label(["Тула"], "koi8-r"))


def test_na_is_a_level_of_new_rows_if_it_was_of_the_fit():
    new = "g,other\nNA,1\nEU,NA\n"
    with_it, without = (mle("y ~ g", by_label(["EU", g], "ascii")) for g in ("NA", "US"))
    assert_allclose(with_it.predict(io.StringIO(new)).estimate, [1, 0], atol=1e-9)
    assert_allclose(without.predict(io.StringIO(new)).estimate, [np.nan, 0], atol=1e-9)


def test_the_last_year_is_kept(tmp_path):
    table = pml.read_table(io.StringIO("born,y\n13/1/48,1\n13/1/49,4\n13/1/50,3\n"), last_year=2000)
    fit = saved(mle("y ~ born", table), tmp_path)
    assert fit.predict({"born": "13/1/49"}).estimate[0] == pytest.approx(8 / 3, abs=0.01)


def test_a_fit_of_format_1_reads_its_files_as_it_did():
    """It has the levels 0.10000000149, 0.30000001192 and garbled cities, and dates of 2040."""
    doses = pd.DataFrame({"dose": np.float32([0.1, 0.3] * 2), "y": [0.5, 2.5, 1.5, 3.5]})
    assert_allclose(pml.load(SAVED / "single.nc", doses).predict(doses).estimate, [1, 3, 1, 3])
    fit = pml.load(SAVED / "garbled.nc", by_label(CITIES, "cp1251"))
    assert "g[T.Омск]" not in fit.terms
    assert_allclose(fit.predict(by_label(["Омск"], "cp1251")).estimate, 2)
    assert_allclose(pml.load(SAVED / "due.nc").predict({"due": "13/1/41"}).estimate, 8 / 3, 0.01)


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(30, 2)), rng.permutation(100)[:30], ["a", "b"])
    offset = pd.Series(rng.normal(size=30), X.index)
    return X, 2 * X.a - 5 * X.b + offset + rng.normal(0, 0.01, 30), offset


def test_rows_of_arrays_are_matched_by_label(arrays):
    X, y, offset = arrays
    fit = pml.fit_arrays(X, y.sort_values(), offset=offset.sort_index(), method="mle")
    assert_allclose(fit.summary().estimate[:2], [2, -5], atol=0.01)
    assert_allclose(fit.predict(X, offset=offset[::-1]).estimate, y, atol=0.05)
    assert (fit.log_density((X, y[::-1].to_frame()), offset=offset) > -3).all()
    counted = pml.fit_arrays(X, (y - offset).reset_index(drop=True), method="mle")
    assert_allclose(counted.summary().estimate[:2], [2, -5], atol=0.01)
    with pytest.raises(pml.DataError, match=r"index of `y` does not match.*y.to_numpy\(\)"):
        pml.fit_arrays(X, y.set_axis(y.index + 1000))


def test_rows_that_may_have_been_numbered_anew_are_refused(arrays):
    X, y, _ = arrays
    shuffled = y.set_axis(np.argsort(y.to_numpy()))
    with pytest.raises(pml.DataError, match=r"another order.*y.loc\[X.index\].*y.to_numpy"):
        pml.fit_arrays(X.reset_index(drop=True), shuffled)


@pytest.mark.parametrize(("library", "maker"), [("polars", "from_pandas"), ("pyarrow", "table")])
def test_columns_of_other_tables_are_matched_by_label(arrays, library, maker):
    convert = getattr(pytest.importorskip(library), maker)
    X, y = arrays[0].reset_index(drop=True), arrays[1].to_numpy()
    fit = pml.fit_arrays(convert(X), y, method="mle")
    expected = X.to_numpy() @ fit.summary().estimate[:2]
    assert_allclose(fit.predict(convert(X[["b", "a"]])).estimate, expected)


def test_columns_of_arrays_are_matched_by_label(arrays, tmp_path):
    X, y, _ = arrays
    fit = saved(pml.fit_arrays(X, y, method="mle"), tmp_path)
    expected = X.to_numpy() @ fit.summary().estimate[:2]
    for new in (X[["b", "a"]], X.assign(c=1), X.to_numpy(), pd.DataFrame(X.to_numpy())):
        assert_allclose(fit.predict(new).estimate, expected)
    assert_allclose(fit.predict(X.iloc[0, ::-1]).estimate, expected[0])
    with pytest.raises(pml.DataError, match="lacks the fit's columns 'b'"):
        fit.predict(X.rename(columns={"b": "c"}))
