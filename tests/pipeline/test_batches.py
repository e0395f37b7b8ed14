"""Many small analyses in one process give what they give alone, and redo as little."""

import subprocess
import sys

import pytest
import yaml
from support import simulated

from pmlcore.errors import PmlError
from pmlcore.pipeline import jobs, launch, state
from pmlcore.pipeline.batches import Task, batches
from pmlcore.pipeline.config import read_config
from pmlcore.pipeline.plan import Plan

SMALL = {"data": "t.csv", "models": {"a": {"formula": "y ~ x"}, "b": {"formula": "y ~ z"}}}
LARGE = {
    "simulate": {"rows": 10**6, "truth": {"x": 1, "sigma": 1}},
    "models": {"a": {"formula": "y ~ x"}},
}


def write_config(folder, count, **others):
    simulated("gaussian", rows=40).to_csv(folder / "t.csv", index=False)
    analyses = {f"t{n}": SMALL for n in range(count)} | others
    (folder / "c.yaml").write_text(yaml.safe_dump({"analyses": analyses}, sort_keys=False))
    return folder / "c.yaml"


def divide(folder, count, **others):
    def task(job):
        output = job.results / job.name / job.step
        return Task(job, {"output": output}, job.receipt.with_suffix(".log"))

    (folder / "results" / state.HIDDEN).mkdir(parents=True, exist_ok=True)
    plan = Plan(read_config(write_config(folder, count, **others)), folder / "results")
    return batches(plan, task)


def test_only_many_small_analyses_are_batched(tmp_path):
    assert divide(tmp_path, 10, large=LARGE) == []
    names = [batch.names for batch in divide(tmp_path, 11, large=LARGE)]
    assert names == [["t0", "t1", "t2"], ["t3", "t4", "t5"], ["t6", "t7", "t8"], ["t9", "t10"]]


def test_a_batch_goes_on_after_a_failure_and_then_does_only_what_is_left(tmp_path, monkeypatch):
    ran, broken = [], {"data t0", "fit t1/a"}

    def step(job, threads, output):
        ran.append(f"{job.step} {job.name}")
        if ran[-1] in broken:
            raise RuntimeError
        output.touch()

    def perform():
        ran.clear()
        jobs.perform_batch(batch, receipt, tmp_path / "batch.log")

    monkeypatch.setattr(jobs, "STEPS", dict.fromkeys(jobs.STEPS, step))
    batch, receipt = divide(tmp_path, 11)[0], tmp_path / "batch.done"
    with pytest.raises(SystemExit):
        perform()
    assert ran[:5] == ["data t0", "data t1", "fit t1/a", "fit t1/b", "diagnostics t1/b"]
    assert (ran[5], ran[-1], receipt.exists()) == ("data t2", "report t2", False)
    assert len(state.failures(tmp_path / "results")) == 2

    broken.clear()
    perform()
    assert [name for name in ran if "t0" not in name] == [
        "fit t1/a",
        "diagnostics t1/a",
        "report t1",
    ]
    assert batch.done and receipt.exists()

    (tmp_path / "results" / "t2" / "report").unlink()
    assert not batch.done
    perform()
    assert ran == ["report t2"]


@pytest.mark.slow
def test_a_batch_writes_the_tables_of_the_ordinary_rules_and_can_be_forced(tmp_path):
    def tables(out, *targets):
        command = [sys.executable, "-m", "pmlcore", "run", config, "--out", out, "--", *targets]
        subprocess.run(command, check=True, timeout=900)
        return (out / "last" / "a" / "summary.csv").read_bytes()

    # The seventeenth analysis is alone in the fifth batch.
    config = write_config(tmp_path, 16, last=SMALL | {"models": {"a": {"formula": "y ~ x"}}})
    batched = tables(tmp_path / "batched", ".pmlcore/.batches/5.done")
    assert batched == tables(tmp_path / "alone", "last/a/summary.csv")

    (report := tmp_path / "batched" / "last" / "report.html").write_bytes(report.read_bytes()[:9])
    assert batched == tables(tmp_path / "batched", ".pmlcore/.batches/5.done", "--forceall")
    assert report.read_text(encoding="utf-8").rstrip().endswith("</html>")


@pytest.mark.parametrize("name", ["it's $x", "a\\b"])
def test_slurm_refuses_a_folder_that_its_shell_would_misread(tmp_path, name):
    with pytest.raises(PmlError, match="Give another --out"):
        launch.run(write_config(tmp_path, 1), tmp_path / name, None, slurm=True)
    assert not (tmp_path / name).exists()
