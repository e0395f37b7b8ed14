"""Whether a term has the same slope at every cutpoint of an ordinal model (Brant 1990).

Each cutpoint splits the classes in two. One scoring step from the fit gives a term's own slope for
each split, and a chi-square test compares those. The work is linear in the rows and the terms.
"""

import numpy as np
from scipy import special

from pmlcore.families.statistics import Statistics

MOST_SPLITS, MOST_ROWS = 5, 20_000
FALSE_ALARMS = 0.005  # over all the terms
# Slopes that differ by less over two sds of their term, in log odds, are alike for any purpose.
LEAST_GAP = 0.2
BLOCK_CELLS = 2**17


def split_sums(
    X: np.ndarray,
    passed: np.ndarray,
    chances: np.ndarray,
    densities: np.ndarray,
    counts: np.ndarray,
) -> Statistics:
    """Sums of 1, x and x^2 as (power, term, ...): alone, and times what the test needs of a row.

    `passed` says (row, split) whether the class lay above the split, `chances` how likely that was,
    and `densities` how fast that grows with the linear predictor.
    """
    splits = passed.shape[1]
    low, high = np.triu_indices(splits)
    sums = np.zeros((3, X.shape[1], 1 + 2 * splits + len(low)))
    step = max(256, BLOCK_CELLS // max(sums.shape))
    for rows in (slice(start, start + step) for start in range(0, len(X), step)):
        p, x = chances[rows], X[rows]
        residuals = passed[rows] - p
        # Expected covariances alone would make too much of a rare class that turns up in a small
        # level, and observed ones of a class that fails to.
        products = (p[:, high] * (1 - p[:, low]) + residuals[:, low] * residuals[:, high]) / 2
        parts = np.column_stack([np.ones(len(x)), residuals, densities[rows], products])
        parts *= counts[rows, None]
        sums[0] += parts.sum(axis=0)
        sums[1:] += [x.T @ parts, (x * x).T @ parts]
    plain, scores, weights, upper = np.split(sums, np.cumsum([1, splits, splits]), axis=-1)
    covariances = np.empty((*scores.shape, splits))
    covariances[..., low, high] = covariances[..., high, low] = upper
    return plain[..., 0], scores, weights, covariances


def uneven_terms(sums: Statistics, unit: float) -> np.ndarray:
    """The positions of the terms whose slopes differ, the clearest first."""
    plain, scores, weights, covariances = sums
    centres = weights[1] / np.maximum(weights[0], 1e-300)
    information = weights[2] - centres * weights[1]
    tested = np.flatnonzero((information > 1e-11 * weights[2]).all(axis=1))
    a, b, information = centres[tested, :, None], centres[tested, None, :], information[tested]
    covariance = (covariances[2, tested] - (a + b) * covariances[1, tested]) + (
        a * b * covariances[0, tested]
    )
    covariance /= information[:, :, None] * information[:, None, :]
    slopes = (scores[1] - centres * scores[0])[tested] / information

    gaps = np.diff(slopes)
    precision = np.linalg.pinv(np.diff(np.diff(covariance, axis=1), axis=2), hermitian=True)
    statistic = np.einsum("tk,tkl,tl->t", gaps, precision, gaps)
    mean, square = plain[1:, tested] / plain[0, tested]
    is_large = 2 * np.sqrt(np.abs(square - mean**2)) * np.ptp(slopes, axis=1) > LEAST_GAP * unit
    is_real = len(tested) * special.chdtrc(gaps.shape[1], statistic) < FALSE_ALARMS
    order = np.argsort(-statistic)
    return tested[order[(is_large & is_real)[order]]]
