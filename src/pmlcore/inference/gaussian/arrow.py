"""The Gaussian approximation of a model with several terms, and the search for where to fit it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pmlcore import progress
from pmlcore._native.densities.conditional import Conditional
from pmlcore._native.densities.density import Density
from pmlcore._native.densities.groups import Nearest
from pmlcore._native.samplers.scales import ScaleMoves
from pmlcore._native.samplers.transport import Collapsed
from pmlcore.errors import ModelError
from pmlcore.formula.owners import MEAN
from pmlcore.inference.gaussian.blocks import GibbsBlock, partition
from pmlcore.inference.gaussian.quadratic import BlockQuadratic, Measure, expand, usual_measure
from pmlcore.inference.restricted import leverage_tilt, precision_rates
from pmlcore.inference.starts import first_state, unexplained
from pmlcore.inference.unbounded import require_computable, require_noise
from pmlcore.model import Model
from pmlcore.model.curvature import row_covariances
from pmlcore.model.terms import Term

# Of what the unpenalized term leaves unexplained. Below it, the sums of squares cancel.
LEAST_NOISE = 1e-6
MOST_SQUARES = 1e11  # in a log density that is to be right to four decimals
MAX_STEPS, POWER_STEPS = 100, 12

Priors = dict[Term, Any]  # each term's compiled `TermPrior`


def compiled_priors(model: Model, hyperprior: bool = True) -> Priors:
    priors = {term: term.prior.gaussian(term, model.index, hyperprior) for term in model.terms}
    scaled: list[Term] = [*model.groups, *model.smooths]
    for term in scaled if model.region else ():
        priors[term].confine(model.region)
    return priors


@dataclass(frozen=True, eq=False)
class ArrowGaussian:
    """p(block | scales, other blocks, y) for each block, under a quadratic log likelihood.

    What takes no `block` works on the first, and is for models that have only that.
    """

    model: Model
    parts: Sequence[BlockQuadratic]
    centre: np.ndarray

    @classmethod
    def around(
        cls,
        model: Model,
        blocks: Sequence[GibbsBlock],
        states: np.ndarray,
        measure: Measure | None = None,
    ) -> Self:
        parts = expand(model, blocks, states, measure)
        return cls(model, parts, parts[0].centre)

    @property
    def blocks(self) -> list[GibbsBlock]:
        return [part.block for part in self.parts]

    @property
    def size(self) -> int:
        return len(self.blocks[0].members)

    @property
    def is_exact(self) -> bool:
        """Whether it is the posterior itself, to within rounding that no draws could show."""
        sizes = (part.linear @ self.centre[part.block.members] for part in self.parts)
        return self.model.family.quadratic and max(map(abs, sizes)) < MOST_SQUARES

    def conditional(
        self, block: int = 0, state: np.ndarray | None = None, priors: Priors | None = None
    ) -> Conditional:
        """The compiled form, for one thread. It works on `state`, or on a copy of the centre."""
        model, part = self.model, self.parts[block]
        priors = priors or compiled_priors(model)
        terms = [priors[term] for term in part.block.terms]
        if part.block.has_parameters:
            terms.append(model.parameter_prior.normal(model.index))
        has_noise = part.block.noise is not None
        noise = model.parameter_prior.sigma_density(model.index) if has_noise else Density()
        state = self.centre.copy() if state is None else state
        return Conditional(state, part, terms, noise)

    def states(self, scales: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The states with these scales and standard scores, and the log of the scores' Jacobian."""
        return self.conditional().carry(scales, z)

    def scores(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `states`."""
        return self.conditional().whiten(states)

    def settled(
        self, state: np.ndarray, rng: np.random.Generator, rounds: int, spread: float = 0.0
    ) -> np.ndarray:
        """The state after a sweep under the approximation.

        Each block's scales take so many `rounds` of slices, and its z gets this `spread`.
        """
        state = state.copy()
        for update, size in self._updates(state, rng):
            update.settle(rng.normal(0, spread, size) if spread else np.zeros(size), rounds)
        return state

    def dispersed(self, rng: np.random.Generator) -> np.ndarray:
        """A start for a chain."""
        state = self.settled(self.centre, rng, 1, 1.0)
        return self.centre.copy() if _is_ruinous(self.model, self.centre, state) else state

    def persistence(self, rng: np.random.Generator) -> float:
        """The share of the gap between two chains that outlasts a sweep, by power iteration."""
        one, other, gaps = self.centre.copy(), self.settled(self.centre, rng, 0, 1.0), []
        updates = self._updates(one, rng) + self._updates(other, rng)
        for _ in range(POWER_STEPS):
            gaps.append(np.linalg.norm(one - other))
            for update, size in updates:
                update.settle(np.zeros(size), 0)
        return float(gaps[-1] / (gaps[-2] + 1e-6 * gaps[0]))  # The rest may be rounding.

    def _updates(self, state: np.ndarray, rng: np.random.Generator) -> list[tuple[Collapsed, int]]:
        """Each block's update, which works on `state`, and the size of its z."""
        priors, found = compiled_priors(self.model), []
        for k, block in enumerate(self.blocks):
            moves = ScaleMoves(self.conditional(k, state, priors), rng, np.ones(len(block.scales)))
            found.append((Collapsed(moves), len(block.members)))
        return found

    def log_mass(self) -> float:
        """Laplace's approximation of the posterior near the centre, at the centre's scales."""
        centre = self.centre[None]
        narrowness = sum(self.conditional(k).whiten(centre)[1][0] for k in range(len(self.blocks)))
        return float(self.model.log_posterior(centre)[0] - narrowness)

    def degrees_of_freedom(self, state: np.ndarray) -> dict[Term, float]:
        """Each term's coefficients, less the prior's share in their precision, at these scales."""
        found, priors = {}, compiled_priors(self.model)
        for k, block in enumerate(self.blocks):
            covariance = self.factorized(k, state).matrix.invert()
            for term in block.terms:
                trace = priors[term].traces(state[None], covariance, block.places)[0]
                found[term] = term.coefficients.size - trace
        return found

    def leverages(self, state: np.ndarray) -> np.ndarray:
        """Each row's share in the precision of its own mean, if the centre is this state."""
        rows, left = self.model.likelihood, np.ones(self.model.likelihood.count)
        curvature = usual_measure(self.model, state[None])(rows)
        weights = curvature.weights[:, 0, 0].ravel()[: rows.count]
        for k, block in enumerate(self.blocks):
            covariance = self.factorized(k, state).matrix.invert()
            left *= 1 - (weights * row_covariances(rows, covariance, block.places)[0, 0]).clip(0, 1)
        return 1 - left

    def factorized(
        self, block: int, state: np.ndarray, priors: Priors | None = None
    ) -> Conditional:
        """The compiled form, with its factor at the state's scales."""
        conditional = self.conditional(block, state.copy(), priors)
        conditional.marginals(state[None, self.blocks[block].scales])
        return conditional


def confined(
    modes: Sequence[ArrowGaussian], positions: np.ndarray, centres: np.ndarray
) -> list[ArrowGaussian]:
    """Each mode with a model whose scales at `positions` must be nearest to its own centre."""
    regions = (Nearest(positions, centres, k) for k in range(len(modes)))
    return [
        replace(mode, model=replace(mode.model, region=region))
        for mode, region in zip(modes, regions, strict=True)
    ]


def approximate(
    model: Model,
    rng: np.random.Generator,
    start: np.ndarray | None = None,
    blocks: Sequence[GibbsBlock] = (),
    redraws: int = 3,
) -> ArrowGaussian:
    """Alternate damped Newton steps with so many `redraws` of the scales under the approximation.

    Where the Newton steps move a spread, they allow for the rows that the coefficients use up, as
    REML does. At the joint mode it could be zero.
    """
    progress.stage("Finding the terms' coefficients")
    blocks, sigma = blocks or partition(model), model.index.sigma
    is_scale = np.isin(np.arange(model.index.size), np.concatenate([b.scales for b in blocks]))
    state = first_state(model) if start is None else start.copy()
    rounds_left, gain = (1, 0.0) if model.near_mode and start is None else (redraws, np.inf)
    gaussian = ArrowGaussian.around(model, blocks, state[None])
    density = model.density(list(compiled_priors(model).values()))
    least = np.log(LEAST_NOISE * unexplained(model, state))
    for _ in range(MAX_STEPS):
        rounds = 3 * (gain < 1 + len(state) / 1000)
        if rounds and (rounds_left := rounds_left - 1) < 0:
            break
        tilt = _restriction(gaussian, state)
        parts = [replace(p, linear=p.linear + tilt[p.block.members]) for p in gaussian.parts]
        aim = replace(gaussian, parts=parts).settled(state, rng, rounds)
        begin = np.where(is_scale, aim, state)
        step, lengths = aim - begin, np.append(0, 0.5 ** np.arange(10))
        values = density.values(begin + np.outer(lengths, step)) + lengths * (tilt @ step)
        values = np.nan_to_num(values, nan=-np.inf)
        end = begin + lengths[values.argmax()] * step
        if rounds and _is_ruinous(model, state, end):
            continue
        state, gain = end, values.max() - values[0]
        if sigma is not None and state[sigma] < least:
            raise _no_noise(model)
        require_noise(model, state)
        require_computable(model, state)
        if not model.family.quadratic:
            gaussian = ArrowGaussian.around(model, blocks, state[None])
    return ArrowGaussian.around(model, blocks, state[None]) if model.family.quadratic else gaussian


def _restriction(gaussian: ArrowGaussian, state: np.ndarray) -> np.ndarray:
    """What integrating the mean's coefficients out adds to the gradient in the spreads."""
    model, tilt = gaussian.model, np.zeros(len(state))
    if precision_rates(model).any():
        tilt += leverage_tilt(model, gaussian.leverages(state))
    for own in model.family.declared if model.noise is None else ():
        if own.spike:
            used = (df for t, df in gaussian.degrees_of_freedom(state).items() if t.owner == MEAN)
            tilt[model.position(own.name)] -= own.spike / own.unit * sum(used) / 2
    return tilt


def _is_ruinous(model: Model, before: np.ndarray, after: np.ndarray) -> bool:
    """Whether new scales cost far more fit than shrinking every coefficient should.

    Where classes are all but separated the rows have no curvature, and seem to allow any scales.
    """
    if model.family.quadratic:
        return False
    first, second = model.log_likelihood(np.array([before, after]))
    return bool(second < first - 20 - 2 * len(before))


def _no_noise(model: Model) -> ModelError:
    if not model.groups:
        return ModelError(
            "The terms reproduce the response to six digits, so there is no noise to estimate. "
            "Check whether one of them is computed from the response."
        )
    return ModelError(
        "The terms and group effects reproduce the response to six digits, so there is no "
        "noise to estimate. If it is the same in all rows of a group, keep one row for "
        "each group, and leave the group term out. If it is in most, use the gaussian or "
        "the ordinal family."
    )
