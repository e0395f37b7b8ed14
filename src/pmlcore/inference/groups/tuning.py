"""How a sweep updates one block: which moves it takes, and how often."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from pmlcore._native.densities.warp import Warp
from pmlcore._native.samplers.levels import LevelMetropolis
from pmlcore._native.samplers.scales import ScaleMoves
from pmlcore._native.samplers.transport import Collapsed, Transport
from pmlcore.diagnostics import Check
from pmlcore.inference.chains import QUARTER_TURN
from pmlcore.inference.gaussian.arrow import ArrowGaussian, Priors
from pmlcore.inference.gaussian.blocks import GibbsBlock
from pmlcore.model.level_blocks import ByLevel

SPARE_COST = 8e5  # multiply-adds in a sweep that are not worth saving
LONGEST_PERIOD = 48  # of the thorough moves among the leaps
SCALES_IN_ROUND = 2, 8  # if the approximation is exact, and if not
MOST_REPEATS, ACCEPTED_IN_SWEEP, AMPLE_LEAPS = 3, 0.6, 0.78
FACTORIZATIONS_IN_SLICE, FIRST_STEP = 6, 0.5
# Below these acceptances, a dearer move is the better buy. Direct slices are the least dear.
LEAST_LEAPS, LEAST_LEAPS_IF_DIRECT, LEAST_BORDER, LEAST_LEVEL = 0.15, 0.45, 0.35, 0.2
AMPLE, AMPLE_WORST = 0.85, 0.65  # Above these, a step is taken only in every other sweep.


class Acceptance(NamedTuple):
    """The acceptance of `LevelMetropolis`: at its worst level, its usual level and its border."""

    worst: float
    usual: float
    border: float

    @classmethod
    def of(cls, updates: Sequence[Any]) -> Self:
        failures = np.sum([u.level_failures for u in updates], axis=0)
        levels = failures / max(sum(u.level_steps for u in updates), 1)
        border = sum(u.border_failures for u in updates) / max(
            sum(u.border_steps for u in updates), 1
        )
        return cls(1 - levels.max(), 1 - levels.mean(), 1 - border)

    def check(self) -> Check:
        """Group effects have no R-hat. This shows one that its proposals do not suit."""
        least = LEAST_LEVEL / 2
        detail = f"{self.worst:.0%} for the worst level (should be at least {least:.0%})"
        return Check("Steps accepted", bool(self.worst >= least), detail)


@dataclass(frozen=True, eq=False)
class Tuning:
    """One block's moves.

    The cheap ones, leaps of the scales and steps `by_level`, are kept while they work. `row_cost`
    is that of a pass over the rows, or 0 if the approximation is exact and needs none.
    """

    block: GibbsBlock
    row_cost: float
    warp: Warp | None = None
    leap_acceptance: float = ACCEPTED_IN_SWEEP
    step_size: float = FIRST_STEP
    sturdy: bool = False  # whether every move of the scales is thorough, with a slice for each
    by_level: bool = False
    border: float = 1.0  # the acceptance of its steps
    periods: tuple[int, int] = 1, 1  # of the levels' step and of the border's

    @property
    def cost(self) -> float:
        scales = self.block.cost + self._slices_cost / self._slice_period
        return self._rows_cost + self._repeats * scales

    def update(
        self,
        gaussian: ArrowGaussian,
        state: np.ndarray,
        rng: np.random.Generator,
        priors: Priors,
        widths: np.ndarray,
        rearrange: ByLevel,
    ) -> Collapsed:
        """The compiled update of a chain's `state`. `widths` are the first steps of slices."""
        model, block, densities = gaussian.model, self.block, list(priors.values())
        conditional = gaussian.conditional(gaussian.blocks.index(block), state, priors)
        scales = ScaleMoves(
            conditional, rng, widths[block.scales], self.warp, self._rounds, self._slice_period
        )
        if not self.row_cost:
            return Collapsed(scales, self._repeats)
        if not self.by_level:
            return Transport(scales, model.density(densities), self._repeats, self._is_direct)
        rows = rearrange(model.likelihood, block.forest[0].basis).compiled()
        prior = model.prior_density(densities)
        return LevelMetropolis(scales, rows, prior, *block.nesting, self.periods)

    def drift(self, states: np.ndarray) -> float:
        """How far off the warp's centre these states' scales lie: a root mean square, in sds."""
        if self.warp is None:
            return 0.0
        scores, _ = self.warp.apply(states.take(self.block.scales, axis=1), True)
        return float(np.sqrt(np.mean(scores.mean(axis=0) ** 2)))

    def reviewed(self, updates: Sequence[Collapsed], is_last: bool) -> Self:
        """The tuning in the light of what each chain's update has accepted."""
        if self.by_level:
            found = Acceptance.of(updates)
            levels = 2 if is_last and found.usual > AMPLE and found.worst > AMPLE_WORST else 1
            border = 2 if is_last and found.border > AMPLE else 1
            ease = 1 if is_last else 3  # Early windows are short, and their proposals rough.
            works = ease * found.border >= LEAST_BORDER and ease * found.worst >= LEAST_LEVEL
            return replace(
                self,
                by_level=works,
                border=found.border,
                periods=(levels, border),
                step_size=FIRST_STEP,
            )
        leaps, failed = np.sum([(u.scales.leaps, u.scales.failed_leaps) for u in updates], axis=0)
        return replace(self, leap_acceptance=1 - (failed + 4) / (leaps + 10)) if leaps else self

    @property
    def _is_direct(self) -> bool:
        """Levels of very few rows are approximated worst, and there a pass costs least."""
        return 0 < self.row_cost < 3 * self.block.cost

    @property
    def _rounds(self) -> int:
        """The rounds of slice steps in a thorough move.

        More would only fail the test that follows.
        """
        if self.sturdy:
            return len(self.block.scales)
        return math.ceil(len(self.block.scales) / SCALES_IN_ROUND[bool(self.row_cost)])

    @property
    def _repeats(self) -> int:
        """The moves of the scales in a sweep. Those that may be rejected are made several times."""
        if self._slice_period == 1 and (self.sturdy or self._is_direct or not self.row_cost):
            return 1
        if self.row_cost:
            return int(np.clip(len(self.block.scales) - 1, 1, MOST_REPEATS))
        return math.ceil(ACCEPTED_IN_SWEEP / self.leap_acceptance)

    @property
    def _slice_period(self) -> int:
        """Thorough moves add a little to a sweep's cost, and less if leaps do well alone."""
        least = LEAST_LEAPS_IF_DIRECT if self._is_direct else LEAST_LEAPS
        if self.sturdy or self.warp is None or self.leap_acceptance < least:
            return 1
        affordable = (self.block.cost + self._rows_cost) / 16
        is_cheap = self._slices_cost < 2 * SPARE_COST
        if not self.by_level and (is_cheap or self.leap_acceptance < AMPLE_LEAPS):
            affordable = SPARE_COST + 2 * affordable
        return int(np.clip(math.ceil(self._slices_cost / affordable), 1, LONGEST_PERIOD))

    @property
    def _slices_cost(self) -> float:
        count = len(self.block.scales)
        slices = 1.5 * self._rounds if count > 2 and self.warp else count
        return FACTORIZATIONS_IN_SLICE * slices * (self.block.cost + 2e4)

    @property
    def _rows_cost(self) -> float:
        passes = 2 if self.by_level else 3 * (QUARTER_TURN / self.step_size + 2)
        return passes * self.row_cost
