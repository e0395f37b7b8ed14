"""What Snakemake finds stale after each kind of change, by dry runs on one folder of results."""

import os
import re
import shutil
import subprocess
import sys
from multiprocessing import get_context

import numpy as np
import pytest
import snakemake.cli  # noqa: F401 (loaded once, for all the forked runs)
import yaml
from support import simulated

from pmlcore.errors import PmlError
from pmlcore.pipeline import bundle, launch, state, steps  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*use of fork")]

COSTS = {"no": {"lend": 0, "refuse": 1}, "yes": {"lend": 5, "refuse": 0}}
REPORT = {"findings", "report"}


def configure(folder, second="y ~ z", seed=1, **settings):
    """`a` is a regression and `b` a baseline. A setting of None is left out."""
    models = {
        "a": {"formula": "y ~ x", "method": "mle", "draws": 50},
        "b": {"formula": second, "kind": "tree"},
    }
    analysis = {"data": "t.csv", "predict": "new.csv", "test": "later.csv", "models": models}
    analysis |= {"folds": 2, "costs": COSTS, **settings}
    analysis = {name: value for name, value in analysis.items() if value is not None}
    (folder / "c.yaml").write_text(yaml.safe_dump({"seed": seed, "analyses": {"x": analysis}}))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    table = simulated("logit", rows=80).assign(w=np.arange(80.0))
    table = table.assign(y=np.where(table.y, "yes", "no"), w=table.w.where(table.w > 4))
    for name in ("t", "new", "later"):
        table.to_csv(folder / f"{name}.csv", index=False)
    configure(folder)
    command = [sys.executable, "-m", "pmlcore", "run", "c.yaml"]
    subprocess.run(command, cwd=folder, check=True, timeout=900)
    return folder


@pytest.fixture
def folder(built, tmp_path):
    """A copy in another place, where the user's tables have new dates."""
    copy = shutil.copytree(built, tmp_path / "moved")
    for table in copy.glob("*.csv"):
        table.touch()
    return copy


def dry_run(folder, *further):
    def run():
        with (folder / "plan.txt").open("w") as sys.stdout:
            launch.run(folder / "c.yaml", folder / "results", 1, ["--dry-run", *further])

    (process := get_context("fork").Process(target=run)).start()
    process.join()
    assert process.exitcode == 0
    return (folder / "plan.txt").read_text()


def stale(folder):
    """Each job that would run, as its rule and its model."""
    lines = dry_run(folder, "--summary").splitlines()
    pending = (line.split("\t")[0] for line in lines if line.endswith("update pending"))
    found = (re.fullmatch(r"\.pmlcore/x/(?:(\w)/)?\.(\w+)\.done", path) for path in pending)
    return {" ".join(filter(None, match.groups()[::-1])) for match in found if match}


def each(*names):
    return {f"{step} {model}" for step in names for model in "ab"}


A = {f"{step} a" for step in ("fit", "diagnostics", "figures", "folds", "test", "predict")} | REPORT
B = {f"{step} b" for step in ("baseline", "folds", "test", "predict")} | REPORT


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, set()),
        ({"second": "y ~ z + x"}, B),
        ({"second": "y ~ z + g"}, {"data", *B}),
        ({"second": "y ~ z + w"}, {"data", *A, *B}),
        ({"seed": 2}, A | B),
        ({"title": "Other"}, REPORT),
        ({"focus": "x"}, REPORT),  # It is the analysis's name too.
        ({"types": {"g": "factor"}}, {"data", *A, *B}),
        ({"costs": COSTS | {"yes": {"lend": 9, "refuse": 0}}}, each("predict", "test") | REPORT),
        ({"folds": 3}, each("folds", "test") | REPORT),
        ({"predict": {"data": "new.csv", "of": "outcome"}}, each("predict") | {"report"}),
        ({"predict": None}, REPORT),
        ({"test": None}, REPORT),
    ],
)
def test_a_setting_reruns_what_depends_on_it(folder, change, expected):
    configure(folder, **change)
    assert stale(folder) == expected


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("t.csv", {"data", *A, *B}),
        ("new.csv", each("predict") | {"report"}),
        ("later.csv", each("test") | REPORT),
        ("results/x/a/fit.nc", A),
        ("results/x/b/summary.csv", B),
        ("results/.pmlcore/x/a/held_out.npz", {"folds a", *REPORT}),
    ],
)
def test_a_changed_file_reruns_what_depends_on_it_whatever_its_date(folder, file, expected):
    path = folder / file
    before = path.stat()
    path.write_bytes(path.read_bytes().rstrip().rpartition(b"\n")[0])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert stale(folder) == expected


def test_other_software_or_lost_records_rerun_everything(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(np, "__version__", "0.1")
        patch.setattr(bundle, "software", bundle.software.__wrapped__)
        assert stale(folder) == {"data", *A, *B}
    shutil.rmtree(folder / "results/.snakemake")
    assert stale(folder) == {"data", *A, *B}


def test_the_users_tables_are_inputs_of_the_rules(folder):
    lines = dry_run(folder, "--detailed-summary").splitlines()
    inputs = {line.split("\t")[0]: line for line in lines}
    assert "t.csv" in inputs["x/a/fit.nc"]
    assert "new.csv" in inputs["x/a/predictions.csv"]


@pytest.mark.parametrize("name", ["it's $x", "a\\b"])
def test_slurm_refuses_a_folder_that_its_shell_would_misread(tmp_path, name):
    configure(tmp_path)
    with pytest.raises(PmlError, match="Give another --out"):
        launch.run(tmp_path / "c.yaml", tmp_path / name, None, slurm=True)
    assert not (tmp_path / name).exists()


def test_only_the_steps_of_the_present_config_repeat_their_warnings(folder, capsys, monkeypatch):
    monkeypatch.setattr(launch, "_snakemake", lambda *_: True)
    monkeypatch.setattr(state, "claim", lambda _: None)
    monkeypatch.setenv(launch.CONFIG_VARIABLE, "")
    for model, step in ("a", "folds"), ("a", "predict"), ("b", "fit"), ("gone", "fit"):
        state.leave_receipt(folder / f"results/.pmlcore/x/{model}/.{step}.done", [step])
    configure(folder, predict=None, test=None)
    launch.run(folder / "c.yaml", folder / "results", 1)
    assert capsys.readouterr().err == "Warning: folds\n"
