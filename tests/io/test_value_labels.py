"""Codes with labels, as Stata and SPSS store them."""

import pandas as pd
import pyreadstat
import pytest

import pmlcore as pml

AGES = list(range(20, 60))


@pytest.fixture(params=["dta", "sav"])
def save(request, tmp_path):
    def save(codes, labels):
        table, path = pd.DataFrame({"x": codes}), tmp_path / f"t.{request.param}"
        table["y"] = table.x + table.index % 3 / 10
        if request.param == "dta":
            table.to_stata(path, write_index=False, value_labels={"x": labels})
        else:
            pyreadstat.write_sav(table, path, variable_value_labels={"x": labels})
        return path

    return save


@pytest.mark.parametrize(
    ("codes", "labels", "levels"),
    [
        ([3, 1, 2], {1: "low", 2: "mid", 3: "high", 4: "unused"}, ["low", "mid", "high"]),
        ([5, 4, 3, 2, 1] * 4, {1: "never", 5: "always"}, ["never", "2", "3", "4", "always"]),
        ([1, 2, 8, 9], {1: "Lab", 2: "Con", 8: "other", 9: "other"}, ["Lab", "Con", "other"]),
    ],
)
def test_levels_follow_their_codes(save, codes, labels, levels):
    column = pml.read_table(path := save(codes, labels)).x
    assert list(column.cat.categories) == levels
    assert column.tolist() == [labels.get(code, str(code)) for code in codes]
    assert pml.read_table(path, types={"x": "number"}).x.tolist() == codes


@pytest.mark.parametrize(
    "labels", [{90: "90 or older"}, {99: "99+"}, {0: "no knowledge", 100: "fully responsible"}]
)
def test_a_measurement_with_labelled_ends_is_a_number(save, labels):
    codes = [*AGES, *labels]
    assert pml.read_table(save(codes, labels)).x.tolist() == codes


@pytest.mark.parametrize(
    "labels", [{99: "refused"}, {0: "Don't know"}, {0: "no answer"}, {-1: "proxy"}, {998: "?"}]
)
def test_a_code_for_no_answer_is_never_a_measurement(save, labels):
    with pytest.raises(pml.DataError, match="row 40, column 'x'.* the label of the code"):
        pml.read_table(save([*AGES, *labels], labels))


def test_new_rows_have_the_kind_of_the_fit(save):
    labels = {90: "90 or older"}
    fit = pml.fit("y ~ x", save([*AGES, 90], labels), method="mle", draws=50)
    assert fit.predict(save([90], labels)).estimate[0] == pytest.approx(90.1, abs=0.1)


def test_days_that_a_package_counts_are_not_taken_for_a_spreadsheets(save):
    with pytest.raises(pml.DataError, match="'23436' is not a date"):
        pml.read_table(save([23436], {}), types={"x": "date"})
