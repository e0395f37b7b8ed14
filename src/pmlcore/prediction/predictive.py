"""The predictive distribution of a few rows. Intervals come as (estimate, sd, lower, upper)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import count

import numpy as np
from scipy import special

from pmlcore.design import Grouping
from pmlcore.errors import ModelError
from pmlcore.families import Family
from pmlcore.families.contract import Parameters
from pmlcore.families.katz import CountMixture
from pmlcore.families.parameters import SIGMA
from pmlcore.posterior.groups import GroupDraws
from pmlcore.prediction.counts import count_mixture
from pmlcore.prediction.outlying import describe_draws, fenced, fenced_squares, order_statistic
from pmlcore.prediction.population import Population, are_new, where_new
from pmlcore.prediction.quantities import Quantity

WIDEST_SIGMA = 30  # at which a lognormal's mean is still finite


@dataclass(frozen=True, eq=False)
class OverDraws:
    """The family's distribution averaged over draws. One draw makes it the plug-in distribution.

    `eta` is (row, draw). Every row makes its outcomes from the same `uniforms`, which are evenly
    spread, so that a row's answer is accurate and does not depend on its companions. With several
    linear predictors `eta` is (linear predictor, row, draw). The `means` are those of the
    `quantity`, which for classes without an order are probabilities (class, row, draw).
    """

    quantity: Quantity
    eta: np.ndarray
    parameters: list[np.ndarray]
    uniforms: np.ndarray

    @property
    def family(self) -> Family:
        return self.quantity.family

    @cached_property
    def means(self) -> np.ndarray:
        return self.quantity(self.eta, self.parameters)

    @cached_property
    def outcomes(self) -> np.ndarray:
        return self.family.base.quantile(self.uniforms, *self._of_rows)

    def mean(self) -> np.ndarray:
        return self._fenced_means.mean(axis=-1)

    def variance(self) -> np.ndarray:
        within = self.family.base.variance(*self._held._of_rows)
        if self.family.log_link and not self.family.mean_of_eta_alone:
            within = fenced_squares(within)  # It can run off while the mean does not.
        return within.mean(axis=-1) + describe_draws(self._fenced_means, [])[:, 1] ** 2

    def simulate(self, rng: np.random.Generator, draws: int) -> np.ndarray:
        """Unlike `outcomes`, these are independent, so that each draw is a table of responses."""
        return self.family.simulate(rng, self.eta, self.parameters, draws)

    def quantile(self, q: float) -> np.ndarray:
        return self._quantiles([q])[:, 0]

    def pinball(self, q: float, action: np.ndarray) -> np.ndarray:
        held = self._held
        if held._counts:
            return held._counts.pinball(q, action)
        residual = held.outcomes - action[:, None]
        return (q - 0.5) * residual.mean(axis=1) + np.abs(residual, out=residual).mean(axis=1) / 2

    def expected(self, ends: np.ndarray) -> np.ndarray:
        """The interval of the expected response."""
        table = describe_draws(self.means, ends)
        if self._fenced_means is not self.means:
            table[:, 1] = self._fenced_means.std(axis=1)
        table[:, 0] = self.mean()
        return table

    def outcome(self, ends: np.ndarray) -> np.ndarray:
        """The interval of a new observation."""
        return np.column_stack([self.mean(), np.sqrt(self.variance()), self._quantiles(ends)])

    def _quantiles(self, shares: Sequence[float] | np.ndarray) -> np.ndarray:
        if self._counts:
            found = np.column_stack([self._counts.quantile(q) for q in shares])
            return np.minimum(found, self.parameters[-1]) if self.family.scores else found
        if self.eta.shape[-1] == 1:
            return self.family.quantile(np.array(shares), self.eta, self.parameters)
        return describe_draws(self.outcomes, shares)[:, 2:]

    @cached_property
    def _counts(self) -> CountMixture | None:
        counts = self.family.base.as_katz(*self._of_rows)
        return None if counts is None else count_mixture(counts)

    @cached_property
    def _of_rows(self) -> tuple[np.ndarray, Parameters]:
        return self.family.of_rows(self.eta, self.parameters)

    @cached_property
    def _fenced_means(self) -> np.ndarray:
        if not self.quantity.is_exponential:
            return self.means
        if self.quantity.of != "median":
            return fenced(self.means)
        # Its quartiles are often tied. By Markov's inequality it is at most twice the mean.
        return np.minimum(self.means, 2 * fenced(self.family.mean(self.eta, self.parameters)))

    @property
    def _held(self) -> "OverDraws":
        return self._within_fences or self

    @cached_property
    def _within_fences(self) -> "OverDraws | None":
        """A copy with each mean, or else each modelled sigma, put within its fence.

        It is None if no draw is beyond one.
        """
        (eta, own), base = self._of_rows, self.family.base
        if self._fenced_means is not self.means:
            if SIGMA in base.declared:
                own = [np.minimum(own[0], WIDEST_SIGMA), *own[1:]]
            held, means = np.clip([self._fenced_means, base.mean(eta, own)], 1e-300, 1e300)
            eta = np.minimum(eta, 690) + np.minimum(np.log(held) - np.log(means), 0)
        elif base.log_link or SIGMA not in self.family.modelled or fenced(own[0]) is own[0]:
            return None
        else:
            own = [fenced(own[0]), *own[1:]]
        return OverDraws(Quantity(base), eta, [*own], self.uniforms)


@dataclass(frozen=True, eq=False)
class InNewGroups(OverDraws):
    """Rows of which some are in new groups, whose effects in `eta` were drawn from `source`.

    Under a log link the average over groups grows as exp(sd^2 / 2), which has no posterior mean
    unless the prior on the sd has very short tails. Its posterior median stands in. Where the
    groups are few or far apart, even that is made by groups far beyond any that were seen. So it is
    not put above the highest `known` group, nor a new group's above 95% of its own draws.
    """

    source: Population
    groups: Sequence[Grouping]
    known: Sequence[GroupDraws]

    @cached_property
    def population_means(self) -> np.ndarray:
        return self.source.mean(self.quantity, self._centre, self.groups, self.parameters)

    def mean(self) -> np.ndarray:
        if not self.quantity.is_exponential:
            return super().mean()
        estimate = np.minimum(self._population_count(), order_statistic(self.means, 0.95))
        return np.where(are_new(self.quantity.among(self.groups)), estimate, super().mean())

    def _population_count(self) -> np.ndarray:
        def median(eta: np.ndarray) -> np.ndarray:
            return order_statistic(self.quantity(eta, self.parameters), 0.5)

        eta = self._centre
        for draws, rows in zip(self.known, self.groups, strict=True):
            if (k := rows.owner.position) not in self.quantity.predictors:
                continue
            Z = where_new(rows)
            raised = eta + self.source.along(k, draws.highest(Z)[:, None])
            if k:  # A parameter may lower the prediction, as the chance of a zero does.
                lowered = eta - self.source.along(k, draws.highest(-Z)[:, None])
                raised = np.where((median(raised) < median(lowered))[:, None], lowered, raised)
            eta = raised
        highest = median(eta)
        return np.minimum(order_statistic(self.population_means, 0.5), highest)

    @cached_property
    def _centre(self) -> np.ndarray:
        return self.eta - reduce(np.add, map(self.source.shift, count(), self.groups))

    def population(self, ends: np.ndarray) -> np.ndarray:
        """The interval of the expected response, averaged over the population of groups."""
        table = describe_draws(means := self.population_means, ends)
        if self.quantity.is_exponential:
            table[:, 0] = np.maximum(self._population_count(), table[:, 2])
            table[:, 1] = fenced(means).std(axis=1)
        return table


@dataclass(frozen=True, eq=False)
class ClosedFormT:
    """The linear model's closed form: the mean is centre + error t, and noise adds to its scale.

    A posterior reports the sd of that t, and an estimate its standard error.
    """

    centre: np.ndarray
    error: np.ndarray
    noise: float
    df: float
    integrated: bool

    @property
    def scale(self) -> np.ndarray:
        return np.hypot(self.error, self.noise)

    @property
    def _inflation(self) -> float:
        if not self.integrated:
            return 1.0
        return self.df / (self.df - 2) if self.df > 2 else np.inf

    def mean(self) -> np.ndarray:
        return self.centre

    def variance(self) -> np.ndarray:
        return self._inflation * self.scale**2

    def quantile(self, q: float) -> np.ndarray:
        return self.centre + self.scale * special.stdtrit(self.df, q)

    def pinball(self, q: float, action: np.ndarray) -> np.ndarray:
        if self.df <= 1:
            return np.full(len(action), np.inf)
        t = (action - self.centre) / self.scale
        upper_mean = (self.df + t**2) / (self.df - 1) * np.exp(self._log_density(t))
        return self.scale * (upper_mean + t * (special.stdtr(self.df, t) - q))

    def log_density(self, y: np.ndarray) -> np.ndarray:
        return self._log_density((y - self.centre) / self.scale) - np.log(self.scale)

    def expected(self, ends: np.ndarray) -> np.ndarray:
        interval = (self.centre + self.error * t for t in special.stdtrit(self.df, ends))
        return np.column_stack([self.centre, self._inflation**0.5 * self.error, *interval])

    def outcome(self, ends: np.ndarray) -> np.ndarray:
        return np.column_stack([self.centre, np.sqrt(self.variance()), *map(self.quantile, ends)])

    def _log_density(self, t: np.ndarray) -> np.ndarray:
        constant = -special.betaln(self.df / 2, 0.5) - np.log(self.df) / 2
        return constant - (self.df + 1) / 2 * np.log1p(t**2 / self.df)


@dataclass(frozen=True, eq=False)
class OneQuantile:
    """What a working likelihood knows: the quantile at `level`, and its mean pinball loss."""

    level: float
    value: np.ndarray
    loss: float

    def mean(self) -> np.ndarray:
        raise self._unknown()

    variance = mean

    def quantile(self, q: float) -> np.ndarray:
        if q != self.level:
            raise self._unknown()
        return self.value

    def pinball(self, q: float, action: np.ndarray) -> np.ndarray:
        return np.full(len(action), self.loss)

    def _unknown(self) -> ModelError:
        return ModelError(
            f"This fit knows only the {self.level:g} quantile of an outcome, so the one loss that "
            f"it can decide under is losses.Pinball({self.level:g})."
        )


def wald_interval(at: OverDraws, error: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Carry the linear predictor's interval through the link. The sd is first-order."""
    step = 1e-4
    z = np.array([-step, step, *scores])
    behind, ahead, *interval = at.family.mean(at.eta + error[:, None] * z, at.parameters).T
    return np.column_stack([at.mean(), (ahead - behind) / (2 * step), *interval])
