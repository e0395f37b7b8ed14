"""How a factor's k levels become k - 1 columns beside an intercept, as in R."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Contrasts(NamedTuple):
    """Each level but one has a column, which is named by `prefix` and that level.

    `column` gives it from the rows' codes, the level's code and the number of levels.
    """

    prefix: str
    omitted: int  # unless a reference is chosen
    column: Callable[[np.ndarray, int, int], np.ndarray]


def indicator(codes: np.ndarray, level: int, count: int) -> np.ndarray:
    return codes == level


def _sum(codes: np.ndarray, level: int, count: int) -> np.ndarray:
    return 1.0 * (codes == level) - (codes == count - 1)


def _helmert(codes: np.ndarray, level: int, count: int) -> np.ndarray:
    return float(level) * (codes == level) - (codes < level)


CONTRASTS = {
    "treatment": Contrasts("T", 0, indicator),
    "sum": Contrasts("S", -1, _sum),
    "helmert": Contrasts("H", 0, _helmert),
}
