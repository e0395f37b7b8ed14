"""What a method may ask of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any, NamedTuple, Self

import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.likelihoods.subsample import Quadratic
from pmlcore.design import Cells
from pmlcore.design.survey import Survey
from pmlcore.errors import ModelError
from pmlcore.families import Family, NullModel
from pmlcore.model.coordinates import Coordinates
from pmlcore.model.curvature import coefficient_curvature
from pmlcore.model.index import Index
from pmlcore.model.layout import Layout
from pmlcore.model.linear import LinearSummary
from pmlcore.model.parameters import ParameterPrior
from pmlcore.model.predictor import Predictor
from pmlcore.model.redundancy import Redundancy
from pmlcore.model.row_blocks import RowBlocks
from pmlcore.model.rows import Rows, refuse_partitions
from pmlcore.model.terms import Dense, Term, place
from pmlcore.model.terms.fixed import Fixed
from pmlcore.model.terms.group import GroupTerm
from pmlcore.model.terms.smooth import SmoothTerm

DEAR = 1e5  # multiply-adds: a likelihood whose gradient is not differenced in every coefficient


class Expansion(NamedTuple):
    """The second-order expansion of the log posterior at a point.

    `curvature` is minus the Hessian.
    """

    value: float
    gradient: np.ndarray
    curvature: np.ndarray

    def less(self, other: "Expansion") -> "Expansion":
        value, gradient, curvature = other
        return Expansion(self.value - value, self.gradient - gradient, self.curvature - curvature)


@dataclass(frozen=True, eq=False)
class Model:
    """A family, its linear predictors and their terms: the log posterior of all the unknowns.

    A state is a vector of those, whose parts `index` names. A point is one without group effects.

    Functions of `states` take an array with one in each row, and keep every constant.
    `coordinates` turn a state's coefficients into those of `layout`.

    The first of the `terms` has the unpenalized columns of all the `predictors`. A family with a
    linear predictor for each class has copies of every term, which `mixing` turns into the
    reported ones.
    """

    family: Family
    predictors: tuple[Predictor, ...]
    terms: tuple[Term[Any, Any], ...]
    mixing: np.ndarray
    parameter_prior: ParameterPrior
    rows: Rows
    index: Index
    start: np.ndarray
    layout: Layout
    redundancy: Redundancy
    coordinates: Coordinates
    spreads: np.ndarray  # the standard deviation of each unpenalized column
    cells: tuple[Cells, ...] = ()  # of the rows at hand
    # A regression under other normal priors, one for each predictor, that keep the same columns.
    under: "Callable[..., Model] | None" = None
    without_terms: "Model | None" = None  # the `regression`, if this is not one
    near_mode: bool = False  # whether `start` is known to be
    region: Density | None = None  # a log indicator that confines the scales
    # A point, and the expansion there of the rows that the model lacks. It counts as prior.
    absent: tuple[np.ndarray, Expansion] | None = None

    # Its parts

    @property
    def null_model(self) -> NullModel:
        return self.predictors[0].null_model

    def unit(self, term: Term) -> float:
        """The size of a large change in a term's linear predictor."""
        return self.predictors[term.owner.position].unit

    @property
    def unpenalized(self) -> Term[Dense, Fixed]:
        return self.terms[0]

    @property
    def prior(self) -> Fixed:
        """The prior of the unpenalized term."""
        return self.unpenalized.prior

    @cached_property
    def smooths(self) -> list[SmoothTerm]:
        return [term for term in self.terms[1:] if isinstance(term.basis, Dense)]

    @cached_property
    def indexed(self) -> list[Term[Any, Any]]:
        """The wide factors and the group terms."""
        return [term for term in self.terms if not isinstance(term.basis, Dense)]

    @cached_property
    def groups(self) -> list[GroupTerm]:
        return [term for term in self.indexed if term.basis.grouped]

    @property
    def is_regression(self) -> bool:
        """Whether the unpenalized term is the only one."""
        return len(self.terms) == 1

    @property
    def regression(self) -> "Model":
        """The model of the unpenalized term alone."""
        return self.without_terms or self

    @property
    def multilevel(self) -> bool:
        """Whether it has smooths or group terms."""
        return bool(self.smooths or self.groups)

    @property
    def likelihood(self) -> RowBlocks:
        return self.rows.likelihood

    @property
    def linear(self) -> LinearSummary | None:
        return self.rows.linear

    @property
    def survey(self) -> Survey | None:
        return self.rows.source.at_hand.survey

    @property
    def size(self) -> int:
        """The length of a point."""
        return self.index.point.stop

    @property
    def coefficients(self) -> int:
        """The number of reported coefficients."""
        return self.index.coefficients.stop

    @property
    def threads(self) -> int:
        return self.likelihood.threads

    @property
    def noise(self) -> int | None:
        """The position of log sigma, if that only scales a quadratic log likelihood."""
        return self.index.sigma if self.family.quadratic else None

    def position(self, parameter: str) -> int:
        """The position in a state of one of the family's parameters."""
        return self.index.parameters.start + self.family.parameters.index(parameter)

    # Its prior

    @property
    def flat(self) -> bool:
        """Whether only the data can keep some coefficient finite."""
        return any(term.prior.flat for term in self.terms)

    @property
    def proper(self) -> bool:
        return self.parameter_prior.proper and all(term.prior.proper for term in self.terms)

    def describe_prior(self) -> str:
        sigma = self.parameter_prior.sigma
        first, *others = (term.prior.description for term in self.terms)
        parts = [first, f"sigma: {sigma}" if sigma else "", *others]
        return "; ".join(filter(None, dict.fromkeys(parts)))

    def require_proper(self, purpose: str) -> None:
        if not self.proper:
            raise ModelError(
                f"The prior ({self.describe_prior()}) is improper, so {purpose} is not "
                "defined. Use the default prior, or another proper one such as Normal(mean, sd)."
            )

    def prior_density(self, terms: Sequence[Density] | None = None) -> Density:
        """The compiled log prior for one thread. `terms` may stand for the terms' own densities."""
        terms = terms or [term.prior.density(term, self.index) for term in self.terms]
        density = sum(terms, self.parameter_prior.density(self.index))
        if self.absent:
            density += Quadratic(self.absent[0], *self.absent[1])
        return density + self.region if self.region else density

    def prior_precision(self, point: np.ndarray) -> np.ndarray:
        """The diagonal precision of the coefficients, in a model that is not `multilevel`."""
        return np.concatenate([term.prior.precision(self.index, point) for term in self.terms])

    def top_log_prior(self, points: np.ndarray) -> np.ndarray:
        """The log prior of the top level of each hierarchy, which a sensitivity analysis scales."""
        each = (term.prior.top_density(term, self.index, points) for term in self.terms)
        return sum(each, self.parameter_prior.density(self.index).values(points))

    def sample_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw points."""
        self.require_proper("a draw from it")
        points = np.zeros((count, self.size))
        self.parameter_prior.sample(self.index, points, rng)
        for term in self.terms:
            term.prior.sample(term, self.index, points, rng)
        return points

    # Its log density

    def log_likelihood(self, states: np.ndarray) -> np.ndarray:
        return self.rows.total(methodcaller("values", states))

    def reported_log_likelihood(self, state: np.ndarray) -> float:
        """The log likelihood as a fit states it, which for Cox's model is the partial one."""
        return self.rows.total(methodcaller("profile", state))

    def log_prior(self, states: np.ndarray) -> np.ndarray:
        return self._prior_density.values(states)

    def log_posterior(self, states: np.ndarray) -> np.ndarray:
        """The log posterior plus the log evidence, or -inf where that cannot be computed."""
        values = self.log_likelihood(states) + self.log_prior(states)
        return np.where(np.isnan(values), -np.inf, values)

    def gradients(self, states: np.ndarray) -> np.ndarray:
        scores = self.rows.total(partial(RowBlocks.gradients, points=states))
        return scores + self._prior_density.gradients(states)

    def expansion(self, point: np.ndarray) -> Expansion:
        """The log posterior's value, gradient and curvature, in a model that is not `multilevel`.

        The part of the curvature that no kernel gives comes from differences of the gradient.
        """
        prior, rows = self._prior_density, self.likelihood
        exact = rows.coefficients if rows.slots or rows.cost > DEAR else rows.first_width
        steps = 1e-5 * np.eye(self.size - exact, self.size, exact)
        nearby = point + np.vstack([steps, -steps])
        work = partial(_derivatives, point, nearby, exact)
        (value, gradient, block), scores = self.rows.total(work)
        curvature = np.empty((self.size, self.size))
        curvature[:exact, :exact] = block + np.diag(self.prior_precision(point)[:exact])
        if self.absent:
            curvature[:exact, :exact] += self.absent[1].curvature[:exact, :exact]
        if exact < self.size:
            ahead, behind = np.split(scores + prior.gradients(nearby), 2)
            with np.errstate(invalid="ignore", over="ignore"):  # A trial point may lie far out.
                curvature[exact:] = (behind - ahead) / 2e-5
            curvature[:exact, exact:] = curvature[exact:, :exact].T
        return Expansion(
            value + prior.values(point[None])[0],
            gradient + prior.gradients(point[None])[0],
            curvature,
        )

    def linear_predictors(self, state: np.ndarray) -> np.ndarray:
        """The linear predictors at a state, as (predictor, row of the likelihood)."""
        return self.likelihood.density().derivatives(state)[0]

    def linear_predictor(self, state: np.ndarray) -> np.ndarray:
        """The first linear predictor at a state."""
        return self.linear_predictors(state)[0]

    def density(self, terms: Sequence[Density] | None = None) -> Density:
        """The compiled log posterior, for one thread."""
        if self.rows.scanned:
            refuse_partitions("a sampler that takes one step at a time")
        return self.likelihood.density() + self.prior_density(terms)

    @cached_property
    def _prior_density(self) -> Density:
        return self.prior_density()

    # Models like it

    def on(self, blocks: RowBlocks) -> Self:
        """The model whose likelihood is that of these rows."""
        return replace(self, rows=Rows(self.rows.observations, self.rows.source, blocks))

    def plus(self, point: np.ndarray, expansion: Expansion) -> Self:
        """The model with a quadratic in its first positions added to its log posterior."""
        return replace(self, absent=(point, expansion))

    def reweighted(self, weights: np.ndarray) -> Self:
        """The model in which each row counts `weights` times. A weight of 0 leaves a row out."""
        return self.on(self.rows.observed().weighted(weights))

    def sampled(self) -> Self:
        """The model of the rows at hand, which for a partitioned table are a weighted sample."""
        return self.on(self.likelihood) if self.rows.scanned else self

    def for_search(self) -> Self:
        """The `sampled` model under the default priors of the family's parameters.

        Those keep a search from running off where a likelihood levels out.
        """
        prior = ParameterPrior.of(None, self.family, self.null_model)
        return replace(self.sampled(), parameter_prior=prior)

    def with_prior(self, prior: Fixed) -> Self:
        """A regression with another prior, which may have other scales or fewer columns."""
        copies = len(self.mixing)
        term = Term(self.unpenalized.name, Dense(len(prior.root) // copies), prior)
        terms, index = place([term], copies, self.family.parameters)
        start = np.zeros(index.size)
        start[index.dense] = self.start[index.dense]  # the first ones, if they are fewer
        start[index.parameters] = self.start[self.index.parameters]
        start[index.scales] = prior.start(term, 1.0)
        return replace(self, terms=terms, index=index, start=start)

    # From points to reported values, and back

    def directions(self, steps: np.ndarray) -> np.ndarray:
        """Turn changes of a point, along the last axis, into changes of the layout's free values.

        A group term's scales are left as they are.
        """
        return self._in_layout_order(self.coordinates.directions(self._theta(steps)), steps)

    def steps(self, changes: np.ndarray) -> np.ndarray:
        """The inverse of `directions`."""
        beta, others = self._apart(changes)
        return np.concatenate([self.coordinates.steps(beta), others], axis=-1)

    def constrain(self, points: np.ndarray) -> np.ndarray:
        """Turn points into the parameters of `layout`."""
        beta = self.coordinates.directions(self._theta(points))
        beta += self.coordinates.origin
        values = self.layout.constrain(self._in_layout_order(beta, points), overwrite=True)
        for term in self.groups:
            values[..., self.reported(term.scales)] = term.prior.constrain(points[..., term.scales])
        return values

    def unconstrain(self, values: np.ndarray, roots: Sequence[np.ndarray] = ()) -> np.ndarray:
        """The inverse of `constrain`, given each group term's `roots`."""
        beta, others = self._apart(self.layout.unconstrain(values))
        points = np.concatenate([self.coordinates.unconstrain(beta), others], axis=-1)
        points = np.ascontiguousarray(points)  # The kernels read them.
        for term, root in zip(self.groups, roots, strict=True):
            points[..., term.scales] = term.prior.unconstrain(root)
        return points

    def roots(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each group term, a root of its reported effects' covariance at these points."""
        return tuple(term.prior.root(points[..., term.scales]) for term in self.groups)

    def reported(self, positions: np.ndarray) -> np.ndarray:
        """Where the layout has these positions of the family's parameters or of scales."""
        return positions - self.index.parameters.start + self._others.start

    @property
    def _others(self) -> slice:
        """Where the layout has the family's parameters and the scales."""
        return slice(self.layout.family_parameters(self.family).start, self.layout.listed.stop)

    def _theta(self, points: np.ndarray) -> np.ndarray:
        return points[..., self.index.coefficients]

    def _apart(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split the layout's free values into the coefficients and the others."""
        return np.delete(free, self._others, axis=-1), free[..., self._others]

    def _in_layout_order(self, beta: np.ndarray, points: np.ndarray) -> np.ndarray:
        listed, unlisted = np.split(beta, [self._others.start], axis=-1)
        others = points[..., self.index.parameters.start : self.size]
        return np.concatenate([listed, others, unlisted], axis=-1)


def _derivatives(point: np.ndarray, nearby: np.ndarray, exact: int, rows: RowBlocks) -> tuple:
    value, gradient, curvature = rows.expansion(point)
    if len(curvature) < exact:
        curvature = coefficient_curvature(rows, point)
    return (value, gradient, curvature), rows.gradients(nearby) if len(nearby) else None
