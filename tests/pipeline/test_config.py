"""Configs as people type them."""

from pathlib import Path

import pytest

from pmlcore import PmlError, priors
from pmlcore.pipeline import launch
from pmlcore.pipeline.bundle import ROOT
from pmlcore.pipeline.config import read_config
from pmlcore.priors import PRIORS

CLEAN = """\
seed: 1
analyses:
  loans:
    data: loans.csv
    models:
      base:
        formula: default ~ income
"""
MODEL = " " * 8


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **overrides):
        (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
        return read_config(tmp_path / "mine.yaml", overrides).analyses

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("seed: 1", 'seed: "1"'), "utf-8"),
        (CLEAN.replace("seed: 1", "---\nseed:"), "utf-8"),
        (CLEAN + MODEL + "family:\n", "utf-8"),
    ],
)
def test_ways_of_saving_change_nothing(read, text, encoding):
    assert read(text, encoding) == read(CLEAN)


@pytest.mark.parametrize("word", ["yes", "no", "NO", "on", "007", "2024", "1.10", "2024-03-01"])
def test_names_and_labels_stay_as_typed(read, word):
    text = CLEAN.replace("  loans:", f"  {word}:").replace("base:", f"{word}:")
    (analysis,) = read(text + MODEL + f"event: {word}\n")
    assert analysis.name == word
    assert analysis.models[word]["event"] == word


def test_values_take_the_type_that_their_setting_needs(read):
    text = CLEAN + MODEL + "prior: {normal: {mean: 0, sd: 1e-3}}\n" + MODEL + "draws: 2e3\n"
    (analysis,) = read(text + "    dayfirst: no\n    sheet: 2024\n    folds: '5'\n")
    assert analysis.folds.count == 5
    assert PRIORS.resolve(analysis.models["base"]["prior"]) == priors.Normal(0, 0.001)
    assert repr(analysis.models["base"]["draws"]) == "2000"
    assert analysis.source.options == {"sheet": "2024", "dayfirst": False}


def test_models_share_settings_by_anchors(read):
    text = CLEAN.replace("base:", "base: &base") + MODEL + "draws: 10\n"
    (analysis,) = read(text + "      more: {<<: *base, draws: 20}\n")
    assert analysis.models["more"] == {"formula": "default ~ income", "draws": 20}


def test_paths_are_relative_to_the_config_or_to_home(read, tmp_path):
    (analysis,) = read(CLEAN.replace("loans.csv", "my {new} loans.csv") + "    predict: ~/a.csv\n")
    assert analysis.source.path == tmp_path / "my {new} loans.csv"
    assert analysis.predict.path == Path.home() / "a.csv"


def test_seeds_differ_by_root_analysis_and_model(read):
    (one,), (other,) = read(CLEAN), read(CLEAN.replace("  loans:", "  debts:"))
    seeds = [one.seed(), one.seed("a"), one.seed("b"), other.seed("a")]
    assert len({*seeds, read(CLEAN, seed=2)[0].seed("a")}) == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "`analyses` is missing"),
        ("just words", "Expected indented"),
        (CLEAN.replace("formula", "fromula"), r"line 7 .*'fromula'. Did you mean 'formula'"),
        (CLEAN.replace("analyses", "analysis"), "line 2 .*Did you mean 'analyses'"),
        (CLEAN + "      base: {formula: a ~ b}\n", "'base' is given twice, on lines 6 and 8"),
        (CLEAN + "      Base: {formula: a ~ b}\n", "'base' and 'Base' would share a folder"),
        (CLEAN + "      more: {formula: y ~ poly(x, 2)}\n", "quotes around a value"),
        (CLEAN + "      more:\n", r"line 8 \(analyses > loans > models > more\).*found nothing"),
        (CLEAN + MODEL + "family: logti\n", "line 8 .*Did you mean 'logit'"),
        (CLEAN + MODEL + "method: mel\n", "Did you mean 'mle'"),
        (CLEAN + MODEL + "prior: {normal: 3}\n", "'normal' cannot be made"),
        (CLEAN + MODEL + "draws: many\n", "Expected a whole number, but found 'many'"),
        (CLEAN + MODEL + "chains: 0\n", "at least 1"),
        (CLEAN + "\tpredict: a.csv\n", "line 8: this is not YAML"),
        (CLEAN + "    types: {zip: factr}\n", "Did you mean 'factor'"),
        (CLEAN + "    simulate: {truth: {sigma: 1}}\n", "exactly one of `data`, `simulate`"),
        (CLEAN.replace("data: loans.csv", "simulate: {truth: {x: 1}}"), "positive 'sigma'"),
        (CLEAN.replace("data: loans.csv", "simulate: {truth: {}, family: ordinal}"), "needs more"),
        (CLEAN + MODEL + "kind: generatve\n", "Did you mean 'generative'"),
        (CLEAN + MODEL + "kind: discriminant\n", "line 6 .*`loss` is missing"),
        (CLEAN + MODEL + "penalty: 1\n", "no setting of a regression model.*discriminant"),
        (CLEAN + "      more: {family: logit}\n", "`formula` is missing"),
        (CLEAN + "    folds: 1\n", "at least 2"),
        (CLEAN + "    folds: {loss: brir}\n", "Did you mean 'brier'"),
        (
            CLEAN + "    costs: {no: {a: 0, b: 1}, yes: {a: 5}}\n",
            r"yes\): The cost of 'b' is missing",
        ),
        (CLEAN + "    costs: {no: {a: .inf}}\n", "finite number"),
        (CLEAN + "      m: {kind: mixture, components: 2}\n    folds: 5\n", "no response"),
        ("analyses: &a {x: {models: *a}}", "refers to itself"),
    ],
)
def test_a_fault_is_named_in_the_users_terms(read, text, message):
    with pytest.raises(PmlError, match=message):
        read(text)


@pytest.mark.parametrize("old", ["  loans:", "  base:"])
@pytest.mark.parametrize(
    "name",
    ["..", "../up", "/tmp/x", "a/b", "a\\b", "~", ".pmlcore", "{x}", "Studies", "index.html"],
)
def test_a_name_cannot_leave_its_folder_or_take_anothers(read, old, name):
    with pytest.raises(PmlError, match="cannot name a folder|own results use the name"):
        read(CLEAN.replace(old, f"  '{name}':"))


@pytest.mark.parametrize("name", ["my loans (2024)", "âge", "收入", "आय_मॉडल"])
def test_a_name_may_be_in_any_language(read, name):
    assert read(CLEAN.replace("  loans:", f"  {name}:"))[0].name == name


def test_the_examples_name_files_that_ship():
    analyses = read_config(ROOT / "config" / "config.yaml").analyses
    tables = [table for each in analyses for table in (each.source, each.predict)]
    assert all(table.path.is_file() for table in tables if hasattr(table, "path"))


def test_the_rules_get_the_config_that_was_launched_unless_it_is_overridden(tmp_path, monkeypatch):
    (path := tmp_path / "c.yaml").write_text("studies: conjugacy")
    monkeypatch.setattr(launch, "_snakemake", lambda *_: True)
    monkeypatch.setenv(launch.CONFIG_VARIABLE, "")
    monkeypatch.setattr(launch.state, "claim", lambda _: None)
    (tmp_path / launch.state.HIDDEN).mkdir()
    launch.run(path, tmp_path, 1)
    path.write_text("studies: bandit")
    assert launch.workflow_config(path, {}).studies[0].name == "conjugacy"
    assert launch.workflow_config(path, {"seed": 5}).studies[0].seed == 5
