"""A file as people save it gives the clean table, or a message that names the place."""

import csv
import gzip
import io
import json
from datetime import date, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from pmlcore.errors import DataError
from pmlcore.io.reading import as_table, as_written, column_names, read_table

HEADER = ["income", "age", "city", "default", "opened"]
ROWS = [
    ["41250.5", "34", "Zürich", "no", "2024-03-01"],
    ["1380.25", "51", "Köln", "yes", "2024-03-13"],
    ["", "29", "São Paulo", "no", "2023-11-25"],
    ["-0.75", "45", "Zürich", "yes", "2024-01-02"],
]
CLEAN = pd.DataFrame(
    {
        "income": [41250.5, 1380.25, np.nan, -0.75],
        "age": [34, 51, 29, 45],
        "city": pd.Categorical(["Zürich", "Köln", "São Paulo", "Zürich"]),
        "default": pd.Categorical(["no", "yes", "no", "yes"]),
        "opened": np.array([row[4] for row in ROWS], "datetime64[us]"),
    }
)


def joined(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def cellwise(rows, change):
    return [[change(cell) for cell in row] for row in rows]


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(params=[1, 60], ids=["short", "long"])
def copies(request):
    """Short files are read line by line and long ones in bulk."""
    return request.param


SAVED = {
    "clean": joined,
    "tabs": lambda rows: joined(rows, "\t"),
    "bars": lambda rows: joined(rows, "|"),
    "decimal commas": lambda rows: joined(rows, ";").replace(".", ","),
    "quoted decimal commas": lambda rows: joined(cellwise(rows, lambda c: f'"{c}"')).replace(
        ".", ","
    ),
    "byte order mark": lambda rows: joined(rows).encode("utf-8-sig"),
    "byte order mark, quotes": lambda rows: "\ufeff" + joined(cellwise(rows, lambda c: f'"{c}"')),
    "Windows-1252": lambda rows: joined(rows).encode("cp1252"),
    "UTF-16": lambda rows: joined(rows, "\t", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda rows: joined(rows).encode("utf-16-le"),
    "decomposed accents": lambda rows: joined(rows).replace("ü", "u\u0308", 1),
    "a name on two lines": lambda rows: joined([['"income\n"', *rows[0][1:]], *rows[1:]]),
    "CRLF": lambda rows: joined(rows, end="\r\n"),
    "CR": lambda rows: joined(rows, end="\r"),
    "no last newline": lambda rows: joined(rows)[:-1],
    "title": lambda rows: "Loans, by branch\n\n" + joined(rows),
    "title with commas": lambda rows: "Loans, by branch, age, city, 2024\n" + joined(rows),
    "titles with commas above semicolons": lambda rows: (
        "Loans, all\nMarch, 2024\n" + joined(rows, ";").replace(".", ",")
    ),
    "dashes below the header": lambda rows: joined([rows[0], ["-"] * 5, *rows[1:]]),
    "units below the header": lambda rows: joined([rows[0], ["[€]", "(a)", "", "", ""], *rows[1:]]),
    "Qualtrics": lambda rows: joined(
        [rows[0], ["What is it?"] * 5, ['"{""ImportId"":""QID1""}"'] * 5, *rows[1:]]
    ),
    "joined files": lambda rows: joined([*rows[:3], rows[0], *rows[3:]]),
    "notes": lambda rows: joined(rows) + "\nAll figures are provisional\nSource: ledger, 2024\n",
    "totals above a note": lambda rows: joined(
        [*rows, ["Total", str(159 * (len(rows) // 4)), "", "", ""], ["Source: ledger", *[""] * 4]]
    ),
    "padded title": lambda rows: "Loans,,,,\n,,,,\n" + joined(rows),
    "export details": lambda rows: "Exported,2024-05-01\nBy,Sales\n" + joined(rows),
    "comments": lambda rows: "# loans\n# from the ledger\n" + joined(rows),
    "group names": lambda rows: "Client,,,Loan,\n" + joined(rows),
    "sep line": lambda rows: "sep=;\n" + joined(rows, ";"),
    "empty rows": lambda rows: joined([[], *rows[:2], [], ["  "], *rows[2:], [], []]),
    "rows of separators": lambda rows: joined([*rows[:2], [""] * 5, *rows[2:], [""] * 5]),
    "empty columns": lambda rows: joined([["", *row[:2], "", *row[2:], ""] for row in rows]),
    "separator after the values": lambda rows: joined(rows[:1]) + joined(rows[1:], end=",\n"),
    "spaces": lambda rows: joined(cellwise(rows, lambda cell: f" {cell} ")),
    "space before quotes": lambda rows: joined(cellwise(rows, lambda cell: f'"{cell}"'), ", "),
    "totals": lambda rows: joined([*rows, ["", str(159 * (len(rows) // 4)), "Total", "", ""]]),
}


@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving_give_the_clean_table(way, save, copies):
    path = save(SAVED[way]([HEADER, *ROWS * copies]))
    clean = pd.concat([CLEAN] * copies, ignore_index=True)
    assert_frame_equal(read_table(path), clean, check_index_type=True)
    assert_frame_equal(read_table(path, columns=["income"]), clean[["income"]])
    assert column_names(path) == HEADER
    assert as_written(path).shape == clean.shape


def test_gzip(save, copies):
    path = save(gzip.compress(joined([HEADER, *ROWS * copies], "\t").encode()), "table.tsv.gz")
    assert_frame_equal(read_table(path), pd.concat([CLEAN] * copies, ignore_index=True))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_encoding_shows_only_far_down(save, encoding):
    path = save(("x,city\n" + "1,Bern\n" * 20_000 + "2,Zürich\n").encode(encoding))
    assert list(read_table(path).city.cat.categories) == ["Bern", "Zürich"]


def test_a_byte_of_another_encoding_far_down(save):
    path = save(("x,city\n" + "1,Zürich\n" * 50_000).encode() + "2,Köln\n".encode("cp1252"))
    with pytest.raises(DataError, match="not text in utf-8 throughout"):
        read_table(path)


def two_labels(name, one, other, copies):
    return f"x;{name}\r\n" + f"1,5;{one}\r\n2,5;{other}\r\n" * 2 * copies


@pytest.mark.parametrize(
    "label",
    [
        "Genève",
        "España",
        "Tromsø",
        "Città",
        "Århus",
        "São",
        "don’t",
        "m²",
        "€ zone",
        "£",
        "à",
        "ñ",
        "20°C or so",
        "£10k–£20k",
        "½ inch",
        "5 × 4",
        "Smith†",
        "µg/m³",
    ],
)
def test_windows_1252_with_one_letter_to_tell_by(save, label, copies):
    table = read_table(save(two_labels("city", label, "Bern", copies).encode("cp1252")))
    assert table.city[0] == label


@pytest.mark.parametrize("form", ["€{}", "{} €", "{}\xa0€", "£{}"])
def test_windows_1252_without_words(save, form, copies):
    amounts = list(range(100, 100 + 4 * copies))
    text = joined([["x", "y"], *([form.format(amount), "1"] for amount in amounts)], ";")
    assert read_table(save(text.encode("cp1252"))).x.tolist() == amounts


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1253", ["πόλη", "Αθήνα", "Θεσσαλονίκη"]),
        ("cp1254", ["şehir", "Eskişehir", "Muğla"]),
        ("cp932", ["地域", "東京", "大阪"]),
        ("cp949", ["지역", "서울", "부산"]),
        ("gbk", ["地区", "北京", "上海"]),
        ("big5", ["城市", "台北", "高雄"]),
        ("cp1250", ["město", "Plzeň", "Třebíč"]),
        ("cp1250", ["city", "Wrocław", "Gdańsk"]),
        ("cp1251", ["город", "Москва", "Київ"]),
        ("cp1251", ["city", "Омск", "Тверь"]),
        ("cp1255", ["עיר", "ירושלים", "חיפה"]),
        ("cp1256", ["مدينة", "القاهرة", "دمشق"]),
        ("cp874", ["เมือง", "กรุงเทพ", "เชียงใหม่"]),
        ("mac-roman", ["région", "Zürich", "Genève"]),
        ("cp1257", ["pilsēta", "Rīga", "Ogre"]),
        ("cp1251", ["city", "КАЗАНЬ", "ПЕРМЬ"]),
        ("cp932", ["city", "福田", "サントメプリンシペ"]),
        ("cp949", ["sex", "남자", "여자"]),
        ("cp1252", ["città", "Forlì", "Cantù"]),
        ("cp1252", ["año", "Tromsø", "Besançon"]),
    ],
)
def test_code_pages_that_show(save, encoding, words, copies):
    table = read_table(save(two_labels(*words, copies).encode(encoding)))
    assert table[words[0]][:2].tolist() == words[1:]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1257", "Rīga Liepāja Cēsis Klaipėda Šiauliai Tšehhi"),
        ("cp1250", "Přerov Plzeň Děčín Proseč Poznań Kozioł Łeba Győr Braşov Dražić"),
        ("cp1252", "Nîmes Goiânia Bodø venerdì Bauzà Brazilië Daði 1º"),
        ("cp1254", "Kadın Ağrı"),
        ("cp1251", "Омск м"),
        ("cp1255", "סודן חיפה"),
        ("cp949", "포천시 노르웨이"),
        ("gbk", "乌鲁木齐"),
        ("koi8-r", "Москва"),
        ("cp850", "München"),
        ("iso8859-2", "Śląsk"),
    ],
)
def test_one_word_is_right_or_an_error(save, encoding, words):
    for word in words.split():
        path = save(two_labels("city", word, "Bern", 1).encode(encoding))
        assert read_table(path, encoding=encoding).city[0] == word
        try:
            found = read_table(path).city[0]
        except DataError as error:
            found = word if "encoding=" in str(error) else error
        assert found == word


def test_a_code_page_in_doubt_matters_only_where_it_is_used(save, copies):
    path = save(two_labels("city", "Plzeň", "Brno", copies).encode("cp1250"))
    with pytest.raises(DataError, match="line 2.*'cp1250' if this is 'Plzeň'.*if it is 'Plzeņ'"):
        read_table(path)
    assert "encoding" not in read_table(path, columns=["x"]).attrs["conventions"]
    with pytest.raises(DataError, match="not text in utf-8 throughout"):
        read_table(path, encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("x\n3\n1,5\n2,25\n", {"x": [3, 1.5, 2.25]}),
        ("net income\n900\n3 400\n", {"net income": [900, 3400]}),
        ("full name\nAnn Lee\nBob Ray\n", {"full name": ["Ann Lee", "Bob Ray"]}),
        ("a,b\nu,v\nw,z\n", {"a": ["u", "w"], "b": ["v", "z"]}),
        ("x,y\nNA,u\n1,v\n2,v\n", {"y": ["u", "v", "v"]}),
        ("x,y,z\n,u,v\n1,u,v\n", {"y": ["u", "u"]}),
        ("Loans, by branch\ng,y\na,no\nb,yes\n", {"g": ["a", "b"], "y": ["no", "yes"]}),
        ("g, y\na,no\nb,yes\na,yes\n", {"g": ["a", "b", "a"]}),
        ("Loans,2024-01-31\nx,y\n1,2\n3,4\n", {"x": [1, 3]}),
        ("x, y\n1,2\n3,4\n", {"x": [1, 3]}),
        ("g,x\nGood,3\nPoor,1\nAverage,2\n", {"x": [3, 1, 2]}),
        ("g,x\nND,1\nNE,2\nSD,3\n", {"x": [1, 2, 3]}),
        ("id,x,y\n,cm,kg\n1,170,65\n2,181,80\n", {"x": [170, 181], "y": [65, 80]}),
        ("id,x,g\n,Open-Ended Response,Response\n7,34,a\n8,51,b\n", {"g": ["a", "b"]}),
        ("x,g,h\n,a,u\n1,b,v\n2,a,u\n", {"g": ["a", "b", "a"]}),
        ("g,x\nTotal,9\nShell,2\nBP,3\n", {"x": [9, 2, 3]}),
        ("g;x\na;1,5\nb;2\nGesamtergebnis;3,5\n", {"x": [1.5, 2]}),
        ("g,x\na,1.5\nb,2\nTotal (2 items),3.5\n", {"x": [1.5, 2]}),
        ("Title\nx,y\n1,2\n", {"x": [1], "y": [2]}),
        ("Exported,today\nBy,Sales\n\nx,y\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
        ("  x    y\n  1  2.5\n 10  3.5\n", {"x": [1, 10], "y": [2.5, 3.5]}),
        ("0,1\n0.5,2\n", {"0": [0.5], "1": [2]}),
        ("land,2019,2020\nChad,1,2\nPeru,3,4\n", {"2019": [1, 3]}),
        ('x;"a,b,c"\n1;2\n', {"a,b,c": [2]}),
        ("a, b;c, d\n1,5;2,5\n", {"a, b": [1.5], "c, d": [2.5]}),
        ('x,size\n1,5" disk\n2,3" disk\n', {"size": ['5" disk', '3" disk']}),
        ('"net\nincome",y\n1,2\n', {"net income": [1]}),
        ("g,x\nTotal,1\nShell,2\nTotal,3\n", {"x": [1, 2, 3]}),
    ],
)
def test_small_and_narrow_files(save, text, expected):
    assert read_table(save(text))[list(expected)].to_dict("list") == expected


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ('"","x","g"', '"r{}",1.5,"a"'),
        (",x,g", "r{},1.5,a"),
        ('"x" "g"', '"r{}" 1.5 "a"'),
        ("x\tg", "r{}\t1.5\ta"),
    ],
)
def test_row_names_become_the_index(save, header, row, copies):
    count = 4 * copies
    table = read_table(save("\n".join([header, *map(row.format, range(count))])))
    assert list(table.index) == [f"r{i}" for i in range(count)]
    assert table.to_dict("list") == {"x": [1.5] * count, "g": ["a"] * count}


@pytest.mark.parametrize("text", ['"","x"\n"3",7\n"1",8\n', ",x\n3,7\n1,8\n"])
def test_numbered_rows_of_one_column(save, text):
    assert read_table(save(text)).x.to_dict() == {3: 7, 1: 8}


def test_r_tells_namibia_from_missing_by_quotes(save, copies):
    table = read_table(save('"x","land"\n' + '1,"NA"\nNA,"ZA"\n3,NA\n4,"ZA"\n' * copies))
    assert table.land[0] == "NA"
    assert table.isna().sum().to_dict() == {"x": copies, "land": copies}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1.5,34,Bern", "has 3 cells, but the header has 5"),
        ("1,5,34,Bern,no,2024-03-01", "has 6 cells, but the header has 5"),
        ('"12,o",34,Bern,no,2024-03-01', "'income': '12,o' is not a number"),
        ("1.5,3 4,Bern,no,2024-03-01", "'age': '3 4' is not a number"),
        ("1.5,34,Bern,no,2024-02-30", "'opened': '2024-02-30' is not a date"),
        ("1.5,34,KÖLN,no,2024-03-01", "'Köln', 'KÖLN' differ only in case"),
        ('1.5,34,Bern,no,"2024-03-01', "a quote opens here"),
        ('1.5,34,"Bern,no,2024-03-01\n1.5,34,"Basel,no,2024-03-01', "a quote opens here"),
    ],
)
def test_a_flaw_is_named_by_its_line(save, copies, row, message):
    above = "Loans\n\n" + joined([HEADER, *ROWS * copies]) + '\n1,2,"Two\nlines",no,2024-01-01\n'
    with pytest.raises(DataError, match=f"line {above.count(chr(10)) + 1}\\b.*{message}"):
        read_table(save(above + row + "\n" + joined(ROWS)))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "is empty"),
        ("x,y\n", "t.csv", "no rows"),
        ("1.5,a\n2.5,a\n", "t.csv", "no header"),
        ("1.5,2\n2.5,3\n", "t.csv", "no header"),
        ("g,x\na,1\nb,oops\nc,2\n", "t.csv", "line 3, column 'x': 'oops' is not"),
        ("x,y\n1,5,no\n", "t.csv", "line 2: the row has 3 cells"),
        ("g,x\na,1\nb,2\nTotal,1.5\n", "t.csv", "line 4: the last row looks like totals"),
        ("g,x\nTotal,3\na,1\nb,2\n", "t.csv", "line 2: the row is a total of those below"),
        ("t,g,x\n1,Total,3\n1,f,1\n1,m,2\n2,Total,5\n2,f,3\n2,m,2\n", "t.csv", "line 2: .* total"),
        ("Title\nx,y,x\n1,2,3\n", "t.csv", "line 2: columns 1 and 3 are both named 'x'"),
        (gzip.compress(b"x,y\n" + b"1,2\n" * 999)[:-12], "t.csv.gz", "Cannot read"),
        (b"PK\3\4 cut short", "t.xlsx", "Cannot read"),
        ("x,y\n1,2\n", "t.parquet", "Cannot read"),
        ("x,y\n1,2\n", "t.dta", "Cannot read"),
        (np.random.default_rng(0).bytes(4000), "t.csv", "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_unusable_files(save, content, name, message):
    with pytest.raises(DataError, match=message):
        read_table(save(content, name))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_summaries_below_the_rows_are_never_data(save, tmp_path, suffix, copies):
    rows = [["a", 5, 1.5], ["b", 2, 2.5], ["a", 8, 0.5], ["b", 1, 3.5]] * 2 * copies
    sums = [32 * copies, 16 * copies]

    def read(*foot):
        table = [["g", "x", "y"], *rows, *foot]
        if suffix == "xlsx":
            return read_table(workbook(tmp_path / "b.xlsx", Data=table))
        return read_table(save(joined(cellwise(table, str))))

    assert read(["Total", *sums], ["Mean", 4, 2], ["SD", 2.9, 1.2]).values.tolist() == rows
    assert read(["Average", 4, 2]).values.tolist() == rows
    with pytest.raises(DataError, match=f"line {len(rows) + 2}: the last row is the sum"):
        read(["", *sums])
    with pytest.raises(DataError, match=f"line {len(rows) + 2}: the row is a subtotal"):
        read(["Total", *sums], ["c", 1, 1], ["Total", 1, 1])


def test_files_joined_in_two_encodings_give_no_twin_levels(save):
    path = save("x,city\n1,Zürich\n".encode() + "2,Zürich\n".encode("cp1252"))
    with pytest.raises(DataError, match="'Zürich', 'ZÃ¼rich' differ only"):
        read_table(path)


def test_a_short_and_wide_file(save):
    table = pd.DataFrame(np.arange(180).reshape(3, 60) / 4).add_prefix("x").assign(id="007")
    expected = table.astype({"id": "category"})
    assert_frame_equal(read_table(save(table.to_csv(index=False))), expected)


def test_one_row_as_a_dict():
    assert as_table({"x": 1.5, "g": "a"}).to_dict("list") == {"x": [1.5], "g": ["a"]}


def test_absent_file(save):
    path = save("x\n1\n", "loans.csv")
    with pytest.raises(DataError, match="no file .* Did you mean 'loans.csv'"):
        read_table(path.with_name("laons.csv"))
    with pytest.raises(DataError, match="folder with no Parquet files"):
        read_table(path.parent)


def test_flaws_in_other_columns_stop_nothing(save, copies):
    path = save("x,n,n,bad,g\n" + "1.5,1,2,12,North\n2.5,1,2,1o,north\n" * 2 * copies)
    assert read_table(path, columns=["x"]).x.tolist() == [1.5, 2.5] * 2 * copies
    assert as_written(path).iloc[1].tolist() == ["2.5", "1", "2", "1o", "north"]
    with pytest.raises(DataError, match="both named"):
        read_table(path, columns=["x", "n"])


def test_names_match_but_for_case_unless_both_exist(save):
    path = save(" Income ,age,Age\n1,2,3\n")
    assert read_table(path, columns=["Age", "income"]).to_dict("list") == {
        "Age": [3],
        "income": [1],
    }
    with pytest.raises(DataError, match="could mean the columns 'age', 'Age'"):
        read_table(path, columns=["AGE"])
    with pytest.raises(DataError, match="no column 'incme'. Did you mean 'Income'"):
        read_table(path, columns=["incme"])
    assert read_table(path, columns=[]).shape == (1, 0)


@pytest.mark.parametrize(
    "options",
    [{"decimal": ";"}, {"case": "lower"}, {"types": {"x": "int"}}, {"dayfirst": "no"}]
    + [{"encoding": name} for name in ("ansi", "hex", 1252)],
)
def test_wrong_options(save, options):
    with pytest.raises(DataError, match="must be|no type|no encoding"):
        read_table(save("x\n1\n"), **options)


def test_new_data_follows_the_conventions_of_the_fit(save):
    training = as_table(read_table(save("x;day\n2,5;13/03/2024\n")))
    conventions = json.loads(json.dumps(training.attrs["conventions"]))
    new = save("x;day\n1,234;01/02/2024\n")
    row = as_table(new, conventions=conventions).iloc[0]
    assert (row.x, row.day) == (1.234, pd.Timestamp("2024-02-01"))
    with pytest.raises(DataError, match="could be 1.234 or 1234"):
        as_table(new, types={"x": "number"})
    row = as_table(save("x,day\n1.234,01/30/2024\n"), conventions=conventions).iloc[0]
    assert (row.x, row.day) == (1.234, pd.Timestamp("2024-01-30"))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook(tmp_path):
    cells = CLEAN.astype(object).where(CLEAN.notna(), "n/a").to_numpy().tolist()
    loans = [["Loans"], [], *([None, *row] for row in [HEADER, *cells])]
    path = workbook(
        tmp_path / "b.xlsx", Notes=[["Read me"]], Loans=loans, Codes=[["a", "b"], [1, 2]]
    )
    for sheet in (None, "loans", 1, "1"):
        assert_frame_equal(read_table(path, sheet=sheet), CLEAN)
    with pytest.raises(DataError, match="Did you mean 'Loans'"):
        read_table(path, sheet="Lons")


def test_workbook_flaws(tmp_path):
    rows = [["x", "y"], [1.234, 1.234], [], ["2,5", "7"], [4, 3]]
    path = workbook(tmp_path / "b.xlsx", North=rows, South=rows)
    with pytest.raises(DataError, match="'North', 'South'. Choose one"):
        read_table(path)
    assert read_table(path, sheet="South", columns=["y"]).y.tolist() == [1.234, 7, 3]
    with pytest.raises(DataError, match="sheet 'South'.*line 4, column 'x'"):
        read_table(path, sheet="South")


def test_durations_in_a_workbook_are_days(tmp_path):
    rows = [["x", "y"], [timedelta(hours=30), 1], ["n/a", 2], [timedelta(hours=3), 3]]
    table = read_table(workbook(tmp_path / "b.xlsx", Data=rows))
    np.testing.assert_array_equal(table.x, [1.25, np.nan, 0.125])


def test_dates_that_a_spreadsheet_has_half_converted(tmp_path):
    rows = [["x", "y"], *([date(2024, day, 2), 1] for day in (1, 5, 12)), ["13/02/2024", 1]]
    with pytest.raises(DataError, match="line 5.*swapped their day and month"):
        read_table(workbook(tmp_path / "b.xlsx", Data=rows))
    table = read_table(workbook(tmp_path / "b.xlsx", Data=[*rows, [date(2024, 2, 20), 1]]))
    assert table.x.dt.day.tolist() == [2, 2, 2, 13, 20]


def test_parquet_and_stata(tmp_path):
    plain = CLEAN.astype({"city": "str"})
    plain.set_axis([5, 3, 1, 9]).to_parquet(tmp_path / "t.parquet")
    plain.rename(columns={"default": "Default"}).to_stata(
        tmp_path / "t.dta", write_index=False, version=118
    )
    for name in ("t.parquet", "t.dta"):
        table = read_table(tmp_path / name, columns=HEADER).astype({"opened": "datetime64[us]"})
        assert_frame_equal(table, CLEAN)
        assert list(read_table(tmp_path / name, columns=["City", "age"])) == ["City", "age"]


def test_arrow_table():
    assert_frame_equal(as_table(pa.Table.from_pandas(CLEAN)), CLEAN)
    assert_frame_equal(as_table(CLEAN.convert_dtypes(dtype_backend="pyarrow")), CLEAN)


def test_polars_table():
    polars = pytest.importorskip("polars")
    table = polars.from_pandas(CLEAN.astype({"city": "str", "default": "str"}))
    table = table.cast({"city": polars.Categorical, "opened": polars.Date})
    assert_frame_equal(as_table(table).astype({"opened": "datetime64[us]"}), CLEAN)


def test_what_is_no_table():
    with pytest.raises(DataError, match="not 'ndarray'"):
        as_table(np.ones((2, 2)))


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    rows=st.lists(
        st.tuples(st.floats(allow_nan=False), st.text('ab ,;\t"\n|é', max_size=6)),
        min_size=2,
        max_size=5,
    ),
    delimiter=st.sampled_from(",\t;|"),
    copies=st.sampled_from([1, 110]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter, copies):
    rows = [(0.5, "ab"), *((x, f"a{label}b") for x, label in rows)] * copies
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("x", "label"), *rows])
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    path.write_bytes(text.getvalue().encode())
    assert list(read_table(path, case="keep").itertuples(index=False, name=None)) == rows


def test_a_cell_merged_down_fills_its_rows(tmp_path):
    path = workbook(tmp_path / "b.xlsx", Loans=[["g", "x"], ["a", 1], [None, 2], ["b", 3]])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("A2:A3")
    book.save(path)
    assert read_table(path).g.tolist() == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("top", "late", "expected"),
    [
        ("10001", "02139", "02139"),
        ("12", "007", "007"),
        ("1", "3+", "3+"),
        ("1", "-2", -2),
        ("1", "3000000000", 3_000_000_000),
        ("1", "2.5", 2.5),
        ("1.5", "$3", 3),
        ("", "a", "a"),
    ],
)
@pytest.mark.parametrize("rows", [20, 300, 9000])
def test_a_column_that_changes_far_down(save, top, late, expected, rows):
    assert read_table(save("x,y\n" + f"{top},1\n" * rows + f"{late},2\n")).x.iloc[-1] == expected


@pytest.mark.parametrize(("separator", "encoding"), [(";", "utf-8"), ("\t", "utf-16")])
@pytest.mark.parametrize("other", ["0", "a"])
def test_a_late_code_among_whole_numbers(save, separator, encoding, other):
    rows = [["y", "x"], *[[other, "12"]] * 300, [other, '"007"']]
    assert read_table(save(joined(rows, separator).encode(encoding))).x.iloc[-1] == "007"


@pytest.mark.parametrize("rows", [20, 3000])
@pytest.mark.parametrize("late", ["0x1F", "0X1f", "1_000", "oops"])
def test_a_late_cell_that_is_no_number(save, late, rows):
    with pytest.raises(DataError, match=f"line {rows + 2}.*'{late}' is not a number"):
        read_table(save("x,y\n" + "".join(f"{k},1\n" for k in range(rows)) + f"{late},2\n"))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "rows",
    [
        ['2,",4', '3,",6'],
        ['2,",4', "3,Hull,5", '4,",6'],
        ['2,"Leeds,4', '3,12",6'],
        ['2,Leeds,"', '3,York,"'],
        ['",Leeds,4', '",York,6'],
        ['A2,"Leeds,4', "3,Hull,5", '4,12",6'],
    ],
)
def test_stray_quotes_never_join_rows(save, rows, end, copies):
    lines = ["x,site,y", *["1,Leeds,2"] * 4 * copies, *rows, "5,York,8"]
    with pytest.raises(DataError, match=f"line {4 * copies + 2}: a quote here and one on line"):
        read_table(save(end.join(lines)), columns=["y"])


def test_an_address_on_two_lines_is_one_cell(save, copies):
    table = read_table(save("x,site,y\n" + '1,"Main St, East\nLeeds, UK",2\n' * 4 * copies))
    assert table.site.tolist() == ["Main St, East\nLeeds, UK"] * 4 * copies


def test_an_address_among_labels_is_one_cell(save, copies):
    rows = 'Ann,"Main St, East\nLeeds, UK",a\nBob,York,"Flat 2\nMill Lane, Hull, UK"\n'
    assert len(read_table(save("name,home,work\n" + rows * 2 * copies))) == 4 * copies


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("first", "ends"),
    [("", ["", "check"]), ("A", ["ok", ""]), ("", ["ok"]), ("A", ["ok"]), ("A", ["1"])],
)
def test_an_unnamed_remark_shifts_no_column(save, separator, first, ends, copies):
    rows = [[f"{first}{k}", "4", "7", ends[k % len(ends)]] for k in range(4 * copies)]
    with pytest.raises(DataError, match="has 4 cells, but the header has 3.*name every column"):
        read_table(save(joined([["id", "x", "y"], *rows], separator)))


@pytest.mark.parametrize("gap", ["1", ""])
def test_a_late_large_number_is_whole(save, gap):
    table = read_table(save("x,y\n" + "1,2\n" * 300 + f"{2**40},{gap}\n"))
    assert (table.x.dtype, table.x.iloc[-1]) == (np.int64, 2**40)


def test_a_bare_decimal_comma_shifts_no_column(save):
    with pytest.raises(DataError, match="line 2: the row has 3 cells"):
        read_table(save("id,x\n1,4,5\n2,3,25\n3,1,5\n"))


def test_a_long_column_of_ids_becomes_a_factor_only_when_used():
    table = as_table({"id": [f"C{number}" for number in range(60_000)]})
    assert table.id.dtype == "str"
    assert len(as_table(table, ["id"]).id.cat.categories) == 60_000
