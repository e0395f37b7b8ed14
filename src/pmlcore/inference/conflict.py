"""The linear model under a normal prior that the data contradict.

Its posterior can have two modes: one believes the data, and one believes the prior and calls the
gap noise. Neither Gibbs sweeps nor Newton steps cross between them. But given sigma, theta is
normal with a diagonal precision, so the whole posterior can be profiled along log sigma.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmlcore._native.densities.density import ScaleDensity
from pmlcore.diagnostics import Check
from pmlcore.inference.draws import Draws
from pmlcore.inference.pooling import WARM_UP, walk
from pmlcore.model import Model
from pmlcore.model.linear import LinearSummary
from pmlcore.model.row_blocks import pieces
from pmlcore.model.terms.fixed import Fixed
from pmlcore.priors import ScalePrior

SURVEY = np.arange(-12, 30, 0.1)  # of log sigma, about its start


@dataclass(frozen=True, eq=False)
class SigmaProfile:
    """A model in coordinates w that make the data and the prior diagonal. theta = basis @ w."""

    linear: LinearSummary
    prior: Fixed
    sigma_prior: ScalePrior
    basis: np.ndarray | None
    start: float

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """A model's profile, or None if its prior is not normal or cannot conflict in this way."""
        linear, prior, sigma = model.linear, model.prior, model.parameter_prior.sigma
        if not (linear and sigma) or prior.hierarchical or prior.noise_scaled or prior.flat:
            return None
        start = float(model.start[model.index.sigma])
        if not prior.shrinkage:
            return cls(linear, prior, sigma, None, start)
        if not linear.unexplained:  # Ridge on a wide table has no mode at the least-squares sigma.
            return None
        axes = np.linalg.svd(linear.data / prior.root).Vh.T
        basis = axes / prior.root[:, None]
        prior = replace(prior, root=np.ones(len(axes)), target=prior.target @ axes)
        return cls(replace(linear, data=linear.data @ basis), prior, sigma, basis, start)

    def grid(self, integrated: bool = True) -> np.ndarray | None:
        """Log sigma over several modes and their tails, a third of an sd apart. None for one."""
        logs, sd = self.start + SURVEY, (2 * self.linear.rows) ** -0.5
        with np.errstate(all="ignore"):  # An extreme unit overflows at the ends.
            rises = np.diff(self.log_density(logs, integrated))
        if len(modes := logs[1:-1][(rises[:-1] > 0) & (rises[1:] <= 0)]) < 2:
            return None
        return np.arange(modes[0] - 0.1 - 40 * sd, modes[-1] + 0.1 + 40 * sd, sd / 3)

    def log_density(self, logs: np.ndarray, integrated: bool = True) -> np.ndarray:
        """Log sigma's log density, up to a constant, with theta integrated out or maximized."""
        values = ScaleDensity(0, *self.sigma_prior.scale_form()).values(logs[:, None].copy())
        values -= self.linear.rows * logs + self.linear.squares * np.exp(-2 * logs) / 2
        for part in pieces(len(logs), 1000 * len(self.prior.root)):
            mean, precision = self._given_sigma(logs[part])
            values[part] += np.sum(precision * mean**2 - integrated * np.log(precision), 1) / 2
        return values

    def points(self, logs: np.ndarray, z: np.ndarray | float) -> np.ndarray:
        """The model's points in which theta lies z sds from its mean, given each log sigma."""
        mean, precision = self._given_sigma(logs)
        w = mean + z / np.sqrt(precision)
        return np.column_stack([w if self.basis is None else w @ self.basis.T, logs])

    def _given_sigma(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        linear, prior, weight = self.linear, self.prior, np.exp(-2 * logs)[:, None]
        precision = weight * linear.curvature + prior.root**2
        return (weight * linear.slope + prior.root * prior.target) / precision, precision


def best_start(model: Model) -> np.ndarray:
    """A point from which Newton's steps reach the highest mode."""
    if not (profile := SigmaProfile.of(model)) or (logs := profile.grid(integrated=False)) is None:
        return model.start
    return profile.points(logs[[profile.log_density(logs, integrated=False).argmax()]], 0)[0]


@dataclass(frozen=True, eq=False)
class Collapsed:
    """Log sigma by independence Metropolis from a histogram of its marginal, and then theta."""

    profile: SigmaProfile
    grid: np.ndarray
    generators: list[np.random.Generator]
    name: str = "gibbs"
    cost: float = 1.0
    effort: float = 0.0

    def draw(self, draws: int, thin: int) -> Draws:
        """The weights are nearly even, so there is nothing to thin."""
        profile, grid = self.profile, self.grid
        heights = profile.log_density(grid)
        chances = np.exp(heights - heights.max())
        chains = []
        for rng in self.generators:
            cells = rng.choice(len(grid), WARM_UP + draws, p=chances / chances.sum())
            logs = grid[cells] + (grid[1] - grid[0]) * rng.uniform(-0.5, 0.5, len(cells))
            logs = logs[walk(profile.log_density(logs) - heights[cells], draws, rng)]
            chains.append(
                profile.points(logs, rng.standard_normal((draws, len(profile.prior.root))))
            )
        return Draws(np.stack(chains))

    def checks(self) -> list[Check]:
        return []
