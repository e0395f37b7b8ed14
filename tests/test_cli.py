"""The command, called in this process except where the process itself is under test."""

import io
import json
import math
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import simulated, table_t

import pmlcore as pml

MLE = ("--method", "mle", "--format", "csv")


def printed(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out), index_col=0, dtype={0: str})


def test_fit_prints_only_the_result_on_standard_output(command):
    result = command("fit", "t.csv", "y ~ x", *MLE)
    assert printed(result).loc["x", "estimate"] == pytest.approx(math.log(9))
    assert "for the event y = yes" in result.err
    rows = json.loads(command("fit", "t.csv", "y ~ x", "--method", "mle", "--format", "json").out)
    assert (rows[1]["parameter"], rows[1]["sd"]) == ("x", pytest.approx(1.632993))


def test_a_formula_may_spell_the_columns_in_another_case(command):
    table_t().assign(id=range(8)).rename(columns=str.upper).to_csv("upper.csv", index=False)
    result = command("fit", "upper.csv", "y ~ . - id", *MLE)
    assert printed(result).loc["X", "estimate"] == pytest.approx(math.log(9))


def test_results_are_in_utf_8_whatever_the_locale(tmp_path):
    table_t().rename(columns={"x": "größe"}).to_csv(path := tmp_path / "t.csv", index=False)
    arguments = [sys.executable, "-m", "pmlcore", "fit", path, "y ~ .", *MLE]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = subprocess.run(arguments, env=environment, capture_output=True, check=True)
    assert "größe" in result.stdout.decode()


def test_a_typical_group_needs_no_column(command):
    (table := simulated("logit")).to_csv("g.csv", index=False)
    table[["x"]].to_csv("new.csv", index=False)
    command("fit", "g.csv", "y ~ x + (1 | g)", "--method", "mle", "--out", "g")
    found = printed(command("predict", "g/fit.nc", "new.csv", "--groups", "typical"))["estimate"]
    expected = pml.load("g/fit.nc").predict(table, groups="typical")["estimate"]
    np.testing.assert_allclose(found, expected)


def test_a_smooth_by_reml_is_saved_and_reported(command):
    table = simulated("gaussian").assign(y=lambda t: np.cos(2 * t.x) + t.z / 5)
    table.to_csv("c.csv", index=False)
    assert "(edf" in command("fit", "c.csv", "y ~ s(x)", "--method", "reml", "--out", "c").out
    assert "<h2>Smooths</h2>" in Path("c/report.html").read_text(encoding="utf-8")
    expected = pml.fit("y ~ s(x)", table, method="reml").predict(table)["estimate"]
    found = printed(command("predict", "c/fit.nc", "c.csv"))["estimate"]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_family_may_go_by_rs_name(command):
    result = command("fit", "t.csv", "y ~ x", "--family", "binomial", *MLE)
    assert printed(result).loc["x", "estimate"] == pytest.approx(math.log(9))


def test_fit_options_reach_the_library(command):
    options = ["--family", "probit", "--event", "no", "--seed", "3", "--draws", "2000"]
    result = command("fit", "t.csv", "y ~ x", *options, "--prior", "normal(mean=0, sd=0.5)")
    prior = pml.priors.Normal(0, 0.5)
    fit = pml.fit("y ~ x", "t.csv", family="probit", event="no", seed=3, draws=2000, prior=prior)
    assert result.out == f"{fit}\n"


def test_a_frequency_column_is_read(command):
    Path("f.csv").write_text("x,y,n\n0,no,3\n0,yes,1\n1,no,1\n1,yes,3\n")
    found = printed(command("fit", "f.csv", "y ~ x", "--frequency", "n", *MLE))
    assert list(found.loc["x", ["estimate", "sd"]]) == pytest.approx([math.log(9), 1.632993])


def test_reading_options_settle_what_is_ambiguous(command):
    Path("d.csv").write_text("day,y\n01/02/2024,1\n02/02/2024,3.1\n03/02/2024,5\n")
    assert command("fit", "d.csv", "y ~ day", *MLE).status == 2
    found = printed(command("fit", "d.csv", "y ~ day", "--dayfirst", *MLE))
    assert found.loc["day", "estimate"] == pytest.approx(2)
    assert "x[T.1]" in printed(command("fit", "t.csv", "y ~ x", "--types", "x=factor", *MLE)).index


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "u.csv", "y ~ x"], "There is no file u.csv"),
        (["fit", "t.csv", "y ~ xx"], "Did you mean 'x'"),
        (["fit", "t.csv", "y ~ x", "--family", "gaussian"], "holds labels"),
        (["fit", "t.csv", "y ~ x", "--prior", "normal(0, 1)"], "name each argument"),
        (["fit", "t.csv", "y ~ x", "--prior", "normal(mean=0, sd='a')"], "sd"),
        (["fit", "t.csv", "y ~ x", "--types", "x"], "COLUMN=TYPE"),
        (["fit", "t.csv", "y ~ x", "--out", "t.csv/fit"], "Cannot write"),
        (["fit", "t.csv", "y ~ x", "--out", "fit.xlsx"], "this command writes a folder"),
        (
            ["predict", "fit.nc", "t.csv", "--out", "p.XLSX"],
            "writes CSV. Give a name such as p.csv",
        ),
        (["predict", "fit.nc", "t.csv", "--out", "p.csv.gz"], "such as p.csv."),
        (["init", "t.csv", "--out", "c.json"], "such as c.yaml"),
        (["predict", "t.csv", "t.csv"], "not a fit that pmlcore saved"),
        (["predict", "fit.nc", "t.csv", "--out", "./t.csv"], "would overwrite an input"),
        (["init", "u.csv"], "There is no file"),
        (["run", "u.yaml"], "There is no file u.yaml"),
        (["run", "t.csv"], "Expected indented"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(command, arguments, message):
    result = command(*arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_fit_writes_all_three_files_or_none(command, monkeypatch):
    assert command("fit", "t.csv", "y ~ x", "--method", "mle", "--out", "o").status == 0
    before = {path.name: path.read_bytes() for path in Path("o").iterdir()}
    assert set(before) == {"fit.nc", "summary.csv", "report.html"}

    def interrupt(*_, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(pml.Fit, "report", interrupt)
    result = command("fit", "t.csv", "y ~ 1", "--out", "o")
    assert (result.status, result.err.strip()) == (130, "")
    assert {path.name: path.read_bytes() for path in Path("o").iterdir()} == before


def test_predict_keeps_the_users_columns_and_rows(command):
    pml.fit("y ~ x", "t.csv", method="mle").save("fit.nc")
    Path("new.csv").write_text("id,X,estimate\n007,1,a\n008,,b\n009,0,c\n")
    with warnings.catch_warnings(action="always"):
        result = command("predict", "fit.nc", "new.csv")
    assert "Warning: 1 of 3 rows could not be scored" in result.err
    found = printed(result)
    assert (list(found.index), list(found["estimate"])) == (["007", "008", "009"], list("abc"))
    np.testing.assert_allclose(found["predicted_estimate"], [0.75, np.nan, 0.25])


def test_predict_adds_actions_and_explanations(command):
    pml.fit("y ~ x", "t.csv", method="mle").save("fit.nc")
    Path("costs.yaml").write_text("no: {keep: 0, drop: 1}\nyes: {keep: 1, drop: 0}\n")
    found = printed(command("predict", "fit.nc", "t.csv", "--costs", "costs.yaml", "--explain"))
    x = table_t()["x"].to_numpy()
    assert list(found["action"]) == list(np.where(x, "drop", "keep"))
    np.testing.assert_allclose(found["from_x"], math.log(9) * (x - 0.5))


def test_predict_gives_each_of_several_classes_its_share(command):
    pml.fit("g ~ 1", pd.DataFrame({"g": list("aaaaabbbcc")}), method="mle").save("fit.nc")
    found = printed(command("predict", "fit.nc", "t.csv"))
    np.testing.assert_allclose(found[["P(a)", "P(b)", "P(c)"]], [[0.5, 0.3, 0.2]] * 8, rtol=1e-6)


def test_predict_applies_the_offset(command):
    counts = pd.DataFrame({"y": [2, 4], "years": [1, 3]})
    pml.fit("y ~ 1", counts, family="poisson", offset="log(years)", method="mle").save("fit.nc")
    Path("new.csv").write_text("id,years\na,1\nb,2\n")
    assert list(printed(command("predict", "fit.nc", "new.csv"))["estimate"]) == pytest.approx(
        [1.5, 3]
    )


def test_a_folder_stands_for_the_fit_in_it(command):
    pml.fit("y ~ x", "t.csv", method="mle").save("o/fit.nc")
    assert pml.load("o").estimate[1] == pytest.approx(math.log(9))
    assert printed(command("predict", "o", "t.csv"))["estimate"].max() == pytest.approx(0.75)
    assert "overwrite an input" in command("predict", "o", "t.csv", "--out", "o/fit.nc").err


@pytest.mark.parametrize("name", ["fit", "predict", "init", "run"])
def test_help_teaches_by_example(command, name):
    assert f"\n    pmlcore {name} " in command(name, "--help").out


def test_a_closed_pipe_is_quiet(command):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [sys.executable, "-m", "pmlcore", "fit", "t.csv", "y ~ x", "--seed", "1"]
    ended = subprocess.run(arguments, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert ended.stderr == b""


def test_predict_serves_whatever_was_saved(command):
    table = pd.DataFrame({"x": [0, 1, 2, 3, 10, 11, 12, 13], "y": list("aaaabbbb")})
    table.to_csv("rows.csv", index=False)
    models = {
        "P(1)": pml.fit_mixture(table, 2, columns=["x"], seed=1),
        "estimate": pml.fit_generative("y ~ x", table),
        "score": pml.minimize_risk("y ~ x", table, loss="hinge", penalty=0.1),
        "y_estimate": pml.fit_labels("y ~ x", table, method="map"),
    }
    for column, model in models.items():
        model.save("fit.nc")
        found = printed(command("predict", "fit.nc", "rows.csv"))
        assert list(found[column] > 0.5) == list(table.y == "b")


def test_a_parameter_with_a_formula_is_fitted_and_predicted(command):
    pd.DataFrame({"y": [-1, 1, -3, 3] * 5, "g": list("aabb") * 5}).to_csv("s.csv", index=False)
    assert command("fit", "s.csv", "y ~ 1; sigma ~ g", *MLE, "--out", "s").status == 0
    found = pd.read_csv(io.StringIO(command("predict", "s", "s.csv", "--of", "sigma").out))
    np.testing.assert_allclose(found["estimate"], found["y"].abs(), rtol=1e-5)
    refused = command("predict", "s", "s.csv", "--of", "zero")
    assert refused.status == 2
    assert '"sigma"' in refused.err


def test_survival_is_predicted_at_one_time_or_several(command):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"x": rng.normal(size=80), "time": rng.exponential(9, 80)})
    rows.assign(state=rng.choice(["gone", "here"], 80)).to_csv("s.csv", index=False)
    options = "--event", "gone", "--time", "6.25", "--out", "s"
    fitted = command("fit", "s.csv", "Surv(time, state) ~ x", *options)
    assert fitted.status == 0, fitted.err
    assert re.search(
        r"\b6\.25\b", re.sub("(?s)<svg.*?</svg>", "", Path("s/report.html").read_text("utf-8"))
    )
    fit = pml.load("s/fit.nc")
    one = printed(command("predict", "s", "s.csv", "--of", "restricted_mean", "--time", "5"))
    expected = fit.predict(rows, "restricted_mean", time=5)["estimate"]
    np.testing.assert_allclose(one["restricted_mean(5)"], expected)
    assert "estimate" not in one
    several = printed(command("predict", "s", "s.csv", "--time", "2,5", "--time", "7"))
    np.testing.assert_allclose(several["estimate"], fit.predict(rows, time=[2, 5, 7])["estimate"])
    np.testing.assert_allclose(several["time"], rows["time"].repeat(3))
    assert list(several["predicted_time"][:4]) == [2, 5, 7, 2]
    for options in [], ["--time", "soon"], ["--of", "median", "--time", "1"]:
        refused = command("predict", "s", "s.csv", *options)
        assert (refused.status, "--time" in refused.err) == (2, True)


def test_the_report_of_a_fit_takes_a_focus(command):
    rows = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 3)), columns=["y", "x", "z"])
    rows.to_csv("f.csv", index=False)
    assert command("fit", "f.csv", "y ~ x + z", "--focus", "z", "--out", "f").status == 0
    assert "The effect of z on y" in Path("f/report.html").read_text("utf-8")
    refused = command("fit", "f.csv", "y ~ x + z", "--focus", "z")
    assert (refused.status, "--out" in refused.err) == (2, True)


def test_rows_with_gaps_are_fitted_and_predicted(command):
    table = simulated("gaussian")
    table.assign(x=table["x"].mask(table.index < 20)).to_csv("gaps.csv", index=False)
    options = "--missing", "impute", "--seed", "1", "--out", "out"
    found = printed(command("fit", "gaps.csv", "y ~ x + g", *options, *MLE))
    expected = pml.fit("y ~ x + g", "gaps.csv", method="mle", missing="impute", seed=1).summary()
    assert found["fmi"].tolist() == pytest.approx(expected["fmi"].tolist())
    sds = printed(command("predict", "out/fit.nc", "gaps.csv"))["sd"]
    assert sds.iloc[:20].min() > sds.iloc[20:].max()
