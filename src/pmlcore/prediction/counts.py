"""The predictive distribution of counts, as a mixture with a few parts in place of every draw.

A row's draws are cut into strata by their mean and their dispersion. Each stratum becomes the one
count distribution that has its mean and variance. A row gets as many strata as it takes to leave
next to none of its variance within them, or else so many that none holds much probability.

The cuts go by the size-biased count. It does not depend on the chance of a zero, and has a limit
where a hurdle's mean and shape vanish together.
"""

import numpy as np
from scipy.special import ndtr

from pmlcore._native.prediction.counts import Strata, stratify
from pmlcore.families.katz import CountMixture, Katz
from pmlcore.prediction.outlying import ranks_of

WITHIN = 0.004  # the share of a count's variance that may be left within the strata
# Numbers of strata, each with the share of a normal's variance that it leaves within them.
BY_MEAN = {1: 1.0, 5: 0.12, 12: 0.022, 40: 0.002}
BY_DISPERSION = {1: 1.0, 4: 0.2, 12: 0.022}
REACH = 3.0  # in sds: the strata divide this much to either side evenly
WIDEST = 0.3  # a stratum's squared coefficient of variation. Past it, no gamma resembles it.


def count_mixture(counts: Katz) -> CountMixture:
    """Reduce counts whose arrays broadcast to (row, draw) to a small mixture for each row."""
    means, dispersions, weights = counts.broadcast()
    rows, draws = means.shape
    cuts = _strata(BY_MEAN, draws), _strata(BY_DISPERSION, draws)
    owners, (weight, first, second, inverse, scaled) = stratify(means, dispersions, weights, *cuts)
    with np.errstate(all="ignore"):
        spread = np.fmin(np.fmax(second / first * (inverse / first) - 1, 0), WIDEST)
    dispersion = scaled / inverse
    parts = Katz(first / weight, dispersion + (1 + dispersion) * spread, weight / draws)
    return CountMixture(parts, owners, rows)


def _strata(choices: dict[int, float], draws: int) -> Strata:
    """The fewest that leave at most WITHIN, and then each finer choice."""
    finer = None
    for count, left in reversed(choices.items()):
        ranks = ranks_of(ndtr(np.linspace(-REACH, REACH, count + 1)[1:-1]), draws)
        finer = Strata(ranks, draws, WITHIN / left, finer)
    assert finer is not None
    return finer
