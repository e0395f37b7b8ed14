"""Group terms: each level has a vector of effects, and the vectors share a normal distribution."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmlcore._native.densities import groups as compiled
from pmlcore.design import Design, Grouping
from pmlcore.errors import ModelError
from pmlcore.formula.owners import MEAN, Owner
from pmlcore.model.index import Index
from pmlcore.model.layout import Parameter
from pmlcore.model.terms.contract import Indexed, Term, TermPrior
from pmlcore.priors import HalfStudentT, ScalePrior
from pmlcore.priors.contract import WIDTH

MAX_TERMS, MAX_CORRELATED = 32, 12


@dataclass(frozen=True, eq=False)
class Correlated(TermPrior):
    """The prior of a group term: each level's effects are N(0, Sigma), with Sigma unknown.

    The model's effects u multiply Z @ standardize, so the reported ones are standardize @ u.

    Several linear predictors have independent effects, which `mixing` turns into the reported
    predictors'. `is_given` says whether `spread` is a proper prior of the user's own.

    Sampled groups have `level_weights`, with a mean of 1. A level's density to that power is the
    density of u sqrt(weight), but for factors that cancel over the levels. A state holds those.
    """

    name: str
    components: tuple[str, ...]
    standardize: np.ndarray
    mixing: np.ndarray
    spread: ScalePrior
    is_given: bool
    description: str
    owner: Owner = MEAN
    level_weights: np.ndarray | None = None

    @property
    def level_scales(self) -> np.ndarray:
        """The column that turns a state's effects (level, component) into u."""
        return (
            np.ones((1, 1)) if self.level_weights is None else self.level_weights[:, None] ** -0.5
        )

    @property
    def scales(self) -> tuple[Parameter, ...]:
        sds, correlations = parameter_keys(self.name, self.components, self.owner)
        return (
            *(Parameter(key, {}, positive=True) for key in sds),
            *(Parameter(key, {}, correlation=True) for key in correlations),
        )

    @property
    def sd_count(self) -> int:
        return len(self.components)

    @property
    def sd_prior(self) -> ScalePrior:
        return self.spread

    @cached_property
    def loadings(self) -> np.ndarray:
        """The matrix that turns all of a level's effects into the reported ones."""
        return np.kron(self.mixing, self.standardize)

    def gaussian(self, term: Term, index: Index, hyperprior: bool = True) -> compiled.Correlated:
        width, density = self.sd_count, self.sd_density(term) if hyperprior else None
        start, vectors = term.coefficients[0, 0], term.coefficients.size // width
        return compiled.Correlated(start, vectors, width, len(self.mixing), term.scales, density)

    def factor(self, scales: np.ndarray) -> np.ndarray:
        """The Cholesky factor of the covariance of one linear predictor's u."""
        width = self.sd_count
        partial = np.zeros((*scales.shape[:-1], width, width))
        partial[(..., *self._lower)] = scales[..., width:]
        left = np.cosh(partial) / np.cosh(partial).cumprod(axis=-1)
        return np.exp(scales[..., :width, None]) * (np.tanh(partial) + np.eye(width)) * left

    def root(self, scales: np.ndarray) -> np.ndarray:
        """R, where R R' is the covariance of all of a level's reported effects.

        Sds and correlations cannot stand in for it: for a slope on a column that lies far from 0,
        the correlation rounds to -1.
        """
        return np.kron(self.mixing, self.standardize @ self.factor(scales))

    def unconstrain(self, root: np.ndarray) -> np.ndarray:
        """The inverse of `root`."""
        factor = (np.linalg.inv(self.loadings) @ root)[..., : self.sd_count, : self.sd_count]
        left = np.sqrt(np.cumsum(factor[..., ::-1] ** 2, axis=-1))[..., ::-1]
        partial = factor[(..., *self._lower)] / left[(..., *self._lower)]
        return np.concatenate([np.log(left[..., 0]), np.arctanh(partial)], axis=-1)

    def constrain(self, scales: np.ndarray) -> np.ndarray:
        """The sds, and then the correlations row by row."""
        root = self.standardize @ self.factor(scales)
        sds = np.linalg.norm(root, axis=-1)
        unit = root / sds[..., None]
        return np.concatenate([sds, (unit @ unit.mT)[(..., *self._lower)]], axis=-1)

    def sample(
        self, term: Term, index: Index, points: np.ndarray, rng: np.random.Generator
    ) -> None:
        count, shape = len(points), (self.sd_count - self._lower[1]) / 2
        sds = self.spread.sample(rng, count * self.sd_count).reshape(count, -1)
        partial = 2 * rng.beta(shape, shape, (count, len(shape))) - 1
        points[:, term.scales] = np.hstack([np.log(sds), np.arctanh(partial)])

    @property
    def _lower(self) -> tuple[np.ndarray, np.ndarray]:
        return np.tril_indices(self.sd_count, -1)


GroupTerm = Term[Indexed, Correlated]


def group_spread(term: GroupTerm, state: np.ndarray) -> float:
    """The sd of what the term adds to a row's linear predictor, over rows and new levels."""
    loadings = term.basis.values @ term.prior.factor(state[term.scales])
    return float(np.linalg.norm(loadings) / len(loadings) ** 0.5)


def group_terms(
    design: Design,
    counts: np.ndarray | None,
    mixing: np.ndarray,
    given: ScalePrior | None,
    units: Sequence[float],
    flat: bool,
) -> list[GroupTerm]:
    """The design's group terms.

    A `given` prior is on each sd as reported, and the default is in its linear predictor's unit.
    """
    if len(design.groups) > MAX_TERMS:
        raise ModelError(f"The formula is past the limit of {MAX_TERMS} group terms.")
    terms, is_given = [], given is not None and given.scale_form().proper
    for group, weights in zip(design.groups, design.likelihood_weights.levels, strict=True):
        name, owner = group.name, group.owner
        spread = given or HalfStudentT(3, WIDTH * units[owner.position])
        _require_estimable(group, spread, flat)
        standardize = np.eye(group.Z.shape[1]) if given else _standardizer(group, counts)
        Z = group.Z if weights is None else group.Z / np.sqrt(weights)[group.codes, None]
        basis = Indexed(group.codes, Z @ standardize, len(group.levels), grouped=True)
        alike = [other for other in design.groups if other.owner == owner]
        description = _described(alike, spread, bool(given))
        prior = Correlated(
            name,
            group.components,
            standardize,
            mixing,
            spread,
            is_given,
            description,
            owner,
            weights,
        )
        terms.append(Term(name, basis, prior, owner=owner))
    return terms


def _described(groups: Sequence[Grouping], spread: ScalePrior, is_given: bool) -> str:
    description = groups[0].owner.named(f"group sds: {spread}")
    if not is_given and any(group.components != ("Intercept",) for group in groups):
        description += " for standardized slopes"
    if any(len(group.components) > 1 for group in groups):
        description += ", with uniform correlations"
    return description


def parameter_keys(
    name: str, components: Sequence[str], owner: Owner = MEAN
) -> tuple[list[str], list[str]]:
    """The names of a term's sds, and of its correlations row by row."""
    sds = [f"sd({name})" if c == "Intercept" else f"sd({c} | {name})" for c in components]
    pairs = [(i, j) for i in range(len(components)) for j in range(i)]
    correlations = [f"cor({components[j]}, {components[i]} | {name})" for i, j in pairs]
    return [*map(owner.named, sds)], [*map(owner.named, correlations)]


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


def _require_estimable(group: Grouping, sd_prior: ScalePrior, flat: bool) -> None:
    if len(group.components) > MAX_CORRELATED:
        raise ModelError(
            f"The term for {group.name} has {len(group.components):,} correlated effects, past the "
            f"limit of {MAX_CORRELATED}. For a factor's slopes, write (1 | {group.name}:factor)."
        )
    centred = group.components[0] == "Intercept"
    for component, column in list(zip(group.components, group.Z.T, strict=True))[centred:]:
        if not (np.ptp(column) if centred else column.any()):
            raise ModelError(f"{component} does not vary, so it has no slopes by {group.name}.")
    if sd_prior.scale_form().growth >= len(group.levels) - flat:
        raise ModelError(
            f"{len(group.levels)} levels of {group.name} are too few for a flat `group_prior`, "
            "which leaves the posterior improper. Use the default."
        )
