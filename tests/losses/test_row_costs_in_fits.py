"""Costs that depend on the row, in decisions and in cross-validation."""

import io

import numpy as np
import pandas as pd
import pytest
from support import simulated

import pmlcore as pml
from pmlcore.pipeline.outputs import prediction_csv
from pmlcore.pipeline.scoring import Asked
from pmlcore.pipeline.tables import Table

COSTS = pd.DataFrame({"lend": [0, "0.6 * amount"], "refuse": [3, 0]})


@pytest.fixture(scope="module")
def rows():
    table = simulated("logit", 200).assign(amount=np.arange(200) % 17, days=np.arange(200, 0, -1))
    return table.assign(x=table.x.mask(table.index % 40 == 3)).set_axis(table.index[::-1])


def refuses(p, amount):
    return 3 * (1 - p) < 0.6 * amount * p


@pytest.mark.parametrize("fitter", [pml.fit, pml.fit_generative])
def test_each_row_is_decided_by_its_own_costs(rows, fitter):
    fit, new = fitter("y ~ x", rows), rows.assign(amount=rows.amount.mask(rows.index == 7))
    found, p = fit.decide(new, COSTS), fit.predict_proba(new)[1]
    np.testing.assert_allclose(found["expected_loss"], np.minimum(3 - 3 * p, 0.6 * new.amount * p))
    assert list(found["action"] == "refuse") == list(refuses(p, new.amount))


def test_a_partitioned_table_keeps_the_columns_of_the_costs(rows):
    frames = pytest.importorskip("dask.dataframe")
    fit, new = pml.fit("y ~ x", rows, method="mle"), rows.reset_index(drop=True)
    found = fit.decide(frames.from_pandas(new, 2), COSTS).compute()
    np.testing.assert_allclose(found["expected_loss"], fit.decide(new, COSTS)["expected_loss"])


@pytest.mark.parametrize("response", ["y", "Surv(days, y)"])
def test_cross_validation_charges_each_row_its_own_costs(rows, response):
    found = pml.cross_validate(f"{response} ~ x", rows, loss=COSTS, folds=3, method="mle", seed=1)
    used = rows.dropna()
    states = np.c_[1 - used.y, used.y] if found.outcomes is None else found.outcomes.to_numpy()
    refused = refuses(found.probabilities[1], used.amount)
    paid = np.where(refused, 3 * states[:, 0], 0.6 * used.amount * states[:, 1])
    np.testing.assert_allclose(found.pointwise, paid)


def test_no_action_is_chosen_by_a_cost_that_reads_the_response(rows):
    fit, costs = pml.fit("y ~ x", rows, method="mle"), COSTS.replace("0.6 * amount", "9 * y")
    with pytest.raises(pml.ModelError, match="is of the response"):
        next(prediction_csv(fit, Table(rows), Asked(costs=costs)))


def test_a_file_to_predict_may_give_the_costs_labels_and_a_stray_word(rows, tmp_path):
    new = rows.dropna().assign(grade=lambda t: np.where(t.amount > 8, "A", "B"))
    new.assign(amount=["unknown", *new.amount[1:]]).to_csv(tmp_path / "new.csv", index=False)
    costs = COSTS.replace("0.6 * amount", 'ifelse(grade == "A", 0.6 * amount, 0)')
    fit = pml.fit("y ~ x", rows, method="mle")
    with pytest.warns(pml.FitWarning, match="1 of 195 rows got no action"):
        text = "".join(prediction_csv(fit, Table(tmp_path / "new.csv"), Asked(costs=costs)))
    first = pd.read_csv(io.StringIO(text)).iloc[0]
    assert first["estimate"] == pytest.approx(fit.predict(new)["estimate"].iloc[0])
    assert pd.isna(first["action"]) and "'unknown' of amount is not a number" in first["note"]
    found, amount = pd.read_csv(io.StringIO(text))[1:], new.amount.where(new.grade == "A", 0)[1:]
    assert list(found["action"] == "refuse") == list(refuses(found["estimate"], amount.to_numpy()))
