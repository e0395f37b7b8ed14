"""Moments of draws under a log link, where a few draws can outweigh all the others.

If the linear predictor is vague, its exponential has no mean, or none that draws could estimate.
So draws beyond a far fence count as lying on it. No ordinary posterior reaches that far.
"""

import numpy as np

FENCE = 20  # interquartile ranges beyond a quartile
LARGEST_LOG = 300  # Squares of its exponential are still finite.


def fences(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the upper, of draws along the last axis, which is kept."""
    low, high = (order_statistic(values, q)[..., None] for q in (0.25, 0.75))
    reach = FENCE * np.subtract(high, low, out=np.zeros_like(low), where=high > low)
    return low - reach, high + reach


def fenced(values: np.ndarray) -> np.ndarray:
    return np.clip(values, *fences(values))


def order_statistic(values: np.ndarray, q: float) -> np.ndarray:
    """The least value along the last axis with a share q of them at or below it."""
    rank = max(0, int(np.ceil(q * values.shape[-1] - 1e-9)) - 1)
    return np.partition(values, rank, axis=-1)[..., rank]
