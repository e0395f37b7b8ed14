"""What a first fit tells a smooth about whether its basis is fine enough."""

from dataclasses import dataclass

import numpy as np

BINS = 8  # for each function of a basis
SURPRISE = 4.0  # in sds


@dataclass(frozen=True, eq=False)
class Resolution:
    """The fit of one smooth, which has several curves if it is `by` a factor.

    Attributes:
        shares: how much of each penalized column's coefficient the data determine, from 0 to 1.
        scores: the log likelihood's derivative in each curve's height, as (curve, row).
        lengths: the quartiles of any length scales, as (lower or upper, input).
    """

    shares: np.ndarray
    scores: np.ndarray
    lengths: np.ndarray

    def has_pattern(self, x: np.ndarray, functions: int) -> bool:
        """Whether rows that are close in x share their residuals.

        The products of scores within narrow bins have a mean of zero if they do not, however
        skewed or uneven the scores are.
        """
        count = min(BINS * functions, len(x) // 4)
        edges = np.sort(x)[np.linspace(0, len(x) - 1, count + 1).astype(int)[1:-1]]
        bins = np.searchsorted(edges, x)
        for scores in self.scores:
            squared = scores * scores
            sums, squares = np.bincount(bins, scores), np.bincount(bins, squared)
            variance = 2 * max(squares @ squares - squared @ squared, 0)
            if sums @ sums - squares.sum() > SURPRISE * np.sqrt(variance) > 0:
                return True
        return False
