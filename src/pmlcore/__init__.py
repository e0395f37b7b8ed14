"""Probabilistic machine learning for tables.

Each name loads its module when first used, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pmlcore.errors import (
    ConvergenceError,
    DataError,
    ExtrapolationWarning,
    FitWarning,
    FormulaError,
    ModelError,
    NewGroupWarning,
    PmlError,
)

if TYPE_CHECKING:
    from pmlcore import families, information, losses, priors, random
    from pmlcore import sklearn as sklearn  # An extra, so `import *` leaves it out.
    from pmlcore.classifiers import fit_baseline, fit_generative, fit_labels, minimize_risk
    from pmlcore.curves import kaplan_meier
    from pmlcore.fitted import Fit
    from pmlcore.fitting import fit, fit_arrays
    from pmlcore.information import bayes_rule
    from pmlcore.io import read_table
    from pmlcore.loading import load
    from pmlcore.losses import empirical_risk
    from pmlcore.mixtures import fit_mixture
    from pmlcore.pages.tabulation import table
    from pmlcore.selection import compare, cross_validate
    from pmlcore.shift import detect_shift

_MODULES = ("families", "information", "losses", "priors", "random", "sklearn")
_HOMES = {
    "Fit": "fitted",
    "bayes_rule": "information",
    "compare": "selection",
    "cross_validate": "selection",
    "detect_shift": "shift",
    "empirical_risk": "losses",
    "fit": "fitting",
    "fit_arrays": "fitting",
    "fit_baseline": "classifiers",
    "fit_generative": "classifiers",
    "fit_labels": "classifiers",
    "fit_mixture": "mixtures",
    "kaplan_meier": "curves",
    "load": "loading",
    "minimize_risk": "classifiers",
    "read_table": "io",
    "table": "pages.tabulation",
}

__all__ = [
    "ConvergenceError",
    "DataError",
    "ExtrapolationWarning",
    "Fit",
    "FitWarning",
    "FormulaError",
    "ModelError",
    "NewGroupWarning",
    "PmlError",
    "bayes_rule",
    "compare",
    "cross_validate",
    "detect_shift",
    "empirical_risk",
    "families",
    "fit",
    "fit_arrays",
    "fit_baseline",
    "fit_generative",
    "fit_labels",
    "fit_mixture",
    "information",
    "kaplan_meier",
    "load",
    "losses",
    "minimize_risk",
    "priors",
    "random",
    "read_table",
    "table",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"pmlcore.{name}")
    if name in _HOMES:
        return getattr(import_module(f"pmlcore.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'pmlcore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES})
