"""Rank-normalized R-hat and effective sample sizes, for many parameters at once.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021). Arrays here
are (parameter, chain, draw).
"""

import numpy as np
from scipy import fft
from scipy.special import ndtri

from pmlcore.parallel import map_threads

FEW_LAGS = 16  # Up to so many, products are quicker than a Fourier transform.


def diagnose_chains(values: np.ndarray, threads: int = 1) -> dict[str, np.ndarray]:
    """Give `mcse`, `ess_bulk`, `ess_tail` and `r_hat` for values (chain, draw, parameter).

    They are NaN for a parameter that never moves or is not finite, and with under eight draws.
    """
    chains, draws, size = values.shape
    names = ("mcse", "ess_bulk", "ess_tail", "r_hat")
    if draws < 8:
        return {name: np.full(size, np.nan) for name in names}
    count = 2 * chains * (draws // 2)
    scores = ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))

    def diagnose(start: int) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return _diagnose(values[..., start : start + step].transpose(2, 0, 1).copy(), scores)

    step = max(1, 50_000 // count)
    parts = map_threads(diagnose, range(0, size, step), threads)
    return dict(zip(names, np.hstack(parts), strict=True))


def relative_efficiency(x: np.ndarray) -> np.ndarray:
    """The effective share of the draws for each mean, from whole chains. It is 1 if none moves."""
    if x.shape[2] < 8:
        return np.ones(len(x))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(_ess(x) / x[0].size, nan=1.0)


def _diagnose(x: np.ndarray, scores: np.ndarray) -> np.ndarray:
    pooled = x.reshape(len(x), -1)
    ordered = np.sort(pooled)
    low, high = _quantile(ordered, 0.05), _quantile(ordered, 0.95)
    half = x.shape[2] // 2
    split = np.concatenate([x[..., :half], x[..., -half:]], axis=1)
    bulk = _normal_scores(split, scores)
    median = _quantile(ordered if split.size == x.size else np.sort(split.reshape(len(x), -1)), 0.5)
    folded = _normal_scores(np.abs(split - median), scores)
    plain, ranked, *tails = np.split(
        _ess(np.concatenate([split, bulk, split <= low, split <= high])), 4
    )
    result = np.array(
        [
            pooled.std(axis=1, ddof=1) / np.sqrt(plain),
            ranked,
            np.minimum(*tails),
            np.maximum(_r_hat(bulk), _r_hat(folded)),
        ]
    )
    moves = (np.ptp(x, axis=2) > 0).all(axis=1) & np.isfinite(pooled).all(axis=1)
    return np.where(moves, result, np.nan)


def _quantile(ordered: np.ndarray, q: float) -> np.ndarray:
    """Of each sorted row, shaped to broadcast against the chains."""
    place, part = divmod(q * (ordered.shape[1] - 1), 1)
    below, above = ordered[:, int(place), None, None], ordered[:, int(place) + 1, None, None]
    return below + part * (above - below)


def _normal_scores(x: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Replace values by the normal quantiles of their ranks. Ties share their mean rank."""
    pooled = x.reshape(len(x), -1)
    order = (pooled.argsort() + pooled.shape[1] * np.arange(len(x))[:, None]).ravel()
    ordered = pooled.ravel()[order]
    new = np.append(True, ordered[1:] != ordered[:-1])
    new[:: pooled.shape[1]] = True
    first = np.flatnonzero(new)
    ties = np.diff(first, append=len(order))
    result = np.empty(x.size)
    result[order] = np.repeat(scores[2 * (first % pooled.shape[1]) + ties - 1], ties)
    return result.reshape(x.shape)


def _r_hat(x: np.ndarray) -> np.ndarray:
    within = x.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(1 - 1 / x.shape[2] + x.mean(axis=2).var(axis=1, ddof=1) / within)


def _ess(x: np.ndarray) -> np.ndarray:
    """Most chains forget within a few lags, and only the others need them all."""
    ess = _ess_within(x, min(FEW_LAGS, x.shape[2]))
    if (unfinished := np.isnan(ess)).any():
        ess[unfinished] = _ess_within(x[unfinished], None)
    return ess


def _ess_within(x: np.ndarray, lags: int | None) -> np.ndarray:
    """Sum the autocorrelations by Geyer's initial monotone sequence, or NaN past `lags`."""
    size, chains, draws = x.shape
    means = x.mean(axis=2, keepdims=True)
    covariance = _autocovariance(x - means, lags)
    variance = covariance[:, :1] + means.var(axis=1, ddof=chains > 1)
    correlation = 1 - (covariance[:, :1] * draws / (draws - 1) - covariance) / variance
    correlation[:, 0] = 1

    count = (covariance.shape[1] - 1) // 2
    pairs = correlation[:, : 2 * count].reshape(size, count, 2).sum(axis=2)
    endless = (pairs > 0).all(axis=1)
    ends = np.where(endless, count - 1, np.argmin(pairs > 0, axis=1))
    summed = np.minimum.accumulate(pairs, axis=1).sum(
        axis=1, where=np.arange(count) < ends[:, None]
    )
    time = 2 * summed - 1 + np.maximum(correlation[np.arange(size), 2 * ends], 0)
    ess = chains * draws / np.maximum(time, 1 / np.log10(chains * draws))
    return np.where((variance[:, 0] > 0) & ~(endless & bool(lags)), ess, np.nan)


def _autocovariance(centred: np.ndarray, lags: int | None) -> np.ndarray:
    """As (parameter, lag), averaged over the chains."""
    draws = centred.shape[2]
    if lags:
        products = [np.vecdot(centred[..., k:], centred[..., : draws - k]) for k in range(lags)]
        return np.mean(products, axis=2).T / draws
    length = fft.next_fast_len(2 * draws, real=True)
    spectrum = fft.rfft(centred, length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    return fft.irfft(power, length)[:, :draws] / draws
