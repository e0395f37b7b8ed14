"""What is kept of a run: every point, and the group effects as far as memory allows."""

from typing import NamedTuple, Self

import numpy as np

from pmlcore.inference.result import Result
from pmlcore.model import Model

MOST_EFFECTS = 40_000_000  # draws x effects that are kept; beyond that, every so many draws


class Draws(NamedTuple):
    """A run's `points` (chain, draw, position), and each group term's `effects` as reported.

    Those are (chain, draw, level, component), at the draws points[:, ::every]. Each effect's
    draws lie side by side in memory, as prediction reads them.
    """

    points: np.ndarray
    effects: tuple[np.ndarray, ...] = ()
    every: int = 1

    @classmethod
    def empty(cls, model: Model, chains: int, draws: int) -> Self:
        every = max(1, -(-chains * draws * (model.index.size - model.size) // MOST_EFFECTS))
        shapes = ((*term.coefficients.shape, chains, -(-draws // every)) for term in model.groups)
        effects = tuple(np.empty(shape).transpose(2, 3, 0, 1) for shape in shapes)
        return cls(np.empty((chains, draws, model.size)), effects, every)

    @classmethod
    def of(cls, model: Model, result: Result) -> Self:
        """Turn a result's reported draws back into the model's coordinates."""
        points = model.unconstrain(result.values, result.roots)
        return cls(points, result.effects, result.effects_every)

    @property
    def kept(self) -> np.ndarray:
        """The numbers of the draws that have their effects, as (chain, draw)."""
        shape = self.points[:, :: self.every].shape[:2]
        return np.arange(shape[0] * shape[1]).reshape(shape)

    def put(self, model: Model, chain: int, start: int, states: np.ndarray) -> None:
        """Keep some states of a chain, of which the first is the draw `start`."""
        self.points[chain, start : start + len(states)] = states[:, model.index.point]
        some, first = states[-start % self.every :: self.every], -(-start // self.every)
        for term, kept in zip(model.groups, self.effects, strict=True):
            own = some[:, term.coefficients[0, 0] : term.coefficients[-1, -1] + 1]
            if not np.array_equal(loadings := term.prior.loadings, np.eye(len(loadings))):
                own = np.dot(own.reshape(-1, len(loadings)), loadings.T)
            kept[chain, first : first + len(some)] = own.reshape(-1, *kept.shape[2:])
            if term.prior.level_weights is not None:
                kept[chain, first : first + len(some)] *= term.prior.level_scales

    def states(self, model: Model, numbers: np.ndarray) -> np.ndarray:
        """The states with these numbers among the `kept` draws."""
        chain, draw = np.divmod(numbers, self.kept.shape[1])
        effects = [each[chain, draw] for each in self.effects]
        return _states(model, self.points[chain, draw * self.every], effects)

    def spread_states(self, model: Model, most: int) -> np.ndarray:
        """At most `most` states, evenly spaced among the draws."""
        return self.states(model, self.kept.ravel()[:: -(-self.kept.size // most)])

    def mean(self, model: Model) -> np.ndarray:
        effects = [each.mean(axis=(0, 1))[None] for each in self.effects]
        return _states(model, self.points.mean(axis=(0, 1))[None], effects)[0]


def _states(model: Model, points: np.ndarray, effects: list[np.ndarray]) -> np.ndarray:
    states = np.empty((len(points), model.index.size))
    states[:, model.index.point] = points
    for term, reported in zip(model.groups, effects, strict=True):
        states[:, term.coefficients] = reported @ np.linalg.inv(term.prior.loadings).T
        states[:, term.coefficients] /= term.prior.level_scales
    return states
