"""What few sampling units do to a sandwich, and its correction (Bell and McCaffrey 2002).

Where the curvature is the identity, let unit g hold the part A_g of it. Fitting takes
B = sum A_g^2 from the expected variance of the scores, and the fewer units a direction rests on,
the fewer degrees of freedom its variance has. Both are put right along the eigenvectors of B.

A variance from few units may be small by chance, and from one it is zero. So it is drawn up towards
that of a working model, in which a cluster's rows share an effect (Imbens and Kolesar 2016).
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from pmlcore.design.survey import Survey, sum_by

ROWS_PER_UNKNOWN = 200  # Rows of less leverage than 1 in so many are sampled.
WORKING_DF = 4.0  # the degrees of freedom that the working model counts for
ALONE = 1e-6  # those of a direction that one unit determines
TAIL = 0.975  # at which a direction's own t is matched
TINY = 1e-300


class Channel(NamedTuple):
    """The rows of a linear predictor or of a parameter, in the unknowns at `positions`.

    The curvature is columns' diag(curvatures) columns + prior. A row's weighted score would have
    the variance curvature x weight, if the model were true and the rows independent.
    """

    positions: np.ndarray
    prior: np.ndarray
    columns: np.ndarray
    scores: np.ndarray
    curvatures: np.ndarray
    weights: np.ndarray
    units: np.ndarray


class Correction(NamedTuple):
    """A variance J of the scores becomes `scaling` J `scaling`' + `borrowed` `borrowed`'."""

    scaling: np.ndarray
    borrowed: np.ndarray

    def __call__(self, variance: np.ndarray) -> np.ndarray:
        return self.scaling @ variance @ self.scaling.T + self.borrowed @ self.borrowed.T


class Directions(NamedTuple):
    """One channel's. Scores are `axes` times coordinates, and `inverse` gives those.

    Along each the working model gives the scores the variance `working`. Fitting leaves the share
    `left` of a variance, with `df` degrees of freedom.
    """

    axes: np.ndarray
    inverse: np.ndarray
    working: np.ndarray
    left: np.ndarray
    df: np.ndarray

    @classmethod
    def of(cls, channel: Channel, clustered: bool) -> Self:
        rows, factors = _sample(channel)
        curvatures, weights = channel.curvatures, channel.weights
        roots = channel.columns[rows] * np.sqrt(curvatures[rows] * factors)[:, None]
        sizes, axes = np.linalg.eigh(roots.T @ roots + channel.prior)
        sds = np.sqrt(sizes.clip(1e-14 * sizes[-1] + TINY))
        roots = roots @ (axes / sds)
        units, counts = np.unique(channel.units[rows], return_inverse=True, return_counts=True)[1:]
        taken, turn = np.linalg.eigh(_squared_parts(roots, units, counts))
        squares, inverse = (roots @ turn) ** 2, (axes / sds @ turn).T
        by_unit = sum_by(units, squares * weights[rows, None], len(counts))
        left = (1 - taken / squares.sum(axis=0).clip(TINY)).clip(ALONE**2)
        df = left * by_unit.sum(axis=0) ** 2 / np.sum(by_unit**2, axis=0).clip(TINY)
        dispersion = channel.scores @ channel.scores / max(curvatures @ weights, TINY)
        working = dispersion * by_unit.sum(axis=0)
        if clustered and (shared := _shared_variance(channel, left[df > ALONE])):
            totals = sum_by(channel.units, channel.columns, factors=curvatures) @ inverse.T
            working += shared * (np.sum(totals**2, axis=0) - curvatures[rows] @ squares).clip(0)
        return cls(axes * sds @ turn, inverse, working, left, df)


def correction(
    channels: Sequence[Channel], survey: Survey, variance: np.ndarray, as_published: bool
) -> Correction:
    """For the scores' `variance`. If `as_published`, only where a single unit leaves it zero."""
    scaling, borrowed = np.eye(len(variance)), np.zeros_like(variance)
    for channel in channels:
        found = Directions.of(channel, clustered := survey.clusters is not None)
        own, factors = np.ix_(channel.positions, channel.positions), 1.0 * (found.df > ALONE)
        shortfall = found.working * (1 - factors)
        if not as_published:
            factors *= np.sqrt((1 - 1 / survey.sizes.sum()) / found.left.clip(0.01))
            seen = factors**2 * np.vecdot(found.inverse @ variance[own], found.inverse)
            shortfall = (found.working - seen).clip(0) * WORKING_DF / (WORKING_DF + found.df)
        if clustered and not as_published:
            df = np.minimum(found.df + WORKING_DF, survey.df)
            factors *= stdtrit(df, TAIL) / stdtrit(survey.df, TAIL)
        scaling[own] = (found.axes * factors) @ found.inverse
        borrowed[own] = found.axes * np.sqrt(shortfall)
    return Correction(scaling, borrowed)


def _shared_variance(channel: Channel, left: np.ndarray) -> float:
    """That of an effect on all of a cluster's rows, from the products of their scores in pairs."""
    scores, curvatures = channel.scores, channel.curvatures
    totals, sizes = np.bincount(channel.units, scores), np.bincount(channel.units, curvatures)
    products = totals @ totals / (left.mean() if len(left) else 1) - scores @ scores
    pairs = sizes @ sizes - curvatures @ curvatures
    return max(products / pairs, 0.0) if pairs > 1e-6 * (sizes @ sizes) else 0.0


def _sample(channel: Channel) -> tuple[np.ndarray, np.ndarray]:
    """Rows at even steps of their rough leverage, and how many each stands for."""
    X, curvatures = channel.columns, channel.curvatures
    diagonal = np.einsum("ij,ij,i->j", X, X, curvatures).clip(TINY)
    leverages = curvatures * np.einsum("ij,ij,j->i", X, X, 1 / diagonal)
    chances = np.minimum(ROWS_PER_UNKNOWN * leverages, 1)
    rows = np.flatnonzero(np.diff(np.floor(chances.cumsum() + 0.5), prepend=0))
    return rows, 1 / chances[rows]


def _squared_parts(roots: np.ndarray, units: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The sum over the units of (R'R)^2, for a unit's rows R. Units of one size go together."""
    order, size = np.lexsort((units, counts[units])), roots.shape[1]
    lengths, numbers = np.unique(counts, return_counts=True)
    parts, total = np.split(roots[order], np.cumsum(lengths * numbers)[:-1]), np.zeros((size, size))
    for length, part in zip(lengths, parts, strict=True):
        R = part.reshape(-1, length, size)
        total += part.T @ (R @ R.mT @ R if length < size else R @ (R.mT @ R)).reshape(-1, size)
    return total
