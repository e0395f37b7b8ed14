"""The Gaussian approximation of a model with several terms, and the search for where to fit it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pmlcore import progress
from pmlcore._native.densities.conditional import Conditional
from pmlcore._native.densities.density import Density
from pmlcore._native.densities.warp import Warp
from pmlcore._native.samplers.moves import Move
from pmlcore._native.samplers.transport import BlockSweeps, Transport
from pmlcore.errors import ModelError
from pmlcore.inference.gaussian.blocks import GibbsBlock, partition
from pmlcore.inference.gaussian.quadratic import BlockQuadratic, Measure, Quadratic, expand
from pmlcore.inference.starts import first_state, unexplained
from pmlcore.model import Model
from pmlcore.model.terms import Term

# Of what the unpenalized term leaves unexplained. Below it, the sums of squares cancel.
LEAST_NOISE = 1e-6
MAX_STEPS = 100

Priors = dict[Term, Any]  # each term's compiled `TermPrior`


def compiled_priors(model: Model, hyperprior: bool = True) -> Priors:
    priors = {term: term.prior.gaussian(term, model.index, hyperprior) for term in model.terms}
    for term in model.groups if model.region else ():
        priors[term].confine(model.region)
    return priors


@dataclass(frozen=True, eq=False)
class ArrowGaussian:
    """p(block | scales, other blocks, y) for each block, under a quadratic log likelihood.

    What takes no `block` works on the first, and is for models that have only that.
    """

    model: Model
    quadratic: Quadratic
    centre: np.ndarray

    @classmethod
    def around(
        cls,
        model: Model,
        blocks: Sequence[GibbsBlock],
        states: np.ndarray,
        measure: Measure | None = None,
    ) -> Self:
        quadratic = expand(model, blocks, states, measure)
        return cls(model, quadratic, quadratic.blocks[0].centre)

    @property
    def blocks(self) -> list[GibbsBlock]:
        return [part.block for part in self.quadratic.blocks]

    @property
    def size(self) -> int:
        return len(self.blocks[0].members)

    def with_parts(self, parts: Sequence[BlockQuadratic]) -> Self:
        return replace(self, quadratic=self.quadratic._replace(blocks=list(parts)))

    def conditional(
        self, block: int = 0, state: np.ndarray | None = None, priors: Priors | None = None
    ) -> Conditional:
        """The compiled form, for one thread. It works on `state`, or on a copy of the centre."""
        model, (parts, coupling) = self.model, self.quadratic
        part, priors = parts[block], priors or compiled_priors(model)
        terms = [priors[term] for term in part.block.terms]
        if part.block.has_parameters:
            terms.append(model.parameter_prior.normal(model.index))
        has_noise = part.block.noise is not None
        noise = model.parameter_prior.sigma_density(model.index) if has_noise else Density()
        state = self.centre.copy() if state is None else state
        return Conditional(state, part, terms, noise, coupling.compiled() if coupling else None)

    def states(self, scales: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those with these scales and standard scores, and the log of the scores' Jacobian."""
        return self.conditional().carry(scales, z)

    def scores(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `states`."""
        return self.conditional().whiten(states)

    def chain(
        self,
        state: np.ndarray,
        rng: np.random.Generator,
        *,
        priors: Priors | None = None,
        widths: np.ndarray | None = None,
        warps: Sequence[Warp | None] = (),
        moves: Sequence[Move] = (),
    ) -> BlockSweeps:
        """`widths` are the first steps of slices, for each position. `warps` replace those."""
        state, priors = state.copy(), priors or compiled_priors(self.model)
        widths = np.ones(len(state)) if widths is None else widths
        posterior = self.model.density(list(priors.values()))
        blocks = [
            Transport(
                self.conditional(k, state, priors), rng, posterior, widths[block.scales], warp
            )
            for k, (block, warp) in enumerate(
                zip(self.blocks, warps or [None] * len(self.blocks), strict=True)
            )
        ]
        return BlockSweeps(state, rng, posterior=posterior, blocks=blocks, moves=moves)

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

    def factorized(
        self, block: int, state: np.ndarray, priors: Priors | None = None
    ) -> Conditional:
        """The compiled form, with its factor at the state's scales."""
        conditional = self.conditional(block, state.copy(), priors)
        conditional.marginals(state[None, self.blocks[block].scales])
        return conditional


def approximate(
    model: Model, rng: np.random.Generator, start: np.ndarray | None = None
) -> ArrowGaussian:
    """Alternate damped Newton steps with new scales, which are drawn under the approximation.

    Where the Newton steps move sigma, they allow for the rows that the coefficients use up, as REML
    does. At the joint mode it could be zero.
    """
    progress.stage("Finding the terms' coefficients")
    blocks, sigma = partition(model), model.index.sigma
    state = first_state(model) if start is None else start.copy()
    rounds_left, gain = (1, 0.0) if model.near_mode and start is None else (3, np.inf)
    gaussian, tilt = ArrowGaussian.around(model, blocks, state[None]), np.zeros(len(state))
    density = model.density(list(compiled_priors(model).values()))
    least = np.log(LEAST_NOISE * unexplained(model, state))
    for _ in range(MAX_STEPS):
        rounds = 3 * (gain < 1 + len(state) / 1000)
        if rounds and (rounds_left := rounds_left - 1) < 0:
            break
        if sigma is not None and not model.family.linear:
            tilt[sigma] = sum(gaussian.degrees_of_freedom(state).values())
        parts = (
            replace(p, linear=p.linear + tilt[p.block.members]) for p in gaussian.quadratic.blocks
        )
        chain = gaussian.with_parts(list(parts)).chain(state, rng)
        for block, transport in zip(blocks, chain.blocks, strict=True):
            transport.settle(np.zeros(len(block.members)), rounds)
            state[block.scales] = chain.position[block.scales]
        step, lengths = chain.position - state, np.append(0, 0.5 ** np.arange(10))
        values = density.values(state + np.outer(lengths, step)) + lengths * (tilt @ step)
        values = np.nan_to_num(values, nan=-np.inf)
        state, gain = state + lengths[values.argmax()] * step, values.max() - values[0]
        if sigma is not None and state[sigma] < least:
            raise _no_noise(model)
        gaussian = ArrowGaussian.around(model, blocks, state[None])
    return gaussian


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
