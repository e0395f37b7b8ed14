"""Sweeps for a working likelihood: weighted as they warm up, and calibrated as they draw."""

import numpy as np

from pmlcore.families.working import WorkingLoss
from pmlcore.inference.calibration.far_rows import pull_in_far_rows
from pmlcore.inference.calibration.multilevel import Residuals, calibrate
from pmlcore.inference.draws import Draws
from pmlcore.inference.gaussian.arrow import ArrowGaussian
from pmlcore.inference.sweeps import Sweeps


class WeightedSweeps(Sweeps):
    """The row weights, or learning `rates`, depend on the residuals, so warm-up must find them.

    That is why a multilevel model is calibrated here, and not after the method in `stage.py`.
    """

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
        drawn = super().draw(draws, thin)
        calibrate(drawn, self.unweighted, self.family, self.rates, self.far_loss)
        return drawn

    def adapt(self, states: np.ndarray) -> bool:
        residuals = Residuals(self.unweighted, self.family, np.concatenate(states))
        self.rates = residuals.learning_rates()
        self.model = self.unweighted.reweighted(self.rates)
        return super().adapt(states)
