"""A Gaussian response that is censored at a limit (Tobin 1958)."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from pmlcore._native.likelihoods import censored, gaussian
from pmlcore._native.prediction.composites import CensoredNormal
from pmlcore.errors import DataError, ModelError
from pmlcore.families.bounds import Segment, normal_tail_third
from pmlcore.families.contract import Family, NullModel, Parameters, between
from pmlcore.families.parameters import SIGMA, DistributionalParameter
from pmlcore.families.statistics import Moments, Statistics, less_offset

FAR = 40.0  # So many sds out, a normal density is zero in floating point.


@dataclass(frozen=True)
class Tobit(Family):
    """y is N(eta, sigma^2), recorded as `lower` if at or below it, and likewise as `upper`."""

    name = "tobit"
    mean_of_eta_alone = False
    median_of_eta_alone = True
    unbounded = "The response is censored in all the rows that are set apart by {terms}"

    lower: float | None = None
    upper: float | None = None

    def __post_init__(self) -> None:
        if not all(limit is None or isinstance(limit, Real) for limit in (self.lower, self.upper)):
            raise ModelError("The `lower` and `upper` limits of Tobit must be numbers.")
        if not self.limits[0] < self.limits[1]:
            raise ModelError(f"In {self!r}, `lower` must be less than `upper`.")
        if np.isinf(self.limits).all():
            raise ModelError("The tobit family needs a limit, as in pml.families.Tobit(lower=0).")

    @property
    def limits(self) -> tuple[float, float]:
        lower, upper = self.lower, self.upper
        return -np.inf if lower is None else lower, np.inf if upper is None else upper

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return (SIGMA,)

    def describe(self, response: str | None) -> str:
        sides = zip(("below", "above"), self.limits, strict=True)
        return "tobit, censored " + " and ".join(
            f"{s} at {x:g}" for s, x in sides if np.isfinite(x)
        )

    def learn(self, response: pd.Series, event: object = None) -> Self:
        self.refuse_event(event)
        y, side = self.columns(self.encode(response), None).T
        if side.all() or np.ptp(y[side == 0]) == 0:
            raise DataError(
                f"The response {response.name!r} has fewer than two values within the limits of "
                f"{self!r}. Check the limits, or model whether it is censored with probit."
            )
        return self

    def encode(self, response: pd.Series) -> np.ndarray:
        return np.clip(super().encode(response), *self.limits)

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        lower, upper = self.limits
        return np.column_stack([y, (y >= upper).astype(float) - (y <= lower)])

    def kernel(self) -> censored.Censored:
        return censored.Censored(gaussian.Gaussian(), 1, only_sides=True)

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        return normal_tail_third(y[:, 0], y[:, 1], eta, logs[0])

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        values, side = less_offset(y[:, 0], offset), y[:, 1]
        seen = Moments.of(values[side == 0], None if frequency is None else frequency[side == 0])
        return seen, np.bincount(side.astype(int) + 1, frequency, minlength=3)

    def null_model(self, statistics: Statistics) -> NullModel:
        """Match the uncensored rows to the same band of a normal's quantiles.

        Under heavy censoring, the sd of y itself would be far less than sigma.
        """
        seen, sides = statistics
        below, _, above = sides / sides.sum()
        a, b = np.clip([ndtri(below), -ndtri(above)], -FAR, FAR)
        share = 1 - below - above
        shift = (_density(a) - _density(b)) / share
        variance = 1 + (a * _density(a) - b * _density(b)) / share - shift**2
        sigma = seen.sd / variance**0.5
        return NullModel(seen.mean - sigma * shift, sigma, share / sigma**2, (sigma,))

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """The mean of the recorded response, which stays within the limits."""
        return self.mean_kernel()(eta, parameters)[0]

    def mean_kernel(self) -> CensoredNormal:
        return CensoredNormal(*self.limits, outputs=1)

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return CensoredNormal(*self.limits, outputs=2)(eta, parameters)[1]

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        (lower, upper), z = self.limits, (y - eta) / parameters[0]
        start, end = np.where(y > lower, z, -np.inf), np.where(y < upper, z, np.inf)
        return between(ndtr([start, -start]), ndtr([end, -end]), split)

    def latent_variance(self, eta: np.ndarray, parameters: Parameters) -> Any:
        return parameters[0] ** 2

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return np.clip(eta + parameters[0] * ndtri(u), *self.limits)

    def latent_weights(self, y: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return np.full_like(eta, parameters[0] ** -2)


def _density(z: np.ndarray) -> np.ndarray:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
