"""Scores for the mean, the spread and the zeros, from the rows of a predictive check."""

import numpy as np
from scipy import special

from pmlcore.criticism.misfits.candidates import uniform_scores
from pmlcore.criticism.misfits.score_tests import Scores
from pmlcore.criticism.replicates import Replicates
from pmlcore.families import Family, Lognormal

STEP = 1e-4  # in the linear predictor, to take a derivative


def quantile_residuals(family: Family, found: Replicates, rng: np.random.Generator) -> np.ndarray:
    """Each response's randomized rank among its simulated ones (Dunn and Smyth 1996), from 0 to 1.

    If zeros have a parameter of their own, it is among the values above zero, and NaN for a zero.
    """
    y, simulated = found.observed, found.simulated
    apart = "zero" in family.parameters
    zeros = np.sum(simulated == 0, axis=0) if apart else 0
    below, ties = np.sum(simulated < y, axis=0) - zeros, np.sum(simulated == y, axis=0)
    ranks = (below + rng.random(len(y)) * (ties + 1)) / (len(simulated) - zeros + 1)
    return np.where(apart & (y == 0), np.nan, ranks)


def mean_scores(family: Family, found: Replicates, ranks: np.ndarray) -> Scores:
    """Those of quasi-likelihood, unless long tails or extra zeros make `ranks` tell more."""
    if family.heavy_tailed or isinstance(family, Lognormal) or "zero" in family.parameters:
        return Scores(np.nan_to_num(special.ndtri(ranks)), 1.0 * ~np.isnan(ranks))
    if found.focus is not None:
        return Scores(found.residuals[0], found.fitted * (1 - found.fitted))
    eta, parameters = found.eta[:, None], [x[..., None] for x in found.parameters]
    variance = family.variance(eta, parameters)[:, 0]
    behind, ahead = family.mean(eta + np.array([-STEP, STEP]), parameters).T
    slope = 1.0 if family.additive else (ahead - behind) / (2 * STEP)
    weights = np.divide(slope, variance, out=np.zeros(len(eta)), where=variance > 0)
    return Scores(weights * found.residuals[0], weights * slope)


def spread_scores(residuals: np.ndarray) -> Scores:
    """Ranks of the distances from the median (Conover, Johnson and Johnson 1981). NaN has none."""
    used, values = ~np.isnan(residuals), np.zeros(len(residuals))
    if used.any():
        distances = np.abs(residuals[used] - np.median(residuals[used]))
        values[used] = 12**0.5 * (uniform_scores(distances) - 0.5)
    return Scores(values, 1.0 * used)


def zero_scores(y: np.ndarray, chance: np.ndarray) -> Scores:
    return Scores((y == 0) - chance, chance * (1 - chance))
