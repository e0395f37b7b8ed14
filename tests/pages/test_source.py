"""A fit knows the name of its table's file, and nothing of the folders above it."""

import io

import pytest
from support import simulated

import pmlcore as pml

FITTERS = {
    "regression": lambda data: pml.fit("y ~ x", data, method="mle"),
    "labels": lambda data: pml.fit_labels("y ~ x", data, method="mle"),
    "generative": lambda data: pml.fit_generative("y ~ x", data),
    "discriminant": lambda data: pml.minimize_risk("y ~ x", data, loss="logistic"),
    "mixture": lambda data: pml.fit_mixture(data, 1, columns=["x", "z"], seed=1),
}


@pytest.mark.parametrize("kind", FITTERS)
@pytest.mark.usefixtures("words")
def test_a_saved_fit_keeps_the_name_and_not_the_path(tmp_path, kind):
    (path := tmp_path / "private" / "loans.csv").parent.mkdir()
    simulated("logit", 60).to_csv(path, index=False)
    FITTERS[kind](path).save(tmp_path / "fit.nc")
    pml.load(tmp_path / "fit.nc").report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<p>loans.csv · 60 rows" in text and "private" not in text
    assert b"private" not in (tmp_path / "fit.nc").read_bytes()


def test_a_folder_has_a_name_and_a_table_in_memory_none(tmp_path):
    table, fit = simulated("logit", 60), FITTERS["regression"]
    (tmp_path / "parts").mkdir()
    table.to_parquet(tmp_path / "parts/0.parquet")
    assert fit(f"{tmp_path}/parts/").encoder.source == "parts"
    assert fit(table).encoder.source == fit(io.StringIO(table.to_csv())).encoder.source == ""


def test_a_table_that_was_read_first_keeps_the_name(tmp_path):
    simulated("logit", 60).to_csv(path := tmp_path / "loans.csv", index=False)
    assert FITTERS["regression"](pml.read_table(path).query("z > -1")).encoder.source == "loans.csv"
