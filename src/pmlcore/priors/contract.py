"""What a prior is told about the design, and what it says in return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from pmlcore.families import Family, NullModel
from pmlcore.priors.scales import ScalePrior

# A weak prior's sd, in the family's units.
WIDTH = 2.5
ALL_BUT_FLAT = 1e6  # the sd of a Cox model's level, under a prior that users give its slopes


class Numbers(Protocol):
    """The scales of the numeric terms, which are measured only if they are asked for.

    An effect is a row, in the coordinates root @ beta.
    """

    @property
    def by_cell(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Columns whose slopes belong to some cells of the rows, with unit effects that span them.

        The cells are a factor's levels, or the rows that have and that lack a variable's commonest
        value, if most have it.
        """

    @property
    def of_bulk(self) -> list[np.ndarray]:
        """Unit effects on the bulk of the rows, of terms whose sds a few far rows set."""

    @property
    def alone(self) -> np.ndarray:
        """The numeric columns whose variables enter no other column."""


@dataclass(frozen=True, eq=False)
class Geometry:
    """The design as a prior sees it: through summaries of its rows, never the rows themselves."""

    family: Family
    null_model: NullModel
    terms: tuple[str, ...]
    rows: int
    # Whether some rows can gain for ever as this linear predictor runs off.
    separable: bool

    # X = Q root, where Q has orthogonal columns whose mean squares are 1.
    root: np.ndarray
    # The means of Q's columns, so that root.T @ constant are the means of X's.
    constant: np.ndarray
    # The standard deviations of X's columns.
    spreads: np.ndarray

    # The columns made only of factors and two-valued numbers, the intercept among them.
    indicators: np.ndarray
    # Given D, which is zero but for those columns, the sums of X @ D over each cell of each such
    # term, divided by `rows`. A linear model has none.
    cell_sums: Callable[[np.ndarray], np.ndarray]

    numbers: Numbers
    # For each column, those of the table that it is made from.
    sources: tuple[frozenset[str], ...]


@dataclass(frozen=True, eq=False)
class GaussianForm:
    """root @ beta ~ N(target, v I), and flat in the directions that `root` leaves out.

    v is sigma^2 if `noise_scaled`, and otherwise 1. A prior that brings its own prior on sigma
    gives it as `scale_prior`, and sets `insists` if the user may not replace it.
    """

    root: np.ndarray
    target: np.ndarray
    description: str
    noise_scaled: bool = False
    scale_prior: ScalePrior | None = None
    insists: bool = False
    # The log probability of having chosen this prior, if the response had a say in that.
    log_weight: float = 0.0
    # A further term of the log density of theta, made from a design Z, its rows' counts and an
    # offset, where eta = Z @ theta + offset.
    penalty: Callable[[np.ndarray, np.ndarray | None, np.ndarray | None], "Penalty"] | None = None


class Penalty(ABC):
    """An unnormalized term of a log prior that is not Gaussian."""

    @abstractmethod
    def value(self, theta: np.ndarray) -> float: ...

    @abstractmethod
    def gradient(self, theta: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def curvature(self, theta: np.ndarray) -> np.ndarray:
        """An upper bound on minus the Hessian."""


class Prior(ABC):
    """A prior on the coefficients."""

    name: ClassVar[str]

    # Whether it is on the coefficients as reported. If not, it treats all of a family's classes
    # alike, the reference class too.
    literal: ClassVar[bool] = False
    # Whether it stands for no prior at all, on the family's parameters too.
    absent: ClassVar[bool] = False
    # Whether it serves the further linear predictors too, as it has no scale of its own.
    suits_any_scale: ClassVar[bool] = False

    @property
    def suits_any_family(self) -> bool:
        """Whether it means the same on any scale, so that the family may be chosen for it."""
        return False

    @property
    def mixture(self) -> Any:
        """This prior if it is a `ScaleMixture`, which needs standardized columns, or else None."""
        return None

    def needs_rows(self, linear: bool) -> bool:
        """Whether it needs more of the rows than their sums."""
        return False

    def level_sds(self, shares: np.ndarray, family: Family, unit: float) -> np.ndarray | None:
        """The prior sd of each level of a wide factor, given the levels' `shares` of the rows.

        They are infinite if it is flat. A prior that gives None needs the factor's own columns.
        """
        return None

    def by_predictor(self, terms: Sequence[tuple[str, ...]], default: "Prior") -> list["Prior"]:
        """A prior for each linear predictor. One in the mean's units serves only the mean."""
        return [self] + [self if self.suits_any_scale else default] * (len(terms) - 1)

    def for_slopes(self) -> "Prior":
        """The prior for a model whose intercept is not reported, so that users give it none."""
        return self

    def for_wide_design(self) -> "Prior":
        """The prior that stands for this one where the rows cannot determine the coefficients."""
        return self

    def identifies(self, terms: tuple[str, ...]) -> bool:
        """Whether it tells redundant columns apart by itself. If not, they are dropped."""
        return False

    def leans_on_default(self, terms: tuple[str, ...]) -> bool:
        """Whether some of the terms have the default prior."""
        return False

    def with_default(self, default: "Prior") -> "Prior":
        """This prior, with `default` wherever it would use the default prior."""
        return default

    @abstractmethod
    def form(self, geometry: Geometry) -> GaussianForm: ...
