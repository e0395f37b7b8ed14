from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support import simulated

import pmlcore as pml
from pmlcore.pages.printout import rounded_summary

LABEL = "<script>&$x$ and a tail that is longer than the fifty characters at which pandas cuts"


def parsed(fitted):
    return ElementTree.fromstring(fitted._repr_html_().replace("<br>", "<br/>"))


@pytest.mark.parametrize(
    "make",
    [
        lambda table: pml.fit("y ~ x + g", table, seed=1),
        lambda table: pml.fit_generative("g ~ x + z", table),
        lambda table: pml.minimize_risk("y ~ x + g", table, loss="hinge"),
        lambda table: pml.fit_labels("y + w ~ x + g", table.assign(w=table.z > 0), seed=1),
        lambda table: pml.fit_mixture(table[["x", "z"]].rename(columns={"z": LABEL}), 2, seed=1),
    ],
)
def test_a_notebook_shows_what_a_terminal_does_with_labels_as_text(make):
    fitted = make(simulated("logit").replace({"b": LABEL, "a": "0"}))
    page = parsed(fitted)
    shown = " ".join(page.itertext())
    assert page.find(".//script") is None
    assert LABEL in shown
    assert sorted(shown.split()) == sorted(repr(fitted).split())


def test_a_failed_check_comes_first():
    with pytest.warns(pml.FitWarning):
        fit = pml.fit("y ~ x", simulated("logit"), draws=20, seed=1)
    assert parsed(fit)[0].text.startswith("FAILED")


def test_a_caution_is_shown():
    table = pd.DataFrame({"y": [0, 1, 30, 0, 2, 50] * 5})
    fit = pml.fit("y ~ 1", table, family="poisson", method="mle")
    assert "overdispersed" in parsed(fit)[-1].text


def test_a_long_table_shows_its_ends():
    rng = np.random.default_rng(0)
    fit = pml.fit_arrays(rng.standard_normal((300, 150)), rng.standard_normal(300), method="mle")
    names = [cell.text for cell in parsed(fit).findall(".//tbody/tr/th")]
    assert (names[0], names[20], names[-1], len(names)) == ("x0", "...", "sigma", 41)
    assert len(repr(fit).splitlines()) < 60


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
def test_another_seed_moves_only_the_last_digit(method):
    table = simulated("gaussian", 50)
    fits = (pml.fit("y ~ x + z", table, method=method, draws=250, seed=seed) for seed in (1, 2))
    one, other = (rounded_summary(fit)[["estimate", "sd"]] for fit in fits)
    last_place = 10.0 ** -one.map(lambda text: len(text.partition(".")[2]))
    assert ((one.astype(float) - other.astype(float)).abs() <= 10 * last_place).all(axis=None)


def test_a_narrow_terminal_shows_every_column_within_its_width(monkeypatch):
    table = simulated("logit").replace({"b": "a level with a long name"})
    fit = pml.fit(
        "y ~ x + z + g + I(x ** 2) + I(z ** 2) + I(x ** 3) + I(z ** 3) + x:z", table, seed=1
    )
    monkeypatch.setenv("COLUMNS", "70")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    tables = [fit.effects(), fit.sensitivity(), pml.compare({"the only model": fit})]
    for shown, columns in [(fit, fit.summary()), *zip(tables, tables, strict=True)]:
        assert max(map(len, repr(shown).splitlines())) <= 70
        assert set(columns) <= set(repr(shown).split())


def test_a_table_that_prints_rounded_keeps_its_numbers_and_can_be_changed():
    fit = pml.fit("y ~ x", simulated("gaussian"), method="mle")
    effects, slope = fit.effects(), fit.summary()["estimate"]["x"]
    effects["note"], effects["sd"] = 1, "hidden"
    assert repr(effects).splitlines()[1].split()[:3] == ["x", f"{slope:.4g}", "hidden"]
    assert effects["estimate"]["x"] == pytest.approx(slope, rel=1e-9)
    assert type(effects[["estimate"]]) is pd.DataFrame
