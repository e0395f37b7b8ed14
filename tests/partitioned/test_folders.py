"""The command and the pipeline on a folder of Parquet files, against one file of its rows."""

import io
import subprocess
import sys

import pandas as pd
import pytest
from analyses import carry_out

import pmlcore as pml
from pmlcore.cli import main
from pmlcore.pipeline.config import read_config
from pmlcore.pipeline.plan import AnalysisPlan

CONFIG = """
analyses:
  a:
    data: {data}
    predict: {data}
    models:
      small: {{formula: "paid ~ z + C(grade)", method: mle, draws: 50}}
      large: {{formula: "paid ~ x + region", method: mle, draws: 50}}
"""


@pytest.fixture
def stored(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = table[["paid", "x", "z", "region", "grade"]][::5]
    rows.to_parquet("whole.parquet", index=False)
    (tmp_path / "parts").mkdir()
    for grade, part in rows.groupby("grade"):
        part.to_parquet(f"parts/{grade}.parquet", index=False)
    return tmp_path


def configured(folder, data, more=""):
    (folder / "c.yaml").write_text(CONFIG.format(data=data) + more)
    return folder / "c.yaml"


@pytest.mark.filterwarnings("ignore:.*rows could not be scored")
@pytest.mark.slow
def test_pipeline(stored):
    costs = "    costs: {no: {lend: 3, refuse: 0}, yes: {lend: 0, refuse: 1}}\n"
    ours = carry_out(configured(stored, "parts", costs), stored / "ours")
    theirs = carry_out(
        configured(stored, "whole.parquet", costs + "    folds: 2\n"),
        stored / "theirs",
        reported=False,
    )
    assert (ours.notes / "columns.csv").read_text() == (theirs.notes / "columns.csv").read_text()
    ours, theirs = ours.folder, theirs.folder
    for name in ("small/summary.csv", "large/predictions.csv"):
        found, expected = pd.read_csv(ours / name), pd.read_csv(theirs / name)
        pd.testing.assert_frame_equal(found, expected)
    assert pml.load(ours / "small/fit.nc").dropped == pml.load(theirs / "small/fit.nc").dropped
    page = (ours / "report.html").read_text()
    assert "region[T.west]" in page and "cost cannot be cross-validated" in page


def test_a_changed_file_changes_the_checksum(stored):
    def checksum(more=""):
        (analysis,) = read_config(configured(stored, "parts", more)).analyses
        return AnalysisPlan(analysis, stored / "results").rows.checksum

    before = checksum()
    pd.read_parquet("parts/1.parquet")[1:].to_parquet("parts/1.parquet")
    assert checksum() != before
    with pytest.raises(pml.PmlError, match="Leave `folds` out"):
        checksum("    folds: 5\n")


@pytest.mark.filterwarnings("ignore:.*rows could not be scored")
def test_command(stored, monkeypatch, capsys):
    def printed(*arguments):
        monkeypatch.setattr(sys, "argv", ["pmlcore", *arguments])
        with pytest.raises(SystemExit, match="0"):
            main()
        return pd.read_csv(io.StringIO(capsys.readouterr().out))

    options = ("paid ~ x + grade", "--method", "mle", "--types", "grade=factor", "--format", "csv")
    ours, theirs = (printed("fit", data, *options) for data in ("parts", "whole.parquet"))
    pd.testing.assert_frame_equal(ours, theirs)
    pml.fit("paid ~ x", "parts", method="mle", draws=50).save("fit.nc")
    ours, theirs = (printed("predict", "fit.nc", data) for data in ("parts", "whole.parquet"))
    pd.testing.assert_frame_equal(ours, theirs)


@pytest.mark.slow
def test_a_real_run_fits_a_folder_that_planning_has_scanned(stored):
    """Its workers must not inherit the threads that scanned it."""
    command = [sys.executable, "-m", "pmlcore", "run", configured(stored, "parts"), "--cores", "2"]
    subprocess.run([*command, "--", "a/small/fit.nc"], check=True, timeout=300)
    assert pml.load("results/a/small/fit.nc").rows == len(pd.read_parquet("whole.parquet").dropna())
