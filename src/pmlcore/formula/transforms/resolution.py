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
        order = np.argsort(x)
        ordered, scores = x[order], self.scores.take(order, axis=1)
        firsts = np.flatnonzero(np.append(True, ordered[1:] > ordered[:-1]))
        count, values = BINS * functions, len(firsts)
        while True:
            bins = min(count, values)
            sums = np.add.reduceat(scores, firsts[-(np.arange(bins) * -values // bins)], axis=1)
            products = sums[:, 1:] * sums[:, :-1]
            if (products.sum(axis=1) > SURPRISE * np.linalg.norm(products, axis=1)).any():
                return True
            if (count := 2 * count) > min(values, MOST_BINS):
                return False
