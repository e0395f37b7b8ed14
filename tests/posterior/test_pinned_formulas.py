"""Format 1 took True and False for numbers, and `x %in% a` for `a / x`. Its fits still do.

logical.json holds what each fit to logical.csv gave before it was saved.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pmlcore as pml

SAVED = Path(__file__).with_name("saved")
EXPECTED = json.loads((SAVED / "logical.json").read_text())
TABLE = pd.read_csv(SAVED / "logical.csv")


def predictions(fit):
    rows = TABLE.head(6)
    return fit.predict(rows)[["estimate"]] if isinstance(fit, pml.Fit) else fit.predict_proba(rows)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_fit_keeps_its_columns_when_opened_and_saved_again(name, tmp_path):
    pml.load(SAVED / f"{name}.nc").save(tmp_path / "again.nc")
    for path in (SAVED / f"{name}.nc", tmp_path / "again.nc"):
        fit = pml.load(path, data=TABLE)
        assert fit.formula == EXPECTED[name]["formula"]
        assert list(fit.encoder.terms) == EXPECTED[name]["terms"]
        np.testing.assert_allclose(predictions(fit), EXPECTED[name]["predictions"], atol=1e-8)


@pytest.mark.parametrize("name", ["logical_labels", "logical_generative"])
def test_a_refit_is_of_the_model_that_was_saved(name):
    again = pml.load(SAVED / f"{name}.nc").refit(TABLE)
    np.testing.assert_allclose(predictions(again), EXPECTED[name]["predictions"], atol=1e-6)


def test_effects_and_validation_are_of_the_model_that_was_saved():
    fit, expected = pml.load(SAVED / "logical.nc", data=TABLE), EXPECTED["logical"]
    assert fit.effects().estimate["f"] == pytest.approx(expected["effects"]["f"])
    validated = pml.cross_validate(fit, TABLE, loss="squared", folds=3, seed=1)
    assert validated.risk == pytest.approx(expected["risk"])
    assert "f[False]:x" in pml.fit(expected["formula"], TABLE, method="mle").terms
