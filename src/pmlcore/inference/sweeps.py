"""Start, tune and run the chains of `_native.samplers.transport`, which serve any terms."""

from dataclasses import replace
from typing import Self

import numpy as np

from pmlcore import progress
from pmlcore._native.densities.warp import Warp
from pmlcore._native.samplers.transport import BlockSweeps
from pmlcore.diagnostics import Check
from pmlcore.inference.chains import QUARTER_TURN, Chains, Paths, divergence_check, run_chains
from pmlcore.inference.draws import Draws
from pmlcore.inference.gaussian.arrow import ArrowGaussian, compiled_priors
from pmlcore.inference.groups.moves import extra_moves
from pmlcore.inference.scale_proposal import ScaleProposal
from pmlcore.inference.shrinkage import local_updates

STATES_FOR_TUNING = 32
FEW_SCALES = 2  # So few in a block are sliced one by one, which needs no proposal.


class Sweeps(Chains):
    """Chains that share one Gaussian approximation. `drawn` is their last run."""

    chains: list[BlockSweeps]

    def __init__(self, gaussian: ArrowGaussian, generators: list[np.random.Generator]) -> None:
        self.model, self.blocks, self.generators = gaussian.model, gaussian.blocks, generators
        self.name = "groups" if self.model.groups else "sweeps"
        self.step_sizes, self.widths = [0.5] * len(self.blocks), np.ones(len(gaussian.centre))
        self.priors = [compiled_priors(self.model) for _ in generators]
        self.acceptance, self.effort, self.together = 0.9, 0.0, True
        self._start(gaussian, np.tile(gaussian.centre, (len(generators), 1)))
        for chain, rng in zip(self.chains, generators, strict=True):
            for block, transport in zip(self.blocks, chain.blocks, strict=True):
                transport.settle(rng.standard_normal(len(block.members)), 2)
            chain.move_to(chain.position)

    def aiming(self, acceptance: float, effort: float, together: bool) -> Self:
        """Set the paths' acceptance, the `effort`, and whether many scales move `together`."""
        self.acceptance, self.effort, self.together = acceptance, effort, together
        return self

    @property
    def centre(self) -> np.ndarray:
        return self.gaussian.centre

    @property
    def cost(self) -> float:
        gradient = 5 * self.model.likelihood.cost
        return sum(
            gradient * (QUARTER_TURN / step + 3) + 6 * len(block.scales) * (block.cost + 2e4)
            for block, step in zip(self.blocks, self.step_sizes, strict=True)
        )

    def prepare(self) -> None:
        self.paths = [
            Paths.tuned([chain.blocks[k].hamiltonian for chain in self.chains], step, QUARTER_TURN)
            for k, step in enumerate(self.step_sizes)
        ]

    def advance(self, steps: int) -> np.ndarray:
        self.prepare()
        kept = min(steps, max(2, STATES_FOR_TUNING // len(self.chains)))
        return run_chains(self.chains, kept, steps // kept, self.model.threads)

    def adapt(self, states: np.ndarray) -> bool:
        """Fit the approximation to the states, and go on from the last ones."""
        self.step_sizes = [paths.better_step(self.acceptance) for paths in self.paths]
        pooled = states.reshape(-1, states.shape[-1])
        self.widths = np.clip(3 * pooled.std(axis=0), self.widths / 5, 3)
        gaussian = ArrowGaussian.around(self.model, self.blocks, pooled)
        if not self.model.family.linear:
            gaussian = self._tilted(gaussian, pooled)
        self._start(gaussian, states[:, -1])
        return True

    def draw(self, draws: int, thin: int) -> Draws:
        self.drawn = super().draw(draws, thin)
        return self.drawn

    def checks(self) -> list[Check]:
        return [divergence_check(*self.paths)]

    def _tilted(self, gaussian: ArrowGaussian, states: np.ndarray) -> ArrowGaussian:
        probe, gradients = gaussian.chain(states[0], self.generators[0], widths=self.widths), []
        for state in states:
            probe.move_to(state)
            gradients.append([block.remainder_gradient() for block in probe.blocks])
            progress.advance(len(gradients) / len(states))
        tilts = (np.nan_to_num(np.median(each, axis=0)) for each in zip(*gradients, strict=True))
        parts = zip(gaussian.quadratic.blocks, tilts, strict=True)
        return gaussian.with_parts([replace(part, tilt=tilt) for part, tilt in parts])

    def _start(self, gaussian: ArrowGaussian, states: np.ndarray) -> None:
        model, self.gaussian, self.chains = self.model, gaussian, []
        warps = [self._warp(k, states[0]) for k in range(len(self.blocks))]
        for state, rng, priors in zip(states, self.generators, self.priors, strict=True):
            moves = extra_moves(model, gaussian.centre, priors)
            moves += local_updates(gaussian, priors[model.unpenalized], rng)
            self.chains.append(
                gaussian.chain(
                    state, rng, priors=priors, widths=self.widths, warps=warps, moves=moves
                )
            )

    def _warp(self, block: int, state: np.ndarray) -> Warp | None:
        """Given the other blocks at a state, since at their mean they would leave too little."""
        scales = self.blocks[block].scales
        if not self.together or len(scales) <= FEW_SCALES or self.model.prior.hierarchical:
            return None
        marginal = self.gaussian.conditional(block, state.copy()).marginals
        return ScaleProposal.fit(marginal, self.centre[scales]).warp
