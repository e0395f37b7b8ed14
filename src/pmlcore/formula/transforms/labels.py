"""cut and as.numeric, which turn numbers into labels and labels into numbers."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore.formula.limits import MAX_TERM_COLUMNS
from pmlcore.formula.transforms.checks import are_labels, are_numbers, is_whole, require
from pmlcore.io.labels import Label

_ENDLESS = 1e307  # stands for Inf, which JSON lacks


@dataclass(frozen=True)
class Intervals:
    """The interval between `breaks` that a number lies in, as R's `cut`.

    Without `labels`, the intervals are numbered from 1.
    """

    breaks: list[float]
    labels: list[Label]
    include_lowest: bool
    right: bool

    def __post_init__(self) -> None:
        require(are_numbers(self.breaks) and len(self.breaks) > 1, "give two breaks or more")
        require(len(self.breaks) <= MAX_TERM_COLUMNS, f"the limit is {MAX_TERM_COLUMNS:,} breaks")
        require(all(a < b for a, b in pairwise(self.breaks)), "the breaks must differ")
        labelled = are_labels(self.labels) and len(self.labels) == len(self.breaks) - 1
        require(labelled or self.labels == [], "give one label for each interval")
        flags = self.include_lowest, self.right
        require(all(type(x) is bool for x in flags), "include.lowest and right are TRUE or FALSE")

    @classmethod
    def learn(
        cls,
        x: np.ndarray,
        breaks: Any,
        labels: Any = None,
        include_lowest: bool = False,
        right: bool = True,
        dig_lab: int = 3,
        ordered_result: bool = False,
    ) -> Self:
        """A number of `breaks` divides the range evenly. New rows may lie beyond its ends."""
        if counted := not isinstance(breaks, list):
            require(is_whole(breaks, 2, MAX_TERM_COLUMNS), "give 2 intervals or more, or breaks")
            require(x.min() < x.max(), "the values must differ")
            ends = x.min() - np.ptp(x) / 1000, x.max() + np.ptp(x) / 1000
            breaks = [ends[0], *np.linspace(x.min(), x.max(), breaks + 1)[1:-1], ends[1]]
        require(all(isinstance(b, int | float) for b in breaks), "the breaks must be numbers")
        require(is_whole(dig_lab, 1, 17), "dig.lab must be a whole number from 1 to 17")
        breaks = sorted(map(float, breaks))
        if labels is None and len(breaks) > 1:
            labels = _names(breaks, include_lowest, right, dig_lab)
        if counted:
            breaks[0], breaks[-1] = -np.inf, np.inf
        finite = np.clip(breaks, -_ENDLESS, _ENDLESS).tolist()
        return cls(finite, [] if labels is False else labels, include_lowest, right)

    def __call__(self, x: np.ndarray) -> np.ndarray | pd.Categorical:
        """A value outside the breaks gets none."""
        last = len(self.breaks) - 2
        codes = np.searchsorted(self.breaks, x, "left" if self.right else "right") - 1
        if self.include_lowest:
            codes = np.where(x == self.breaks[0], 0, np.where(x == self.breaks[-1], last, codes))
        codes = np.where(codes > last, -1, codes)
        if not self.labels:
            return np.where(codes < 0, np.nan, codes + 1)
        merged, levels = pd.factorize(pd.Index(self.labels))
        return pd.Categorical.from_codes(np.append(merged, -1)[codes], levels)


def _names(breaks: list[float], include_lowest: bool, right: bool, least_digits: int) -> list[str]:
    """Such as (0,2.5], with as many digits as tell the breaks apart."""
    for digits in range(least_digits, 18):
        texts = [f"{b + 0:.{digits}g}".replace("inf", "Inf") for b in breaks]
        if len(set(texts)) == len(texts):
            break
    texts = [" Inf" if text == "Inf" else text for text in texts]
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(texts)]
    if include_lowest and right:
        names[0] = "[" + names[0][1:]
    elif include_lowest:
        names[-1] = names[-1][:-1] + "]"
    return names


@dataclass(frozen=True)
class Positions:
    """R's `as.numeric`, which numbers a factor's `levels` from 1. Other values have no levels."""

    levels: list[Label]

    def __post_init__(self) -> None:
        require(self.levels == [] or are_labels(self.levels), "the levels must be labels")

    @classmethod
    def learn(cls, x: np.ndarray) -> Self:
        return cls([])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x
