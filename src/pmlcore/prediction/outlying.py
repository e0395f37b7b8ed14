"""Moments of draws under a log link, where a few draws can outweigh all the others.

If the linear predictor is vague, its exponential has no mean, or none that draws could estimate.
So draws beyond a far fence count as lying on it. No ordinary posterior reaches that far.
"""

import numpy as np

FENCE = 20  # interquartile ranges beyond a quartile
GLANCE = 128  # draws that show which quantities come anywhere near a fence
LARGEST_LOG = 300  # Squares of its exponential are still finite.


def fenced(values: np.ndarray) -> np.ndarray:
    """Draws (quantity, draw) held within their fences. If all are, they are not copied."""
    low, high = _fences(values[:, :: values.shape[1] // GLANCE + 1], FENCE / 2)
    if not (near := (values.max(axis=1) > high) | (values.min(axis=1) < low)).any():
        return values
    low, high = np.where(near, _fences(values, FENCE), [[-np.inf], [np.inf]])
    return np.clip(values, low[:, None], high[:, None])


def _fences(values: np.ndarray, distance: float) -> tuple[np.ndarray, np.ndarray]:
    low, high = (order_statistic(values, q) for q in (0.25, 0.75))
    reach = distance * np.subtract(high, low, out=np.zeros_like(low), where=high > low)
    return low - reach, high + reach


def order_statistic(values: np.ndarray, q: float) -> np.ndarray:
    """The least value along the last axis with a share q of them at or below it."""
    rank = max(0, int(np.ceil(q * values.shape[-1] - 1e-9)) - 1)
    return np.partition(values, rank, axis=-1)[..., rank]
