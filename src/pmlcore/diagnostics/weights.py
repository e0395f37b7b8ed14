"""How even importance weights are, and how heavy their tail is."""

import numpy as np

from pmlcore._native.diagnostics.pareto import harmonic_means, smooth_tails, tail_size


def efficiency(log_weights: np.ndarray) -> float:
    """The effective share of the draws: mean(w)^2 / mean(w^2)."""
    if not np.isfinite(largest := log_weights.max()):
        return 0.0
    weights = np.exp(log_weights - largest)
    return float(weights.mean() ** 2 / np.mean(weights**2))


def pareto_smooth(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Smooth the largest weights along the last axis, and give their tail's shape k.

    The log weights come back normalized. Above k = 0.5 the raw weights have no variance, and above
    0.7 smoothing does not help (Vehtari, Simpson, Gelman, Yao and Gabry 2024).
    """
    draws = log_weights.shape[-1]
    x = log_weights.reshape(-1, draws)
    x = x - x.max(axis=1, keepdims=True)
    shape = np.full(len(x), np.inf)
    if (size := tail_size(draws, 1)) >= 5:
        top = np.argpartition(x, -size - 1)[:, -size - 1 :]
        top = np.take_along_axis(top, np.take_along_axis(x, top, 1).argsort(), 1)
        shape = smooth_tails(tail := np.ascontiguousarray(np.take_along_axis(x, top, 1)))
        np.put_along_axis(x, top, tail, 1)
    x -= np.log(np.exp(x).sum(axis=1, keepdims=True))
    return x.reshape(log_weights.shape), shape.reshape(log_weights.shape[:-1])


def harmonic_mean(logs: np.ndarray, chains: int | None = None) -> np.ndarray:
    """Reweight densities exp(logs), as (row, draw), by their own Pareto-smoothed reciprocals.

    This gives four numbers for each row: the log of the reweighted mean, the log of the plain mean,
    Pareto k, and the largest raw weight over the mean weight. Draws of Markov `chains`, laid end to
    end, get a longer tail the more they are correlated.
    """
    return harmonic_means(np.ascontiguousarray(logs), chains or 0).T


def trusted_shape(draws: int) -> float:
    """The Pareto k up to which so many smoothed weights give a reliable mean."""
    return min(1 - 1 / np.log10(draws), 0.7)
