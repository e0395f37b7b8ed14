"""How the rows of a Surv(...) response were watched, as a fit remembers it."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from pmlcore.design import Design, Times
from pmlcore.families import Family


@dataclass(frozen=True)
class FollowUp:
    """The observations whose time is `exact`, or is censored to the `left`, `within` or `right`.

    They were watched from the `first` entry to the `last` time, in so many `strata`.
    """

    exact: int
    left: int
    within: int
    right: int
    first: float
    last: float
    strata: int

    @classmethod
    def of(cls, design: Design, family: Family) -> "FollowUp":
        return design.total(partial(_of_rows, family))

    @property
    def events(self) -> int:
        return self.exact + self.left + self.within

    def __add__(self, other: Self) -> Self:
        counts = (
            getattr(self, k) + getattr(other, k) for k in ("exact", "left", "within", "right")
        )
        ends = min(self.first, other.first), max(self.last, other.last)
        return type(self)(*counts, *ends, self.strata)  # type: ignore[call-arg]


def _of_rows(family: Family, design: Design) -> FollowUp:
    times = Times.of(family.encode(design.response))
    kinds = np.select([times.exact, ~times.happened, np.isinf(times.lower)], [0, 3, 1], 2)
    exact, left, within, right = map(round, np.bincount(kinds, design.frequency, 4).tolist())
    first, last = float(times.entry.min(initial=np.inf).clip(0)), float(times.last.max(initial=0))
    strata = 1 if design.strata is None else len(np.unique(design.strata))
    return FollowUp(exact, left, within, right, first, last, strata)
