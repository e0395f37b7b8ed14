"""Split Hamiltonian Monte Carlo for a regression, with its step, path and metric tuned."""

import numpy as np

from pmlcore._native.samplers.metropolis import SplitHamiltonian, Whitened
from pmlcore.diagnostics import Check
from pmlcore.inference.chains import MAX_STEPS, QUARTER_TURN, Chains, Paths, divergence_check
from pmlcore.inference.draws import Draws
from pmlcore.inference.gaussian.dense import DenseGaussian
from pmlcore.model import Model

WALL_DIVERGENT, WALL_UNDERSTATED = 0.05, 8.0  # a share of the paths, and a ratio of sds


class Hamiltonian(Chains):
    """Chains that share one step size and one length of path. `points` are the last ones drawn."""

    name, repeats = "hmc", 3
    chains: list[SplitHamiltonian]

    def __init__(
        self,
        model: Model,
        around: DenseGaussian,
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

    def prepare(self) -> None:
        self.paths = Paths.tuned(self.chains, self.step_size, self.duration)

    def as_states(self, drawn: np.ndarray) -> np.ndarray:
        return self.around.points(drawn)

    def adapt(self, states: np.ndarray) -> bool:
        """Make a quarter turn in the parameter that the approximation most understates."""
        before, self.points = self.step_size, states
        self.step_size = self.paths.better_step(self.acceptance)
        seen = self.model.directions(states.reshape(-1, self.model.size)).std(axis=0)
        expected = np.linalg.norm(self.model.directions(self.around.root.T), axis=0)
        self.understated = (seen / expected).max()
        self.duration = QUARTER_TURN * np.clip(self.understated, 1, 4)
        self.duration = min(self.duration, MAX_STEPS * self.step_size)
        return 0.6 < self.step_size / before < 1.6

    def draw(self, draws: int, thin: int) -> Draws:
        self.points = (drawn := super().draw(draws, thin)).points
        return drawn

    def checks(self) -> list[Check]:
        return [divergence_check(self.paths)]

    @property
    def divergent(self) -> float:
        """The share of the last run's paths that diverged."""
        return self.paths.divergences / self.paths.count

    @property
    def is_walled(self) -> bool:
        """Whether paths diverge at a wall, or its curvature hides the room beside it."""
        return self.divergent > WALL_DIVERGENT or self.understated > WALL_UNDERSTATED

    def adapted(self, acceptance: float, effort: float) -> "Hamiltonian":
        """A sampler around the last draws, from where they ended."""
        around, starts = self.around.matched(self.points), self.points[:, -1]
        return Hamiltonian(self.model, around, starts, self.generators, acceptance, effort)


def dispersed(
    model: Model, around: DenseGaussian, rng: np.random.Generator, count: int
) -> np.ndarray:
    """Starts wider apart than the posterior, but not so far up a wall that no step works."""
    z = 1.5 * rng.standard_normal((count, model.size))
    floor = model.log_posterior(around.mean[None])[0] - 3 * model.size - 10
    for _ in range(30):
        if not (steep := model.log_posterior(around.points(z)) < floor).any():
            break
        z[steep] *= 0.7
    return around.points(z)
