"""What a first fit tells a smooth about whether its basis is fine enough."""

from dataclasses import dataclass

import numpy as np

BINS, MOST_BINS = 4, 3000  # at first for each function of a basis, and at most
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
        """Whether neighbouring bins of x share their residuals, at any of several widths.

        The products of their scores' sums have a mean of zero if they do not, however skewed or
        uneven the scores are. Rows with the same x are in one bin, so what they share is ignored.
        """
        ranks = np.unique(x, return_inverse=True)[1]
        count, values = BINS * functions, ranks.max() + 1
        while True:
            bins = ranks * min(count, values) // values
            sums = np.array([np.bincount(bins, scores) for scores in self.scores])
            products = sums[:, 1:] * sums[:, :-1]
            if (products.sum(axis=1) > SURPRISE * np.linalg.norm(products, axis=1)).any():
                return True
            if (count := 2 * count) > min(values, MOST_BINS):
                return False
