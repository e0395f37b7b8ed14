"""Slice sampling, for a posterior that far rows wall in.

Paths diverge at such a wall, and the curvature beside it says nothing of the room behind.
"""

import numpy as np

from pmlcore._native.samplers.metropolis import CoordinateSlices, Whitened
from pmlcore.inference.chains import Chains
from pmlcore.inference.gaussian.dense import DenseGaussian
from pmlcore.model import Model

WINDOW = 50  # in sweeps, beside one for each parameter


class Slices(Chains):
    """Chains that step along the axes of a Gaussian, which warm-up matches to their draws.

    The axes are the gradients' principal ones, so that a wall or a funnel's neck bounds just one.
    """

    name, effort, repeats = "slice", 4e12, 20

    def __init__(
        self,
        model: Model,
        around: DenseGaussian,
        starts: np.ndarray,
        generators: list[np.random.Generator],
    ) -> None:
        self.model, self.generators = model, generators
        self._start(around, np.eye(model.size), starts)

    @property
    def cost(self) -> float:
        return 6 * self.model.size * (self.model.likelihood.cost + self.model.size**2)

    @property
    def windows(self) -> tuple[int, int]:
        return (first := WINDOW + self.model.size), 4 * first

    def as_states(self, drawn: np.ndarray) -> np.ndarray:
        return self.around.points(drawn @ self.axes.T)

    def adapt(self, states: np.ndarray) -> bool:
        """Turn the axes to the states. Return whether no direction's spread has grown much."""
        before, around = self.around, self.around.matched(states)
        gradients = self.model.density().gradients(np.concatenate(states)) @ around.root
        self._start(around, np.linalg.eigh(gradients.T @ gradients).eigenvectors, states[:, -1])
        return bool(np.linalg.norm(np.linalg.solve(before.root, self.around.root), 2) < 1.5)

    def _start(self, around: DenseGaussian, axes: np.ndarray, starts: np.ndarray) -> None:
        self.around, self.axes, root = around, axes, around.root @ axes
        self.chains = [
            CoordinateSlices(z, rng, Whitened(self.model.density(), around.mean, root, upper=False))
            for z, rng in zip(around.whiten(starts) @ axes, self.generators, strict=True)
        ]
