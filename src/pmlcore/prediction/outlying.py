"""Moments of draws under a log link, where a few draws can outweigh all the others.

If the linear predictor is vague, its exponential has no mean, or none that draws could estimate.
So draws beyond a far fence count as lying on it. No ordinary posterior reaches that far.
"""

import numpy as np
from numpy.typing import ArrayLike

from pmlcore._native.prediction.summaries import are_within, describe

FENCE = 20  # interquartile ranges beyond a quartile


def fenced(values: np.ndarray) -> np.ndarray:
    """Draws (quantity, draw) held within their fences. If all surely are, they are not copied."""
    if not (near := ~are_within(np.ascontiguousarray(values), FENCE)).any():
        return values
    low, high = describe_draws(values[near], [0.25, 0.75])[:, 2:].T[..., None]
    reach = FENCE * np.subtract(high, low, out=np.zeros_like(low), where=high > low)
    held = values.copy()
    held[near] = np.clip(values[near], low - reach, high + reach)
    return held


def fenced_squares(values: np.ndarray) -> np.ndarray:
    """Variances (quantity, draw) whose sds are `fenced`. An infinite one stays so."""
    if fenced(values) is values:
        return values
    return np.where(np.isinf(values), values, fenced(np.sqrt(values)) ** 2)


def describe_draws(values: np.ndarray, ends: ArrayLike) -> np.ndarray:
    """The mean and the sd of values (quantity, draw), and an `order_statistic` for each end."""
    return describe(np.ascontiguousarray(values, dtype=float), ranks_of(ends, values.shape[1]))


def order_statistic(values: np.ndarray, q: float) -> np.ndarray:
    """The least of the values (quantity, draw) with a share q of them at or below it."""
    return describe_draws(values, [q])[:, 2]


def ranks_of(shares: ArrayLike, count: int) -> np.ndarray:
    return np.maximum(np.ceil(np.multiply(shares, count) - 1e-9) - 1, 0).astype(np.intp)
