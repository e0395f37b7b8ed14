"""Any continuous family, for a response that is known only to lie between limits."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from pmlcore._native.likelihoods import censored, tails
from pmlcore._native.prediction.means import Mean
from pmlcore.design import Times
from pmlcore.errors import DataError, ModelError
from pmlcore.families.bounds import Segment
from pmlcore.families.censored_null import Sample, fit_null
from pmlcore.families.contract import Family, NullModel, Parameters, between
from pmlcore.families.inverses import TINY
from pmlcore.families.parameters import DistributionalParameter
from pmlcore.families.statistics import Statistics
from pmlcore.families.survival import Survival, refuse_times


@dataclass(frozen=True)
class Continuous(Family):
    """A family whose kernel has tails, so that it can be censored."""

    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    def with_times(self) -> "Censored":
        return Censored(self)

    @abstractmethod
    def kernel(self) -> tails.Continuous: ...

    @abstractmethod
    def survival(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """P(y > time), for a time inside the `support`."""

    @abstractmethod
    def restricted_mean(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """E min(y, time), for a time inside the `support`."""

    def tail_third_derivative(
        self, y: np.ndarray, side: np.ndarray, eta: Segment, logs: Sequence[Segment]
    ) -> np.ndarray:
        """`third_derivative` of log P(Y > y) where `side` is 1, and log P(Y < y) where it is -1."""
        return np.where(side == 0, self.third_derivative(y, eta, logs), np.inf)

    @property
    def has_tail_bounds(self) -> bool:
        return type(self).tail_third_derivative is not Continuous.tail_third_derivative


@dataclass(frozen=True)
class Censored(Survival):
    """The `inner` family's chance of each row's interval, given that the row reached its entry.

    Its mean, variance and quantiles are those of the response itself, as if none were censored.
    The kernel describes the `columns`.
    """

    inner: Continuous

    unbounded = "The response is censored in all the rows that are set apart by {terms}"

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def ratio(self) -> str | None:  # type: ignore[override]
        return "time ratio" if self.log_link else self.inner.ratio

    @property
    def log_link(self) -> bool:  # type: ignore[override]
        return self.inner.log_link

    @property
    def additive(self) -> bool:  # type: ignore[override]
        return self.inner.additive

    @property
    def mean_of_eta_alone(self) -> bool:  # type: ignore[override]
        return self.inner.mean_of_eta_alone

    @property
    def median_of_eta_alone(self) -> bool:  # type: ignore[override]
        return self.inner.median_of_eta_alone

    @property
    def uncensored(self) -> Family:
        return self.inner

    @property
    def positive(self) -> bool:
        return self.inner.support[0] == 0

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return self.inner.declared

    @property
    def roles(self) -> dict[str, str]:
        return self.inner.roles

    def describe(self, response: str | None) -> str:
        if self.log_link:
            return f"{self.name}, for times to an event: the terms add up on the logarithm of time"
        scale = "the centre" if self.additive else "the logit of the mean"
        return f"{self.name}, censored: the terms add up to {scale} of the uncensored response"

    def refuse_strata(self, factors: Sequence[str]) -> None:
        if factors:
            terms = " + ".join(factors)
            own = "".join(f", with '; {name} ~ {terms}'" for name in self.parameters[:1])
            raise ModelError(
                f"The {self.name} family has no baseline hazard for strata() to divide. Write "
                f"{terms} as plain terms{own and own + ' for a spread in each level'}, or use "
                'family="cox".'
            )

    def learn(self, response: pd.DataFrame, event: object = None) -> Self:
        family = super().learn(response, event)
        limits = family.encode(response)[:, 1:]
        inside = (limits > self.inner.support[0]) & (limits < self.inner.support[1])
        name = response.columns.name
        for seen, side in zip(inside.T, ("left", "right"), strict=True):
            if not seen.any():
                raise DataError(
                    f"{name} is {side}-censored in every row used, so there is nothing to explain."
                )
        if np.ptp(values := limits[inside]) == 0:
            raise DataError(
                f"{name} has only the value {values[0]:g} in every row used, which cannot show a "
                "spread. To model which side of it the rows lie on, use probit or cloglog."
            )
        return family

    def encode(self, response: pd.DataFrame) -> np.ndarray:
        _, lower, upper = Times.of(y := super().encode(response))
        if self.inner.support[1] == 1:
            limit = f"The {self.name} family is for shares between 0 and 1."
            beyond = (lower >= 1) | (upper > 1) & np.isfinite(upper)
            refuse_times(response, beyond, "a value of 1 or more", limit)
        if self.positive:
            advice = (
                f"The {self.name} family gives that no chance. If it stands for anything below "
                "the least that is recorded, write it as an interval from 0 up to that, in "
                'Surv(lower, upper, type="interval2"). Or remove those rows, or use family="cox".'
            )
            refuse_times(response, upper == 0, "an event at 0", advice)
        return y

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        """A limit at an end of the support is no limit."""
        (low, high), (entry, lower, upper) = self.inner.support, Times.of(y)
        lower = np.maximum(lower, entry)
        entered, above, below = entry > low, lower > low, upper < high
        interval, empty = above & below & (lower < upper), ~(above | below)
        first = np.where(above, lower, np.where(below, upper, 0.5))
        kind = censored.INTERVAL * interval + censored.ENTERED * entered + censored.EMPTY * empty
        width = np.zeros(len(y))
        width[interval] = self._log_width(lower[interval], upper[interval])
        own = self.inner.columns(first, known)
        others = (
            self.inner.columns(np.where(rows, values, first), known) if rows.any() else own
            for rows, values in ((interval, upper), (entered, entry))
        )
        return np.column_stack([own, 1.0 * above - below, kind, width, *others])

    def _log_width(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """The log of a narrow interval's chance over the geometric mean of its ends' densities."""
        low, high = self.inner.support
        if np.isinf(low):
            return np.log(upper - lower)
        rooms = [(lower - low, upper - low)] + [(high - upper, high - lower)] * (high < np.inf)
        steps = sum(np.log1p((upper - lower) / less) for less, _ in rooms)
        return np.log(steps) + np.log(rooms).sum(axis=(0, 1)) / 2

    @property
    def _width(self) -> int:
        """How many columns the inner family has."""
        return self.inner.columns(np.full(1, 0.5), np.ones(1)).size

    def kernel(self) -> censored.Censored:
        return censored.Censored(self.inner.kernel(), self._width)

    def _inner_columns(self, y: np.ndarray, start: int = 0) -> np.ndarray:
        return y[:, start] if self._width == 1 else y[:, start : start + self._width]

    @property
    def has_bounds(self) -> bool:
        return self.inner.has_tail_bounds

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        """Intervals have no bound, so they are never subsampled."""
        width, bound = self._width, self.inner.tail_third_derivative
        side, kind = y[:, width], y[:, width + 1].astype(int)
        third = bound(self._inner_columns(y), side, eta, logs)
        if (entered := kind & censored.ENTERED).any():
            entries = self._inner_columns(y, 2 * width + 3)
            third = third + np.where(entered, bound(entries, np.ones(len(y)), eta, logs), 0)
        return np.where(kind & censored.INTERVAL, np.inf, third)

    def events(self, y: np.ndarray) -> float:
        return self.inner.events(self._inner_columns(y))

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        used = y[:, self._width + 1] != censored.EMPTY
        return (Sample.of(y, np.where(used, y[:, self._width], np.nan), frequency, offset),)

    def null_model(self, statistics: Statistics) -> NullModel:
        """The distribution that fits the limits best, and the inner family's priors for that.

        Under heavy censoring, the mean and sd of the recorded values would be far too small.
        """
        sample, inner = statistics[0], self.inner
        seen = self._inner_columns(sample.y)
        rough = inner.null_model(inner.statistics(seen, sample.balanced_counts, sample.offset))
        fitted = fit_null(self.kernel(), sample, rough)
        if not self.parameters:
            return fitted
        u, centre = (np.arange(64) + 0.5) / 64, 0.0 if self.log_link else fitted.centre
        outcomes = inner.quantile(u, np.full(64, centre), [*map(np.array, fitted.parameters)])
        usual = inner.null_model(inner.statistics(inner.columns(outcomes, None), None, None))
        return replace(fitted, unit=usual.unit, parameter_priors=usual.parameter_priors)

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.inner.mean(eta, parameters)

    def mean_kernel(self) -> Mean | None:
        return self.inner.mean_kernel()

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.inner.variance(eta, parameters)

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        """A row's interval is one step, and the chances are those given its entry."""
        entry, lower, upper = (self._tails_at(x[:, None], eta, parameters) for x in y.T)
        below, above = between(lower, upper, split)
        since = np.where(entry[0] < 0.5, below - entry[0], entry[1] - above)
        return np.maximum([since, above], 0) / np.maximum(entry[1], TINY)

    def _tails_at(self, y: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        low, high = self.inner.support
        inside, outside = (low < y) & (y < high), 1.0 * np.array([y >= high, y < high])
        if not inside.any():
            return np.broadcast_to(outside, (2, *eta.shape))
        found = self.inner.tails(np.where(inside, y, 0.5), np.zeros(()), eta, parameters)
        return np.where(inside, found, outside)

    def latent_variance(self, eta: np.ndarray, parameters: Parameters) -> Any:
        return self.inner.latent_variance(eta, parameters)

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.inner.quantile(u, eta, parameters)

    def simulate(
        self, rng: np.random.Generator, eta: np.ndarray, parameters: Parameters, draws: int
    ) -> np.ndarray:
        return self.inner.simulate(rng, eta, parameters, draws)

    def survival(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        low, high = self.inner.support
        if low < time < high:
            return self.inner.survival(time, eta, parameters)
        return np.full(np.broadcast(eta, *parameters).shape, float(time <= low))

    def restricted_mean(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        low, high = self.inner.support
        if low < time < high:
            return self.inner.restricted_mean(time, eta, parameters)
        lesser = time if time <= low else self.mean(eta, parameters)
        return np.full(np.broadcast(eta, *parameters).shape, lesser, dtype=float)

    @property
    def has_latent_weights(self) -> bool:
        return self.inner.quadratic

    def latent_weights(
        self, y: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray | None:
        """The uncensored response is the latent variable, if that is Gaussian."""
        if not self.inner.quadratic:
            return None
        return self.inner.latent_weights(self._inner_columns(y), eta, parameters)
