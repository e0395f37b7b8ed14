"""What each change reruns, and which rows each model gets."""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from support import SIGMAS, simulated

import pmlcore as pml
from pmlcore.pipeline import plan, state, steps
from pmlcore.pipeline.bundle import ROOT
from pmlcore.pipeline.config import read_config
from pmlcore.pipeline.outputs import prediction_table
from pmlcore.pipeline.simulation import Simulation
from pmlcore.pipeline.tables import Table, fit_model, model_rows


@pytest.fixture
def folder(tmp_path):
    table = simulated("gaussian", rows=60).assign(w=np.arange(60.0), flawed="12,o")
    table.loc[:4, "w"] = np.nan
    table.loc[1:, "flawed"] = "1"
    table.to_csv(tmp_path / "t.csv", index=False)
    table.head().to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "results" / state.HIDDEN).mkdir(parents=True)
    return tmp_path


def make_plan(folder, second="y ~ z", seed=1, **settings):
    models = {"a": {"formula": "y ~ x"}, "b": {"formula": second}}
    analysis = {"data": "t.csv", "predict": "new.csv", "models": models, **settings}
    (folder / "c.yaml").write_text(yaml.safe_dump({"seed": seed, "analyses": {"t": analysis}}))
    return plan.Plan(read_config(folder / "c.yaml"), folder / "results")


def rerun(before, after):
    changed = (key for key, job in after.jobs.items() if job.digest != before.jobs[key].digest)
    return {f"{step} {model}".strip() for step, _, model in changed}


def of(*models):
    return {"report", *(f"{s} {m}" for s in ("fit", "diagnostics", "predict") for m in models)}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, set()),
        ({"second": "y ~ z + x"}, of("b")),
        ({"second": "y ~ z + g"}, {"data", *of("b")}),
        ({"second": "y ~ z + w"}, {"data", *of("a", "b")}),
        ({"seed": 2}, of("a", "b")),
        ({"title": "Other"}, {"report"}),
        ({"types": {"g": "factor"}}, {"data", *of("a", "b")}),
    ],
)
def test_a_setting_reruns_what_depends_on_it(folder, change, expected):
    assert rerun(make_plan(folder), make_plan(folder, **change)) == expected


@pytest.mark.parametrize(
    ("file", "expected"),
    [("t.csv", {"data", *of("a", "b")}), ("new.csv", {"predict a", "predict b", "report"})],
)
def test_a_changed_file_reruns_what_depends_on_it(folder, file, expected):
    before = make_plan(folder)
    with (folder / file).open("a") as table:
        table.write("1.0,1.0,1.0,a,1.0,1\n")
    assert rerun(before, make_plan(folder)) == expected


def test_new_costs_or_folds_refit_nothing(folder):
    costs = {"no": {"lend": 0, "refuse": 1}, "yes": {"lend": 5, "refuse": 0}}
    before, dearer = make_plan(folder, costs=costs), costs | {"yes": {"lend": 9, "refuse": 0}}
    assert rerun(before, make_plan(folder, costs=dearer)) == {"predict a", "predict b", "report"}
    assert rerun(before, make_plan(folder, costs=costs, folds=3)) == {
        "folds a",
        "folds b",
        "report",
    }
    assert rerun(before, make_plan(folder, "y ~ z + x", costs=costs)) == {"folds b", *of("b")}


def test_moving_the_project_reruns_nothing(folder, tmp_path_factory):
    before = make_plan(folder)
    moved = shutil.copytree(folder, tmp_path_factory.mktemp("other") / "place")
    assert rerun(before, make_plan(moved)) == set()


def test_editing_pmlcore_reruns_everything(folder, monkeypatch):
    monkeypatch.setattr(plan, "PACKAGE", folder)
    monkeypatch.setattr(plan, "_software", plan._software.__wrapped__)
    before = make_plan(folder)
    (folder / "module.py").write_text("edited = True")
    assert rerun(before, make_plan(folder)) == {"data", *of("a", "b")}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"second": "y ~ zz"}, "In model 'b'"),
        ({"data": "u.csv"}, "There is no file"),
        ({"predict": "u.csv"}, "There is no file"),
        ({"second": "y ~ flawed"}, "line 2, column 'flawed'"),
    ],
)
def test_a_faulty_analysis_gets_no_job_that_touches_a_fit(folder, change, message):
    (job,) = make_plan(folder, **change).jobs.values()
    assert job.step == "data"
    assert message in job.fault


def test_tidying_keeps_only_receipts_of_the_present_settings(folder):
    before = make_plan(folder)
    for job in before.jobs.values():
        state.write_note(job.receipt, {"digest": job.digest})
    (scratch := folder / "results" / state.HIDDEN / ".partial-0.csv").touch()
    make_plan(folder, title="Other").tidy()
    assert [job.step for job in before.jobs.values() if not job.receipt.exists()] == ["report"]
    assert not scratch.exists()


@pytest.mark.parametrize("step", ["fit", "folds"])
def test_tidying_forgets_a_step_whose_file_is_damaged(folder, step):
    made = make_plan(folder, folds=2)
    job = made.jobs[step, "t", "a"]
    path = {"fit": folder / "results/t/a/fit.nc", "folds": job.receipt.with_name(plan.HELD_OUT)}[
        step
    ]
    state.write_note(path, "whole")
    state.write_note(job.receipt, {"digest": job.digest, "product": job.fingerprint()})
    made.tidy()
    assert job.done
    state.write_note(path, "wholf")
    made.tidy()
    assert not job.done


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
    jobs = make_plan(folder, models=models).jobs
    narrow, indexed, dense, fixed, growing = (jobs["fit", "t", name].mem_mb for name in models)
    assert narrow < 1200 and narrow < indexed < 1000 + 800 and 1000 + 2 * 800 < dense < 6000
    assert narrow + 2 * 16 < fixed < growing - 2 * 16  # Twenty columns take 16 MB.
    assert jobs["report", "t", ""].mem_mb > dense


@pytest.mark.parametrize(("first", "rows"), [("y ~ x", 60), ("y ~ w", 55)])
def test_a_gap_that_a_model_fills_costs_no_model_its_row(folder, first, rows):
    models = {"a": {"formula": first}, "b": {"formula": "y ~ ifelse(is.na(w), 0, w)"}}
    jobs = make_plan(folder, models=models).jobs
    for name, model in models.items():
        job = jobs["fit", "t", name]
        assert fit_model(job.table, model | {"method": "mle"}, job.limiting[name]).rows == rows


def test_models_share_rows_and_each_says_why_it_lost_some(folder):
    jobs = make_plan(folder, second="y ~ . - flawed").jobs
    for name in "ab":
        job = jobs["fit", "t", name]
        model = job.analysis.models[name] | {"method": "mle"}
        fit = fit_model(job.table, model, job.limiting[name])
        complete = pml.read_table(folder / "t.csv", columns=["y", "x", "z", "g", "w"]).iloc[5:]
        expected = pml.fit(model["formula"].replace(" - flawed", ""), complete, method="mle")
        assert (fit.rows, fit.dropped, fit.terms) == (55, {"w": 5}, expected.terms)
        np.testing.assert_allclose(fit.estimate, expected.estimate)


def test_group_ids_may_mix_numbers_and_words(folder):
    table = simulated("gaussian", rows=60).assign(ward=["12", "12a", "13", "14", None] * 12)
    table.to_csv(folder / "t.csv", index=False)
    job = make_plan(folder, "y ~ x + (1 | ward)").jobs["data", "t", ""]
    steps.data(job, 1, folder / "columns.csv")
    assert "ward,factor,60,12" in (folder / "columns.csv").read_text()
    assert job.limiting == {"a": ["ward"], "b": []}
    assert len(model_rows(job.table, {"formula": "y ~ x"}, ["ward"])[0]) == 48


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
