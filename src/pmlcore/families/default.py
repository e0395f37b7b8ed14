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
from pmlcore.families.tallies import Moments

LEAST_PILE = 10  # rows


def default_family(
    response: pd.Series, weights: np.ndarray | None = None, counts: bool = True
) -> Family:
    """Logit for two values, ordinal or multinomial for other labels, and gaussian for numbers.

    But numbers that look like `counts` get the negative binomial, unless that is turned off.
    """
    values = response.nunique()
    if response.dtype.kind in "iufmM" and values != 2:
        numeric = counts and response.dtype.kind in "iuf"
        if numeric and _piled_against_zero(response.to_numpy(dtype=float), weights):
            return NegativeBinomial(limit=Poisson())
        return Gaussian()
    if values <= 2:
        return Logit()
    return Ordinal() if is_ordered(response) else Multinomial()


def _piled_against_zero(y: np.ndarray, weights: np.ndarray | None) -> bool:
    """Whether these are whole numbers that start near 0, and trail off from a pile there.

    A normal distribution's 95% interval would then reach below zero. Ratings from 1, percentages
    and prices in whole units do not pass.
    """
    if (least := y.min()) not in (0, 1) or (y != np.floor(y)).any():
        return False
    moments = Moments.of(y, weights)
    # Counts that cannot be 0, such as nights in hospital, pile up at 1.
    reaches_zero = least == 0 or (moments.sd > 4 and np.average(y == 1, weights=weights) > 0.05)
    trails_off = moments.mean < min(2 * moments.sd, 0.45 * y.max())
    return bool(reaches_zero and trails_off and moments.count >= LEAST_PILE)
