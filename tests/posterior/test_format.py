"""Fits saved in format 1, which every later version must open.

The files in saved/ were fitted to a simulated table, and expected.json holds what each fit gave
before it was saved. Never write them again: a new format or kind of fit gets files of its own.
"""

import json
import re
from pathlib import Path

import h5py
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pmlcore as pml
from pmlcore.loading import LOADERS

SAVED = Path(__file__).with_name("saved")
EXPECTED = json.loads((SAVED / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_fit_gives_what_it_gave(name):
    fit = pml.load(SAVED / f"{name}.nc")
    found = {"summary": fit.summary(), "predictions": fit.predict(SAVED / "rows.csv")}
    for part, stored in EXPECTED[name].items():
        expected = pd.DataFrame(stored["columns"], stored["rows"])
        table = found[part].set_axis(list(map(str, found[part].index)))
        table.columns = list(map(str, table.columns))
        assert_frame_equal(
            table[expected.columns],
            expected,
            check_dtype=False,
            check_categorical=False,
            check_names=False,
            rtol=1e-6,
        )


def test_a_spline_s_bounds_become_its_training_range():
    rows = pd.read_csv(SAVED / "rows.csv", dtype={"code": str}).assign(w=20)
    with pytest.warns(pml.ExtrapolationWarning, match=r"range, 0\.02 to 8\.93"):
        pml.load(SAVED / "transforms.nc").predict(rows)


def test_every_kind_has_a_file_which_names_no_folder():
    kinds = set()
    for name in EXPECTED:
        with h5py.File(SAVED / f"{name}.nc") as file:
            kinds.add(file.attrs["pmlcore_kind"])
            assert not re.search(r"/\w+/|\.csv", file.attrs["pmlcore_state"])
    assert kinds == set(LOADERS)


def test_a_fit_keeps_the_default_prior_that_it_was_made_under():
    fit = pml.load(SAVED / "prior_plain.nc", SAVED / "priors.csv")
    assert fit.log_evidence().estimate == pytest.approx(-42.157, abs=0.05)
    assert fit.loo().elpd == pytest.approx(-37.517, abs=0.05)


def test_a_widened_prior_that_was_not_saved_is_not_made_up():
    fit = pml.load(SAVED / "prior_widened.nc", SAVED / "priors.csv")
    assert fit.loo().elpd == pytest.approx(-190.614, abs=0.05)
    with pytest.raises(pml.ModelError, match="Fit the model again"):
        fit.log_evidence()
