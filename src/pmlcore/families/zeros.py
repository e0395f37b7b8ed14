"""Zero inflation and hurdles, which give another family zeros of their own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from pmlcore._native.likelihoods import zeros
from pmlcore._native.likelihoods.counts import Truncated
from pmlcore._native.prediction import zeros as means
from pmlcore._native.prediction.means import Mean
from pmlcore.design import numeric_response
from pmlcore.design.response import refuse_values
from pmlcore.families.amounts import Gamma, Lognormal
from pmlcore.families.bounds import Bounds, Segment, softplus, softplus_over
from pmlcore.families.contract import (
    Caution,
    Family,
    FittedRows,
    NullModel,
    Parameters,
    nothing_to_explain,
)
from pmlcore.families.counts import Count, overdispersion
from pmlcore.families.katz import Katz
from pmlcore.families.negative_binomial import NegativeBinomial
from pmlcore.families.parameters import (
    LARGEST_LOG,
    Boundary,
    DistributionalParameter,
    Link,
    LinkNormal,
)
from pmlcore.families.poisson import Poisson
from pmlcore.families.statistics import Statistics

RARE = 1e-7  # a chance that counts as none
ZERO_SD = 2.0  # of the prior on the logit of `zero`
ONLY_ZEROS = Boundary(1, 1 - RARE, "The response is always 0")
# Cut off at zero, a negative binomial has this limit as its shape and its mean vanish together.
LOG_SERIES = Boundary(-1, 1e-5, "The counts above 0 are more skewed than a negative binomial's")


@dataclass(frozen=True)
class WithZeros(Family):
    """A mixture: 0 with the chance `zero`, and otherwise a value of the `inner` family.

    The `columns` are that family's, and then a 1 for each zero.
    """

    inner: ClassVar[Family]
    no_zeros: ClassVar[str]  # why the estimate of `zero` would be 0

    ratio = "mean ratio"
    log_link = True
    mean_of_eta_alone = False

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        kind = self.name.removesuffix(self.inner.name)
        inner = (_within(kind, own) for own in self.inner.declared)
        none = Boundary(-1, RARE, self.no_zeros, self._without_zeros)
        return *inner, DistributionalParameter("zero", Link(0, 1), boundaries=(none, ONLY_ZEROS))

    @property
    def mean_parameters(self) -> tuple[str, ...]:
        return *self.inner.mean_parameters, "zero"

    def learn(self, response: pd.Series, event: object = None) -> Self:
        if not self.encode(response).any():
            raise nothing_to_explain(response.name, 0)
        return super().learn(response, event)

    def encode(self, response: pd.Series) -> np.ndarray:
        return self.inner.encode(response)

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        return np.column_stack([self.inner.columns(y, known), y == 0])

    def events(self, y: np.ndarray) -> float:
        return self.inner.events(_inner_columns(y))

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.mean_kernel()(eta, parameters)[0]

    def mean_kernel(self) -> Mean:
        inner = self.inner.mean_kernel()
        assert inner is not None
        return means.WithZeros(inner, len(self.inner.parameters))

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        *own, zero = parameters
        mean = np.minimum(self.inner.mean(eta, own), 1e150)
        return (1 - zero) * (self.inner.variance(eta, own) + zero * mean**2)

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        if counts := self.as_katz(eta, parameters):
            return counts.quantile(u)
        *own, zero = parameters
        share = (u - zero) / np.maximum(1 - zero, 1e-300)
        return self.inner.quantile(np.where(above := share > 0, share, 0.5), eta, own) * above

    def simulate(
        self, rng: np.random.Generator, eta: np.ndarray, parameters: Parameters, draws: int
    ) -> np.ndarray:
        values = self._simulate_others(rng, eta, parameters[:-1], draws)
        return np.where(rng.random(values.shape) < parameters[-1], 0, values)

    def _simulate_others(
        self, rng: np.random.Generator, eta: np.ndarray, parameters: Parameters, draws: int
    ) -> np.ndarray:
        return self.inner.simulate(rng, eta, parameters, draws)

    @property
    def _without_zeros(self) -> str:
        return self.inner.name

    def _counts(self, eta: np.ndarray, parameters: Parameters) -> Katz:
        """The distribution of the inner family's counts."""
        counts = self.inner.as_katz(eta, parameters)
        assert counts is not None
        return counts

    def _with_zero(self, inner: NullModel, zero: float) -> NullModel:
        parameters, priors = (*inner.parameters, zero), inner.parameter_priors
        prior = LinkNormal(zero, ZERO_SD)
        return replace(inner, parameters=parameters, parameter_priors=(*priors, prior))

    @property
    def has_cautions(self) -> bool:
        return isinstance(self.inner, Poisson)

    def diagnostics(self, rows: FittedRows) -> Statistics:
        """Pearson's statistic for the counts above 0, whose distribution `zero` has no part in."""
        counts = self._counts(np.maximum(rows.eta, -30), ())
        mean = counts.mean / counts.positive
        variance = mean * (1 + counts.mean - mean)
        used = rows.frequency * (rows.y[:, 0] > 0) * (mean > 1.05)
        squares = (rows.y[:, 0] - mean) ** 2 / np.maximum(variance, 1e-10)
        return used.sum(), used @ squares, used @ (2 + 1 / np.maximum(variance, 1e-10))

    def cautions(
        self, diagnostics: Statistics, fitted_parameters: int, terms: Sequence[str]
    ) -> list[Caution]:
        rows, pearson, variance = diagnostics
        df = rows - fitted_parameters
        advice = f'Use family="{self.name.replace("poisson", "negative_binomial")}".'
        score = (pearson - df) / (variance or 1) ** 0.5
        return overdispersion(pearson, df, score, "Poisson", advice)


@dataclass(frozen=True)
class ZeroInflated(WithZeros):
    """A structural zero with the chance `zero`, and otherwise a count, which may be 0 too."""

    inner: ClassVar[Count]

    ratio = "rate ratio"
    no_zeros = "There are no more zeros than the counts themselves give"
    unbounded = Poisson.unbounded

    def describe(self, response: str | None) -> str:
        return (
            f"{self.name}: the terms add up to the logarithm of the mean count in rows that are "
            "not structural zeros"
        )

    def kernel(self) -> zeros.ZeroInflated:
        return zeros.ZeroInflated(self.inner.kernel(), 2)

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        """With z the logit of `zero`, and exp(-h) the count's own chance of 0, a zero adds

        log(1 + exp(z + h)) to the count's log likelihood. Every row loses log(1 + exp(z)).
        """
        (*own, z), is_zero = logs, y[:, -1]
        least, hazard = self.inner.hazard(eta, own)
        gap = Segment(z.start + (hazard.size + least) / 2, z.reach + (hazard.size - least) / 2)
        mixed = (z.bounds() + hazard).through(softplus_over(gap)).third
        counted = self.inner.third_derivative(y, eta, own)
        return counted + np.where(is_zero, mixed, 0) + softplus(z).third

    def as_katz(self, eta: np.ndarray, parameters: Parameters) -> Katz:
        return replace(self._counts(eta, parameters[:-1]), weight=1 - parameters[-1])

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        return self.inner.statistics(_inner_columns(y), frequency, offset), _tally(y, frequency)

    def null_model(self, statistics: Statistics) -> NullModel:
        """Half of the zeros count as structural."""
        inner, zero = self.inner.null_model(statistics[0]), _share(statistics[1]) / 2
        return self._with_zero(replace(inner, centre=inner.centre - np.log1p(-zero)), zero)


@dataclass(frozen=True)
class Hurdle(WithZeros):
    """0 with the chance `zero`, and otherwise a positive value, which the terms describe."""

    no_zeros = "The response is never 0"

    def describe(self, response: str | None) -> str:
        terms = self.inner.describe(response).partition(": ")[2]
        return f"{self.name}: in rows above zero, {terms}"

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        """The inner family's columns, with 1 in place of each zero, and then a 1 for each zero."""
        return np.column_stack([self.inner.columns(np.where(y == 0, 1, y), known), y == 0])

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        above = y[:, -1] == 0
        others = (None if part is None else part[above] for part in (frequency, offset))
        inner = self.inner.statistics(_inner_columns(y[above]), *others) if above.any() else None
        return inner, _tally(y, frequency)

    def null_model(self, statistics: Statistics) -> NullModel:
        inner, zero = self.inner.null_model(statistics[0]), _share(statistics[1])
        return self._with_zero(replace(inner, information=inner.information * (1 - zero)), zero)


@dataclass(frozen=True)
class AmountHurdle(Hurdle):
    """A hurdle whose positive values are amounts, such as a gamma's."""

    def encode(self, response: pd.Series) -> np.ndarray:
        y = numeric_response(response)
        advice = f'The {self.name} family is for amounts from 0 up. Use family="gaussian".'
        refuse_values(response, y < 0, "negative", advice)
        return y

    def kernel(self) -> zeros.Hurdle:
        return zeros.Hurdle(self.inner.kernel(), 1)

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        *own, zero = parameters
        below, above = (1 - zero) * self.inner.tails(np.where(y > 0, y, 1), split, eta, own)
        share = zero * np.where(y > 0, 1, split)
        return np.array([share + below * (y > 0), np.where(y > 0, above, 1 - share)])

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        amounts = self.inner.third_derivative(y[:, 0], eta, logs[:-1])
        return np.where(y[:, 1] == 0, amounts, 0) + softplus(logs[-1]).third


@dataclass(frozen=True)
class CountHurdle(Hurdle):
    """A hurdle whose positive values are counts, truncated at zero."""

    inner: ClassVar[Count]

    ratio = "rate ratio"
    unbounded = "The counts are all 0 or 1 in the rows that are set apart by {terms}"

    @property
    def mean_parameters(self) -> tuple[str, ...]:
        return self.parameters

    def describe(self, response: str | None) -> str:
        return (
            f"{self.name}: the terms add up to the logarithm of the mean of a count that is seen "
            "only above zero"
        )

    def kernel(self) -> zeros.Hurdle:
        return zeros.Hurdle(Truncated(self.inner.kernel()), 2)

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        """With exp(-h) the count's own chance of 0, cutting that off takes log(1 - exp(-h))."""
        least, hazard = self.inner.hazard(eta, logs[:-1])
        odds = np.exp(-least) / -np.expm1(-least)
        cut = Bounds(odds, odds, odds * (1 + odds), odds * (1 + odds) * (1 + 2 * odds))
        counts = self.inner.third_derivative(y, eta, logs[:-1]) + hazard.through(cut).third
        return np.where(y[:, -1], 0, counts) + softplus(logs[-1]).third

    def mean_kernel(self) -> Mean:
        count = len(self.inner.parameters)
        return means.WithZeros(means.PositiveCount(count), count)

    def log_normal_mean(
        self, eta: np.ndarray, variance: np.ndarray, parameters: Parameters
    ) -> None:
        """The mean levels out at 1 - `zero` as eta falls."""

    def diagnostics(self, rows: FittedRows) -> Statistics:
        return super().diagnostics(rows._replace(frequency=rows.frequency * (1 - rows.y[:, -1])))

    def as_katz(self, eta: np.ndarray, parameters: Parameters) -> Katz:
        counts = self._counts(eta := np.clip(eta, -LARGEST_LOG, LARGEST_LOG), parameters[:-1])
        return replace(counts, weight=self.mean(eta, parameters) / counts.mean)

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        counts, mean = self._counts(eta, parameters[:-1]), self.mean(eta, parameters)
        return np.maximum(mean * (1 - mean + (1 + counts.dispersion) * counts.mean), 0)

    def _simulate_others(
        self, rng: np.random.Generator, eta: np.ndarray, parameters: Parameters, draws: int
    ) -> np.ndarray:
        counts = self._counts(np.maximum(eta, -LARGEST_LOG), parameters)
        return counts.sample_positive(rng, (len(eta), draws))

    @property
    def _without_zeros(self) -> str:
        return ""


@dataclass(frozen=True)
class ZeroInflatedPoisson(ZeroInflated):
    name, inner = "zero_inflated_poisson", Poisson()


@dataclass(frozen=True)
class ZeroInflatedNegativeBinomial(ZeroInflated):
    name, inner = "zero_inflated_negative_binomial", NegativeBinomial()


@dataclass(frozen=True)
class HurdlePoisson(CountHurdle):
    name, inner = "hurdle_poisson", Poisson()


@dataclass(frozen=True)
class HurdleNegativeBinomial(CountHurdle):
    name, inner = "hurdle_negative_binomial", NegativeBinomial()

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        shape, zero = super().declared
        return replace(shape, boundaries=(*shape.boundaries, LOG_SERIES)), zero


@dataclass(frozen=True)
class HurdleGamma(AmountHurdle):
    name, inner = "hurdle_gamma", Gamma()


@dataclass(frozen=True)
class HurdleLognormal(AmountHurdle):
    name, inner = "hurdle_lognormal", Lognormal()


def _within(kind: str, parameter: DistributionalParameter) -> DistributionalParameter:
    """The inner family's parameter, with its limiting families renamed to the same `kind`."""
    limits = (b._replace(limit=b.limit and kind + b.limit) for b in parameter.boundaries)
    return replace(parameter, boundaries=tuple(limits))


def _inner_columns(y: np.ndarray) -> np.ndarray:
    return y[:, :-1] if y.shape[1] > 2 else y[:, 0]


def _tally(y: np.ndarray, frequency: np.ndarray | None) -> np.ndarray:
    """The numbers of rows above zero and at zero."""
    return np.bincount(y[:, -1].astype(int), frequency, minlength=2)


def _share(tally: np.ndarray) -> float:
    """The share of zeros, with half a row added to each side."""
    return (tally[1] + 0.5) / (tally.sum() + 1)
