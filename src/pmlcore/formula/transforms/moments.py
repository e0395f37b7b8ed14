"""center, scale and poly, which learn only a column's moments."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pmlcore.formula.transforms.checks import are_numbers, is_whole, require, require_degree


@dataclass(frozen=True)
class Center:
    """x - mean(x)."""

    mean: float

    def __post_init__(self) -> None:
        require(are_numbers([self.mean]), "the mean must be a finite number")

    @classmethod
    def learn(cls, x: np.ndarray) -> Self:
        return cls(float(x.mean()))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x - self.mean


@dataclass(frozen=True)
class Scale:
    """(x - mean(x)) / sd(x), where the variance has n - ddof in its denominator."""

    mean: float
    sd: float

    def __post_init__(self) -> None:
        require(are_numbers([self.mean, self.sd]), "center and scale must be finite numbers")
        require(self.sd > 0, "scale must be above 0")

    @classmethod
    def learn(cls, x: np.ndarray, center: Any = True, scale: Any = True, ddof: int = 1) -> Self:
        require(is_whole(ddof, 0, 1), "ddof must be 0 or 1")
        if isinstance(center, bool):
            center = float(x.mean()) if center else 0.0
        if scale is True and are_numbers([center]):
            # A constant's mean is off by rounding, which must not be blown up into a spread.
            if x.min() == x.max():
                return cls(float(x[0]), 1.0)
            scale = float(np.sqrt(np.sum((x - center) ** 2) / (len(x) - ddof)))
        return cls(center, 1.0 if scale is False else scale)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.mean) / self.sd


@dataclass(frozen=True)
class Polynomial:
    """Polynomials of degree 1 and up that are orthonormal on the training rows, as R's `poly`.

    They follow Stieltjes's recurrence b[k+1] q[k+1] = (x - a[k]) q[k] - b[k] q[k-1] from
    q[0] = 1 / b[0], where a is `centers` and b is `norms`. Without norms they are plain powers.
    """

    degree: int
    centers: list[float]
    norms: list[float]

    def __post_init__(self) -> None:
        require_degree(self.degree, 1)
        sizes = len(self.centers), len(self.norms)
        require(sizes in ((0, 0), (self.degree, self.degree + 1)), "the recurrence is incomplete")
        require(are_numbers(self.centers + self.norms), "the values are too large")
        require(all(norm > 0 for norm in self.norms), "the values are too close together")

    @classmethod
    def learn(cls, x: np.ndarray, degree: int = 1, raw: bool = False) -> Self:
        require_degree(degree, 1)
        require(isinstance(raw, bool), "raw must be True or False")
        if raw:
            return cls(degree, [], [])
        distinct = len(np.unique(x[:1000])) > degree or len(np.unique(x)) > degree
        require(distinct, f"degree {degree} needs at least {degree + 1} distinct values")
        return cls(degree, *recurrence(x, np.ones(len(x)), degree))

    @property
    def labels(self) -> range:
        return range(1, self.degree + 1) if self.norms else range(self.degree)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if not self.norms:
            return x[:, None] ** np.arange(1, self.degree + 1)
        q = [np.zeros(len(x)), np.full(len(x), 1 / self.norms[0])]
        for k, center in enumerate(self.centers):
            q.append(((x - center) * q[-1] - self.norms[k] * q[-2]) / self.norms[k + 1])
        return np.array(q[2:]).T


def recurrence(x: np.ndarray, weights: np.ndarray, degree: int) -> tuple[list[float], list[float]]:
    """The `centers` and `norms` of the polynomials that are orthonormal under these weights."""
    centers, norms = [], [float(weights.sum()) ** 0.5]
    before, current = np.zeros(1), np.sqrt(weights) / norms[0]
    for _ in range(degree):
        centers.append(float(np.sum(x * current**2)))
        following = (x - centers[-1]) * current - norms[-1] * before
        norms.append(float(np.sqrt(np.sum(following**2))))
        before, current = current, following / (norms[-1] or 1)
    return centers, norms
