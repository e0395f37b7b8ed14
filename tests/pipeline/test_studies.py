"""What runs and shows the studies. Their own claims are checked by running the workflow."""

import importlib
import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser

from pmlcore.errors import DataError
from pmlcore.pipeline import studies
from pmlcore.pipeline.bundle import PACKAGE, ROOT
from pmlcore.pipeline.config import read_config

NAMES = studies.study_names("all")
TOY = """\
import pandas as pd
from _study import Findings, Study, at_most, panels

def investigate(run):
    table = pd.DataFrame({"replications": [run.replications(3, 1000)], "draw": run.rng.random()})
    return Findings(table, panels(1, 1)[0], [at_most("Sums <b>add</b> up", "gap", VALUE, 1)])

if __name__ == "__main__":
    Study("Toy VALUE", "Why?", {"Sum": r"\\sum x"}, "A caption.").main(investigate)
"""


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(studies.SCRIPTS)
    return importlib.import_module


@pytest.fixture
def configure(tmp_path):
    def read(text, **overrides):
        (tmp_path / "c.yaml").write_text(text)
        return read_config(tmp_path / "c.yaml", overrides)

    return read


def test_the_bundled_config_has_every_study_and_a_users_has_those_it_names(configure):
    assert [s.name for s in read_config(ROOT / "config/config.yaml").studies] == NAMES
    assert configure("analyses: {a: {data: a.csv, models: {m: {formula: y ~ x}}}}").studies == []
    assert configure("seed: 7\nstudies: [shift]").studies == [studies.Study("shift", 7, False)]
    assert configure("studies: shift", thorough="true").studies == [studies.Study("shift", 1, True)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("studies: [bandits]", r"line 1 .*no study 'bandits'.*bandit"),
        ("studies: [_study]", "no study '_study'"),
        ("studies: []", "empty"),
        ("studies: all\nthorough: very", "line 2 .*true or false"),
        ("thorough: true", "`analyses` is missing"),
    ],
)
def test_a_fault_in_the_settings_is_named(configure, text, message):
    with pytest.raises(DataError, match=message):
        configure(text)


def test_a_study_is_known_by_its_own_script_and_the_shared_one(tmp_path, monkeypatch):
    monkeypatch.setattr(studies, "SCRIPTS", tmp_path)
    for name in ("a", "b", "_study"):
        (tmp_path / f"{name}.py").touch()

    def changed_by(file):
        both = [studies.Study(name, 1, False) for name in "ab"]
        before = [study.checksum for study in both]
        (tmp_path / file).write_text("# edited")
        return [x.name for x, old in zip(both, before, strict=True) if x.checksum != old]

    assert changed_by("a.py") == ["a"]
    assert changed_by("_b_cases.py") == ["b"]
    assert changed_by("_study.py") == ["a", "b"]


@pytest.mark.parametrize("name", NAMES)
def test_a_study_is_in_the_manual_and_its_mathematics_can_be_set(load, name):
    assert f"| `{name}` |" in (ROOT / "docs/studies.md").read_text(encoding="utf-8")
    for tex in load(name).STUDY.mathematics.values():
        assert MathTextParser("path").parse(f"${tex}$").width > 0


def test_claims_fail_when_they_should(load):
    record, noise = load("_study"), np.random.default_rng(1).normal(size=(400, 2))
    assert record.agrees("", noise, 0).holds
    assert not record.agrees("", noise, [0, 0.5]).holds  # ten standard errors, in one column
    assert record.exceeds("", noise + 0.5, 0).holds
    assert not record.exceeds("", noise, [-0.5, 0.1]).holds
    assert [record.at_most("", "", x, 1).holds for x in (1, 1.1, np.nan)] == [True, False, False]
    assert [record.at_least("", "", x, 1).holds for x in (1, 0.9, np.inf)] == [True, False, False]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One real run, in a checkout whose only studies are a sound toy and an unsound one."""
    root = tmp_path_factory.mktemp("checkout")
    for folder in ("workflow", "profiles"):
        shutil.copytree(ROOT / folder, root / folder)
    for file in ("Snakefile", "environment.yml"):
        shutil.copy(ROOT / file, root)
    (root / "src").mkdir()
    (root / "src/pmlcore").symlink_to(PACKAGE)
    scripts = root / "workflow/scripts/studies"
    for name, value in {"sound": "0.5", "unsound": "2.5"}.items():
        (scripts / f"{name}.py").write_text(TOY.replace("VALUE", value))
    (root / "c.yaml").write_text("seed: 5\nthorough: true\nstudies: [sound, unsound]")
    command = [sys.executable, "-m", "snakemake", "--cores", "1", "--configfile", "c.yaml"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(root / "src"))
        ended = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=900)
    return SimpleNamespace(ended=ended, scripts=scripts, results=root / "results")


def test_a_claim_that_fails_fails_the_run_by_name(run):
    assert run.ended.returncode != 0
    assert re.search(r"studies/unsound failed: .*seed 5.*add</b> up: gap 2.5", run.ended.stderr)
    assert not (run.results / "studies/unsound/checks.json").exists()


def test_a_study_gets_the_settings_and_gives_the_same_alone(run, tmp_path):
    folder = run.results / "studies/sound"
    assert json.loads((folder / "checks.json").read_bytes()) == [
        {"claim": "Sums <b>add</b> up", "value": 0.5, "bound": 1, "holds": True}
    ]
    table = f"replications,draw\n1000,{np.random.default_rng(5).random():.6g}\n"
    assert (folder / "table.csv").read_text() == table
    alone = [run.scripts / "sound.py", "--seed", "5", "--thorough", "--out", tmp_path]
    subprocess.run([sys.executable, *alone], check=True, capture_output=True)
    for file in ("table.csv", "checks.json", "figure.png"):
        assert (tmp_path / file).read_bytes() == (folder / file).read_bytes()


def test_the_index_shows_the_sound_study_with_nothing_to_fetch(run):
    page = (run.results / "index.html").read_text(encoding="utf-8")
    for shown in ("Toy 0.5", "Why?", r'alt="\sum x"', "&lt;b&gt;add", "gap 0.5 (at most 1)"):
        assert shown in page
    assert "Toy 2.5" not in page
    assert "<script" not in page
    assert re.findall(r'src="([^;"]*)', page) == ["data:image/svg+xml", "data:image/png"]
