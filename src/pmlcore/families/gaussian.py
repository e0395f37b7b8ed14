"""The linear model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from pmlcore._native.likelihoods import gaussian
from pmlcore._native.prediction.composites import CensoredNormal
from pmlcore._native.prediction.means import Identity
from pmlcore.errors import ModelError
from pmlcore.families.bounds import Segment, normal_exponent, normal_tail_third
from pmlcore.families.censored import Continuous
from pmlcore.families.contract import Caution, FittedRows, NullModel, Parameters
from pmlcore.families.parameters import SIGMA, DistributionalParameter
from pmlcore.families.statistics import Moments, Statistics, less_offset

# Estimates disagree when their variance is this many times what is stated, and that is this rare.
LEAST_DISPERSION, FALSE_ALARMS = 1.2, 0.01


@dataclass(frozen=True)
class Gaussian(Continuous):
    """y ~ N(eta, sigma^2). `known_sd` names a column that gives each row's sigma."""

    name = "gaussian"
    quadratic = True
    additive = True
    separable = False

    known_sd: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.known_sd, str | None):
            raise ModelError("`known_sd` must be the name of a column. Add the sds to the table.")

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return (SIGMA,) if self.linear else ()

    @property
    def roles(self) -> dict[str, str]:
        return {} if self.known_sd is None else {"known_sd": self.known_sd}

    @property
    def linear(self) -> bool:
        return self.known_sd is None

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        if self.linear:
            return y
        assert known is not None
        return np.column_stack([y, known**-2, -np.log(known * np.sqrt(2 * np.pi))])

    def kernel(self) -> gaussian.Gaussian | gaussian.KnownSd:
        return gaussian.Gaussian() if self.linear else gaussian.KnownSd()

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        return normal_exponent(y, eta, logs[0]).third if self.linear else np.zeros(len(y))

    def tail_third_derivative(
        self, y: np.ndarray, side: np.ndarray, eta: Segment, logs: Sequence[Segment]
    ) -> np.ndarray:
        if self.linear:
            return normal_tail_third(y, side, eta, logs[0])
        return normal_tail_third(y[:, 0], side, eta, Segment(-np.log(y[:, 1]) / 2))

    def events(self, y: np.ndarray) -> float:
        return 0 if self.linear else np.inf

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        response, precisions = (y, None) if self.linear else (y[:, 0], y[:, 1])
        response = less_offset(response, offset)
        return Moments.of(response, frequency), Moments.of(precisions, frequency)

    def null_model(self, statistics: Statistics) -> NullModel:
        mean, sd, precision = statistics[0].mean, statistics[0].sd, statistics[1].mean
        if self.linear and not sd > 4e-16 * abs(mean):
            return NullModel(mean, 1.0, 1.0, parameters=(1.0,), only_value=mean)
        if self.linear:
            return NullModel(mean, unit=sd, information=sd**-2, parameters=(sd,))
        # Values that agree by chance must not make the prior narrower than one row's noise.
        return NullModel(mean, max(sd, precision**-0.5), precision)

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return eta

    def mean_kernel(self) -> Identity:
        return Identity()

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return np.broadcast_to(parameters[0] ** 2, eta.shape)

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        z = (y - eta) / parameters[0]
        return ndtr([z, -z])

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return eta + parameters[0] * ndtri(u)

    def survival(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return ndtr((eta - time) / parameters[0])

    def restricted_mean(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return CensoredNormal(-np.inf, time, outputs=1)(eta, parameters)[0]

    def latent_weights(self, y: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return 1 / self.variance(eta, parameters) if self.linear else y[:, 1]

    @property
    def has_cautions(self) -> bool:
        return not self.linear

    def diagnostics(self, rows: FittedRows) -> Statistics:
        squares = (rows.y[:, 0] - rows.eta) ** 2 * rows.y[:, 1]
        return rows.frequency.sum(), rows.frequency @ squares

    def cautions(
        self, diagnostics: Statistics, fitted_parameters: int, terms: Sequence[str]
    ) -> list[Caution]:
        """Cochran's Q test of heterogeneity."""
        df, q = diagnostics[0] - fitted_parameters, diagnostics[1]
        if df < 1 or q < LEAST_DISPERSION * df or chdtrc(df, q) > FALSE_ALARMS:
            return []
        text = (
            f"The rows disagree by more than {self.known_sd} allows (Q = {q:,.1f} on {df:,.0f} "
            "degrees of freedom), so the intervals are too narrow. Use a random-effects model: "
            "number the rows in a column `study`, and add (1 | study) to the formula."
        )
        return [Caution(text, "spread")]
