"""Split Hamiltonian Monte Carlo, with its step, path and metric tuned during warm-up."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.special import ndtri

from pmlcore import progress
from pmlcore._native.samplers.metropolis import SplitHamiltonian, Whitened
from pmlcore.diagnostics import Check
from pmlcore.inference.approximation import Approximation
from pmlcore.inference.sampling import run_chains
from pmlcore.model import Model

QUARTER_TURN = np.pi / 2
MAX_STEPS = 256  # in one path
MAX_DIVERGENT = 0.01
WALL_DIVERGENT, WALL_UNDERSTATED = 0.05, 8.0  # a share of the paths, and a ratio of sds


class Hamiltonian:
    """Chains that share one step size and one length of path, both fixed after warm-up."""

    name = "hmc"

    def __init__(
        self,
        model: Model,
        around: Approximation,
        starts: np.ndarray,
        generators: list[np.random.Generator],
        acceptance: float,
        effort: float,
    ) -> None:
        self.model, self.around, self.generators = model, around, generators
        self.acceptance, self.effort = acceptance, effort
        self.step_size, self.duration = 0.5, QUARTER_TURN
        self.chains = [
            SplitHamiltonian(z, rng, Whitened(model.density(), around.mean, around.root))
            for z, rng in zip(around.whiten(starts), generators, strict=True)
        ]

    @property
    def cost(self) -> float:
        gradient = 4 * (self.model.likelihood.cost + self.model.size**2)
        return gradient * (self.duration / self.step_size + 1)

    def warm_up(self, windows: tuple[int, ...]) -> Self:
        """Tune after each window of so many steps, which is repeated while the step is far off."""
        progress.stage("Warming up")
        for window in windows:
            for _ in range(3):
                before, points = self.step_size, self.draw(window, 1)
                self.step_size = tuned_step(before, self.chains, window, self.acceptance)
                self._tune_duration(points)
                if 0.6 < self.step_size / before < 1.6:
                    break
        return self

    def draw(self, draws: int, thin: int) -> np.ndarray:
        for chain in self.chains:
            chain.step_size, chain.duration = self.step_size, self.duration
            chain.accepted = chain.divergences = 0
        self.steps = draws * thin * len(self.chains)
        self.points = self.around.points(run_chains(self.chains, draws, thin, self.model.threads))
        return self.points

    def checks(self) -> list[Check]:
        return [divergence_check(self.chains, self.steps)]

    @property
    def divergent(self) -> float:
        """The share of the last run's paths that diverged."""
        return sum(chain.divergences for chain in self.chains) / self.steps

    @property
    def is_walled(self) -> bool:
        """Whether paths diverge at a wall, or its curvature hides the room beside it."""
        return self.divergent > WALL_DIVERGENT or self.understated > WALL_UNDERSTATED

    def adapted(self, acceptance: float, effort: float) -> "Hamiltonian":
        """A sampler around the last draws, from where they ended."""
        around, starts = self.around.matched(self.points), self.points[:, -1]
        return Hamiltonian(self.model, around, starts, self.generators, acceptance, effort)

    def _tune_duration(self, points: np.ndarray) -> None:
        """Make a quarter turn in the parameter that the approximation most understates."""
        seen = self.model.directions(points.reshape(-1, self.model.size)).std(axis=0)
        expected = np.linalg.norm(self.model.directions(self.around.root.T), axis=0)
        self.understated = (seen / expected).max()
        self.duration = QUARTER_TURN * np.clip(self.understated, 1, 4)
        self.duration = min(self.duration, MAX_STEPS * self.step_size)


def dispersed(
    model: Model, around: Approximation, rng: np.random.Generator, count: int
) -> np.ndarray:
    """Starts wider apart than the posterior, but not so far up a wall that no step works."""
    z = 1.5 * rng.standard_normal((count, model.size))
    floor = model.log_posterior(around.mean[None])[0] - 3 * model.size - 10
    for _ in range(30):
        if not (steep := model.log_posterior(around.points(z)) < floor).any():
            break
        z[steep] *= 0.7
    return around.points(z)


def tuned_step(
    step: float, chains: Sequence[SplitHamiltonian], paths: int, acceptance: float
) -> float:
    """The energy error's sd, -2 ndtri(acceptance / 2), grows as the step's square."""
    rates = np.array([chain.accepted for chain in chains]) / paths
    rate = min(rates.mean(), 2 * rates.min())  # One chain that is stuck counts for all.
    ratio = ndtri(acceptance / 2) / ndtri(np.clip(rate, 0.01, 0.999) / 2)
    step *= np.clip(np.sqrt(ratio), 0.3, 2)
    return float(np.clip(step, QUARTER_TURN / MAX_STEPS, 1.3 * QUARTER_TURN))


def divergence_check(chains: Sequence[SplitHamiltonian], paths: int) -> Check:
    """A path diverges where the step is too long for the posterior, which then goes unexplored."""
    count = sum(chain.divergences for chain in chains)
    detail = f"{count:,} in {paths:,} paths (should be at most {MAX_DIVERGENT:.0%})"
    return Check("Divergences", count <= MAX_DIVERGENT * paths, detail)
