"""Slice sampling, for a posterior that far rows wall in.

Paths diverge at such a wall, and the curvature beside it says nothing of the room behind.
"""

from typing import Self

import numpy as np

from pmlcore import progress
from pmlcore._native.samplers.metropolis import CoordinateSlices, Whitened
from pmlcore.diagnostics import Check
from pmlcore.inference.approximation import Approximation
from pmlcore.inference.sampling import run_chains
from pmlcore.model import Model

WINDOW, MAX_WINDOWS = 50, 20  # in sweeps


class Slices:
    """Chains that step along the axes of a Gaussian, which warm-up matches to their draws."""

    name = "slice"
    effort = 4e12

    def __init__(
        self,
        model: Model,
        around: Approximation,
        starts: np.ndarray,
        generators: list[np.random.Generator],
    ) -> None:
        self.model, self.around, self.ends, self.generators = model, around, starts, generators

    @property
    def cost(self) -> float:
        return 6 * self.model.size * (self.model.likelihood.cost + self.model.size**2)

    def warm_up(self) -> Self:
        """Match again until no direction's spread has grown much, and once more on a longer run."""
        progress.stage("Warming up")
        for _ in range(MAX_WINDOWS):
            before = self.around
            self.around = before.matched(self.draw(WINDOW + self.model.size, 1))
            if np.linalg.norm(np.linalg.solve(before.root, self.around.root), 2) < 1.5:
                break
        self.around = self.around.matched(self.draw(4 * (WINDOW + self.model.size), 1))
        return self

    def draw(self, draws: int, thin: int) -> np.ndarray:
        model, around = self.model, self.around
        chains = [
            CoordinateSlices(z, rng, Whitened(model.density(), around.mean, around.root))
            for z, rng in zip(around.whiten(self.ends), self.generators, strict=True)
        ]
        points = around.points(run_chains(chains, draws, thin, model.threads))
        self.ends = points[:, -1]
        return points

    def checks(self) -> list[Check]:
        return []
