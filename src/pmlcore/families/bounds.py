"""Bounds on derivatives along a segment, and the rules of calculus that combine them.

A family writes its log likelihood once more in these terms, and so bounds its third derivative.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

# The largest third derivatives of the logarithms of three distribution functions.
LOGISTIC_THIRD, NORMAL_THIRD, GUMBEL_THIRD = 1 / (6 * 3**0.5), 0.296, 0.427


@dataclass(frozen=True, eq=False)
class Bounds:
    """Upper bounds on the sizes of a function of t in [0, 1], and of its derivatives.

    A sum's serve a difference too.
    """

    size: Any
    first: Any
    second: Any = 0.0
    third: Any = 0.0

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.size + other.size,
            self.first + other.first,
            self.second + other.second,
            self.third + other.third,
        )

    def __mul__(self, other: Self) -> Self:
        """Leibniz's rule."""
        f, g = self, other
        return type(self)(
            f.size * g.size,
            f.first * g.size + f.size * g.first,
            f.second * g.size + 2 * f.first * g.first + f.size * g.second,
            f.third * g.size + 3 * (f.second * g.first + f.first * g.second) + f.size * g.third,
        )

    def through(self, outer: Self) -> Self:
        """The chain rule. `outer` bounds a function over all the values that this one takes."""
        square = self.first * self.first
        return type(self)(
            outer.size,
            outer.first * self.first,
            outer.second * square + outer.first * self.second,
            (outer.third * square + 3 * outer.second * self.second) * self.first
            + outer.first * self.third,
        )


@dataclass(frozen=True, eq=False)
class Segment:
    """start + t * step for t in [0, 1], where the step is of either sign and at most `reach`."""

    start: Any
    reach: Any = 0.0

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.start - other.start, self.reach + other.reach)

    def __rmul__(self, factor: float) -> Self:
        return type(self)(factor * self.start, abs(factor) * self.reach)

    @property
    def highest(self) -> Any:
        return self.start + self.reach

    @property
    def lowest(self) -> Any:
        return self.start - self.reach

    @property
    def nearest(self) -> Any:
        """The segment's least distance from zero."""
        return np.maximum(np.abs(self.start) - self.reach, 0)

    @property
    def cube(self) -> Any:
        """The third derivative of a function of it is at most the function's own times this."""
        return self.reach * self.reach * self.reach

    def bounds(self) -> Bounds:
        return Bounds(np.abs(self.start) + self.reach, self.reach)

    def exp(self) -> Bounds:
        first = (size := np.exp(self.highest)) * self.reach
        return Bounds(size, first, second := first * self.reach, second * self.reach)


def softplus(x: Segment) -> Bounds:
    """log(1 + exp(x)), which is minus the logarithm of the logistic function of -x."""
    return x.bounds().through(softplus_over(x))


def softplus_over(x: Segment) -> Bounds:
    """Bounds on log(1 + exp(x)) and its derivatives in x, over the values of the segment."""
    odds, tail = np.exp(np.minimum(x.highest, 0)), np.exp(-x.nearest)
    return Bounds(
        np.maximum(x.highest, 0) + odds,
        odds,
        np.minimum(tail, 0.25),
        np.minimum(tail, LOGISTIC_THIRD),
    )


def normal_exponent(y: np.ndarray, eta: Segment, log_sigma: Segment) -> Bounds:
    """((y - eta) / sigma)^2 / 2."""
    z = (Segment(y) - eta).bounds() * (-1 * log_sigma).exp()
    return z * z * Bounds(0.5, 0.0)


def log_normal_cdf(x: Bounds) -> Bounds:
    """log Phi(x)."""
    return x.through(Bounds((x.size / 2 + 0.8) * x.size + 0.7, x.size + 0.8, 1.0, NORMAL_THIRD))


def normal_tail_third(y: np.ndarray, side: np.ndarray, eta: Segment, log_sigma: Segment) -> Any:
    """The third derivative of a normal's log density where `side` is 0, and else of a log tail."""
    z = (Segment(y) - eta).bounds() * (-1 * log_sigma).exp()
    return np.where(side == 0, (z * z).third / 2, log_normal_cdf(z).third)


def stirling_remainder(lowest: Any) -> Bounds:
    """log Gamma(k) less Stirling's formula, as a function of log k from `lowest` up.

    It tends to 1 / (12 k) as k grows, and to -log(2 pi k) / 2 as k vanishes.
    """
    tail = np.exp(-np.maximum(lowest, -3)) / 12
    return Bounds(
        tail + np.maximum(-lowest, 0) / 2, *(np.minimum(tail, top) for top in (0.5, 0.116, 0.048))
    )
