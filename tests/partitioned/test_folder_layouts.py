"""However a table was laid out in a folder, it gives the fit of that table in memory."""

import dask.dataframe
import numpy as np
import pandas as pd
import polars
import pytest
from pandas.testing import assert_frame_equal

import pmlcore as pml
from pmlcore.io import folders


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"y": rng.normal(size=90), "x": rng.normal(size=90).round(2)})


def write(folder, names, parts):
    for name, part in zip(names, parts, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        part.to_parquet(folder / name, index=False)


def thirds(rows):
    return [rows[:30], rows[30:60], rows[60:]]


def assert_same(folder, table, formula="y ~ ."):
    theirs = pml.fit(formula, table, method="mle", draws=50, threads=1)
    for data in (folder, pml.read_table(folder)):
        ours = pml.fit(formula, data, method="mle", draws=50, threads=1)
        assert (ours.rows, ours.dropped) == (theirs.rows, theirs.dropped)
        assert_frame_equal(ours.summary(), theirs.summary(), rtol=1e-7)
    predicted = theirs.predict(folder).compute().estimate
    np.testing.assert_allclose(np.sort(predicted), np.sort(theirs.predict(table).estimate))


@pytest.mark.parametrize(
    ("keys", "values"),
    [
        (["2019", "2020", "2022"], [2019, 2020, 2022]),
        (["-1", "4", "__HIVE_DEFAULT_PARTITION__"], [-1, 4, None]),
        (["0.5", "1", "2.25"], [0.5, 1, 2.25]),
        (["007", "7", "8"], ["007", "7", "8"]),
        (["a%2Fb", "S%C3%A3o", "__HIVE_DEFAULT_PARTITION__"], ["a/b", "São", None]),
        (
            ["2024-01-01", "2024-01-02", "2024-01-03"],
            pd.date_range("2024-01-01", periods=3),
        ),
    ],
)
def test_keys(tmp_path, rows, keys, values):
    folder = tmp_path / "x=5" / "t"
    write(folder, [f"k={key}/0.parquet" for key in keys], thirds(rows))
    assert_same(folder, rows.assign(k=pd.Series(values).repeat(30).array))


def test_keys_that_were_labels_stay_labels(tmp_path, rows):
    rows["store"] = np.repeat(["1", "2", "10"], 30)
    rows.to_parquet(tmp_path / "t", partition_cols=["store"])
    assert_same(tmp_path / "t", rows)


def test_a_folder_from_polars(tmp_path, rows):
    rows = rows.assign(year=np.repeat([2019, 2020, 2022], 30), g=["a", "b", None] * 30)
    polars.from_pandas(rows).write_parquet(tmp_path / "t", partition_by=["year", "g"])
    assert_same(tmp_path / "t", rows)


def test_no_file_is_lost_or_counted_twice(tmp_path, rows):
    folder = tmp_path / "t[1]"
    write(tmp_path, ["t[1]/in/b[1]*.PARQUET", "t[1]/000000_0", "far/c.parquet"], thirds(rows))
    write(folder, ["_temporary/a.parquet", ".a.parquet", "a.parquet.bak"], thirds(rows))
    (folder / "README").write_text("Loans")
    for name, target in {"linked": tmp_path / "far", "a": folder / "in", "in/up": folder}.items():
        (folder / name).symlink_to(target)
    assert_same(folder, rows)
    (folder / "gone").symlink_to(tmp_path / "unmounted")
    with pytest.raises(pml.DataError, match="Cannot read .*gone"):
        pml.fit("y ~ x", folder)


@pytest.mark.parametrize("early", ["absent", None, np.nan])
def test_a_column_that_later_files_add_or_fill(tmp_path, rows, early):
    days = pd.date_range("2024-01-01", periods=90)
    late = {"z": np.arange(90) % 7, "g": ["a", "b", "c"] * 30, "day": days, "f": [True, False] * 45}
    first, *rest = thirds(rows.assign(**late))
    first = rows[:30] if early == "absent" else first.assign(**dict.fromkeys(late, early))
    write(tmp_path, ["0.parquet", "1.parquet", "2.parquet"], [first, *rest])
    assert_same(tmp_path, pd.concat([rows[:30], *rest]))


def test_types_that_differ_between_files(tmp_path, rows):
    rows = rows.assign(g=["a", "b"] * 30 + ["c"] * 30, code=[2**60 + 1, 2**60 + 2, 2**60 + 3] * 30)
    rows = rows.astype({"code": "Int64"}).assign(dose=[0.1, 0.3] * 45)
    rows.loc[3, "code"] = None
    first, *rest = thirds(rows)
    first = first.astype({"x": "float32", "dose": "float32", "g": "category"})
    write(tmp_path, ["0.parquet", "1.parquet", "2.parquet"], [first, *rest])
    assert_same(tmp_path, rows, "y ~ x + g + C(code) + I(dose > 0.1):x")


def test_categories_in_single_precision(rows):
    rows = rows.assign(dose=pd.Categorical(np.float32([0.1, 0.3] * 45)))
    fit = pml.fit("y ~ dose", dask.dataframe.from_pandas(rows, 3), method="mle", threads=1)
    assert fit.terms == ["Intercept", "dose[T.0.3]"]


def test_a_large_file_is_read_in_pieces_with_its_index(tmp_path, rows, monkeypatch):
    monkeypatch.setattr(folders, "PIECE_BYTES", 1)
    rows = rows.set_axis(pd.Index([f"r{k}" for k in range(90)], name="id"))
    rows.to_parquet(tmp_path / "0.parquet", row_group_size=30)
    fit = pml.fit("y ~ .", tmp_path, method="mle", draws=50, seed=1, threads=1)
    assert fit.predict(tmp_path).npartitions == 3
    assert_frame_equal(fit.predict(tmp_path).compute(), fit.predict(rows))


@pytest.mark.parametrize(
    ("log", "system"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/0", "Hudi"),
        ("m/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_folder_with_a_log_of_removed_files(tmp_path, rows, log, system):
    write(tmp_path, ["k=1/0.parquet", log], thirds(rows)[:2])
    with pytest.raises(pml.DataError, match=f"{system} format"):
        pml.fit("y ~ x", tmp_path)
