"""One table gives one fit, whatever holds it. A format that is not read is named."""

import bz2
import gzip
import io
import lzma
import pickle
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from analyses import carry_out
from pandas.testing import assert_frame_equal

import pmlcore as pml
from pmlcore.cli import main

FORMULA = "y ~ x + I(dose > 0.1) + city + year + C(grade) + day + smoker"


def simulated(seed):
    """Sorted by year, with gaps, and with numbers that single precision holds as they are typed."""
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([60, 400]))
    table = pd.DataFrame(
        {
            "y": rng.normal(size=rows).round(3),
            "x": (rng.normal(size=rows) * 1000).round().astype(int) / 10.0 ** rng.integers(1, 6),
            "dose": rng.choice([0.05, 0.1, 0.3], rows),
            "city": rng.choice(["Zürich", "São Paulo", "Łódź", "a/b c"], rows),
            "year": np.sort(rng.integers(2019, 2023, rows)),
            "grade": rng.integers(1, 4, rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=rows), "D"),
            "smoker": rng.choice(["no", "yes"], rows),
        }
    )
    gaps = {name: table[name].mask(rng.random(rows) < 0.05) for name in ("x", "city", "day")}
    return table.assign(**gaps)


def single(table):
    return table.astype({"x": "float32", "dose": "float32"})


def coded(table):
    """With cities as codes, and a declared code for a missing x."""
    codes, cities = pd.factorize(table.city, sort=True)
    labels = {"city": dict(enumerate(cities))}
    return table.assign(city=np.where(codes < 0, np.nan, codes)), labels


def to_stata(table, path):
    table, labels = coded(single(table))
    table.to_stata(path, write_index=False, version=118, value_labels=labels)


def to_spss(table, path):
    table, labels = coded(table)
    pyreadstat.write_sav(
        table.fillna({"x": -9999}),
        path,
        variable_value_labels=labels,
        missing_ranges={"x": [-9999]},
        compress=path.suffix == ".zsav",
    )


def packed(pack):
    return lambda table, path: path.write_bytes(pack(table.to_csv(index=False).encode()))


def zipped(content, names=("data/t.csv", "__MACOSX/data/._t.csv")):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


MAIN = {
    "t.csv": packed(bytes),
    "t.parquet": lambda table, path: single(table).to_parquet(path),
    "t.dta": to_stata,
    "t.sav": to_spss,
    "folder": lambda table, path: table.to_parquet(path, partition_cols=["year", "city"]),
}
WRITERS = MAIN | {
    "t.zsav": to_spss,
    "t.xpt": pyreadstat.write_xport,
    "t.feather": pd.DataFrame.to_feather,
    "t.jsonl": lambda t, path: t.to_json(path, orient="records", lines=True, date_format="iso"),
    "rows.json": lambda t, path: t.to_json(path, orient="records", indent=1, date_format="iso"),
    "columns.json": lambda t, path: t.to_json(path, date_format="iso"),
    "t.xlsx": lambda table, path: table.to_excel(path, index=False),
    "T.CSV.GZ": packed(gzip.compress),
    "T.CSV.BZ2": packed(bz2.compress),
    "t.csv.zst": packed(lambda text: pa.compress(text, "zstd", asbytes=True)),
    "t.csv.xz": packed(lzma.compress),
    "T.ZIP": packed(zipped),
    "t.parquet.gz": lambda table, path: path.write_bytes(gzip.compress(table.to_parquet())),
}


def written(table, path):
    WRITERS[path.name](table, path)
    return path


def fitted(data):
    return pml.fit(FORMULA, data, method="mle", draws=50, seed=1, threads=1)


def assert_same_fit(ours, theirs):
    assert (ours.rows, ours.dropped) == (theirs.rows, theirs.dropped)
    assert_frame_equal(ours.summary(), theirs.summary(), rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_one_table_gives_one_fit(tmp_path, seed):
    table = simulated(seed)
    expected = fitted(table)
    for name in MAIN:
        assert_same_fit(fitted(written(table, tmp_path / name)), expected)


@pytest.fixture(scope="module")
def table():
    return simulated(4)


@pytest.fixture(scope="module")
def fit(table):
    return fitted(table)


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "folder"])
def test_a_format_by_its_path_and_as_an_open_file(tmp_path, table, fit, name):
    path = written(table, tmp_path / name)
    np.testing.assert_allclose(fit.predict(path).estimate, fit.predict(table).estimate)
    assert_same_fit(fitted(io.BytesIO(path.read_bytes())), fit)


def test_text_that_is_already_decoded(tmp_path, table, fit):
    table.to_csv(path := tmp_path / "t.csv", index=False, encoding="utf-16")
    with path.open(encoding="utf-16") as file:
        assert_same_fit(fitted(file), fit)
    with pytest.raises(pml.DataError, match="The open file, line 3.*'oops'"):
        pml.read_table(io.StringIO("x,y\n1,2\noops,3\n2,4\n"))


def test_a_file_that_is_written_again_is_read_again():
    file = io.StringIO("x,y\n1,2\n")
    assert pml.read_table(file).x.tolist() == [1]
    file.write("3,4\n")
    file.seek(0)
    assert pml.read_table(file).x.tolist() == [1, 3]


def test_rows_as_dicts_and_as_a_series(table, fit):
    assert_same_fit(fitted(table.to_dict("records")), fit)
    row = table.dropna().iloc[3]
    assert_frame_equal(fit.predict(row), fit.predict(table).loc[[row.name]])
    records = table[["y", "dose"]].to_dict("records")
    assert pml.fit_mixture(records, 1, seed=1, threads=1).columns == ["y", "dose"]


def test_json_with_words_among_numbers_and_absent_fields():
    lines = '{"x": 1.5, "tags": [1]}\n\n{"x": "n/a", "g": "a"}\n{"x": 2, "g": "b"}\n'
    table = pml.read_table(io.BytesIO(lines.encode("utf-16")), columns=["x", "g"])
    assert table.isna().to_numpy().tolist() == [[False, True], [True, False], [False, False]]


@pytest.mark.parametrize("orient", ["records", "columns", "index"])
def test_json_by_rows_or_by_columns(orient):
    table = pd.DataFrame({"x": [1, 2, 3], "y": [4, 6, 5]})
    found = pml.read_table(io.StringIO(table.to_json(orient=orient)))
    assert found.to_dict("list") == table.to_dict("list")


def test_single_precision_in_categories_and_in_rows():
    doses = np.float32([0.1, 0.3])
    assert pml.read_table({"x": pd.Categorical(doses)}).x.tolist() == [0.1, 0.3]
    assert pml.read_table([{"x": dose} for dose in doses]).x.tolist() == [0.1, 0.3]


def test_a_period_in_parquet_is_a_date(tmp_path):
    months = pd.period_range("2024-01", periods=2, freq="M")
    pd.DataFrame({"x": months}).to_parquet(tmp_path / "t.parquet")
    assert pml.read_table(tmp_path / "t.parquet").x.tolist() == months.to_timestamp().tolist()


@pytest.mark.filterwarnings("default:.*rows could not be scored")
def test_the_command_reads_standard_input(tmp_path, table, fit, monkeypatch, capsys):
    def run(name, *arguments):
        piped = written(table, tmp_path / name).read_bytes()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
        monkeypatch.setattr(sys, "argv", ["pmlcore", *arguments])
        with pytest.raises(SystemExit):
            main()
        return capsys.readouterr()

    printed = run("T.CSV.GZ", "fit", "-", FORMULA, "--method", "mle", "--format", "csv").out
    np.testing.assert_allclose(pd.read_csv(io.StringIO(printed)).estimate, fit.summary().estimate)
    fit.save(tmp_path / "fit.nc")
    said = run("t.sav", "predict", str(tmp_path / "fit.nc"), "-")
    scored = pd.read_csv(io.StringIO(said.out))
    assert f"{scored.estimate.isna().sum()} of 400 rows could not be scored" in said.err
    np.testing.assert_allclose(scored.estimate, fit.predict(table).estimate)
    assert scored.city.equals(table.city)
    assert "cannot read standard input" in run("t.csv", "init", "-").err


@pytest.mark.filterwarnings("ignore:.*rows could not be scored")
def test_the_config_takes_any_format(tmp_path, table, fit):
    data, new = (written(table, tmp_path / name).name for name in ("t.sav", "t.jsonl"))
    (tmp_path / "c.yaml").write_text(
        f"analyses:\n  a:\n    data: {data}\n    na: label\n    last_year: 2020\n"
        f"    predict: {new}\n    models: {{m: {{formula: '{FORMULA}', method: mle}}}}\n"
    )
    carry_out(tmp_path / "c.yaml", tmp_path / "out", reported=False)
    scored = pd.read_csv(tmp_path / "out/a/m/predictions.csv")
    np.testing.assert_allclose(scored.estimate, fit.predict(table).estimate)


HTML = "<html><table><tr><td>x</td><td>y</td></tr><tr><td>1</td><td>2</td></tr></table></html>"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HTML.encode(), "is HTML.*save it as xlsx"),
        (HTML.encode("utf-16"), "is HTML"),
        (b'\n<table border="1">', "is HTML"),
        (b"<h2>Report</h2>\n<table>", "is HTML"),
        (b"<Workbook>\n<Row/>\n</Workbook>", "is XML"),
        (b'<?xml version="1.0"?>\n<Workbook/>', "is XML"),
        (b'{"data": [{"x": 1}, {"x": 2}], "count": 2}', "is JSON, but not a table"),
        (b"[[1, 2], [3, 4]]", "is JSON, but not a table"),
        (b'{"x": 1}\n{"x": 2,\n', "as JSON.*line 3"),
        (gzip.compress(b"X\n\0\0\0\3\0\4"), "is an R data file.*write.csv"),
        (b"SQLite format 3\0", "is a SQLite database"),
        (pickle.dumps({"x": [1]}), "is a pickle"),
        (zipped(b"x\n1\n", ["a.csv", "b.csv"]), r"zip archive of 2 files \(a.csv, b.csv\)"),
        (lzma.compress(b"x\n1\n")[:-9], "Cannot read"),
        (b"$FL2 cut short", "as an SPSS file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(tmp_path, content, message):
    (tmp_path / "t.xls").write_bytes(content)
    with pytest.raises(pml.DataError, match=message):
        pml.read_table(tmp_path / "t.xls")


def test_spss_without_its_extra(tmp_path, table, monkeypatch):
    path = written(table, tmp_path / "t.sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(pml.DataError, match=r"SPSS.*pmlcore\[readstat\]"):
        pml.read_table(path)
