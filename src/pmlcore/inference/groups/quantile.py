"""Sweeps for a working likelihood: weighted as they warm up, and calibrated as they draw."""

import numpy as np

from pmlcore.families import WorkingLikelihood
from pmlcore.inference.groups.calibration import Residuals, calibrate
from pmlcore.inference.groups.outliers import pull_in_far_rows
from pmlcore.inference.groups.stand_in import StandIn
from pmlcore.inference.groups.sweeps import Sweeps

# The states that calibrate the draws: at most so many, and so many states x rows, or the least.
MOST_STATES, CELLS, LEAST_STATES = 500, 5_000_000, 50


class QuantileSweeps(Sweeps):
    def __init__(
        self,
        stand_in: StandIn,
        family: WorkingLikelihood,
        generators: list[np.random.Generator],
        rng: np.random.Generator,
    ) -> None:
        stand_in, self.far_loss = pull_in_far_rows(stand_in, family, rng)
        super().__init__(stand_in, generators)
        self.unweighted, self.family, self.rates = stand_in.model, family, np.ones(1)

    def draw(self, draws: int, thin: int) -> np.ndarray:
        super().draw(draws, thin)
        count = min(MOST_STATES, max(LEAST_STATES, CELLS // self.model.rows.count))
        states = self.record.spread_states(self.model, count)
        residuals = Residuals(self.unweighted, self.family, states)
        calibrate(self.record, residuals, self.rates)

        # Sigma is reported as the mean loss of equal rows, before any was pulled in.
        losses, counts = residuals.losses().mean(axis=0), residuals.counts
        ratio = np.average(losses, weights=counts) / np.average(losses, weights=counts * self.rates)
        noise = len(self.model.fixed.prior.root)
        ratio += self.far_loss / np.exp(self.record.mean[noise])
        for part in self.record.points, self.record.mean:
            part[..., noise] += np.log(ratio)
        return self.record.points

    def refit(self, states: np.ndarray) -> None:
        residuals = Residuals(self.unweighted, self.family, np.concatenate(states))
        self.rates = residuals.learning_rates()
        self.model = self.unweighted.weighted(self.rates)
        super().refit(states)
