"""Which rows, steps and memory each model gets."""

import numpy as np
import pandas as pd
import pytest
import yaml
from support import SIGMAS, simulated

import pmlcore as pml
from pmlcore.pipeline import inspection, state, steps
from pmlcore.pipeline.bundle import ROOT
from pmlcore.pipeline.config import read_config
from pmlcore.pipeline.outputs import prediction_table
from pmlcore.pipeline.plan import AnalysisPlan
from pmlcore.pipeline.simulation import Simulation
from pmlcore.pipeline.tables import Table, model_rows


@pytest.fixture
def folder(tmp_path):
    table = simulated("gaussian", rows=60).assign(w=np.arange(60.0), flawed="12,o")
    table.loc[:4, "w"] = np.nan
    table.loc[1:, "flawed"] = "1"
    table.to_csv(tmp_path / "t.csv", index=False)
    table.head().to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "results" / state.HIDDEN).mkdir(parents=True)
    return tmp_path


def make_plan(folder, second="y ~ z", **settings):
    models = {"a": {"formula": "y ~ x"}, "b": {"formula": second}}
    analysis = {"data": "t.csv", "predict": "new.csv", "models": models, **settings}
    (folder / "c.yaml").write_text(yaml.safe_dump({"analyses": {"t": analysis}}))
    return AnalysisPlan(*read_config(folder / "c.yaml").analyses, folder / "results")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"second": "y ~ zz"}, "In model 'b'"),
        ({"data": "u.csv"}, "There is no file"),
        ({"predict": "u.csv"}, "There is no file"),
        ({"second": "y ~ flawed"}, "line 2, column 'flawed'"),
        ({"models": {"a": {"formula": "y ~ flawed"}}}, "line 2, column 'flawed'"),
        ({"costs": {"no": {"a": 0, "b": 1}, "yes": {"a": 1, "b": 0}}}, "`costs` are for classes"),
    ],
)
def test_a_faulty_analysis_gets_no_job_that_touches_a_fit(folder, change, message):
    plan = make_plan(folder, **change)
    assert (plan.steps, plan.models) == (["data"], {})
    assert message in plan.fault


def test_new_rows_to_predict_leave_the_data_unread(folder, monkeypatch):
    before = make_plan(folder)
    (folder / "new.csv").write_text("x,z\n1,2\n")
    monkeypatch.setattr(inspection, "_inspect", lambda analysis: pytest.fail("It was read."))
    after = make_plan(folder)
    assert after.rows == before.rows
    assert after.later_rows("predict") != before.later_rows("predict")


def test_memory_follows_the_design_and_not_the_file(folder):
    """With a column for each level, this 1 MB file takes 800 MB, and a fit holds it twice."""
    codes = np.arange(100_000) % 1000
    pd.DataFrame({"y": codes % 7, "x": codes % 3, "k": codes}).to_csv(folder / "t.csv", index=False)
    models = {
        "narrow": {"formula": "y ~ x"},
        "indexed": {"formula": "y ~ factor(k)"},
        "dense": {"formula": "y ~ factor(k)", "method": "vb"},
        "fixed": {"formula": "y ~ s(k, k=20)"},
        "growing": {"formula": "y ~ s(k)"},
    }
    plan = make_plan(folder, models=models)
    narrow, indexed, dense, fixed, growing = (plan.models[name].mem_mb for name in models)
    assert narrow < 1200 and narrow < indexed < 1000 + 800 and 1000 + 2 * 800 < dense < 6000
    assert narrow + 2 * 16 < fixed < growing - 2 * 16  # Twenty columns take 16 MB.
    assert plan.mem_mb > dense


@pytest.mark.parametrize(("first", "rows"), [("y ~ x", 60), ("y ~ w", 55)])
def test_a_gap_that_a_model_fills_costs_no_model_its_row(folder, first, rows):
    models = {"a": {"formula": first}, "b": {"formula": "y ~ ifelse(is.na(w), 0, w)"}}
    for own in make_plan(folder, models=models).models.values():
        assert own.rows.fit(own.model | {"method": "mle"}).rows == rows


def test_models_share_rows_and_each_says_why_it_lost_some(folder):
    plan = make_plan(folder, second="y ~ . - flawed")
    for name in "ab":
        model = plan.models[name].model | {"method": "mle"}
        fit = plan.models[name].rows.fit(model)
        complete = pml.read_table(folder / "t.csv", columns=["y", "x", "z", "g", "w"]).iloc[5:]
        expected = pml.fit(model["formula"].replace(" - flawed", ""), complete, method="mle")
        assert (fit.rows, fit.dropped, fit.terms) == (55, {"w": 5}, expected.terms)
        np.testing.assert_allclose(fit.estimate, expected.estimate)


def test_group_ids_may_mix_numbers_and_words(folder):
    table = simulated("gaussian", rows=60).assign(ward=["12", "12a", "13", "14", None] * 12)
    table.to_csv(folder / "t.csv", index=False)
    plan = make_plan(folder, "y ~ x + (1 | ward)")
    steps.data(plan.rows, plan.columns, plan.labels, plan.fault, folder / "columns.csv")
    assert "ward,factor,60,12" in (folder / "columns.csv").read_text()
    assert plan.inspection.limiting == {"a": ["ward"], "b": []}
    assert len(model_rows(plan.rows.table, {"formula": "y ~ x"}, ["ward"])[0]) == 48


def test_predictions_keep_the_row_names(folder):
    (folder / "new.csv").write_text(",x\nAnn,0\nBob,1\nAnn,2\n")
    fit = pml.fit("y ~ x", folder / "t.csv", method="mle")
    found = prediction_table(fit, Table(folder / "new.csv"))
    assert list(found[""]) == ["Ann", "Bob", "Ann"]
    assert list(found["estimate"]) == list(fit.predict({"x": [0, 1, 2]})["estimate"])


def test_columns_that_options_name_are_read(folder):
    rows, missing = model_rows(Table(folder / "t.csv"), {"formula": "y ~ x", "offset": "log(w)"})
    assert (list(rows), missing) == (["y", "x", "w"], {"w": 5})


@pytest.mark.parametrize(
    ("family", "extras"), [("gaussian", {"sigma": 2.0}), ("probit", {}), ("poisson", {})]
)
def test_a_simulation_follows_its_truth(family, extras):
    truth = {"Intercept": -0.5, "a": 1.0, "b": 0.25, **extras}
    table = Simulation(truth, 20_000, family).draw(seed=0)
    found = pml.fit("y ~ a + b", table, family=family, method="mle").summary().loc[list(truth)]
    assert (abs(found["estimate"] - list(truth.values())) < SIGMAS * found["sd"]).all()


def test_the_simulated_example_has_its_truth_inside_the_intervals():
    examples = read_config(ROOT / "config/config.yaml").analyses
    (example,) = (a for a in examples if a.name == "simulated")
    table = example.source.draw(example.seed())
    found = pml.fit(data=table, seed=example.seed("linear"), **example.models["linear"]).summary()
    assert all(found.lower[k] < x < found.upper[k] for k, x in example.source.truth.items())
