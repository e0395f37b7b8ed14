"""Start, tune and run the chains of `_native.samplers.transport`, which serve any terms."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from pmlcore._native.densities.warp import Warp
from pmlcore._native.samplers.moves import Slide
from pmlcore._native.samplers.transport import BlockSweeps, Transport
from pmlcore.diagnostics import Check
from pmlcore.inference.chains import QUARTER_TURN, Chains, Paths, divergence_check, run_chains
from pmlcore.inference.draws import Draws
from pmlcore.inference.gaussian.arrow import ArrowGaussian, compiled_priors
from pmlcore.inference.groups.corrections import corrected
from pmlcore.inference.groups.identification import require_overlap
from pmlcore.inference.groups.moves import extra_moves, roomy_directions
from pmlcore.inference.groups.tuning import Acceptance, Tuning
from pmlcore.inference.scale_proposal import ScaleProposal
from pmlcore.inference.separation import WIDEST, require_bounded_curves
from pmlcore.inference.shrinkage import local_updates
from pmlcore.model.level_blocks import LevelBlocks

WARM_UP = 5, 10, 20, 40
STATES_FOR_TUNING = 32
MOST_DRIFT = 1.0  # in sds. A window whose scales lie further from their proposal is repeated.
FAR_SCORE = 20.0  # A proposal that puts the chains' own centre so far out is of no use.
SURE_BORDER = 0.64  # an acceptance below which the scales' autocorrelation is measured
LAG, MOST_CORRELATION = 4, 0.27
PASSES_IN_SLIDE = 6
LEAST_ROW_COST = 5e5  # multiply-adds in a pass over the rows, for steps by level to be tried


class Sweeps(Chains):
    """Chains that share one Gaussian approximation. `drawn` is their last run."""

    chains: list[BlockSweeps]
    repeats, stride = 4, 1  # The second is the sweeps for each step that is asked for.
    is_last = False  # whether the window of warm-up is

    def __init__(self, gaussian: ArrowGaussian, generators: list[np.random.Generator]) -> None:
        model = self.model = gaussian.model
        self.blocks, self.generators = gaussian.blocks, generators
        self.name = "groups" if model.groups else "sweeps"
        self.centre, self.widths = gaussian.centre, np.ones(len(gaussian.centre))
        self.priors = [compiled_priors(model) for _ in generators]
        self.acceptance, self.effort, self.windows = 0.9, 0.0, 0
        self.is_exact, self.slides = gaussian.is_exact, np.empty((0, len(self.centre)))
        self.rearrange = lru_cache(len(model.terms))(LevelBlocks.of)
        row_cost = 0.0 if self.is_exact else model.likelihood.cost
        self.tunings = [Tuning(block, row_cost) for block in self.blocks]
        self._start(gaussian, [gaussian.dispersed(rng) for rng in generators])

    def aiming(self, acceptance: float, effort: float) -> Self:
        """Take only the sturdiest moves, with this acceptance of the paths and this `effort`."""
        self.acceptance, self.effort = acceptance, effort
        self.tunings = [replace(tuning, by_level=False, sturdy=True) for tuning in self.tunings]
        self._start(self.gaussian, [chain.position for chain in self.chains])
        return self

    @property
    def cost(self) -> float:
        slides = PASSES_IN_SLIDE * len(self.slides) * self.model.likelihood.cost
        return self.stride * (sum(tuning.cost for tuning in self.tunings) + slides)

    def prepare(self) -> None:
        self.paths = {
            k: Paths.tuned([u.hamiltonian for u in updates], tuning.step_size, QUARTER_TURN)
            for k, tuning in enumerate(self.tunings)
            if isinstance((updates := self._updates(k))[0], Transport)
        }

    def advance(self, steps: int) -> np.ndarray:
        self.prepare()
        kept = min(steps, max(2, STATES_FOR_TUNING // len(self.chains)))
        return run_chains(self.chains, kept, steps // kept, self.model.threads)

    def warm_up(self, windows: Iterable[int]) -> Self:
        """Each level of a large table needs as many states from one chain as from four."""
        times = (
            max(1, 4 // len(self.chains)) if any(map(self._may_step_by_level, self.tunings)) else 1
        )
        *early, last = (times * window for window in windows)
        self.is_last = False
        super().warm_up(early)
        self.is_last = True
        super().warm_up([last])
        self.stride = self._needed_stride(last)
        return self

    def adapt(self, states: np.ndarray) -> bool:
        """Fit the approximation to the states, and go on from the last ones.

        The last window only corrects it, which is best done at states that it has not seen.
        """
        pooled, gaussian = states.reshape(-1, states.shape[-1]), self.gaussian
        settled = self.is_exact or all(t.drift(pooled) < MOST_DRIFT for t in self.tunings)
        settled &= self._retune(is_trusted=self.is_last or (settled and self.windows > 2))
        self.centre, self.windows = pooled.mean(axis=0), self.windows + 1
        require_overlap(self.model, self.centre, WIDEST)
        require_bounded_curves(self.model, self.centre, WIDEST)
        self.widths = np.clip(3 * pooled.std(axis=0), self.widths / 5, 3)
        if not self.is_exact:
            kept = settled and self.is_last and gaussian.model is self.model
            if not kept:
                gaussian = ArrowGaussian.around(self.model, self.blocks, pooled)
            borders = kept and any(tuning.by_level for tuning in self.tunings)
            gaussian = corrected(gaussian, pooled, self.widths / 4, self.generators[0], borders)
            if self.tunings[0].sturdy:
                self.slides = roomy_directions(gaussian, pooled)
        self._start(gaussian, states[:, -1])
        return settled

    def draw(self, draws: int, thin: int) -> Draws:
        self.drawn = super().draw(draws, thin * self.stride)
        return self.drawn

    def checks(self) -> list[Check]:
        checks = [divergence_check(*self.paths.values())] if self.paths else []
        stepped = (k for k, tuning in enumerate(self.tunings) if tuning.by_level)
        return checks + [Acceptance.of(self._updates(k)).check() for k in stepped]

    def _updates(self, block: int) -> list[Any]:
        return [chain.blocks[block] for chain in self.chains]

    def _needed_stride(self, window: int) -> int:
        """Where the border's steps are often rejected, see whether the scales still move freely.

        If not, several sweeps by level still cost less than one along paths.
        """
        doubtful = [t.block.scales for t in self.tunings if t.by_level and t.border < SURE_BORDER]
        if not doubtful:
            return 1
        scales = run_chains(self.chains, window, 1, self.model.threads)[..., np.hstack(doubtful)]
        changes = np.mean((scales[:, LAG:] - scales[:, :-LAG]) ** 2, axis=(0, 1))
        return 1 if np.all(changes > 2 * (1 - MOST_CORRELATION) * scales.var(axis=(0, 1))) else 3

    def _retune(self, is_trusted: bool) -> bool:
        """Large blocks try steps by level after the first window. Return whether none gave up.

        Acceptances are not to be trusted until the approximation has had time to settle.
        """
        before = sum(tuning.by_level for tuning in self.tunings)
        for k, tuning in enumerate(self.tunings):
            if k in self.paths:
                tuning = replace(tuning, step_size=self.paths[k].better_step(self.acceptance))
            if not self.windows:
                tuning = replace(tuning, by_level=self._may_step_by_level(tuning))
            elif is_trusted:
                tuning = tuning.reviewed(self._updates(k), self.is_last)
            self.tunings[k] = tuning
        return sum(tuning.by_level for tuning in self.tunings) >= before

    def _start(self, gaussian: ArrowGaussian, states: Sequence[np.ndarray] | np.ndarray) -> None:
        model, self.gaussian, self.chains = self.model, gaussian, []
        self.tunings = [
            replace(t, warp=self._warp(k, states[0])) for k, t in enumerate(self.tunings)
        ]
        for start, rng, priors in zip(states, self.generators, self.priors, strict=True):
            state, moves = start.copy(), extra_moves(model, self.centre, priors, self.rearrange)
            moves += local_updates(gaussian, priors[model.unpenalized], rng)
            moves += [Slide(model.density(list(priors.values())), own) for own in self.slides]
            blocks = [
                t.update(gaussian, state, rng, priors, self.widths, self.rearrange)
                for t in self.tunings
            ]
            self.chains.append(BlockSweeps(state, rng, blocks=blocks, moves=moves))

    def _warp(self, block: int, state: np.ndarray) -> Warp | None:
        """Given the other blocks at a state, since at their mean they would leave too little.

        Where levels are tiny, the approximate marginal can run off, and then no warp will do.
        """
        if self.model.prior.hierarchical or not len(scales := self.blocks[block].scales):
            return None
        marginal = self.gaussian.conditional(block, state.copy()).marginals
        warp = ScaleProposal.fit(marginal, centre := self.centre[scales]).warp
        return warp if np.abs(warp.apply(centre[None], True)[0]).max() < FAR_SCORE else None

    def _may_step_by_level(self, tuning: Tuning) -> bool:
        is_large = bool(tuning.block.forest) and tuning.row_cost > LEAST_ROW_COST
        return is_large and not self.model.likelihood.coupled
