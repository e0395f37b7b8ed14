"""Compiled Markov chains: their warm-up, their runs, and the tuning of Hamiltonian paths."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from pmlcore import progress
from pmlcore._native.samplers.metropolis import SplitHamiltonian
from pmlcore._native.task import Chain
from pmlcore.diagnostics import Check
from pmlcore.inference.draws import Draws
from pmlcore.model import Model
from pmlcore.parallel import run_tasks

CELLS = 200_000  # draws x positions that a chain holds at once
QUARTER_TURN = np.pi / 2
MAX_STEPS = 256  # in one path
MAX_DIVERGENT = 0.01


class Chains:
    """A `Sampler` whose chains share one tuning, which is fixed after warm-up."""

    name: str
    effort: float
    model: Model
    chains: Sequence[Chain]
    repeats = 1  # the most times that a window of warm-up is run

    def warm_up(self, windows: Iterable[int]) -> Self:
        """Adapt after each window of so many steps, which is repeated until that changes little."""
        progress.stage("Warming up")
        for window in windows:
            for _ in range(self.repeats):
                if self.adapt(self.advance(window)):
                    break
        return self

    def advance(self, steps: int) -> np.ndarray:
        """Run a window, and give its states (chain, draw, position), or some of them."""
        self.prepare()
        return self.as_states(run_chains(self.chains, steps, 1, self.model.threads))

    def adapt(self, states: np.ndarray) -> bool:
        """Tune to a window's states. Return whether the tuning has settled."""
        return True

    def prepare(self) -> None:
        """Hand the tuning to the chains."""

    def as_states(self, drawn: np.ndarray) -> np.ndarray:
        """Turn draws in the chains' own coordinates into states."""
        return drawn

    def draw(self, draws: int, thin: int) -> Draws:
        self.prepare()
        model, kept = self.model, Draws.empty(self.model, len(self.chains), draws)
        length = max(1, CELLS // model.index.size)

        def run(chain: Chain) -> None:
            for start in range(0, draws, length):
                states = self.as_states(chain.run(min(length, draws - start), thin))
                if chain.stopped:
                    return
                kept.put(model, self.chains.index(chain), start, states)

        run_tasks(run, self.chains, model.threads, draws * thin)
        return kept

    def checks(self) -> list[Check]:
        return []


class GibbsChains(Chains):
    """Chains that need no tuning. A fifth as many sweeps as a run has come before it."""

    name, effort = "gibbs", 2e12

    def __init__(self, model: Model, chains: Sequence[Chain], cost: float) -> None:
        self.model, self.chains, self.cost = model, chains, cost

    def advance(self, steps: int) -> np.ndarray:
        return run_chains(self.chains, 1, steps, self.model.threads)

    def draw(self, draws: int, thin: int) -> Draws:
        self.warm_up([max(draws * thin // 5, 200)])
        return super().draw(draws, thin)


def run_chains(chains: Sequence[Chain], draws: int, thin: int, threads: int) -> np.ndarray:
    """Advance compiled chains on threads."""
    return np.stack(run_tasks(lambda chain: chain.run(draws, thin), chains, threads, draws * thin))


@dataclass
class Paths:
    """The Hamiltonian move that each chain has of one kind, counted since this was made."""

    moves: Sequence[SplitHamiltonian]

    def __post_init__(self) -> None:
        self.before = sum(move.done for move in self.moves)
        for move in self.moves:
            move.accepted = move.divergences = 0

    @classmethod
    def tuned(cls, moves: Sequence[SplitHamiltonian], step: float, duration: float) -> Self:
        for move in moves:
            move.step_size, move.duration = step, duration
        return cls(moves)

    @property
    def count(self) -> int:
        return sum(move.done for move in self.moves) - self.before

    @property
    def divergences(self) -> int:
        return sum(move.divergences for move in self.moves)

    def better_step(self, acceptance: float) -> float:
        """The energy error's sd, -2 ndtri(acceptance / 2), grows as the step's square."""
        rates = np.array([move.accepted for move in self.moves]) * len(self.moves) / self.count
        rate = min(rates.mean(), 2 * rates.min())  # One chain that is stuck counts for all.
        ratio = ndtri(acceptance / 2) / ndtri(np.clip(rate, 0.01, 0.999) / 2)
        step = self.moves[0].step_size * np.clip(np.sqrt(ratio), 0.3, 2)
        return float(np.clip(step, QUARTER_TURN / MAX_STEPS, 1.3 * QUARTER_TURN))


def divergence_check(*kinds: Paths) -> Check:
    """The check that few paths diverge, as they do where the step is too long for the posterior."""
    count, paths = sum(each.divergences for each in kinds), sum(each.count for each in kinds)
    detail = f"{count:,} in {paths:,} paths (should be at most {MAX_DIVERGENT:.0%})"
    return Check("Divergences", count <= MAX_DIVERGENT * paths, detail)
