"""From a formula and a table, or from arrays, to a checked fit."""

from pmlcore.fitting.entry import Arrays, chosen_seed, enforce_checks, fit, fit_arrays
from pmlcore.fitting.matching import chosen_family, match_family

__all__ = [
    "Arrays",
    "chosen_family",
    "chosen_seed",
    "enforce_checks",
    "fit",
    "fit_arrays",
    "match_family",
]
