"""Sweeps for a working likelihood: weighted as they warm up, and calibrated as they draw."""

import numpy as np

from pmlcore.families.working import WorkingLoss
from pmlcore.inference.calibration.far_rows import pull_in_far_rows
from pmlcore.inference.calibration.multilevel import Residuals, calibrate
from pmlcore.inference.draws import Draws
from pmlcore.inference.gaussian.arrow import ArrowGaussian
from pmlcore.inference.sweeps import Sweeps

# The states that calibrate the draws: at most so many, and so many states x rows, or the least.
MOST_STATES, CELLS, LEAST_STATES = 500, 5_000_000, 50


class WeightedSweeps(Sweeps):
    def __init__(
        self,
        gaussian: ArrowGaussian,
        family: WorkingLoss,
        generators: list[np.random.Generator],
        rng: np.random.Generator,
    ) -> None:
        gaussian, self.far_loss = pull_in_far_rows(gaussian, family, rng)
        super().__init__(gaussian, generators)
        self.unweighted, self.family, self.rates = gaussian.model, family, np.ones(1)

    def draw(self, draws: int, thin: int) -> Draws:
        drawn, model = super().draw(draws, thin), self.unweighted
        count = min(MOST_STATES, max(LEAST_STATES, CELLS // model.likelihood.count))
        residuals = Residuals(model, self.family, drawn.spread_states(model, count))
        calibrate(drawn, residuals, self.rates)
        # Sigma is reported as the mean loss of equal rows, before any was pulled in.
        losses, counts = residuals.losses().mean(axis=0), residuals.counts
        ratio = np.average(losses, weights=counts) / np.average(losses, weights=counts * self.rates)
        log_sigmas = drawn.points[..., model.index.sigma]
        log_sigmas += np.log(ratio + self.far_loss / np.exp(log_sigmas.mean()))
        return drawn

    def adapt(self, states: np.ndarray) -> bool:
        residuals = Residuals(self.unweighted, self.family, np.concatenate(states))
        self.rates = residuals.learning_rates()
        self.model = self.unweighted.reweighted(self.rates)
        return super().adapt(states)
