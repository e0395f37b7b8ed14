"""The predictive distribution of counts, as a mixture with a few parts in place of every draw.

A row's draws are cut into strata by their mean and their dispersion. Each stratum becomes the one
count distribution that has its mean and variance. A row gets as many strata as it takes to leave
next to none of its variance within them, or else so many that none holds much probability.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.special import ndtr

from pmlcore.families.katz import CountMixture, Katz
from pmlcore.prediction.outlying import describe_draws

WITHIN = 0.004  # the share of a count's variance that may be left within the strata
# Numbers of strata, each with the share of a normal's variance that it leaves within them.
BY_MEAN = {1: 1.0, 5: 0.12, 12: 0.022, 40: 0.0}
BY_DISPERSION = {1: 1.0, 4: 0.14, 12: 0.0}
REACH = 3.0  # in sds: the strata of the mean divide this much to either side evenly
WIDEST = 0.3  # a stratum's squared coefficient of variation. Past it, no gamma resembles it.


def count_mixture(means: np.ndarray, dispersion: np.ndarray) -> CountMixture:
    """From means (row, draw), and a dispersion for each draw or else as (row, 1)."""
    means, by_row = np.minimum(means, 1e130), np.ndim(dispersion) == 2
    mean, sd = describe_draws(means, []).T
    typical = dispersion[:, 0] if by_row else np.full(len(means), np.mean(dispersion))
    variance = Katz(mean, typical).variance + np.maximum(1 + typical, 0) * sd**2 + 1e-300
    doubt = 0 if by_row else np.std(dispersion)
    across = _strata(BY_MEAN, np.maximum(1 + typical, 0) * sd**2 / variance)
    kinds = _strata(BY_DISPERSION, (doubt * (mean**2 + sd**2) / variance) ** 2 / 2)

    found = [(np.zeros(0, int), *np.zeros((3, 0)))]
    for strata, groups in product(np.unique(across), np.unique(kinds)):
        (rows,) = np.nonzero((across == strata) & (kinds == groups))
        if strata == groups == 1:
            found.append((rows, np.ones(len(rows)), *_matched(mean, sd**2, typical)[:, rows]))
            continue
        for draws, own in _alike(dispersion, groups, means.shape[1]) if len(rows) else ():
            shares, centre, spread = _stratified(means[rows][:, draws], strata)
            parts = _matched(centre, spread, typical[rows, None] if by_row else own)
            shares *= np.size(np.arange(means.shape[1])[draws]) / means.shape[1]
            owners = rows.repeat(len(shares))
            found.append((owners, np.tile(shares, len(rows)), *parts.reshape(2, -1)))
    owners, weights, *members = map(np.concatenate, zip(*found, strict=True))
    return CountMixture(Katz(*members), owners, weights)


def _strata(choices: dict[int, float], share: np.ndarray) -> np.ndarray:
    """The fewest that leave at most WITHIN, where one would leave `share`."""
    return np.array([*choices])[np.argmax(np.outer(share, [*choices.values()]) <= WITHIN, axis=1)]


def _alike(
    dispersion: np.ndarray, groups: int, draws: int
) -> Iterator[tuple[np.ndarray | slice, np.ndarray]]:
    """Equal groups of draws with like dispersions, each with its mean dispersion."""
    if groups == 1:
        yield slice(None), np.mean(dispersion)
        return
    for part in np.array_split(np.argsort(dispersion), min(groups, draws)):
        yield part, dispersion[part].mean()


def _stratified(means: np.ndarray, strata: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each stratum's share of the draws, and its mean and variance (row, stratum)."""
    draws = means.shape[1]
    edges = np.rint(draws * ndtr(np.linspace(-REACH, REACH, strata + 1)[1:-1]))
    edges = np.unique([0, *edges, draws]).astype(int)
    means, sizes = np.sort(means, axis=1), np.diff(edges)
    centre = np.add.reduceat(means, edges[:-1], axis=1) / sizes
    squares = np.add.reduceat(np.square(means, out=means), edges[:-1], axis=1) / sizes
    return sizes / draws, centre, np.maximum(squares - centre**2, 0)


def _matched(mean: np.ndarray, variance: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
    """The mean and the dispersion of counts whose own means have this mean and variance."""
    spread = np.minimum(variance / np.maximum(mean**2, 1e-300), WIDEST)
    return np.array([mean, dispersion + (1 + dispersion) * spread])
