"""Real runs. Each takes seconds, so one history of runs serves all the tests."""

import os
import re
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from support import simulated

import pmlcore as pml
from pmlcore.io import csv_text
from pmlcore.pipeline.bundle import ROOT

pytestmark = pytest.mark.slow

GOOD = """\
analyses:
  my loans:
    data: my {old} loans.csv
    predict: new.csv
    models:
      2024: {formula: "y ~ x + g", family: probit}
"""
BAD = '  debts: {data: new.csv, models: {m: {formula: "z ~ xx"}}}\n'
NO_INDEX = {"index.html": None}


def stale_links(page):
    return set(map(unquote, re.findall(r'href="([^#"]+)">[^<]*\(out of date\)', page)))


def visible_files(results):
    found = (path for path in results.rglob("*") if path.is_file())
    named = {path.relative_to(results).as_posix(): path for path in found}
    return {name: path.read_bytes() for name, path in named.items() if not name.startswith(".")}


def python(*arguments, cwd):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=900)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "a {b} c"
    folder.mkdir()
    table = simulated("probit")
    table.to_csv(folder / "my {old} loans.csv", index=False)
    new = table.drop(columns="y").head(3).assign(id=["007", "=1+1", "c"])
    new.to_csv(folder / "new.csv", index=False)
    seen = SimpleNamespace(folder=folder, table=table, new=new, results=folder / "out {new}")
    command = ["pmlcore", "run", "c.yaml", "--out", seen.results.name, "--cores", "2"]

    def run(config, *further):
        (folder / "c.yaml").write_text(config)
        return python(*command, "--", *further, cwd=folder)

    def start():
        return subprocess.Popen(
            [sys.executable, "-m", *command],
            cwd=folder,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    (folder / "c.yaml").write_text(GOOD)
    with start() as killed:
        assert any("fitting" in line for line in killed.stderr)
        os.killpg(killed.pid, signal.SIGSTOP)  # However slowly the second starts, this is live.
        with start() as second:
            seen.waiting = second.stderr.readline()
            os.killpg(killed.pid, signal.SIGKILL)
            assert any(line.startswith("[") for line in second.stderr)
            second.send_signal(signal.SIGINT)
            seen.interrupted = second.stderr.read(), second.wait()
    seen.partly = run(GOOD + BAD)
    seen.files = visible_files(seen.results)
    seen.mended = run(GOOD)
    seen.again = run(GOOD)
    (saved := seen.results / "my loans/2024/fit.nc").write_bytes(saved.read_bytes()[:5000])
    seen.repaired = run(GOOD)
    seen.repaired_files = visible_files(seen.results)
    seen.extended = run(GOOD + '      more: {formula: "y ~ z"}\n', "--dry-run")
    target = "my loans/2024/summary.csv"
    seen.changed = run(GOOD.replace("x + g", "x + z"), target, "--dry-run")
    index = seen.results / "index.html"
    new.drop(columns="x").to_csv(folder / "lacking.csv", index=False)
    (folder / "c.yaml").write_text(GOOD.replace("new.csv", "lacking.csv"))
    with start() as killed:
        assert any(line.startswith("[") for line in killed.stderr)
        os.killpg(killed.pid, signal.SIGKILL)
    seen.killed_index = index.read_text()
    python(*command, cwd=folder)
    seen.unpredicted = index.read_text()
    seen.wrong = run(GOOD.replace("y ~ x + g", "g ~ x + y"))
    seen.last_index = index.read_text()
    seen.still_wrong = python(*command, "--", target, cwd=folder)
    return seen


def test_a_second_live_run_waits(history):
    assert history.waiting.startswith("Waiting for another run")


def test_ctrl_c_is_quiet(history):
    remarks, status = history.interrupted
    assert status == 130
    assert all(line.startswith("[") for line in remarks.splitlines())


def test_a_broken_history_on_two_cores_gives_the_table_of_a_plain_fit(history):
    seed = pml.load(history.results / "my loans/2024/fit.nc").seed
    table = pml.read_table(history.folder / "my {old} loans.csv")
    fit = pml.fit("y ~ x + g", table, family="probit", seed=seed, threads=2)
    expected = csv_text(fit.summary().rename_axis("parameter"), index=True)
    assert history.files["my loans/2024/summary.csv"].decode() == expected

    found = pd.read_csv(history.results / "my loans/2024/predictions.csv", dtype={"id": str})
    assert list(found["id"]) == ["007", "'=1+1", "c"]
    np.testing.assert_allclose(found["estimate"], fit.predict(history.new)["estimate"])


def test_one_failing_analysis_does_not_stop_the_others(history):
    assert history.partly.returncode == 2
    *progress, message = history.partly.stderr.splitlines()
    assert all(re.match(r"\[\d/\d\] (my loans|debts)", line) for line in progress)
    assert re.match("Error: debts failed: In model 'm': .*'xx'.*Did you mean 'x'", message)
    assert {"index.html", "my loans/report.html"} <= set(history.files)


def test_the_index_links_to_files_that_exist(history):
    links = set(map(unquote, re.findall('href="([^#"]+)"', history.files["index.html"].decode())))
    assert links == set(history.files) - {"index.html"}
    assert "my loans/2024/figures/trace.png" in links


def test_a_run_ends_with_the_report_and_a_second_does_nothing(history):
    assert history.mended.stderr == "[1/1] writing the index\n"
    assert history.again.stderr == "Everything is up to date.\n"
    assert history.again.stdout.splitlines()[-1] == "out {new}/my loans/report.html"
    assert history.again.returncode == 0


def test_a_damaged_fit_is_made_again(history):
    assert history.repaired.returncode == 0
    assert "my loans/2024: fitting" in history.repaired.stderr
    name = "my loans/2024/predictions.csv"
    assert history.repaired_files[name] == history.files[name]


def test_a_model_on_another_column_leaves_the_others_alone(history):
    assert "my loans/more: fitting" in history.extended.stderr
    assert "my loans/2024" not in history.extended.stderr


def test_a_changed_model_is_refitted_when_only_its_file_is_asked_for(history):
    assert "my loans/2024: fitting" in history.changed.stderr


def test_a_wrong_response_leaves_earlier_results_intact(history):
    assert history.wrong.returncode == 2
    assert "my loans/2024 failed: The probit family needs a response" in history.wrong.stderr
    assert visible_files(history.results) | NO_INDEX == history.repaired_files | NO_INDEX


def test_a_file_whose_job_failed_is_not_taken_for_current(history):
    assert "my loans/2024 failed: The probit family needs a response" in history.still_wrong.stderr


def test_the_index_shows_a_failure_and_marks_only_what_is_stale(history):
    first, mended = (
        files["index.html"].decode() for files in (history.files, history.repaired_files)
    )
    assert "debts failed: In model" in first and "out of date" not in first
    assert "failed" not in mended and "out of date" not in mended
    assert "my loans/2024 failed:" in history.unpredicted
    assert stale_links(history.unpredicted) == {
        "my loans/report.html",
        "my loans/2024/predictions.csv",
    }
    assert "my loans/2024 failed: The probit family needs" in history.last_index
    assert stale_links(history.last_index) == set(history.files) - {"index.html"}


def test_the_index_marks_what_is_stale_before_a_run_can_be_killed(history):
    assert "my loans/2024/predictions.csv" in stale_links(history.killed_index)


def test_results_hold_no_copy_of_the_rows(history):
    cell = repr(history.table["x"].tolist()[50]).encode()[:12]
    files = (path for path in history.results.rglob("*") if path.is_file())
    assert not [path for path in files if cell in path.read_bytes()]


def test_snakemake_itself_plans_only_the_given_config_and_lints_clean(tmp_path):
    shutil.copy(ROOT / "config/engel.csv", tmp_path)
    config = tmp_path / "mine.yaml"
    models = "{m: {formula: food ~ income}, t: {formula: food ~ income, kind: tree}}"
    config.write_text(f"analyses: {{no: {{data: engel.csv, folds: 2, models: {models}}}}}")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    snakemake = ["snakemake", "--snakefile", ROOT / "Snakefile"]
    planned = python(*snakemake, "--dry-run", "--configfile", config, cwd=elsewhere)
    assert "no/m: fitting" in planned.stdout
    assert "no/t: cross-validating" in planned.stdout
    assert "Exception" not in planned.stdout + planned.stderr
    assert "vote" not in planned.stdout
    assert not (elsewhere / "results").exists()
    linted = python(*snakemake, "--lint", cwd=elsewhere)
    assert linted.returncode == 0, linted.stderr
