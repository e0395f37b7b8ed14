"""How even importance weights are, and how heavy their tail is."""

import numpy as np

from pmlcore.diagnostics.chains import relative_efficiency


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
    sizes = _tail_sizes(x, None)
    if (size := sizes.max()) >= 5:
        top = np.argpartition(x, -size - 1)[:, -size - 1 :]
        top = np.take_along_axis(top, np.take_along_axis(x, top, 1).argsort(), 1)
        tail, shape = _smooth_tail(np.take_along_axis(x, top, 1), sizes)
        np.put_along_axis(x, top[:, 1:], tail, 1)
    x -= np.log(np.exp(x).sum(axis=1, keepdims=True))
    return x.reshape(log_weights.shape), shape.reshape(log_weights.shape[:-1])


def harmonic_mean(logs: np.ndarray, chains: int | None = None) -> np.ndarray:
    """Reweight densities exp(logs), as (row, draw), by their own Pareto-smoothed reciprocals.

    This gives four numbers for each row: the log of the reweighted mean, the log of the plain mean,
    Pareto k, and the largest raw weight over the mean weight. No draw needs to keep its place, and
    outside the tail weight times density is constant, so this is quicker than `pareto_smooth`.
    Draws of Markov `chains`, laid end to end, get a longer tail the more they are correlated.
    """
    sizes = _tail_sizes(logs, chains)
    draws, size = logs.shape[1], sizes.max()
    x = np.negative(logs, order="C")
    x.partition(draws - size - 1)
    x[:, -size - 1 :].sort()
    highest, lowest = x[:, -1].copy(), x.min(axis=1)
    plain = np.log(np.exp(lowest[:, None] - x).mean(axis=1)) - lowest

    x -= highest[:, None]
    raw, (tail, shape) = x[:, -size:], _smooth_tail(x[:, -size - 1 :], sizes)
    body = np.exp(x[:, :-size]).sum(axis=1)
    above = np.logaddexp.reduce(tail - raw, axis=1, initial=np.log(draws - size))
    reweighted = above - np.log(body + np.exp(tail).sum(axis=1)) - highest
    return np.array([reweighted, plain, shape, draws / (body + np.exp(raw).sum(axis=1))])


def trusted_shape(draws: int) -> float:
    """The Pareto k up to which so many smoothed weights give a reliable mean."""
    return min(1 - 1 / np.log10(draws), 0.7)


def _tail_sizes(logs: np.ndarray, chains: int | None) -> np.ndarray:
    """How many of each row's draws to smooth, as in R's loo, given the efficiency of exp(logs)."""
    rows, draws = logs.shape
    relative = np.ones(rows)
    if chains:
        values = np.exp(logs - logs.max(axis=1, keepdims=True))
        relative = relative_efficiency(values.reshape(rows, chains, -1))
    return np.ceil(np.minimum(draws / 5, 3 * np.sqrt(draws / relative))).astype(int)


def _smooth_tail(logs: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take sorted log weights that end at 0, and smooth the last `sizes` of each row.

    The weight before those is the threshold. All but the first column come back.
    """
    weights, counts = np.exp(logs), sizes[:, None]
    threshold = np.take_along_axis(weights, -counts - 1, 1)
    ranks = np.arange(1 - logs.shape[1], 0) + counts
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        shape, scale = _fit_pareto(np.maximum(weights[:, 1:] - threshold, 0), sizes)
        # A weak prior draws k towards 0.5.
        drawn = (sizes * shape + 5) / (sizes + 10)
        exponential = -np.log1p(-(ranks + 0.5) / counts)
        excess = (scale / drawn)[:, None] * np.expm1(drawn[:, None] * exponential)
        smooth = np.where(ranks < 0, logs[:, 1:], np.log(np.minimum(threshold + excess, 1)))
    fitted = np.isfinite(smooth.sum(axis=1))
    # Where the tail is too tied to fit, the weights are either all but equal or degenerate.
    tied = np.where(threshold[:, 0] > 0.5, -np.inf, np.inf)
    return np.where(fitted[:, None], smooth, logs[:, 1:]), np.where(fitted, drawn, tied)


def _fit_pareto(excess: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The generalized Pareto's shape and scale, by Zhang and Stephens (2009).

    Each row is sorted, and has zeros before its last `sizes` values.
    """
    counts = sizes[:, None]
    points = 30 + np.sqrt(counts).astype(int)
    steps = np.arange(points.max())
    quartile = np.take_along_axis(excess, (counts / 4 + 0.5).astype(int) - 1 - counts, 1)
    rates = (1 - np.sqrt(points / (steps + 0.5))) / (3 * quartile) + 1 / excess[:, -1:]
    shapes = np.log1p(-rates[:, :, None] * excess[:, None, :]).sum(axis=2) / counts
    profile = np.where(steps < points, counts * (np.log(-rates / shapes) - shapes - 1), -np.inf)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    rate = np.vecdot(rates, weights) / weights.sum(axis=1)
    shape = np.log1p(-rate[:, None] * excess).sum(axis=1) / sizes
    return shape, -shape / rate
