"""What a method may ask of a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, NoReturn, Self, TypeVar

import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore.design import Cells
from pmlcore.errors import ModelError
from pmlcore.families import Family
from pmlcore.model.coordinates import Coordinates
from pmlcore.model.layout import Layout
from pmlcore.model.linear import LinearSummary
from pmlcore.model.prior import ModelPrior
from pmlcore.model.redundancy import Redundancy
from pmlcore.model.row_blocks import RowBlocks
from pmlcore.priors.contract import Geometry, Prior

R = TypeVar("R")


class Expansion(NamedTuple):
    """The log posterior near a point. `curvature` is minus its Hessian."""

    value: float
    gradient: np.ndarray
    curvature: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """A posterior over points: theta, and then the logarithms of the family's parameters.

    The logarithm of a prior's own scale, if it learns one, comes last.

    Functions of `points` take an array with one in each row, and keep every constant.
    """

    family: Family
    layout: Layout
    redundancy: Redundancy
    coordinates: Coordinates
    prior: ModelPrior
    start: np.ndarray
    spreads: np.ndarray  # the standard deviation of each term's column
    rows: int  # the observations, counting every repeat and every trial

    # A linear model's likelihood has about one row for each term. `observed` gives the real rows.
    likelihood: RowBlocks
    observed: Callable[[], RowBlocks]
    linear: LinearSummary | None = None
    cells: tuple[Cells, ...] = ()  # of the rows at hand
    geometry: Geometry | None = None  # A shrinkage prior needs none.
    # The same model under another normal prior that keeps the same columns.
    under: "Callable[[Prior], Model] | None" = None

    @property
    def size(self) -> int:
        return len(self.start)

    @property
    def threads(self) -> int:
        return self.likelihood.threads

    def require_proper_sigma(self) -> None:
        """Refuse a linear model whose posterior for sigma piles up at zero or at infinity."""
        if not (self.linear and self.prior.scale_prior):
            return
        form = self.prior.scale_prior.scale_form()
        spare = self.rows - np.count_nonzero(self.prior.root == 0)
        if form.growth >= spare:
            raise ModelError(
                f"{self.rows} rows leave too few beside the {len(self.prior.root)} coefficients to "
                "estimate sigma. Use fewer terms, or give `scale_prior` a proper prior."
            )
        if form.inner == 0 and self.linear.exact_fit:
            raise ModelError(
                "The predictors reproduce the response exactly, so there is no noise to estimate. "
                "Check whether one of them is computed from the response. If not, "
                'method="mle" gives the coefficients.'
            )

    def total(self, work: Callable[[RowBlocks], R]) -> R:
        """The sum of `work` over row_blocks that hold the whole likelihood between them."""
        return work(self.likelihood)

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        return self.total(partial(RowBlocks.values, points=points))

    def log_prior(self, points: np.ndarray) -> np.ndarray:
        return self.prior.density().values(points)

    def log_posterior(self, points: np.ndarray) -> np.ndarray:
        """The log posterior plus the log evidence, or -inf where that cannot be computed."""
        values = self.log_likelihood(points) + self.log_prior(points)
        return np.where(np.isnan(values), -np.inf, values)

    def gradients(self, points: np.ndarray) -> np.ndarray:
        slopes = self.total(partial(RowBlocks.gradients, points=points))
        return slopes + self.prior.density().gradients(points)

    def expansion(self, point: np.ndarray) -> Expansion:
        """The first predictor's curvature is exact, and the rest differences the gradient."""
        prior, exact = self.prior.density(), self.likelihood.x.shape[1]
        steps = 1e-5 * np.eye(self.size)[exact:]
        nearby = point + np.vstack([steps, -steps])
        (value, gradient, block), slopes = self.total(partial(_derivatives, point, nearby))
        curvature = np.empty((self.size, self.size))
        curvature[:exact, :exact] = block + np.diag(self.prior.curvature(point)[:exact])
        if exact < self.size:
            ahead, behind = np.split(slopes + prior.gradients(nearby), 2)
            curvature[exact:] = (behind - ahead) / 2e-5
            curvature[:exact, exact:] = curvature[exact:, :exact].T
        return Expansion(
            value + prior.values(point[None])[0],
            gradient + prior.gradients(point[None])[0],
            curvature,
        )

    def density(self) -> Density:
        """The compiled log posterior, for one thread."""
        return self.likelihood.density() + self.prior.density()

    def reweighted(self, weights: np.ndarray) -> Self:
        """The model in which each row counts `weights` times. A weight of 0 leaves a row out."""
        row_blocks = self.observed().weighted(weights)
        return replace(self, likelihood=row_blocks, observed=lambda: row_blocks, linear=None)

    def directions(self, steps: np.ndarray) -> np.ndarray:
        """Turn changes of a point, along the last axis, into changes of beta and the logarithms."""
        theta, logs = np.split(steps, [len(self.coordinates.origin)], axis=-1)
        return np.concatenate([self.coordinates.directions(theta), logs], axis=-1)

    def report(self, points: np.ndarray) -> np.ndarray:
        """Turn points into the parameters of `layout`."""
        free = self.directions(points)
        free[..., : len(self.coordinates.origin)] += self.coordinates.origin
        return self.layout.constrain(free)

    def locate(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `report`."""
        points = self.layout.unconstrain(values)
        beta = points[..., : len(self.coordinates.origin)]
        beta[...] = self.coordinates.locate(beta)
        return points


@dataclass(frozen=True, eq=False, kw_only=True)
class ScannedModel(Model):
    """A model in which every sum over the rows is a scan of a partitioned table.

    `likelihood` holds only a weighted sample. That guides a search, and enters no result.
    """

    scan: Callable[[Callable[[RowBlocks], Any]], Any]

    def total(self, work: Callable[[RowBlocks], R]) -> R:
        return self.scan(work)

    def density(self) -> NoReturn:
        refuse_partitions("a sampler that takes one step at a time")

    def sampled(self) -> Model:
        """The model of the sample alone."""
        return Model(**{name: value for name, value in vars(self).items() if name != "scan"})


def refuse_partitions(purpose: str) -> NoReturn:
    raise ModelError(
        f"A partitioned table is never in memory, and {purpose} needs its rows there. "
        "For that, fit a sample that fits in memory, such as data.sample(frac=0.01).compute()."
    )


def _derivatives(point: np.ndarray, nearby: np.ndarray, rows: RowBlocks) -> tuple:
    return rows.expansion(point), rows.gradients(nearby) if len(nearby) else None
