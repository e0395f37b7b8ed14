"""How much more some groups' rows spread than others', by empirical Bayes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pmlcore.model.terms.group import GroupTerm

NARROWEST = 0.2  # of the usual spread


def group_spreads(
    terms: Sequence[GroupTerm], residuals: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """The spread of each row's group, relative to the usual: 1 unless groups differ beyond chance.

    Distances are taken from the median row of the finest level, so an effect's error is no spread.
    """
    if not terms:
        return np.ones(len(counts))
    terms = sorted(terms, key=lambda term: term.basis.levels)
    by_level = pd.Series(residuals).groupby(codes := terms[-1].basis.codes)
    distances = np.abs(residuals - by_level.quantile(interpolation="lower").to_numpy()[codes])
    if not (counts := counts * (distances > 0)).any():
        return np.ones(len(counts))
    logs = np.log(distances + 0.02 * np.median(distances[counts > 0]))
    left = logs = logs - np.average(logs, weights=counts)
    for term in terms:
        left = left - _shrunken_means(left, term.basis.codes, counts)
    return np.maximum(np.exp(logs - left), NARROWEST)


def _shrunken_means(values: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean of each row's level, drawn towards 0."""
    sizes = np.bincount(codes, counts)
    means, levels = np.bincount(codes, counts * values) / np.maximum(sizes, 1), np.sum(sizes > 0)
    noise = counts @ (values - means[codes]) ** 2 / max(counts.sum() - levels, 1)
    # The variance between levels is taken two standard errors low, so that chance leaves it at 0.
    between = (sizes @ means**2 - (levels + 2 * np.sqrt(2 * levels)) * noise) / counts.sum()
    if not (between > 0 and noise > 0):
        return np.zeros(len(values))
    return (means * sizes / (sizes + noise / between))[codes]
