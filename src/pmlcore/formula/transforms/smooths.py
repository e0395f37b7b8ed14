"""s(): a penalized cubic spline of one or two inputs, in mixed-model form (Wood 2017).

Each input has functions that are orthonormal over its values, and on which the integrated squared
second derivative is diagonal (Demmler and Reinsch 1975). A surface takes their products, and adds
the two inputs' penalties, each with its own sd.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import ceil
from typing import Self

import numpy as np

from pmlcore._native.bases import cubics
from pmlcore.formula.limits import BLOCK_ROWS, MAX_KNOTS
from pmlcore.formula.transforms.checks import are_numbers, require
from pmlcore.formula.transforms.resolution import Resolution
from pmlcore.formula.transforms.smooth_basis import SmoothBasis

# The knots of each input, at first and at most, for a curve and for a surface.
FIRST_KNOTS, MOST_KNOTS = (20, 8), (320, 24)
# More knots are needed if the data determine this share of the finest quarter of the functions.
CROWDED = 0.1
EVEN_SHARE = 0.25  # of the knots' spacing that follows the values, and not their ranks
SPARSE = 4.0  # times the median gap between knots. A wider gap allows no more bend than that.


@dataclass(frozen=True)
class PenalizedSpline(SmoothBasis):
    """A spline basis. Each input has `knots`, its functions' `heights` there, and `penalties`.

    The first function is constant, and the second is the input divided by its entry in `units`,
    unless it is the first input and has a `period`. The columns are the functions' products less
    their `means`. The unpenalized ones come first, in the inputs' own units.
    """

    knots: list[list[float]]
    heights: list[list[list[float]]]
    penalties: list[list[float]]
    units: list[float]
    period: float | None
    means: list[float]

    is_centred = True

    def __post_init__(self) -> None:
        inputs = zip(self.knots, self.heights, self.penalties, self.units, strict=True)
        for knots, heights, penalties, unit in inputs:
            require(are_numbers([*knots, *penalties, unit]), "its knots must be numbers")
            require(1 < len(knots) <= MAX_KNOTS + 2, f"the limit is {MAX_KNOTS} knots")
            require(bool(np.all(np.diff(knots) > 0)), "its knots must rise")
            require(np.shape(heights) == (len(knots), len(penalties)), "its heights do not fit")
            require(bool(np.isfinite(heights).all()), "its heights must be numbers")
        require(len(self.knots) in (1, 2), "it has one or two inputs")
        require(self.period is None or are_numbers([self.period]), "its period must be a number")
        require(are_numbers(self.means) and len(self.means) in (0, self.size), "it lacks means")

    @classmethod
    def learn(cls, x: np.ndarray, k: int | None = None, period: float | None = None) -> Self:
        inputs = x.shape[1]
        count = FIRST_KNOTS[inputs - 1] if k is None else max(3, ceil(k ** (1 / inputs) - 1e-9))
        return cls._with_knots(x, [count] * inputs, period)

    @classmethod
    def _with_knots(cls, x: np.ndarray, counts: list[int], period: float | None) -> Self:
        margins = [
            _cycle(column, count, period) if period and not j else _natural(column, count)
            for j, (column, count) in enumerate(zip(x.T, counts, strict=True))
        ]
        knots, heights, penalties, units = ([m[k].tolist() for m in margins] for k in range(4))
        uncentred = cls(knots, heights, penalties, units, period, [])
        return uncentred.centred(uncentred.sums(x) / len(x))

    def sums(self, x: np.ndarray) -> np.ndarray:
        total = 0
        for start in range(0, len(x), BLOCK_ROWS):
            block = x[start : start + BLOCK_ROWS]
            if x.shape[1] == 1:
                total += self._functions(block, cubics.sums)[0]
            else:
                first, second = self._functions(block)
                total += (first.T @ second).ravel()
        return np.asarray(total)[self._order] * self._units

    def centred(self, means: np.ndarray) -> Self:
        """The constant column stays as it is, for a slope that varies."""
        return replace(self, means=[0.0, *means[1:].tolist()])

    def lines(self) -> Self:
        """The basis of only the unpenalized columns."""
        counts = [penalties.count(0) for penalties in self.penalties]
        pairs = list(zip(self.heights, counts, strict=True))
        return replace(
            self,
            heights=[[row[:count] for row in heights] for heights, count in pairs],
            penalties=[[0.0] * count for count in counts],
            means=self.means[: self.unpenalized],
        )

    def __call__(self, x: np.ndarray) -> np.ndarray:
        first, *second = self._functions(x)
        if second:
            first = (first[:, :, None] * second[0][:, None]).reshape(len(x), -1)[:, self._order]
        first[:, : self.unpenalized] *= self._units[: self.unpenalized]
        first -= self.means
        return first

    @property
    def size(self) -> int:
        return len(self._order)

    @property
    def extent(self) -> np.ndarray:
        return np.array([[knots[0], knots[-1]] for knots in self.knots]).T

    @property
    def cycle(self) -> float | None:
        return self.period

    @cached_property
    def unpenalized(self) -> int:
        return int(np.sum(~self._penalties.any(axis=0)))

    @property
    def roughness(self) -> np.ndarray:
        """The penalized columns' precisions under each input's penalty, for sds of 1."""
        return self._penalties[:, self._order[self.unpenalized :]]

    def column_names(self, inputs: list[str]) -> list[str]:
        parts = np.transpose(self._places)[self._order[: self.unpenalized]]
        named = (":".join(np.array(inputs)[linear > 0]) or "constant" for linear in parts)
        lines = ["linear" if [name] == inputs else name for name in named]
        return [*lines, *map(str, range(1, self.size - self.unpenalized + 1))]

    def refined(self, x: np.ndarray, found: Resolution) -> Self | None:
        """A spline with more knots where these are too few, or None if they are enough."""
        if self.size >= len(x):
            return None
        shares = np.zeros(self.size)
        shares[self._order[self.unpenalized :]] = found.shares
        shares, counts = shares.reshape(self._shape), list(self._shape)
        most = MOST_KNOTS[len(counts) - 1]
        for j, count in enumerate(self._shape):
            along = np.moveaxis(shares, j, 0).reshape(count, -1).max(axis=1)
            if found.has_pattern(x, j, count):
                counts[j] = 2 * count
            elif along[-max(1, count // 4) :].mean() > CROWDED:
                counts[j] = ceil(max(1.5 * count, 2.2 * along.sum()))
            if counts[j] > count:
                counts[j] = max(count, min(counts[j], len(np.unique(x[:, j])) - self._lacks(j)))
        if counts == list(self._shape):
            return None
        counts = [min(count, most) for count in counts]
        return self if counts == list(self._shape) else self._with_knots(x, counts, self.period)

    def _lacks(self, margin: int) -> int:
        """A cycle has an odd number of functions, so it may be one short of the values."""
        return int(self.period is not None and margin == 0)

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.penalties))

    @cached_property
    def _places(self) -> tuple[np.ndarray, ...]:
        """For each product, which function of each input it has."""
        return tuple(np.indices(self._shape).reshape(len(self._shape), -1))

    @cached_property
    def _penalties(self) -> np.ndarray:
        return np.array([np.take(*pair) for pair in zip(self.penalties, self._places, strict=True)])

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self._penalties.any(axis=0), kind="stable")

    @cached_property
    def _units(self) -> np.ndarray:
        pairs = zip(self.units, self._places, strict=True)
        units = reduce(np.multiply, (np.where(place > 0, unit, 1) for unit, place in pairs))
        return np.where(self._penalties.any(axis=0), 1, units)[self._order]

    @cached_property
    def _pieces(self) -> list[np.ndarray]:
        """Each input's cubic pieces, as `cubics` takes them. They are straight past the knots."""
        from scipy.interpolate import CubicSpline

        found = []
        for j, (knots, heights) in enumerate(zip(self.knots, self.heights, strict=True)):
            kind = "periodic" if self._lacks(j) else "natural"
            curves = CubicSpline(knots, heights, bc_type=kind)
            pieces, ends = np.zeros((len(knots) + 1, 4, len(heights[0]))), [knots[0], knots[-1]]
            pieces[1:-1] = curves.c[::-1].swapaxes(0, 1)
            pieces[[0, -1], 0], pieces[[0, -1], 1] = curves(ends), curves(ends, 1)
            found.append(pieces)
        return found

    def _functions(self, x: np.ndarray, kernel: Callable = cubics.evaluate) -> list[np.ndarray]:
        inputs = [x[:, 0] % self.period if self.period else x[:, 0], *x.T[1:]]
        knots = (np.array(own, dtype=float) for own in self.knots)
        return list(map(kernel, knots, self._pieces, inputs))


def _natural(x: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Knots, heights, penalties and the input's sd. The prior's mean square over the rows is 1.

    The penalty is the integral of w f''^2, where w is 1 except in a `SPARSE` tail. Otherwise the
    sharp bend where a skewed input's rows crowd would let the curve swing wildly among the rest.
    """
    ordered = np.sort(x)
    values = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    require(len(values) > 1, "every row has the same value")
    ranks, spans = np.linspace(0, 1, len(values)), (values - values[0]) / np.ptp(values)
    even = np.interp(np.linspace(0, 1, count), ranks + EVEN_SHARE * (spans - ranks), ranks)
    skipped = np.rint(even * (len(values) - 1)).astype(int) - np.arange(count)
    picks = np.minimum(np.maximum.accumulate(skipped), len(values) - count) + np.arange(count)
    knots = values if len(values) <= count else values[picks]
    below = np.searchsorted(ordered, knots[:-1] + np.diff(knots) / 2, side="right")
    nearest = np.diff(below, prepend=0, append=len(x))  # How many rows are nearest to each knot.
    roots = np.sqrt(np.maximum(nearest, 1) / len(x))[:, None]
    gaps, unit = np.diff(knots) / np.ptp(knots), x.std()
    lines = np.column_stack([np.ones(len(knots)), (knots - x.mean()) / unit])
    if len(knots) == 2:
        return knots, lines, np.zeros(2), unit
    weights = np.maximum(gaps / (SPARSE * np.median(gaps)), 1) ** 3
    bends = np.linalg.inv(np.linalg.cholesky(_hat_products(weights * gaps))).T
    changes = _hat_products(gaps) @ bends  # of slope, at the inner knots
    heights = np.pad(np.cumsum(gaps[1:, None] * changes.cumsum(axis=0), axis=0), [(2, 0), (0, 0)])
    rest = np.linalg.qr(roots * lines, mode="complete").Q[:, 2:]
    axes, sds, _ = np.linalg.svd(rest.T @ (roots * heights))
    variances = np.maximum(sds, 1e-12 * sds[0]) ** 2
    penalties = np.append([0, 0], variances.sum() / variances)
    return knots, np.hstack([lines, rest @ axes / roots]), penalties, unit


def _hat_products(gaps: np.ndarray) -> np.ndarray:
    """The integrals of products of the inner knots' hat functions."""
    beside = np.diag(gaps[1:-1] / 6, -1)
    return np.diag((gaps[:-1] + gaps[1:]) / 3) + beside + beside.T


def _cycle(x: np.ndarray, count: int, period: float) -> tuple[np.ndarray, ...]:
    """On even knots the functions are waves, whose penalty is their frequency's fourth power."""
    phases = len(np.unique(np.round(x / period, 9) % 1))
    require(phases > 1, "every row has the same place in the cycle")
    waves = np.arange(1, max(min(count, phases + 1) // 2, 1) + 1)
    turns = np.linspace(0, 1, min(4 * len(waves), MAX_KNOTS) + 1)
    angles = 2 * np.pi * np.outer(turns % 1, waves)
    pairs = np.sqrt(2) * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    penalties = np.repeat(waves**4.0, 2) * 2 * np.sum(waves**-4.0)
    heights = np.column_stack([np.ones(len(turns)), pairs.reshape(len(turns), -1)])
    return period * turns, heights, np.append(0, penalties), np.ones(())
