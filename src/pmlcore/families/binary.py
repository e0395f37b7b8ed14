"""Responses with two values."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special

from pmlcore._native.likelihoods import counts, logit, probit
from pmlcore._native.likelihoods.likelihood import Likelihood
from pmlcore._native.prediction import links
from pmlcore.design import Classes, count_response
from pmlcore.errors import DataError, ModelError, listing
from pmlcore.families.bounds import LOGISTIC_THIRD, NORMAL_THIRD, Segment
from pmlcore.families.contract import Caution, Family, FittedRows, NullModel, Parameters
from pmlcore.families.counts import overdispersion
from pmlcore.families.inverses import GUMBEL_VARIANCE
from pmlcore.families.katz import Katz
from pmlcore.families.statistics import Moments, Statistics
from pmlcore.io.labels import Label, in_words, present_labels


@dataclass(frozen=True)
class Binary(Family):
    """P(y is the event) = probability(eta). The event is coded 1.

    If `binomial`, which `trials` sets, y counts the events among a row's trials.
    """

    unit: ClassVar[float] = 1.0
    noise: ClassVar[float]  # the variance of the distribution whose quantiles are the link
    inverse_link: ClassVar[links.Link]

    binomial: bool = field(default=False, kw_only=True)

    @abstractmethod
    def trial(self) -> Likelihood:
        """The kernel of a single trial."""

    def probability(self, eta: np.ndarray) -> np.ndarray:
        return self.inverse_link(eta)[0]

    @abstractmethod
    def link(self, probability: float) -> float:
        """The inverse of `probability`."""

    @abstractmethod
    def trial_bounds(self, eta: Segment) -> tuple[np.ndarray | float, np.ndarray | float]:
        """Bounds on the third derivative in eta of an event's and a failure's log likelihood."""

    @property
    def scores(self) -> dict[Label, float]:
        return {0: 0.0, 1: 1.0} if self.binomial else super().scores

    def describe(self, response: str | None) -> str:
        if self.binomial:
            return f"{self.name}, for successes among trials"
        if self.classes is None or response is None:
            return self.name
        return f"{self.name}, for the event {response} = {in_words(self.classes.event)}"

    def with_trials(self) -> Self:
        return replace(self, binomial=True, classes=None)

    def learn(self, response: pd.Series, event: object = None) -> Self:
        if self.binomial:
            if event is not None:
                raise ModelError("With trials, the response counts the events. Leave `event` out.")
            return self
        if (labels := present_labels(response)) in ([0], [1]):  # The other value is known too.
            response = pd.Series([0, 1], name=response.name).astype(type(labels[0]))
        classes = Classes.learn(response, event)
        if len(classes.labels) > 2:
            raise DataError(
                f"The {self.name} family needs a response with two values, but {response.name!r} "
                f"has {len(classes.labels):,}: {listing(map(repr, classes.labels))}. "
                + _instead(response)
            )
        return replace(self, classes=classes)

    def encode(self, response: pd.Series) -> np.ndarray:
        if self.binomial:
            return count_response(response, "For a share, model I(share * trials).")
        return super().encode(response)

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        if not self.binomial:
            return y
        failures = (1 if known is None else known) - y
        if (faulty := failures < 0).any():
            first = faulty.argmax()
            raise DataError(
                f"The successes exceed the trials in {np.count_nonzero(faulty):,} of the rows, "
                f"starting with {y[first]:,.0f} in {y[first] + failures[first]:,.0f}."
            )
        ways = -np.log1p(y + failures) - special.betaln(y + 1, failures + 1)
        return np.column_stack([y, failures, ways])

    def kernel(self) -> Likelihood:
        return counts.Binomial(self.trial()) if self.binomial else self.trial()

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        event, failure = self.trial_bounds(eta)
        events, failures = (y[:, 0], y[:, 1]) if self.binomial else (y, 1 - y)
        return (events * event + failures * failure) * eta.cube

    def observations(self, y: np.ndarray, frequency: np.ndarray | None) -> np.ndarray | None:
        if not self.binomial:
            return frequency
        return (y[:, 0] + y[:, 1]) * (1 if frequency is None else frequency)

    def resample(
        self, y: np.ndarray, frequency: np.ndarray | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        if not self.binomial:
            return super().resample(y, frequency, rng)
        outcomes = rng.standard_gamma(y[:, :2] * (1 if frequency is None else frequency[:, None]))
        return np.column_stack([outcomes, np.zeros(len(y))]), np.ones(len(y))

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        weights = self.observations(y, frequency)
        shares = y[:, 0] / (y[:, 0] + y[:, 1]) if self.binomial else y
        return Moments.of(shares, weights), Moments.of(offset, weights)

    def null_model(self, statistics: Statistics) -> NullModel:
        """Where every trial ended one way, half a trial is taken to have ended the other."""
        shares, offset = statistics
        eta = self.link(np.clip(shares.mean, half := 0.5 / shares.count, 1 - half))
        information = float(self.information(np.array(eta)))
        alike = self.classes and shares.mean in (0, 1)
        only_value = [*self.scores][int(shares.mean)] if alike else None
        return NullModel(eta - offset.mean, self.unit, information, only_value=only_value)

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return parameters[0] * self.probability(eta) if parameters else self.probability(eta)

    def mean_kernel(self) -> links.Link:
        return self.inverse_link

    probability_kernel = mean_kernel

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.mean(eta, parameters) * (1 - self.probability(eta))

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        trials = parameters or [np.ones(())]
        return super().tails(y, split, eta, trials)

    def latent_variance(self, eta: np.ndarray, parameters: Parameters) -> Any:
        return self.noise

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        if katz := self.as_katz(eta, parameters):
            return katz.quantile(u)
        return (u > 1 - self.probability(eta)).astype(float)

    def as_katz(self, eta: np.ndarray, parameters: Parameters) -> Katz | None:
        if not parameters:
            return None
        return Katz(self.mean(eta, parameters), -1 / np.maximum(parameters[0], 1))

    @property
    def has_cautions(self) -> bool:
        return self.binomial

    def diagnostics(self, rows: FittedRows) -> Statistics:
        successes, trials = rows.y[:, 0], rows.y[:, 0] + rows.y[:, 1]
        p, weights = np.clip(self.probability(rows.eta), 1e-12, 1 - 1e-12), rows.frequency
        residual = successes - trials * p
        excess = (residual**2 + p * residual - successes * (1 - p)) / (p * (1 - p))
        pearson = residual**2 / (trials * p * (1 - p))
        return tuple(np.sum(weights * x) for x in (1, excess, trials * (trials - 1), pearson))

    def cautions(
        self, diagnostics: Statistics, fitted_parameters: int, terms: Sequence[str]
    ) -> list[Caution]:
        """Pearson's dispersion, if the beta-binomial score test (Dean 1992) finds it real."""
        rows, excess, pairs, pearson = diagnostics
        score = excess / np.sqrt(2 * pairs) if pairs else 0
        advice = 'Use family="beta_binomial".'
        return overdispersion(pearson, rows - fitted_parameters, score, "the binomial", advice)


@dataclass(frozen=True)
class Probit(Binary):
    """P(event) = Phi(eta), the chance that eta plus standard normal noise is positive."""

    name = "probit"
    unit = 1 / 1.6  # Phi(eta / 1.6) is close to the logistic function of eta.
    noise = 1.0
    inverse_link = links.NormalCdf()

    def trial(self) -> probit.Probit:
        return probit.Probit()

    def trial_bounds(self, eta: Segment) -> tuple[float, float]:
        return NORMAL_THIRD, NORMAL_THIRD

    def link(self, probability: float) -> float:
        return special.ndtri(probability)

    def information(self, eta: np.ndarray) -> np.ndarray:
        log_variance = special.log_ndtr(eta) + special.log_ndtr(-eta)
        return np.exp(-(eta**2) - log_variance) / (2 * np.pi)

    def latent_weights(self, y: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return np.ones_like(eta) * _trials(y)


@dataclass(frozen=True)
class Logit(Binary):
    """P(event) = 1 / (1 + exp(-eta))."""

    name = "logit"
    ratio = "odds ratio"
    noise = 2 * GUMBEL_VARIANCE
    inverse_link = links.Logistic()

    def trial(self) -> logit.Logit:
        return logit.Logit()

    def trial_bounds(self, eta: Segment) -> tuple[np.ndarray, np.ndarray]:
        return (bound := np.minimum(np.exp(-eta.nearest), LOGISTIC_THIRD)), bound

    def link(self, probability: float) -> float:
        return special.logit(probability)

    def information(self, eta: np.ndarray) -> np.ndarray:
        return special.expit(eta) * special.expit(-eta)

    def latent_weights(self, y: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """E PG(1, eta) = tanh(eta / 2) / (2 eta)."""
        size = np.maximum(np.abs(eta), 1e-8)
        return _trials(y) * np.tanh(size / 2) / (2 * size)


def _instead(response: pd.Series) -> str:
    """What suits a response with more than two values."""
    if response.dtype.kind != "f" or not response.between(0, 1).all():
        return "Recode it, or choose another family."
    counted = "For shares of known totals, write cbind(successes, failures) ~ x."
    return counted if response.isin([0, 1]).any() else f'Use family="beta". {counted}'


def _trials(y: np.ndarray) -> np.ndarray | float:
    return y[:, 0] + y[:, 1] if y.ndim == 2 else 1.0
