"""Rank-normalized R-hat and effective sample sizes, for many parameters at once.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021).
"""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from pmlcore._native.diagnostics.chains import diagnose
from pmlcore.parallel import map_threads

NAMES = ("mcse", "ess_bulk", "ess_tail", "r_hat")
CELLS = 65_000  # draws x parameters in one piece


def diagnose_chains(values: np.ndarray, threads: int = 1) -> dict[str, np.ndarray]:
    """Give `mcse`, `ess_bulk`, `ess_tail` and `r_hat` for values (chain, draw, parameter).

    They are NaN for a parameter that never moves or is not finite, and with under eight draws.
    """
    chains, draws, size = values.shape
    if draws < 8:
        return {name: np.full(size, np.nan) for name in NAMES}
    (places, scores), step = _splitting(chains, draws), max(1, CELLS // (chains * draws))

    def piece(start: int) -> np.ndarray:
        x = np.ascontiguousarray(values[..., start : start + step].transpose(2, 0, 1), dtype=float)
        pooled = x.reshape(len(x), -1)
        plain, bulk, *others = diagnose(pooled, pooled.argsort(), places, 2 * chains, scores).T
        with np.errstate(invalid="ignore", over="ignore"):
            error = pooled.std(axis=1, ddof=1) / np.sqrt(plain)
            moves = (np.ptp(x, axis=2) > 0).all(axis=1) & np.isfinite(pooled).all(axis=1)
        found = [error, bulk, np.minimum(*others[:2]), np.maximum(*others[2:])]
        return np.where(moves, found, np.nan)

    parts = map_threads(piece, range(0, size, step), threads)
    return dict(zip(NAMES, np.hstack(parts), strict=True))


@lru_cache(maxsize=2)
def _splitting(chains: int, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's place among the half chains, and the normal scores of whole and half ranks."""
    half, places = draws // 2, np.full((chains, draws), -1)
    count = 2 * chains * half
    places[:, :half], places[:, -half:] = np.arange(count).reshape(2, chains, half)
    return places.ravel(), ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))
