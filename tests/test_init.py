"""`pmlcore init`."""

from pathlib import Path

from support import simulated

from pmlcore.pipeline.config import read_config
from pmlcore.pipeline.tables import fit_model


def test_init_writes_a_config_that_fits_and_never_overwrites_it(command):
    table = simulated("logit", rows=80).rename(columns={"x": "net income", "z": "class"})
    awkward = {"id": range(80), "name": [f"n{i}x" for i in range(80)], "one": 1}
    awkward |= {"flawed": ["12,o"] + ["1"] * 79, "rare": [1, 2] + [None] * 78}
    table.assign(**awkward).to_csv("my: data #1.csv", index=False)
    assert command("init", "my: data #1.csv", "--response", "Y", "--out", "sub/c.yaml").status == 0

    (analysis,) = read_config(Path("sub/c.yaml")).analyses
    fit = fit_model(analysis.source, analysis.models["full"])
    assert (fit.formula, fit.rows) == ("y ~ `net income` + `class` + g", 80)
    text = Path("sub/c.yaml").read_text()
    assert all(f"Left out {name!r}" in text for name in awkward)
    assert command("init", "t.csv", "--out", "sub/c.yaml").status == 2
    assert Path("sub/c.yaml").read_text() == text


def test_init_explains_a_last_column_of_a_few_labels(command):
    simulated("gaussian").to_csv("g.csv", index=False)
    assert "It fits g ~ y + x + z" in command("init", "g.csv").err
