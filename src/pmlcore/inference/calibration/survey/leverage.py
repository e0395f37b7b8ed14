"""What few sampling units do to a sandwich, and its correction (Bell and McCaffrey 2002).

Where the curvature is the identity, let unit g hold the part A_g of it. Fitting takes
B = sum A_g^2 from the expected variance of the scores, and the fewer units a direction rests on,
the fewer degrees of freedom its variance has. Both are put right along the eigenvectors of B.

A variance from few units may be small by chance, and from one it is zero. So it is drawn up towards
that of a working model, in which a cluster's rows share an effect (Imbens and Kolesar 2016). Where
the terms fit each cluster's level, that effect is hidden and the rows may still be alike, as a
panel's are from year to year. Then it borrows the largest design effect of the other directions.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from pmlcore.design.survey import Survey, sum_by, t_widening

WORKING_DF = 4.0  # the degrees of freedom that the working model counts for
LEAST_DF = 3  # With fewer, Student's t has no sd.
ALONE = 1e-6  # the degrees of freedom of a direction that one unit determines
PRIOR_ALONE = 1e-6  # the rows' share in the curvature of a direction that they do not reach
TINY = 1e-300


class Channel(NamedTuple):
    """Rows of a linear predictor or of a parameter, in the unknowns at `positions`.

    The curvature is columns' diag(curvatures) columns + prior. If rows were independent, a score
    would have the variance curvature x weight. Three sums are over all rows: the squares of the
    clusters' scores and of the rows', and the curvatures' products in pairs within clusters.
    Heavy tails of the clusters' scores divide their degrees of freedom by the `heaviness`.
    """

    positions: np.ndarray
    prior: np.ndarray
    columns: np.ndarray
    curvatures: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    between: float
    within: float
    pairs: float
    heaviness: float = 1.0

    def with_rows(self, columns: np.ndarray, weights: np.ndarray, units: np.ndarray) -> Self:
        """With more rows, whose curvatures are 1."""
        more = columns, np.ones(len(units)), weights, units
        names = "columns", "curvatures", "weights", "units"
        joined: Any = {
            k: np.concatenate([getattr(self, k), x]) for k, x in zip(names, more, strict=True)
        }
        return self._replace(**joined)

    @property
    def levels_are_fitted(self) -> bool:
        """Whether the clusters' scores add up to far less than independent rows' would."""
        return self.between < self.within / 2

    def shared_variance(self, left: float) -> float:
        """The variance of an effect on all of a cluster's rows, of which fitting `left` a share."""
        is_known = self.pairs > 1e-9 * self.curvatures @ self.curvatures
        return max(self.between / left - self.within, 0) / self.pairs if is_known else 0.0


class Correction(NamedTuple):
    """A variance J of the scores becomes `scaling` J `scaling`' + `borrowed` `borrowed`'."""

    scaling: np.ndarray
    borrowed: np.ndarray

    def __call__(self, variance: np.ndarray) -> np.ndarray:
        return self.scaled(variance) + self.borrowed @ self.borrowed.T

    def scaled(self, variance: np.ndarray) -> np.ndarray:
        return self.scaling @ variance @ self.scaling.T

    def with_bias(self, scores: np.ndarray) -> Self:
        """With the parameters' squared bias as more variance. Each has a channel to itself."""
        borrowed, j = self.borrowed.copy(), np.flatnonzero(scores)
        borrowed[j, j] = np.hypot(borrowed[j, j], scores[j])
        return self._replace(borrowed=borrowed)


class Directions(NamedTuple):
    """A channel's principal directions. Scores are `axes` @ coordinates, and `inverse` undoes that.

    Along each the working model gives the scores the variance `working`. Fitting leaves the share
    `left` of a variance, with `df` degrees of freedom.
    """

    axes: np.ndarray
    inverse: np.ndarray
    working: np.ndarray
    left: np.ndarray
    df: np.ndarray

    @classmethod
    def of(cls, channel: Channel) -> Self:
        roots = channel.columns * (sizes := np.sqrt(channel.curvatures))[:, None]
        variances, axes = np.linalg.eigh(roots.T @ roots + channel.prior)
        sds = np.sqrt(variances.clip(1e-14 * variances[-1] + TINY))
        roots = roots @ (axes / sds)
        units, counts = np.unique(channel.units, return_inverse=True, return_counts=True)[1:]
        taken, turn = np.linalg.eigh(_squared_parts(roots, units, counts))
        squares = (roots := roots @ turn) ** 2
        by_unit = sum_by(units, squares, channel.weights)
        working, informed = by_unit.sum(axis=0), squares.sum(axis=0)
        left = np.where(informed > PRIOR_ALONE, 1 - taken / informed.clip(PRIOR_ALONE), 0)
        df = left.clip(0) * working**2 / np.sum(by_unit**2, axis=0).clip(TINY)
        if (df > ALONE).any() and (shared := channel.shared_variance(left[df > ALONE].mean())):
            in_pairs = np.sum(sum_by(units, roots, sizes) ** 2, axis=0) - sizes**2 @ squares
            working = working + shared * in_pairs.clip(0)
        return cls(axes * sds @ turn, (axes / sds @ turn).T, working, left, df)

    def largest_effect(self, seen: np.ndarray) -> float:
        """The most that the variance `seen` exceeds the working one by, where many units show it.

        Chance alone would give (1 + sqrt(directions / df))^2, of which one factor is taken off.
        """
        if not (shown := self.df > LEAST_DF).any():
            return 1.0
        sds = np.sqrt(self.working[shown])
        largest = np.linalg.eigvalsh(seen[np.ix_(shown, shown)] / np.outer(sds, sds))[-1]
        return max(largest / (1 + np.sqrt(shown.sum() / self.df.max())), 1.0)


def correction(
    channels: Iterable[Channel], survey: Survey, variance: np.ndarray, as_published: bool
) -> Correction:
    """The small-sample correction of the scores' `variance`.

    If `as_published`, it acts only where a single unit leaves that zero.
    """
    scaling, borrowed = np.eye(len(variance)), np.zeros_like(variance)
    for channel in channels:
        found = Directions.of(channel)
        own, factors = np.ix_(channel.positions, channel.positions), 1.0 * (found.df > ALONE)
        seen = found.inverse @ variance[own] @ found.inverse.T
        working = found.working
        if channel.levels_are_fitted:
            working = working * found.largest_effect(seen) ** (1 - found.df / LEAST_DF).clip(0)
        shortfall = working * (1 - factors)
        if not as_published:
            factors *= np.sqrt((1 - 1 / survey.sizes.sum()) / found.left.clip(0.01))
            shortfall = (working - factors**2 * np.diag(seen)).clip(0)
            shortfall *= WORKING_DF / (WORKING_DF + found.df)
        if survey.clusters is not None and not as_published:
            df = np.interp(found.df, [0, survey.df], [min(WORKING_DF, survey.df), survey.df])
            df = np.maximum(df / channel.heaviness, LEAST_DF)
            factors *= t_widening(df) / survey.widening
        scaling[own] = (found.axes * factors) @ found.inverse
        borrowed[own] = found.axes * np.sqrt(shortfall)
    return Correction(scaling, borrowed)


def _squared_parts(roots: np.ndarray, units: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The sum over the units of (R'R)^2, for a unit's rows R. Units of one size go together."""
    if counts.max() == 1:
        return (roots.T * np.vecdot(roots, roots)) @ roots
    order, size = np.lexsort((units, counts[units])), roots.shape[1]
    lengths, numbers = np.unique(counts, return_counts=True)
    parts, total = np.split(roots[order], np.cumsum(lengths * numbers)[:-1]), np.zeros((size, size))
    for length, part in zip(lengths, parts, strict=True):
        R = part.reshape(-1, length, size)
        total += part.T @ (R @ R.mT @ R if length < size else R @ (R.mT @ R)).reshape(-1, size)
    return total
