"""The family that a response gets if none is named."""

import numpy as np
import pandas as pd

from pmlcore.families.binary import Logit
from pmlcore.families.contract import Family
from pmlcore.families.gaussian import Gaussian
from pmlcore.families.multinomial import Multinomial
from pmlcore.families.negative_binomial import NegativeBinomial
from pmlcore.families.ordinal import Ordinal, is_ordered
from pmlcore.families.poisson import Poisson
from pmlcore.families.statistics import Moments

LEAST_PILE = 10  # rows
LARGEST_FEW = 50


def default_family(
    response: pd.Series,
    weights: np.ndarray | None = None,
    counts: bool = True,
    exposed: bool = False,
) -> Family:
    """Logit for two values, ordinal or multinomial for other labels, and gaussian for numbers.

    But numbers that look like `counts` get the negative binomial, unless that is turned off. If
    the rows are `exposed`, by a logarithm as their offset, any whole numbers from 0 up are counts.
    """
    values = response.nunique()
    if response.dtype.kind in "iufmM" and values != 2:
        if counts and response.dtype.kind in "iuf":
            y = response.to_numpy(dtype=float)
            if (y == np.abs(np.floor(y))).all() and (exposed or _piled_against_zero(y, weights)):
                return NegativeBinomial(limit=Poisson())
        return Gaussian()
    if values <= 2:
        return Logit()
    return Ordinal() if is_ordered(response) else Multinomial()


def _piled_against_zero(y: np.ndarray, weights: np.ndarray | None) -> bool:
    """Whether whole numbers start near 0, and trail off from a pile there.

    A normal distribution's 95% interval would then reach below zero. Ratings from 1, percentages
    and prices in whole units do not pass.
    """
    if (least := y.min()) > 1:
        return False
    # An amount, such as a gift or a balance, is either nothing or much more.
    zeros, ones = (np.average(y == k, weights=weights) for k in (0, 1))
    if y.max() > LARGEST_FEW and zeros > 0.05 and ones < zeros / 50:
        return False
    moments = Moments.of(y, weights)
    # Counts that cannot be 0, such as nights in hospital, pile up at 1.
    reaches_zero = least == 0 or (moments.sd > 4 and ones > 0.05)
    trails_off = moments.mean < min(2 * moments.sd, 0.45 * y.max())
    return bool(reaches_zero and trails_off and moments.count >= LEAST_PILE)
