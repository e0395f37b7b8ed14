"""What is kept of a run: every point, the effects as far as memory allows, and the mean state."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pmlcore.inference.result import Result
from pmlcore.model.groups import GroupedModel
from pmlcore.parallel import Cancellable, run_tasks

MOST_EFFECTS = 40_000_000  # draws x effects that are kept; beyond that, every so many draws
CELLS = 200_000  # draws x positions that a chain holds at once


class GroupChain(Cancellable, Protocol):
    @property
    def stopped(self) -> bool: ...

    def run(self, draws: int, thin: int) -> np.ndarray:
        """Return states as (draw, position)."""


class Record(NamedTuple):
    """`effects` has an array for each term, at the draws points[:, ::every]."""

    points: np.ndarray
    effects: tuple[np.ndarray, ...]
    every: int
    mean: np.ndarray

    def states(self, model: GroupedModel, positions: np.ndarray) -> np.ndarray:
        """At these positions among the draws that kept their effects, counted chain by chain."""
        chain, kept = np.divmod(positions, self.effects[0].shape[1])
        states = np.empty((len(positions), model.state_size))
        states[:, model.point_positions] = self.points[chain, kept * self.every]
        for term, effects in zip(model.terms, self.effects, strict=True):
            states[:, term.effects] = effects[chain, kept] @ np.linalg.inv(term.standardize).T
        return states

    def spread_states(self, model: GroupedModel, most: int) -> np.ndarray:
        """At most so many states, evenly spaced."""
        chains, draws = self.effects[0].shape[:2]
        return self.states(model, np.arange(0, chains * draws, -(-chains * draws // most)))


def drawn_states(model: GroupedModel, result: Result, positions: np.ndarray) -> np.ndarray:
    """As `Record.states`, from draws as they are reported."""
    chain, kept = np.divmod(positions, result.effects[0].shape[1])
    at, effects = (chain, kept * result.effects_every), [x[chain, kept] for x in result.effects]
    return model.locate(result.values[at], effects, [root[at] for root in result.roots])


def record(model: GroupedModel, chains: Sequence[GroupChain], draws: int, thin: int) -> Record:
    count = len(chains)
    every = -(-count * draws * (model.state_size - model.size) // MOST_EFFECTS)
    shape = count, -(-draws // every)
    effects = tuple(np.empty((*shape, *term.effects.shape)) for term in model.terms)
    points, totals = np.empty((count, draws, model.size)), np.zeros((count, model.state_size))
    length = every * max(1, CELLS // (every * model.state_size))

    def run(chain: GroupChain) -> None:
        number = chains.index(chain)
        for start in range(0, draws, length):
            states = chain.run(min(length, draws - start), thin)
            if chain.stopped:
                return
            points[number, start : start + length] = states[:, model.point_positions]
            totals[number] += states.sum(axis=0)
            place = slice(start // every, (start + length) // every)
            for term, kept in zip(model.terms, effects, strict=True):
                kept[number, place] = states[::every, term.effects] @ term.standardize.T

    run_tasks(run, chains, model.threads, draws * thin)
    return Record(points, effects, every, totals.sum(axis=0) / (count * draws))
