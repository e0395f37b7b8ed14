"""Counts of independent events."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pmlcore._native.likelihoods import counts
from pmlcore.families.bounds import Bounds, Segment
from pmlcore.families.contract import Caution, FittedRows, NullModel, Parameters
from pmlcore.families.counts import Count, overdispersion, poisson_null_model
from pmlcore.families.katz import Katz
from pmlcore.families.statistics import Statistics


@dataclass(frozen=True)
class Poisson(Count):
    """y ~ Poisson(exp(eta))."""

    name = "poisson"

    def kernel(self) -> counts.Poisson:
        return counts.Poisson()

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        return eta.exp().third

    def hazard(self, eta: Segment, logs: Sequence[Segment]) -> tuple[np.ndarray, Bounds]:
        return np.exp(eta.lowest), eta.exp()

    def null_model(self, statistics: Statistics) -> NullModel:
        return poisson_null_model(statistics)

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.mean(eta, parameters)

    def as_katz(self, eta: np.ndarray, parameters: Parameters) -> Katz:
        return Katz(self.mean(np.minimum(eta, 300), ()), np.zeros(()))

    def information(self, eta: np.ndarray) -> np.ndarray:
        return self.mean(eta, ())

    def diagnostics(self, rows: FittedRows) -> Statistics:
        count, mean = rows.y[:, 0], np.maximum(self.mean(rows.eta, ()), 1e-100)
        squares = (count - mean) ** 2
        parts = 1, count > 1, squares - count, mean**2, squares / mean
        return tuple(np.sum(rows.frequency * x) for x in parts)

    def cautions(
        self, diagnostics: Statistics, fitted_parameters: int, terms: Sequence[str]
    ) -> list[Caution]:
        """Pearson's dispersion, if the score test of Dean and Lawless (1989) finds it real."""
        rows, repeated, excess, squared_means, pearson = diagnostics
        if not repeated:  # Zeros and ones, such as deaths over follow-up times, have no dispersion.
            return []
        score = excess / np.sqrt(2 * squared_means)
        advice = 'Use family="negative_binomial".'
        return overdispersion(pearson, rows - fitted_parameters, score, "Poisson", advice)
