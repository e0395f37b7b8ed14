"""Sample each mode of a posterior in its own region, and mix the draws by the regions' masses.

Two masses are compared by bridge sampling, after a map that takes one mode to the other: the scales
keep their standard scores, and the coefficients and effects their z (Meng and Schilling 2002).
"""

from itertools import compress
from typing import Self

import numpy as np
from scipy.special import softmax

from pmlcore.diagnostics import Check
from pmlcore.inference.draws import Draws
from pmlcore.inference.evidence import Evidence, bridge
from pmlcore.inference.gaussian.arrow import ArrowGaussian
from pmlcore.inference.gaussian.dense import DenseGaussian
from pmlcore.inference.sweeps import Sweeps

MAX_ERROR = 0.03  # the standard error of a mode's share
NEGLIGIBLE = 1e-4  # A mode whose share is surely less is not sampled again.
LEAST_DRAWS = 1000  # of each mode, for the shares, however few are asked for
STATES_FOR_FITTING, BATCH = 200, 200
IMPOSSIBLE = 1e6  # It stands in for the infinite log ratio of a state that lands out of bounds.


class Strata:
    """Sweeps for each mode. Every kept draw comes from one of them, chosen at random."""

    name, effort = "groups", 0.0

    def __init__(self, modes: list[ArrowGaussian], generators: list[np.random.Generator]) -> None:
        self.rng = generators[0].spawn(1)[0]
        self.parts = [Sweeps(mode, [rng.spawn(1)[0] for rng in generators]) for mode in modes]

    @property
    def cost(self) -> float:
        return sum(part.cost for part in self.parts)

    def aiming(self, acceptance: float, effort: float) -> Self:
        self.effort = effort
        for part in self.parts:
            part.aiming(acceptance, effort)
        return self

    def warm_up(self, windows: tuple[int, ...]) -> Self:
        for part in self.parts:
            part.warm_up(windows)
        return self

    def draw(self, draws: int, thin: int) -> Draws:
        enough = max(draws, LEAST_DRAWS // len(self.parts[0].chains))
        for part in self.parts:
            part.draw(enough, thin)
        first, *others = self.parts
        ratios = [Evidence(0.0, 0.0), *(_log_ratio(first, other) for other in others)]
        logs, errors = np.transpose([(ratio.estimate, ratio.se) for ratio in ratios])
        self.shares = softmax(logs)
        ends = [softmax(logs + sign * 2 * np.diag(errors), axis=1) for sign in (-1, 1)]
        self.error = np.abs(ends[1] - ends[0]).max() / 4
        if draws < enough:
            for part in self.parts:
                part.draw(draws, thin)
        self.drawn = _mixed([part.drawn for part in self.parts], self.shares, self.rng)
        most = np.maximum(self.shares, np.diag(ends[1]))
        self.parts = list(compress(self.parts, most > NEGLIGIBLE))
        return self.drawn

    def checks(self) -> list[Check]:
        shares = ", ".join(f"{share:.1%}" for share in self.shares)
        detail = f"{shares}, with an error of {self.error:.1%} (should be at most {MAX_ERROR:.0%})"
        each = (check for part in self.parts for check in part.checks())
        worst = sorted(each, key=lambda check: check.passed)[:1]
        return [*worst, Check("Shares of the modes", bool(self.error <= MAX_ERROR), detail)]


class _Chart:
    """A mode's states, by the standard scores of one block's scales and by the block's z."""

    def __init__(self, sweeps: Sweeps, block: int) -> None:
        self.model, self.drawn, self.block = sweeps.model, sweeps.drawn, sweeps.blocks[block]
        few = self.drawn.spread_states(self.model, STATES_FOR_FITTING)
        gaussian = ArrowGaussian.around(self.model, [self.block], few)
        self.gaussian, self.density = gaussian.conditional(0, few[0].copy()), self.model.density()
        self.scales = DenseGaussian.from_points(few[:, self.block.scales])

    def log_ratios(self, other: "_Chart") -> np.ndarray:
        """The other's log density less this one's, in standard scores, at each (chain, draw)."""
        chains, draws = self.drawn.kept.shape
        batches = np.array_split(np.arange(chains * draws), -(-chains * draws // BATCH))
        ratios = [self._log_ratios(other, self.drawn.states(self.model, at)) for at in batches]
        return np.fmax(np.concatenate(ratios), -IMPOSSIBLE).reshape(chains, draws)

    def _log_ratios(self, other: "_Chart", states: np.ndarray) -> np.ndarray:
        z, narrowness = self.gaussian.whiten(states)
        scales = other.scales.points(self.scales.whiten(states[:, self.block.scales]))
        moved, other_narrowness = np.empty_like(states), np.empty(len(states))
        for k, state in enumerate(states):  # Each has its own values outside the block.
            other.gaussian.whiten(state[None])
            (moved[k],), (other_narrowness[k],) = other.gaussian.carry(scales[[k]], z[[k]])
        return other._log_density(moved, other_narrowness) - self._log_density(states, narrowness)

    def _log_density(self, states: np.ndarray, narrowness: np.ndarray) -> np.ndarray:
        return self.density.values(states) + self.scales.log_determinant - narrowness


def _log_ratio(first: Sweeps, second: Sweeps) -> Evidence:
    """The log of the second region's posterior mass over the first's."""
    moved = [np.abs(first.centre - second.centre)[block.scales].max() for block in first.blocks]
    one, other = (_Chart(sweeps, int(np.argmax(moved))) for sweeps in (first, second))
    lower, upper = one.log_ratios(other), -other.log_ratios(one)
    if (ratio := bridge(upper, lower)).reliable:
        return ratio
    # Without overlap, it still lies between the two samples. That settles a lopsided contest.
    low, high = np.median(lower), np.median(upper)
    return Evidence((low + high) / 2, abs(high - low) / 4)


def _mixed(runs: list[Draws], shares: np.ndarray, rng: np.random.Generator) -> Draws:
    """Overwrite the first run's draws with the others', each in its share of the places."""
    first = runs[0]
    chosen = rng.choice(len(runs), first.points.shape[:2], p=shares)
    for k, other in enumerate(runs[1:], 1):
        first.points[chosen == k] = other.points[chosen == k]
        kept = chosen[:, :: first.every] == k
        for ours, theirs in zip(first.effects, other.effects, strict=True):
            ours[kept] = theirs[kept]
    return first
