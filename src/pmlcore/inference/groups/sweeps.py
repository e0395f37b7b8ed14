"""Start, tune and run the chains of `_native.transport`, which serve any model with groups."""

from dataclasses import replace
from typing import Self

import numpy as np

from pmlcore import progress
from pmlcore.diagnostics import Check
from pmlcore.inference.groups.moves import extra_moves
from pmlcore.inference.groups.record import record
from pmlcore.inference.groups.stand_in import StandIn
from pmlcore.inference.hamiltonian import QUARTER_TURN, divergence_check, tuned_step
from pmlcore.inference.sampling import run_chains

STATES_FOR_TUNING = 32


class Sweeps:
    """Chains that share one stand-in and one tuning, both fixed after warm-up."""

    name = "groups"

    def __init__(self, stand_in: StandIn, generators: list[np.random.Generator]) -> None:
        self.model = stand_in.model
        self.blocks, self.generators = stand_in.blocks, generators
        self.step_sizes = [0.5] * len(self.blocks)
        self.widths = np.ones(self.model.state_size)
        self.chains = [stand_in.chain(stand_in.centre, rng) for rng in generators]
        for chain, rng in zip(self.chains, generators, strict=True):
            for block, transport in zip(self.blocks, chain.blocks, strict=True):
                transport.settle(rng.standard_normal(len(block.members)), 2)
            chain.move_to(chain.position)

    @property
    def cost(self) -> float:
        gradient = 4 * self.model.rows.cost + 100 * self.model.slots[0].size
        return sum(
            gradient * (QUARTER_TURN / step + 3) + 6 * len(block.scales) * (block.cost + 2e4)
            for block, step in zip(self.blocks, self.step_sizes, strict=True)
        )

    def warm_up(self, windows: tuple[int, ...], acceptance: float, effort: float) -> Self:
        """After each window of so many sweeps, fit the stand-in again and tune the steps."""
        progress.stage("Warming up")
        self.effort = effort
        for window in windows:
            self._prepare()
            kept = min(window, max(2, STATES_FOR_TUNING // len(self.chains)))
            states = run_chains(self.chains, kept, window // kept, self.model.threads)
            for k, step in enumerate(self.step_sizes):
                moves = [chain.blocks[k].hamiltonian for chain in self.chains]
                self.step_sizes[k] = tuned_step(step, moves, window // kept * kept, acceptance)
            self.refit(states)
        return self

    def draw(self, draws: int, thin: int) -> np.ndarray:
        self._prepare()
        self.paths = len(self.chains) * draws * thin * len(self.blocks)
        self.record = record(self.model, self.chains, draws, thin)
        return self.record.points

    def checks(self) -> list[Check]:
        moves = [block.hamiltonian for chain in self.chains for block in chain.blocks]
        return [divergence_check(moves, self.paths)]

    def _prepare(self) -> None:
        for chain in self.chains:
            for block, step in zip(chain.blocks, self.step_sizes, strict=True):
                move = block.hamiltonian
                move.step_size, move.duration = step, QUARTER_TURN
                move.accepted = move.divergences = 0

    def refit(self, states: np.ndarray) -> None:
        """Fit the stand-in to states (chain, draw, position), and go on from the last ones."""
        pooled = states.reshape(-1, states.shape[-1])
        self.widths = np.clip(3 * pooled.std(axis=0), self.widths / 5, 3)
        stand_in = StandIn.around(self.model, self.blocks, pooled, self.widths)
        probe, slopes = stand_in.chain(pooled[0], self.generators[0]), []
        for state in pooled:
            probe.move_to(state)
            slopes.append([block.remainder_slopes() for block in probe.blocks])
            progress.advance(len(slopes) / len(pooled))
        tilted = [
            replace(surrogate, tilt=np.nan_to_num(np.median(each, axis=0)))
            for surrogate, each in zip(stand_in.surrogates, zip(*slopes, strict=True), strict=True)
        ]
        stand_in = replace(stand_in, surrogates=tilted)
        self.centre = stand_in.centre
        self.chains = [
            stand_in.chain(state, rng, extra_moves(self.model, stand_in.centre))
            for state, rng in zip(states[:, -1], self.generators, strict=True)
        ]
