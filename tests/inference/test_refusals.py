"""The manual's table of what is refused with groups or smooths is true, and it is complete."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pmlcore as pml
from pmlcore import priors
from pmlcore.families import Quantile
from pmlcore.inference.methods import METHODS

ROWS, SLOPE = 160, 1.0
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.standard_normal(ROWS), "g": np.arange(ROWS) % 8})
ETA = SLOPE * TABLE["x"] + np.sin(TABLE["g"])
TABLE["y"], TABLE["event"] = RNG.normal(ETA), RNG.logistic(ETA) > 0

# Each setting, under the name that the table has for it if it has one.
SETTINGS = {
    "default": {},
    "Quantile": {"family": Quantile(0.5)},
    "Ridge()": {"prior": priors.Ridge()},
    "Ridge(1)": {"prior": priors.Ridge(1)},
    "Laplace": {"prior": priors.Laplace(scale=1)},
    "StudentT": {"prior": priors.StudentT(scale=1)},
    "Horseshoe": {"prior": priors.Horseshoe()},
    "ZellnerG": {"prior": priors.ZellnerG()},
    "Jeffreys": {"prior": priors.Jeffreys(), "family": "logit"},
    "Jeffreys, gaussian": {"prior": priors.Jeffreys()},
}


def documented():
    """The (method, setting) pairs that docs/limits.md says are refused."""
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
    lines = page.split("## With groups or smooths")[1].split("\n## ")[0].splitlines()
    rows = [line.split("|")[1:3] for line in lines if line.startswith("|")][2:]
    return {
        (method, setting)
        for methods, settings in rows
        for method in re.findall(r'`"(\w+)"`', methods)
        for setting in re.findall(r"`(.+?)`", settings) or SETTINGS
    }


def test_every_entry_of_the_table_is_tried():
    assert documented() <= {(method, setting) for method in METHODS for setting in SETTINGS}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("term", ["(1 | g)", "s(g)"])
def test_a_method_finds_the_slope_unless_the_table_refuses_it(term, setting):
    options, refused = SETTINGS[setting], set()
    formula = f"{'event' if options.get('family') == 'logit' else 'y'} ~ x + {term}"
    for method in METHODS:
        try:
            fit = pml.fit(formula, TABLE, method=method, seed=1, threads=1, **options)
        except pml.ModelError:
            refused.add(method)
        else:
            slope = fit.summary().loc["x"]
            assert abs(slope["estimate"] - SLOPE) < 4.5 * slope["sd"], method
    assert refused == {method for method, other in documented() if other == setting}
