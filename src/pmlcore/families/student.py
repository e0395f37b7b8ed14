"""Regression that outliers cannot drag."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from pmlcore._native.likelihoods import continuous
from pmlcore.families.bounds import Bounds, Segment
from pmlcore.families.censored import Continuous
from pmlcore.families.contract import NullModel, Parameters
from pmlcore.families.inverses import student_quantile
from pmlcore.families.parameters import SIGMA, Boundary, DistributionalParameter, LinkNormal
from pmlcore.families.resistant import Resistant
from pmlcore.families.statistics import Statistics

GAUSSIAN = Boundary(1, 1e4, "The residuals' tails are no heavier than a Gaussian's", "gaussian")
DF = DistributionalParameter("df", unit=0.5, information=0.05, boundaries=(GAUSSIAN,))
DF_PRIOR = LinkNormal(10, 1)  # 95% of it lies between 1.4 and 71.


@dataclass(frozen=True)
class Student(Resistant, Continuous):
    """(y - eta) / sigma has Student's t distribution, whose degrees of freedom df are learned."""

    name = "student"
    heavy_tailed = True

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return SIGMA, DF

    def kernel(self) -> continuous.Student:
        return continuous.Student()

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        """With z = (y - eta) / (sigma sqrt(df)), the kernel is (df + 1) / 2 log(1 + z^2)."""
        residual, scale, df = Segment(y) - eta, -0.5 * logs[1] - logs[0], logs[1]
        z = residual.bounds() * scale.exp()
        near = 1 / (1 + (residual.nearest * np.exp(scale.lowest)) ** 2)
        third = 4 * np.minimum(3 * z.size, 1) * near * np.sqrt(near)
        kernel = z.through(Bounds(np.log1p(z.size**2), 2 * z.size * near, 2 * near, third))
        constant = df.cube / 4 / np.exp(df.lowest)
        return constant + ((df.exp() + Bounds(1.0, 0.0)) * kernel).third / 2

    def null_model(self, statistics: Statistics) -> NullModel:
        unit, (low, median, high) = (
            self.unit(statistics[0]),
            statistics[1].quantiles([0.25, 0.5, 0.75]),
        )
        scale = (high - low) / 1.5 or unit
        return NullModel(median, unit, scale**-2, (scale, 4.0), (DF_PRIOR,))

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        sigma, df = parameters
        with np.errstate(divide="ignore"):
            return np.broadcast_to(sigma**2 * df / np.maximum(df - 2, 0), eta.shape)

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        z = (y - eta) / parameters[0]
        return special.stdtr(parameters[1], [z, -z])

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        sigma, df = parameters
        return eta + sigma * student_quantile(u, df)

    def simulate(
        self, rng: np.random.Generator, eta: np.ndarray, parameters: Parameters, draws: int
    ) -> np.ndarray:
        sigma, df = parameters
        return eta + sigma * rng.standard_t(df, (len(eta), draws))

    def survival(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        sigma, df = parameters
        return special.stdtr(df, (eta - time) / sigma)

    def restricted_mean(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """E min(y, time), which is minus infinity unless df is above 1."""
        sigma, df = parameters
        z = np.abs(time - eta) / sigma
        logs = (1 - df) / 2 * np.log1p(z * z / df) + np.log(df) / 2 - special.betaln(df / 2, 0.5)
        with np.errstate(divide="ignore"):
            excess = np.exp(logs) / np.maximum(df - 1, 0) - z * special.stdtr(df, -z)
        return np.minimum(eta, time) - sigma * excess

    def latent_weights(self, y: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """The t is a Gaussian with a gamma precision (Lange, Little and Taylor 1989)."""
        sigma, df = parameters
        return (df + 1) / (df * sigma**2 + (y - eta) ** 2)
