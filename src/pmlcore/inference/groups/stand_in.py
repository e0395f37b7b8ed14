"""The stand-in for all of a model's blocks, and the first climb, which finds where to fit it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmlcore import progress
from pmlcore._native.densities.density import Density
from pmlcore._native.samplers.moves import Move
from pmlcore._native.samplers.transport import GroupSweeps
from pmlcore.errors import ModelError
from pmlcore.inference.groups.blocks import Block, partition
from pmlcore.inference.groups.surrogate import Quadratic, Surrogate
from pmlcore.inference.mode import ROUGH, find_mode
from pmlcore.inference.student import has_student_sweeps, median_start, student_modes
from pmlcore.model import Model
from pmlcore.model.groups import GroupedModel

# Of what the fixed terms leave unexplained. Below it, the stand-in's sums of squares cancel.
LEAST_NOISE = 1e-6


@dataclass(frozen=True, eq=False)
class StandIn:
    model: GroupedModel
    centre: np.ndarray
    surrogates: list[Surrogate]

    @classmethod
    def around(
        cls, model: GroupedModel, blocks: list[Block], states: np.ndarray, widths: np.ndarray
    ) -> Self:
        """`widths` are the first steps of slices, for each position in a state."""
        quadratic = Quadratic.around(model, states)
        surrogates = [Surrogate.of(block, quadratic, widths) for block in blocks]
        return cls(model, quadratic.centre, surrogates)

    @property
    def blocks(self) -> list[Block]:
        return [surrogate.block for surrogate in self.surrogates]

    def log_mass(self, rng: np.random.Generator) -> float:
        """Laplace's approximation of the posterior near the centre, at the centre's scales."""
        centre = self.centre[None]
        narrowness = sum(
            block.whiten(centre)[1][0] for block in self.chain(self.centre, rng).blocks
        )
        return float(self.model.density().values(centre)[0] - narrowness)

    def effective_parameters(self, rng: np.random.Generator) -> float:
        """The sum of the rows' leverages, from how the posterior widens when all the sds do."""
        model, step = self.model, 1e-3
        states = np.array([self.centre, self.centre])
        for term in model.terms:
            states[1, term.log_sds] += step
        blocks = self.chain(self.centre, rng).blocks
        narrowness = np.sum([block.whiten(states)[1] for block in blocks], axis=0)
        free = model.state_size - model.size + len(model.fixed.prior.root)
        return float(free + (narrowness[1] - narrowness[0]) / step)

    def tilted(self, slopes: np.ndarray) -> Self:
        """The stand-in with slopes @ state added to its log likelihood."""
        quadratic = self.surrogates[0].quadratic
        quadratic = replace(quadratic, linear=quadratic.linear + slopes)
        return replace(self, surrogates=[replace(s, quadratic=quadratic) for s in self.surrogates])

    def chain(
        self, state: np.ndarray, rng: np.random.Generator, moves: Sequence[Move] = ()
    ) -> GroupSweeps:
        fixed = self.model.fixed
        return GroupSweeps(
            state,
            rng,
            posterior=self.model.density(),
            scale_prior=fixed.prior.scale_density() if fixed.linear else Density(),
            terms=self.model.effect_priors(),
            surrogates=self.surrogates,
            moves=moves,
        )


def _without_groups(fixed: Model) -> np.ndarray:
    """A start for the fixed terms, from their own likelihood."""
    if has_student_sweeps(fixed):
        return modes[0].point if (modes := student_modes(fixed)) else median_start(fixed)
    return fixed.start if fixed.linear else find_mode(fixed, ROUGH).point


def climb(
    model: GroupedModel, rng: np.random.Generator, start: np.ndarray | None = None
) -> StandIn:
    """From `start`, or the fixed terms' mode, alternate damped Newton steps with new scales.

    Where the Newton steps move sigma, they allow for the rows that the effects use up, as REML
    does. At the joint mode it could be zero.
    """
    progress.stage("Finding the groups' effects")
    fixed, blocks, widths = model.fixed, partition(model), np.ones(model.state_size)
    state, density = np.zeros(model.state_size), model.density()
    state[: fixed.size] = _without_groups(fixed)
    noise = [len(fixed.prior.root)] * ("sigma" in fixed.family.parameters)
    unexplained = np.exp(state[noise]).min(initial=model.unit)
    for term in model.terms:
        state[term.log_sds] = np.log(unexplained / term.sizes)
    state = state if start is None else start.copy()

    stand_in = StandIn.around(model, blocks, state[None], widths)
    rounds_left, gain, tilt = 3, np.inf, np.zeros(model.state_size)
    for _ in range(100):
        rounds = 3 * (gain < 1 + model.state_size / 1000)
        if rounds and (rounds_left := rounds_left - 1) < 0:
            break
        if noise and not fixed.linear:
            tilt[noise] = stand_in.effective_parameters(rng)
        chain = stand_in.tilted(tilt).chain(state, rng)
        for block, transport in zip(blocks, chain.blocks, strict=True):
            transport.settle(np.zeros(len(block.members)), rounds)
            state[block.scales] = chain.position[block.scales]
        step = chain.position - state
        lengths = np.append(0, 0.5 ** np.arange(10))
        values = density.values(state + np.outer(lengths, step)) + lengths * (tilt @ step)
        values = np.nan_to_num(values, nan=-np.inf)
        state, gain = state + lengths[values.argmax()] * step, values.max() - values[0]
        if (np.exp(state[noise]) < LEAST_NOISE * unexplained).any():
            raise ModelError(
                "The terms and group effects reproduce the response to six digits, so there is no "
                "noise to estimate. If it is the same in all rows of a group, keep one row for "
                "each group, and leave the group term out. If it is in most, use the gaussian or "
                "the ordinal family."
            )
        stand_in = StandIn.around(model, blocks, state[None], widths)
    return stand_in
