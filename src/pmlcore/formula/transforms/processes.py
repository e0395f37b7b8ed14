"""gp(): a stationary Gaussian process of one or two inputs, as a Fourier series.

The series has the kernel's spectral density for its variances. It repeats with a period longer than
the rows' range, and so is exact but for the highest frequencies and for the correlation across that
gap (Solin and Sarkka 2020; Riutort-Mayol et al. 2023).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pmlcore.formula.transforms.checks import are_numbers, is_whole, require
from pmlcore.formula.transforms.resolution import Resolution
from pmlcore.formula.transforms.smooth_basis import SmoothBasis


class Kernel(NamedTuple):
    """A covariance's Matern `smoothness`, and its `reach` and top `frequency` at length scale 1."""

    smoothness: float
    reach: float
    frequency: float


KERNELS = {
    "squared_exponential": Kernel(np.inf, 2.6, 3.5),
    "matern52": Kernel(2.5, 3.0, 6.0),
    "matern32": Kernel(1.5, 3.0, 8.0),
}
FIRST_PERIOD, FIRST_ORDERS = 3.0, (20, 7)  # in ranges, and for one input and for two
LONGEST = 1.5  # in ranges. A longer length scale is all but a line, whatever the period.
MOST_COLUMNS = 600
SLACK = 1.3  # by which a new series exceeds the period and the frequency that are called for
# Higher frequencies are needed if the data determine this share of the highest fifth.
CROWDED = 0.08
LEAST_BULK = 0.02  # of an input's range, for the middle 80% of its values
UNEVEN = (
    f"most of an input's values lie within {LEAST_BULK:.0%} of its range, which one length scale "
    "cannot serve. Look for a far value, such as a code for a missing one. Otherwise take the "
    "logarithm, or use s(), whose knots follow the rows"
)


@dataclass(frozen=True)
class FourierProcess(SmoothBasis):
    """A Fourier basis, with each input's `bounds`, its period, and its most waves in a period.

    An input is held to the half period on either side of the rows' middle. There the process has
    forgotten the rows, so that far predictions have its prior's mean and variance.
    """

    kernel: str
    bounds: list[list[float]]
    periods: list[float]
    orders: list[int]

    def __post_init__(self) -> None:
        require(self.kernel in KERNELS, f"kernel must be one of {', '.join(map(repr, KERNELS))}")
        require(len(self.bounds) in (1, 2), "it has one or two inputs")
        for (low, high), period, order in zip(self.bounds, self.periods, self.orders, strict=True):
            require(are_numbers([low, high, period]), "its bounds must be numbers")
            require(low < high, "every row has the same value")
            require(period > 0 and is_whole(order, 1, MOST_COLUMNS), "its waves do not fit")

    @classmethod
    def learn(cls, x: np.ndarray, kernel: str = "squared_exponential") -> Self:
        bounds, orders = np.array([x.min(axis=0), x.max(axis=0)]).T, FIRST_ORDERS[x.shape[1] - 1]
        for values in map(np.unique, x.T):
            bulk = np.ptp(np.quantile(values, [0.1, 0.9], method="nearest"))
            require(bulk >= LEAST_BULK * np.ptp(values), UNEVEN)
        periods = FIRST_PERIOD * np.ptp(bounds, axis=1)
        return cls(kernel, bounds.tolist(), periods.tolist(), [orders] * x.shape[1])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        turns = np.clip((x - np.mean(self.bounds, axis=1)) / self.periods, -0.5, 0.5)
        angles = self._waves @ (2 * np.pi * turns.T)
        ones = np.full((1, len(x)), 0.5**0.5)
        return np.sqrt(2) * np.vstack([ones, np.cos(angles), np.sin(angles)]).T

    @property
    def size(self) -> int:
        return 1 + 2 * len(self._waves)

    @property
    def extent(self) -> np.ndarray:
        return np.array(self.bounds).T

    @property
    def ranges(self) -> np.ndarray:
        return np.ptp(self.bounds, axis=1)

    @property
    def smoothness(self) -> float:
        return KERNELS[self.kernel].smoothness

    @property
    def frequencies(self) -> np.ndarray:
        """The angular frequencies, as (input, column)."""
        waves = np.vstack([0 * self._waves[:1], self._waves, self._waves])
        return np.ascontiguousarray((2 * np.pi * waves / self.periods).T)

    def refined(self, x: np.ndarray, found: Resolution) -> Self | None:
        """A series that suits the length scales that were found, or None if this one does."""
        kernel, ranges, periods = KERNELS[self.kernel], self.ranges, np.array(self.periods)
        short, long = np.minimum(found.lengths, LONGEST * ranges)
        shares = found.shares * np.prod(periods / ranges)
        highest = 2 * np.pi * np.array(self.orders) / periods
        wanted, crowded = kernel.frequency / short, np.zeros(len(ranges), dtype=bool)
        for j, own in enumerate(np.abs(self.frequencies)):
            functions = 2 * self.orders[j] * ranges[j] / periods[j]
            crowded[j] = shares[own > 0.8 * highest[j]].mean() > CROWDED
            crowded[j] |= found.has_pattern(x, j, int(functions) + 1)
            crowded[j] &= highest[j] * np.median(np.diff(np.unique(x[:, j]))) < 2 * np.pi
            wanted[j] = max(wanted[j], own[shares > CROWDED].max(initial=0) / 0.8)
        wanted = np.where(crowded, np.maximum(wanted, 1.5 * highest), wanted)
        narrow = periods < ranges + 2 * kernel.reach * long
        if not (crowded | narrow | (highest < kernel.frequency / short)).any():
            return None
        slack = SLACK ** (1 / len(ranges))
        # Only detail in the rows may shorten the period, or a vague length scale would swing it.
        periods = np.maximum(ranges + 2 * slack * kernel.reach * long, periods * ~crowded)
        orders = np.ceil(np.minimum(slack * wanted, 4 * highest) * periods / (2 * np.pi))
        orders = np.maximum(orders, self.orders)
        excess = np.prod(orders) * (2, np.pi)[len(orders) - 1] / MOST_COLUMNS
        if excess > 1 and self.size > 0.85 * MOST_COLUMNS:
            return self if crowded.any() else None
        orders = np.maximum(orders / max(excess, 1) ** (1 / len(orders)), 2).astype(int)
        return replace(self, periods=periods.tolist(), orders=orders.tolist())

    @cached_property
    def _waves(self) -> np.ndarray:
        """(wave, input): the whole numbers in an ellipse, less zero and one of each +- pair."""
        axes = np.meshgrid(*(np.arange(-order, order + 1) for order in self.orders), indexing="ij")
        waves = np.reshape(axes, (len(axes), -1)).T
        waves = waves[len(waves) // 2 + 1 :]
        return waves[np.linalg.norm(waves / self.orders, axis=1) <= 1]
