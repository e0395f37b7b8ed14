"""Positive amounts, such as prices and durations, whose spread is in proportion to their mean."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from pmlcore._native.likelihoods import amounts, gaussian
from pmlcore._native.prediction import links
from pmlcore._native.prediction.lognormal import LognormalMean
from pmlcore.design.response import refuse_values
from pmlcore.families.bounds import (
    Bounds,
    Segment,
    normal_exponent,
    normal_tail_third,
    stirling_remainder,
)
from pmlcore.families.censored import Continuous
from pmlcore.families.contract import Caution, FittedRows, NullModel, Parameters
from pmlcore.families.inverses import EXPONENTIAL, TINY, gamma_quantile
from pmlcore.families.parameters import (
    LARGEST_LOG,
    SIGMA,
    DistributionalParameter,
    LinkNormal,
)
from pmlcore.families.statistics import LogTotal, Moments, Statistics, less_offset
from pmlcore.families.tweedie import FOR_DISCRETE, discrete_kind

SHAPE = DistributionalParameter("shape", information=0.5, spike=1)
# A misfit is called out when it is this large, and this many standard errors from none.
LEAST_DISPERSION, LEAST_PEARSON_SCORE = 1.5, 5.0
LEAST_BIAS, LEAST_SKEW_SCORE = 1.1, 3.5


def concentration_prior(without_predictors: float) -> LinkNormal:
    """The prior of a shape or a precision, which predictors can only raise, like 1 / sigma^2."""
    return LinkNormal(3 * without_predictors, 2.5)


def gamma_shape(gap: float) -> float:
    """A gamma's maximum likelihood shape to within 1.5%, from gap = log(mean y) - mean(log y)."""
    return (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)


def is_constant(logs: Moments) -> bool:
    """Whether logarithms or logits differ by no more than rounding."""
    return not logs.sd > 1e-15 * max(abs(logs.mean), 1)


@dataclass(frozen=True)
class Amount(Continuous):
    """y is exp(eta) times positive noise. Its `columns` are log y alone.

    As in the linear model the response shows eta itself, so the priors' unit is the sd of log y.
    """

    ratio = "mean ratio"
    log_link = True
    separable = False
    support = (0, np.inf)

    def encode(self, response: pd.Series) -> np.ndarray:
        y, limit = super().encode(response), f"The {self.name} family is for amounts above 0."
        refuse_values(response, y < 0, "negative", f'{limit} Use family="gaussian".')
        if not y.all():
            hurdle = "lognormal" if self.name == "lognormal" else "gamma"
            advice = f'Use family="hurdle_{hurdle}" or "tweedie", which take zeros too'
            advice = FOR_DISCRETE if discrete_kind(y) else advice
            refuse_values(response, y == 0, "0", f"{limit} {advice}.")
        return y

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        return np.log(y)

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        logs = less_offset(y, offset)
        total = LogTotal.of(logs, frequency) if len(logs) else LogTotal(-np.inf)
        return Moments.of(logs, frequency), total


@dataclass(frozen=True)
class Gamma(Amount):
    """Mean exp(eta), and variance mean^2 / shape. The dispersion of R's glm is 1 / shape."""

    name = "gamma"

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return (SHAPE,)

    def describe(self, response: str | None) -> str:
        return f"{self.name}, for amounts: the terms add up to the logarithm of the mean"

    def kernel(self) -> amounts.Gamma:
        return amounts.Gamma()

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        """With the shape k and t = log y - eta, all that is not linear in the log likelihood is

        -k (exp(t) - 1 - t), less the remainder of Stirling's formula for log Gamma(k).
        """
        t, shape = Segment(y) - eta, logs[0]
        up, down = np.expm1(t.highest), np.expm1(t.lowest)
        size = np.maximum(up - t.highest, down - t.lowest)
        excess = t.bounds().through(Bounds(size, np.maximum(up, -down), up + 1, up + 1))
        return (shape.exp() * excess).third + stirling_remainder(shape.lowest).third * shape.cube

    def null_model(self, statistics: Statistics) -> NullModel:
        logs, total = statistics
        if is_constant(logs):
            only_value = float(np.exp(logs.mean))
            return NullModel(logs.mean, 1.0, 1.0, (1.0,), (concentration_prior(1),), only_value)
        # From the mean of the logarithms up to the logarithm of the mean.
        gap = total.value - np.log(logs.count) - logs.mean if logs.sd > 1e-4 else logs.sd**2 / 2
        shape = gamma_shape(gap)
        return NullModel(logs.mean + gap, logs.sd, shape, (shape,), (concentration_prior(shape),))

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return EXPONENTIAL(eta)[0]

    def mean_kernel(self) -> links.Link:
        return EXPONENTIAL

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return capped_exp(eta) ** 2 / parameters[0]

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        x = parameters[0] * capped_exp(np.log(y) - eta)
        return np.array([special.gammainc(parameters[0], x), special.gammaincc(parameters[0], x)])

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return capped_exp(eta) * np.maximum(gamma_quantile(u, parameters[0]), TINY)

    def simulate(
        self, rng: np.random.Generator, eta: np.ndarray, parameters: Parameters, draws: int
    ) -> np.ndarray:
        noise = rng.standard_gamma(parameters[0], (len(eta), draws)) / parameters[0]
        return np.maximum(capped_exp(eta) * noise, TINY)

    def survival(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return special.gammaincc(parameters[0], parameters[0] * capped_exp(np.log(time) - eta))

    def restricted_mean(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        shape = parameters[0]
        x = shape * capped_exp(np.log(time) - eta)
        return capped_exp(eta) * special.gammainc(shape + 1, x) + time * special.gammaincc(shape, x)

    def diagnostics(self, rows: FittedRows) -> Statistics:
        shape = rows.parameters[0]
        pearson = shape * (capped_exp(rows.y - rows.eta) - 1) ** 2
        return tuple(np.sum(rows.frequency * x) for x in (1, pearson, 2 + 6 / shape))

    def cautions(
        self, diagnostics: Statistics, fitted_parameters: int, terms: Sequence[str]
    ) -> list[Caution]:
        """Pearson's statistic, against its mean and variance under a gamma."""
        rows, pearson, variance = diagnostics
        dispersion, score = pearson / rows, (pearson - rows) / variance**0.5
        if dispersion < LEAST_DISPERSION or score < LEAST_PEARSON_SCORE:
            return []
        text = (
            f"The amounts have a longer tail than a gamma: their variance is {dispersion:,.1f} "
            f"times what it allows, so intervals need to be up to {dispersion**0.5:,.1f} times "
            'as wide. Compare family="lognormal", or use method="bootstrap".'
        )
        return [Caution(text, "tail")]


@dataclass(frozen=True)
class Lognormal(Amount):
    """log y ~ N(eta, sigma^2), so that the median is exp(eta) and the mean exp(eta + sigma^2 / 2).

    The likelihood is that of y, and so can be compared with any other family's.
    """

    name = "lognormal"
    quadratic = True
    mean_of_eta_alone = False
    median_of_eta_alone = True

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return (SIGMA,)

    def describe(self, response: str | None) -> str:
        return f"{self.name}, for amounts: the terms add up to the logarithm of the median"

    def kernel(self) -> gaussian.Lognormal:
        return gaussian.Lognormal()

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        return normal_exponent(y, eta, logs[0]).third

    def tail_third_derivative(
        self, y: np.ndarray, side: np.ndarray, eta: Segment, logs: Sequence[Segment]
    ) -> np.ndarray:
        return normal_tail_third(y, side, eta, logs[0])

    def null_model(self, statistics: Statistics) -> NullModel:
        if is_constant(logs := statistics[0]):
            return NullModel(logs.mean, 1.0, 1.0, (1.0,), only_value=float(np.exp(logs.mean)))
        return NullModel(logs.mean, logs.sd, logs.sd**-2, (logs.sd,))

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.mean_kernel()(eta, parameters)[0]

    def mean_kernel(self) -> LognormalMean:
        return LognormalMean()

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        square = parameters[0] ** 2
        return capped_exp(eta + square) ** 2 * -np.expm1(-square)

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        z = (np.log(y) - eta) / parameters[0]
        return special.ndtr([z, -z])

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return capped_exp(eta + parameters[0] * special.ndtri(u))

    def simulate(
        self, rng: np.random.Generator, eta: np.ndarray, parameters: Parameters, draws: int
    ) -> np.ndarray:
        return capped_exp(eta + parameters[0] * rng.standard_normal((len(eta), draws)))

    def survival(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return special.ndtr((eta - np.log(time)) / parameters[0])

    def restricted_mean(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        sigma = parameters[0]
        z = (np.log(time) - eta) / sigma
        return np.exp(eta + sigma**2 / 2 + special.log_ndtr(z - sigma)) + time * special.ndtr(-z)

    def latent_weights(self, y: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return np.ones_like(eta) / parameters[0] ** 2

    def diagnostics(self, rows: FittedRows) -> Statistics:
        residuals, weights = rows.y - rows.eta, rows.frequency
        z = residuals / rows.parameters[0]
        skew = weights @ (z * (z * z - 3))
        return Moments.of(residuals, weights), LogTotal.of(residuals, weights), skew

    def cautions(
        self, diagnostics: Statistics, fitted_parameters: int, terms: Sequence[str]
    ) -> list[Caution]:
        """The means against Duan's (1983) smearing estimate, if the residuals are truly skewed."""
        residuals, total, skew = diagnostics
        bias = residuals.mean + residuals.sd**2 / 2 - (total.value - np.log(residuals.count))
        score = skew / (6 * residuals.count) ** 0.5
        if abs(bias) < np.log(LEAST_BIAS) or abs(score) < LEAST_SKEW_SCORE:
            return []
        text = (
            "The residuals of the logarithms are skewed, so the predicted means are about "
            f'{capped_exp(bias):,.3g} times what they should be. For means, use family="gamma".'
        )
        return [Caution(text, "tail")]


def capped_exp(logs: np.ndarray) -> np.ndarray:
    """exp(logs), capped so that its square is finite."""
    return np.exp(np.minimum(logs, LARGEST_LOG))
