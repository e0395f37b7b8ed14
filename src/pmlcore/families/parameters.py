"""A family's parameters beside its mean: their links, and where their estimates can run off."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

LARGEST_LOG = 300  # Squares of its exponential are still finite.


class Link(NamedTuple):
    """A map from (low, high) to the whole line: the logit, or the logarithm if high is infinite."""

    low: float = 0.0
    high: float = np.inf

    @property
    def name(self) -> str:
        return "logarithm" if np.isinf(self.high) else "logit"

    def unconstrain(self, values: Any) -> Any:
        with np.errstate(divide="ignore"):
            if np.isinf(self.high):
                return np.log(values - self.low)
            return logit((values - self.low) / (self.high - self.low))

    def constrain(self, free: Any) -> Any:
        if np.isinf(self.high):
            return self.low + np.exp(np.minimum(free, LARGEST_LOG))
        return self.low + (self.high - self.low) * expit(free)


class LinkNormal(NamedTuple):
    """A prior that is normal on the link's scale, by its median and its sd on that scale."""

    median: float
    sd: float


class Boundary(NamedTuple):
    """A `value` beyond which, on that `side` (1 or -1), a parameter has no more effect.

    If `per_mean`, it is times the mean response, where that is above 1. `cause` says of the rows
    why an estimate would go there, and `limit` names the family that then results, if one does.
    A prior keeps a posterior away from it, unless it is `firm`: the likelihood there has no bound.
    """

    side: int
    value: float
    cause: str
    limit: str = ""
    per_mean: bool = False
    firm: bool = False


@dataclass(frozen=True)
class DistributionalParameter:
    """A family's parameter beside its mean, such as sigma or a shape.

    Kernels and methods see it on its `link`'s scale, where a formula can give it terms too.

    Attributes:
        unit: the size of a large change on that scale.
        information: about that in one row, roughly.
        spike: the side, if any, on which the density becomes a spike and so has no bound.
    """

    name: str
    link: Link = Link()  # noqa: RUF009 (a named tuple cannot change)
    unit: float = 1.0
    information: float = 0.2
    spike: int = 0
    boundaries: tuple[Boundary, ...] = ()


SIGMA = DistributionalParameter("sigma", unit=0.5, information=2.0, spike=-1)


def unconstrain(declared: Sequence[DistributionalParameter], values: Sequence[Any]) -> list[Any]:
    return [own.link.unconstrain(x) for own, x in zip(declared, values, strict=True)]
