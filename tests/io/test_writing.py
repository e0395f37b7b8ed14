import csv
import io

import numpy as np
import pandas as pd
import pytest

from pmlcore.errors import DataError
from pmlcore.io.reading import read_table
from pmlcore.io.writing import csv_text, write_csv


def cells(frame, **options):
    return list(csv.reader(io.StringIO(csv_text(frame, **options), newline="")))


@pytest.mark.parametrize("text", ["=SUM(A1)", "+A1", "-2+3", "@x", " =1", "\t=1", "-x", "-1-1"])
@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_formulas_stay_text_everywhere(text, dtype):
    frame = pd.DataFrame({text: [text]}, pd.Index([text], name=text), dtype=dtype)
    assert cells(frame, index=True) == [[f"'{text}"] * 2] * 2
    assert frame.iloc[0, 0] == frame.columns[0] == frame.index.name == text


@pytest.mark.parametrize(
    "text", ["-3", "-1,234.5", "+4e-3", "-12%", "-", "-Inf", 'a,"b"\nc', "收入"]
)
def test_harmless_text_is_unchanged(text):
    assert cells(pd.DataFrame({"x": [text]})) == [["x"], [text]]


def test_a_carriage_return_starts_no_row():
    assert cells(pd.DataFrame({"x": ["a\r=1"]})) == [["x"], ["a\n=1"]]


def test_values_read_back_exactly(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(300) * 10.0 ** rng.integers(-300, 300, 300)
    write_csv(pd.DataFrame({"x": values, "âge": "é"}), tmp_path / "new" / "t.csv")
    table = read_table(tmp_path / "new" / "t.csv")
    assert table.to_dict("list") == {"x": values.tolist(), "âge": ["é"] * 300}


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("old")
    with pytest.raises(UnicodeError):
        write_csv(pd.DataFrame({"x": ["a", "\udc80"]}, dtype=object), path)
    with pytest.raises(DataError, match="Cannot write"):
        write_csv(pd.DataFrame({"x": [1]}), path / "below.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_long_table_is_written_as_its_short_pieces_are():
    rng = np.random.default_rng(1)
    texts = [
        "a",
        "",
        None,
        "=1",
        "-1.5",
        "-1-2",
        "-",
        'say "x"',
        "a,b",
        "a\nb",
        "a\rb",
        "a\r\nb",
        " é",
    ]
    special = [0.0, -0.0, 1.0, np.nan, np.inf, -np.inf, 1e-4, 1e9, 1e16]
    frame = pd.DataFrame(
        {
            "=text": pd.array(rng.choice(np.array(texts), 1500), "str"),
            "float": np.append(special, rng.normal(size=1491) * 10 ** rng.uniform(-9, 19, 1491)),
            "whole": rng.integers(-9, 9, 1500),
            "code": pd.Categorical(rng.integers(3, size=1500)),
            "class": pd.Categorical(rng.choice(np.array(texts), 1500)),
        }
    )
    rarer = frame.assign(
        flag=frame.whole > 0,
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.whole, "D"),
        moment=pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(frame.whole, "min"),
        single=rng.normal(size=1500).astype("float32"),
        nullable=frame.whole.astype("Int16"),
        mixed=rng.choice(
            np.array([*texts, -1, 2.5, True, "\xa0=1", "-\n", "-1\n=1"], object), 1500
        ),
    )
    for table in (frame, rarer, rarer.mask(rng.random(rarer.shape) < 0.1)):
        assert csv_text(table) == csv_text(table[:750]) + csv_text(table[750:], header=False)
