"""Scores for the mean, the spread and the zeros, from the rows of a predictive check."""

import numpy as np
from scipy import special

from pmlcore.criticism.misfits.candidates import uniform_scores
from pmlcore.criticism.misfits.score_tests import Scores
from pmlcore.criticism.replicates import Replicates
from pmlcore.families import Family, Lognormal

STEP = 1e-4  # in the linear predictor, to take a derivative
LEAST_TAIL = 0.002


def quantile_residuals(family: Family, found: Replicates, rng: np.random.Generator) -> np.ndarray:
    """Randomized quantile residuals from 0 to 1, held back from the ends so that none dominates.

    If zeros have a parameter of their own, they are among the other values, and NaN for a zero.
    """
    y, at = found.observed[:, None], (found.eta[:, None], [x[..., None] for x in found.parameters])
    above = family.tails(y, rng.random(y.shape), *at)[1]
    if "zero" in family.parameters:
        positive = family.tails(0 * y, np.ones(()), *at)[1]
        above = np.where(y > 0, above / np.maximum(positive, 1e-300), np.nan)
    return np.clip(1 - above[:, 0], LEAST_TAIL, 1 - LEAST_TAIL)


def mean_scores(family: Family, found: Replicates, ranks: np.ndarray) -> Scores:
    """The quasi-likelihood scores of the mean or, with long tails or extra zeros, normal scores."""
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
