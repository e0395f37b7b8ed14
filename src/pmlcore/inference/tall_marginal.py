"""The maximum of a tall table's marginal likelihood, from a few evaluations on all of its rows.

The search runs on the log likelihood's expansion, which costs no pass over the rows. That leaves
out how the rows' weights move, so its slope is corrected by the true one until they agree.
"""

from dataclasses import replace

import numpy as np

from pmlcore.errors import ConvergenceError
from pmlcore.inference.marginal import LaplaceMarginal, Peak
from pmlcore.inference.marginal_mode import MarginalMode, Search
from pmlcore.model import Expansion, Model
from pmlcore.model.curvature import likelihood_expansion
from pmlcore.model.row_blocks import BLOCK_ROWS

ROUNDS = 6
SETTLED = 1e-6  # the gain in log likelihood that the corrected search still finds


def tall_maximum(
    marginal: LaplaceMarginal, joint: LaplaceMarginal, start: np.ndarray
) -> MarginalMode | None:
    """Maximize by rounds on a quadratic expansion of the rows. Give None if they do not settle."""
    peak: Peak | None = None
    for _ in range(ROUNDS):
        surrogate = _expanded(marginal.model, peak.state if peak else start)
        cheap, whole = (_Tilted(surrogate, like) for like in (marginal, joint))
        if peak:
            cheap.match(peak, marginal.gradient(peak))
        try:
            mode = Search(cheap, whole, start).run()
        except ConvergenceError:
            break
        if peak and mode.peak.value - peak.value < SETTLED:
            return replace(mode, peak=peak)
        peak = marginal.peak(mode.peak.state)
    return None


def _expanded(model: Model, state: np.ndarray) -> Model:
    """The model with a quadratic in place of its rows, except for one block that the sums need."""
    point, few = state[: model.index.parameters.stop].copy(), model.rows.typical(BLOCK_ROWS)
    whole, own = (Expansion(*likelihood_expansion(rows, point)) for rows in (model.likelihood, few))
    return model.on(few).plus(point, whole.less(own))


class _Tilted(LaplaceMarginal):
    """A surrogate's marginal likelihood, plus a linear function of psi."""

    def __init__(self, surrogate: Model, like: LaplaceMarginal) -> None:
        super().__init__(surrogate, like.block.terms, like.hyperprior)
        self.height, self.slope = 0.0, np.zeros(len(self.outer))

    def match(self, peak: Peak, gradient: np.ndarray) -> None:
        """Give it the true value and gradient at a peak."""
        own = super().peak(peak.state)
        self.slope = gradient - super().gradient(own)
        self.height = peak.value - own.value - self.slope @ peak.state[self.outer]

    def peak(self, start: np.ndarray) -> Peak:
        peak = super().peak(start)
        return peak._replace(value=peak.value + self.height + self.slope @ start[self.outer])

    def gradient(self, peak: Peak) -> np.ndarray:
        return super().gradient(peak) + self.slope
