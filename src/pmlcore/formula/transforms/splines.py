"""bs, ns and cr, which learn their knots."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pmlcore.formula.limits import BLOCK_ROWS, MAX_KNOTS
from pmlcore.formula.transforms.checks import are_numbers, is_whole, require, require_degree

_EXTRAPOLATIONS = ("extend", "clip", "raise")


@dataclass(frozen=True)
class BSpline:
    """A B-spline basis (de Boor 1978). `knots` begins and ends with the bounds.

    Inner knots default to quantiles. Past the bounds, the outer polynomial pieces continue.
    """

    knots: list[float]
    degree: int
    include_intercept: bool
    extrapolation: str

    def __post_init__(self) -> None:
        require_degree(self.degree, 0)
        _require_spline(self.knots, self.extrapolation)
        require(isinstance(self.include_intercept, bool), "include_intercept is True or False")
        require(len(self.labels) > 0, "the basis is empty; give df")

    @classmethod
    def learn(
        cls,
        x: np.ndarray,
        df: int | None = None,
        knots: list[float] | None = None,
        degree: int = 3,
        include_intercept: bool = False,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        extrapolation: str = "extend",
        *,
        intercept: bool = False,
        boundary_knots: list[float] | None = None,
    ) -> Self:
        """Learn the knots. `intercept` and `boundary_knots` are R's names for earlier options."""
        require_degree(degree, 0)
        include_intercept = include_intercept or intercept
        if boundary_knots is not None:
            lower_bound, upper_bound = _pair(boundary_knots)
        lower, upper, inside = _bounds(x, lower_bound, upper_bound)
        if df is not None:
            count = _count_inner_knots(df, knots, least=degree + bool(include_intercept))
            knots = _inner_knots(inside, count, lower, upper, degree)
        return cls([lower, *_sorted(knots), upper], degree, include_intercept, extrapolation)

    @property
    def labels(self) -> range:
        return range(0 if self.include_intercept else 1, len(self.knots) + self.degree - 1)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        from scipy import interpolate

        x = _confine(x, self.knots, self.extrapolation)
        knots = np.pad(np.array(self.knots, dtype=float), self.degree, mode="edge")
        basis = interpolate.BSpline.design_matrix(x, knots, self.degree, extrapolate=True)
        return basis.toarray()[:, self.labels.start :]


@dataclass(frozen=True)
class NaturalBSpline:
    """R's `ns`: the combinations of cubic B-splines that have no curvature at the bounds.

    They are straight past the bounds, with which `knots` begins and ends.
    """

    knots: list[float]
    intercept: bool

    def __post_init__(self) -> None:
        _require_spline(self.knots, "extend")
        require(isinstance(self.intercept, bool), "intercept is TRUE or FALSE")

    @classmethod
    def learn(
        cls,
        x: np.ndarray,
        df: int | None = None,
        knots: list[float] | None = None,
        intercept: bool = False,
        boundary_knots: list[float] | None = None,
    ) -> Self:
        given = (None, None) if boundary_knots is None else _pair(boundary_knots)
        lower, upper, inside = _bounds(x, *given)
        if df is not None:
            count = _count_inner_knots(df, knots, least=1 + bool(intercept))
            knots = _inner_knots(inside, count, lower, upper, degree=3)
        return cls([lower, *_sorted(knots), upper], intercept)

    @property
    def labels(self) -> range:
        return range(1, len(self.knots) + self.intercept)

    @cached_property
    def _curves(self) -> Any:
        from scipy import interpolate

        knots = np.pad(np.array(self.knots, dtype=float), 3, mode="edge")
        splines = np.eye(len(knots) - 4)[:, 1 - self.intercept :]
        curvatures = interpolate.BSpline(knots, splines, 3)(knots[[0, -1]], 2)
        straight = np.linalg.qr(curvatures.T + 0.0, mode="complete").Q[:, 2:]
        return interpolate.BSpline(knots, splines @ straight, 3)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return straight_beyond(self._curves, self.knots, x)


@dataclass(frozen=True)
class NaturalSpline:
    """Natural cubic splines, each 1 at its own knot and 0 at the others (Wood 2017, section 5.3).

    They are straight past the bounds. With `means`, the basis is reduced by one column to the
    combinations whose mean over the training rows is zero.
    """

    knots: list[float]
    means: list[float]
    extrapolation: str

    def __post_init__(self) -> None:
        _require_spline(self.knots, self.extrapolation)
        require(len(set(self.knots)) == len(self.knots), "the knots must differ")
        require(len(self.means) in (0, len(self.knots)), "the means are incomplete")
        require(are_numbers(self.means), "the means must be finite numbers")

    @classmethod
    def learn(
        cls,
        x: np.ndarray,
        df: int | None = None,
        knots: list[float] | None = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: str | None = None,
        *,
        extrapolation: str = "extend",
    ) -> Self:
        require(df is not None or knots is not None, "give df or knots")
        require(constraints in (None, "center"), "constraints can only be 'center'")
        lower, upper, inside = _bounds(x, lower_bound, upper_bound)
        if df is not None:
            count = _count_inner_knots(df, knots, least=1 if constraints else 2)
            knots = _quantiles(np.unique(inside), count)
        free = cls([lower, *_sorted(knots), upper], [], extrapolation)
        if not constraints:
            return free
        blocks = np.array_split(x, len(x) // BLOCK_ROWS + 1)
        totals = np.sum([free(block).sum(axis=0) for block in blocks], axis=0)
        return cls(free.knots, (totals / len(x)).tolist(), extrapolation)

    @property
    def labels(self) -> range:
        return range(1, len(self.knots) + (0 if self.means else 1))

    @cached_property
    def _curves(self) -> Any:
        from scipy.interpolate import CubicSpline

        heights = np.eye(len(self.knots))
        if self.means:
            heights = np.linalg.qr(np.array(self.means)[:, None], mode="complete").Q[:, 1:]
        return CubicSpline(self.knots, heights, bc_type="natural")

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return straight_beyond(
            self._curves, self.knots, _confine(x, self.knots, self.extrapolation)
        )


def straight_beyond(curves: Any, knots: list[float], x: np.ndarray) -> np.ndarray:
    nearest = np.clip(x, knots[0], knots[-1])
    basis, outside = curves(nearest), x != nearest
    basis[outside] += (x - nearest)[outside, None] * curves(nearest[outside], 1)
    return basis


def _require_spline(knots: Any, extrapolation: Any) -> None:
    require(extrapolation in _EXTRAPOLATIONS, f"extrapolation must be one of {_EXTRAPOLATIONS}")
    require(are_numbers(knots) and len(knots) >= 2, "knots must be a list of numbers")
    require(len(knots) <= MAX_KNOTS + 2, f"the limit is {MAX_KNOTS} knots")
    require(
        knots == sorted(knots) and knots[0] < knots[1] and knots[-2] < knots[-1],
        f"the knots must lie strictly between the bounds, {knots[0]:g} and {knots[-1]:g}",
    )


def _bounds(x: np.ndarray, lower: Any, upper: Any) -> tuple[float, float, np.ndarray]:
    """The bounds of a spline, and the values within them."""
    lower = float(x.min()) if lower is None else lower
    upper = float(x.max()) if upper is None else upper
    require(are_numbers([lower, upper]), "the bounds must be numbers")
    inside = x[(lower <= x) & (x <= upper)]
    require(lower < upper and len(inside) > 0, "a spline needs a range of values within bounds")
    return lower, upper, inside


def _count_inner_knots(df: Any, knots: Any, least: int) -> int:
    require(knots is None, "give df or knots, not both")
    message = f"df must be a whole number from {least} to the limit of {MAX_KNOTS}"
    require(is_whole(df, least, MAX_KNOTS), message)
    return df - least


def _inner_knots(x: np.ndarray, count: int, lower: float, upper: float, degree: int) -> list[float]:
    """Quantiles, unless heavy ties would pile them on a bound or on each other."""
    knots = _quantiles(x, count)
    return _quantiles(np.unique(x), count) if are_piled(knots, lower, upper, degree) else knots


def are_piled(knots: list[float], lower: float, upper: float, degree: int) -> bool:
    places, repeats = np.unique(knots, return_counts=True)
    return bool(np.isin(places, [lower, upper]).any() or (repeats > max(degree, 1)).any())


def _pair(bounds: Any) -> list[float]:
    require(are_numbers(bounds) and len(bounds) == 2, "Boundary.knots must be two numbers")
    return sorted(bounds)


def _quantiles(x: np.ndarray, count: int) -> list[float]:
    return np.quantile(x, np.linspace(0, 1, count + 2)[1:-1]).tolist()


def _sorted(knots: Any) -> list[float]:
    knots = [knots] if type(knots) in (int, float) else knots
    require(knots is None or are_numbers(knots), "knots must be a list of numbers")
    return sorted(knots or [])


def _confine(x: np.ndarray, knots: list[float], extrapolation: str) -> np.ndarray:
    if extrapolation == "extend":
        return x
    clipped = np.clip(x, knots[0], knots[-1])
    message = f"some values lie outside the bounds, {knots[0]:g} and {knots[-1]:g}"
    require(extrapolation == "clip" or np.array_equal(clipped, x), message)
    return clipped
