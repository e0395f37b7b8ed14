"""A model with group effects: an ordinary model of the fixed terms, and index arrays beside it.

A state is the fixed model's point, then every term's effects level by level, and then every term's
covariance parameters. A point is a state without its effects.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pmlcore._native.densities.density import Density, ScaleDensity
from pmlcore._native.densities.groups import Effects, GroupedRows
from pmlcore.design import Design, Grouping
from pmlcore.errors import ModelError
from pmlcore.families import Family
from pmlcore.model.building import build_model
from pmlcore.model.layout import Layout, Parameter
from pmlcore.model.model import Model
from pmlcore.model.row_blocks import RowBlocks, as_blocks
from pmlcore.priors import HalfStudentT, Prior, ScalePrior
from pmlcore.priors.contract import WIDTH

MAX_TERMS, MAX_CORRELATED = 32, 12


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """The sampler's effects multiply Z @ standardize, so the reported ones are standardize @ u."""

    grouping: Grouping
    standardize: np.ndarray
    start: int  # of the effects in a state
    hyper: int  # of the covariance parameters in a state

    @property
    def levels(self) -> int:
        return len(self.grouping.levels)

    @property
    def width(self) -> int:
        return len(self.grouping.components)

    @cached_property
    def effects(self) -> np.ndarray:
        """Positions in a state, as (level, component)."""
        return self.start + np.arange(self.levels * self.width).reshape(-1, self.width)

    @property
    def scales(self) -> np.ndarray:
        return self.hyper + np.arange(self.width * (self.width + 1) // 2)

    @property
    def log_sds(self) -> np.ndarray:
        return self.scales[: self.width]

    @property
    def sizes(self) -> np.ndarray:
        """The root mean square of what multiplies each component in the sampler."""
        return np.sqrt(np.mean((self.grouping.Z @ self.standardize) ** 2, axis=0))

    def spread(self, state: np.ndarray) -> float:
        """The sd of what the term adds to a row's linear predictor, over rows and new levels."""
        loadings = self.grouping.Z @ self.root(state[self.scales])
        return float(np.linalg.norm(loadings) / len(loadings) ** 0.5)

    def root(self, scales: np.ndarray) -> np.ndarray:
        """R, where R R' is the reported effects' covariance, from the parameters of `Effects`.

        Sds and correlations cannot stand in for it: for a slope on a column that lies far from 0,
        the correlation rounds to -1.
        """
        return self.standardize @ self.factor(scales)

    def factor(self, scales: np.ndarray) -> np.ndarray:
        """The Cholesky factor of the covariance of the sampler's effects."""
        partial = np.zeros((*scales.shape[:-1], self.width, self.width))
        partial[(..., *self._lower)] = scales[..., self.width :]
        left = np.cosh(partial) / np.cosh(partial).cumprod(axis=-1)
        correlations = (np.tanh(partial) + np.eye(self.width)) * left
        return np.exp(scales[..., : self.width, None]) * correlations

    def locate(self, root: np.ndarray) -> np.ndarray:
        """The inverse of `root`."""
        factor = np.linalg.inv(self.standardize) @ root
        left = np.sqrt(np.cumsum(factor[..., ::-1] ** 2, axis=-1))[..., ::-1]
        partial = factor[(..., *self._lower)] / left[(..., *self._lower)]
        return np.concatenate([np.log(left[..., 0]), np.arctanh(partial)], axis=-1)

    def report(self, root: np.ndarray) -> np.ndarray:
        """The sds, and then the correlations row by row."""
        sds = np.linalg.norm(root, axis=-1)
        unit = root / sds[..., None]
        return np.concatenate([sds, (unit @ unit.mT)[(..., *self._lower)]], axis=-1)

    @property
    def _lower(self) -> tuple[np.ndarray, np.ndarray]:
        return np.tril_indices(self.width, -1)


@dataclass(frozen=True, eq=False)
class GroupedModel:
    fixed: Model
    terms: tuple[GroupTerm, ...]
    sd_prior: ScalePrior
    description: str
    unit: float  # the size of a large change in the linear predictor
    rows: RowBlocks
    prior_is_given: bool  # whether `sd_prior` is a proper one of the user's own
    region: Density = field(default_factory=Density)  # a log indicator that confines the log sds

    @cached_property
    def layout(self) -> Layout:
        keys = (parameter_keys(t.grouping.name, t.grouping.components) for t in self.terms)
        scalars = (Parameter(k, {}, k in sds) for sds, others in keys for k in (*sds, *others))
        return Layout((*self.fixed.layout.parameters, *scalars))

    @cached_property
    def point_positions(self) -> np.ndarray:
        """Where a point lies within a state."""
        return np.concatenate([np.arange(self.fixed.size), *(term.scales for term in self.terms)])

    @property
    def size(self) -> int:
        return len(self.point_positions)

    @property
    def state_size(self) -> int:
        return self.point_positions[-1] + 1

    @property
    def threads(self) -> int:
        return self.fixed.threads

    @cached_property
    def slots(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row and component, as row_blocks: its effect's position, and what multiplies it."""
        index = np.hstack([term.effects[term.grouping.codes] for term in self.terms])
        values = np.hstack([term.grouping.Z @ term.standardize for term in self.terms])
        return as_blocks(index).astype(np.int32), as_blocks(values)

    def likelihood(self) -> GroupedRows:
        """The compiled log likelihood of a state, for one thread."""
        r = self.rows
        return GroupedRows(r.kernel, r.count, r.x, r.y, r.weights, r.offset, *self.slots)

    def effect_priors(self) -> list[Effects]:
        """Each term's compiled log density, for one thread."""

        def compiled(term: GroupTerm) -> Effects:
            sds = (ScaleDensity(j, *self.sd_prior.scale_form()) for j in term.log_sds)
            return Effects(term.start, term.levels, term.width, term.hyper, sum(sds, self.region))

        return list(map(compiled, self.terms))

    def density(self) -> Density:
        """The compiled log likelihood and prior of a state, with all constants, for one thread."""
        return sum(self.effect_priors(), self.likelihood() + self.fixed.prior.density())

    def weighted(self, weights: np.ndarray) -> "GroupedModel":
        """The model in which each row counts `weights` times."""
        return replace(self, rows=self.rows.weighted(weights))

    def roots(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each term's `root` at these points."""
        before = self.state_size - self.size  # the effects, which a point lacks
        return tuple(term.root(points[..., term.scales - before]) for term in self.terms)

    def report(self, points: np.ndarray) -> np.ndarray:
        """Turn points into the parameters of `layout`."""
        fixed = self.fixed.report(points[..., : self.fixed.size])
        groups = map(GroupTerm.report, self.terms, self.roots(points))
        return np.concatenate([fixed, *groups], axis=-1)

    def locate(
        self, values: np.ndarray, effects: Sequence[np.ndarray], roots: Sequence[np.ndarray]
    ) -> np.ndarray:
        """The states of draws as they are reported."""
        states = np.empty((len(values), self.state_size))
        states[:, : self.fixed.size] = self.fixed.locate(values[:, : self.fixed.size])
        for term, reported, root in zip(self.terms, effects, roots, strict=True):
            states[:, term.effects] = reported @ np.linalg.inv(term.standardize).T
            states[:, term.scales] = term.locate(root)
        return states

    def sample_prior(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw points."""
        parts = [self.fixed.prior.sample(rng, count)]
        for term in self.terms:
            sds = self.sd_prior.sample(rng, count * term.width).reshape(count, -1)
            shape = (term.width - np.tril_indices(term.width, -1)[1]) / 2
            partial = 2 * rng.beta(shape, shape, (count, len(shape))) - 1
            parts += [np.log(sds), np.arctanh(partial)]
        return np.hstack(parts)


def build_grouped_model(
    design: Design,
    family: Family,
    prior: Prior,
    scale_prior: ScalePrior | None,
    group_prior: ScalePrior | None,
    threads: int,
) -> GroupedModel:
    """A given `group_prior` is on each sd as reported. The default ignores units and origins."""
    if family.linear_predictors:
        raise ModelError(f"The {family.name} family has no group effects. Enter a factor instead.")
    if len(design.groups) > MAX_TERMS:
        raise ModelError(f"The formula is past the limit of {MAX_TERMS} group terms.")
    fixed = build_model(design, family, prior, scale_prior, threads)
    if fixed.prior.shrinkage or fixed.prior.noise_scaled or fixed.prior.penalty:
        raise ModelError(
            f"The prior {fixed.prior.description} cannot be combined with group effects. "
            "Use Normal(mean, sd), or the default with fewer terms than rows."
        )
    assert design.response is not None
    y = family.columns(family.encode(design.response), design.beside.known)
    unit = family.null_model(family.statistics(y, design.frequency, design.offset)).unit
    counts = family.observations(y, design.frequency)
    sd_prior = group_prior or HalfStudentT(3, WIDTH * unit)

    terms, start = [], fixed.size
    hyper = start + sum(len(group.levels) * len(group.components) for group in design.groups)
    for group in design.groups:
        _require_estimable(group, sd_prior, fixed)
        standardize = np.eye(group.Z.shape[1]) if group_prior else _standardizer(group, counts)
        terms.append(term := GroupTerm(group, standardize, start, hyper))
        start, hyper = start + term.levels * term.width, hyper + len(term.scales)

    description = f"group sds: {sd_prior}"
    if not group_prior and any(g.components != ("Intercept",) for g in design.groups):
        description += " for standardized slopes"
    if any(term.width > 1 for term in terms):
        description += ", with uniform correlations"
    given = group_prior is not None and group_prior.scale_form().proper
    return GroupedModel(fixed, tuple(terms), sd_prior, description, unit, fixed.observed(), given)


def parameter_keys(name: str, components: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names of a term's sds, and of its correlations row by row."""
    sds = [f"sd({name})" if c == "Intercept" else f"sd({c} | {name})" for c in components]
    pairs = [(i, j) for i in range(len(components)) for j in range(i)]
    return sds, [f"cor({components[j]}, {components[i]} | {name})" for i, j in pairs]


def _standardizer(group: Grouping, counts: np.ndarray | None) -> np.ndarray:
    """Centre the slopes' columns if there is an intercept. Scale by sd, or an indicator's step."""
    Z, centred = group.Z, group.components[0] == "Intercept"
    means = np.average(Z, axis=0, weights=counts) * centred
    means[0] = 0
    scales = np.sqrt(np.average((Z - means) ** 2, axis=0, weights=counts))
    low, high = Z.min(axis=0), Z.max(axis=0)
    steps = ((low == Z) | (high == Z)).all(axis=0) & (low < high) & (centred | (low == 0))
    scales[steps] = (high - low)[steps]
    standardize = np.diag(1 / scales)
    standardize[0] -= means / scales
    return standardize


def _require_estimable(group: Grouping, sd_prior: ScalePrior, fixed: Model) -> None:
    if len(group.components) > MAX_CORRELATED:
        raise ModelError(
            f"The term for {group.name} has {len(group.components):,} correlated effects, past the "
            f"limit of {MAX_CORRELATED}. For a factor's slopes, write (1 | {group.name}:factor)."
        )
    centred = group.components[0] == "Intercept"
    for component, column in list(zip(group.components, group.Z.T, strict=True))[centred:]:
        if not (np.ptp(column) if centred else column.any()):
            raise ModelError(f"{component} does not vary, so it has no slopes by {group.name}.")
    if sd_prior.scale_form().growth >= len(group.levels) - fixed.prior.flat:
        raise ModelError(
            f"{len(group.levels)} levels of {group.name} are too few for a flat `group_prior`, "
            "which leaves the posterior improper. Use the default."
        )
