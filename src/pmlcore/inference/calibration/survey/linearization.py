"""A weighted model's estimate as a linear function of its units' scores (Binder 1983)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pmlcore.design.survey import Survey, sum_by
from pmlcore.inference.calibration.multilevel import prior_precisions
from pmlcore.inference.calibration.sandwich import Whitening
from pmlcore.inference.calibration.survey.effects import Effects
from pmlcore.inference.calibration.survey.leverage import Channel
from pmlcore.inference.calibration.survey.scores import Columns, RowScores
from pmlcore.model.risk_blocks import RiskBlocks, RiskMeans

ROWS_PER_UNKNOWN = 200  # For the units' leverage, rows with less than 1 in so many are sampled.
MANY_DF = 300  # beyond which a parameter, which every row informs, needs no correction
HEAVINESS = 7.0  # 1 + half the excess kurtosis of a cluster's squared effect, in a spread's score
STEP = 1e-4  # of a parameter, for its prior's curvature


@dataclass(frozen=True, eq=False)
class Linearization:
    """The matrices of the sandwich. `as_published` asks for the errors of R's svyglm."""

    rows: RowScores
    survey: Survey
    as_published: bool

    @cached_property
    def effects(self) -> Effects | None:
        return Effects(self.rows, self.survey) if self.rows.model.groups else None

    @cached_property
    def assumed(self) -> np.ndarray:
        """The variance of the score that the draws' spread stands for."""
        rows, model = self.rows, self.rows.model
        if self._is_plain:
            return model.expansion(rows.state).curvature
        found = self._sum(lambda k, m: rows.variances[k, m]) + self._priors
        return (
            found - self._risk_means.covariance(self._columns[0].dense()) if self._is_cox else found
        )

    @cached_property
    def curvature(self) -> np.ndarray:
        """The log posterior's curvature. For a GLM, the published one is Fisher's information."""
        rows, X = self.rows, self._columns[0]
        if rows.model.family.working:
            return self._sum(lambda k, m: rows.curvatures[k, m]) + self._priors
        if self.as_published and (excess := rows.fishers_excess()) is not None:
            return self.assumed + X.cross(excess, X) if np.ptp(excess) > 1e-9 else self.assumed
        return self.assumed

    @cached_property
    def prior(self) -> np.ndarray:
        """The precision of the priors, with that of the groups that were not sampled."""
        model, state, own = self.rows.model, self.rows.state, self.rows.model.index.parameters
        if self.as_published:
            return np.zeros((self.rows.size, self.rows.size))
        steps = STEP * np.eye(own.stop - own.start, len(state), own.start)
        gradients = model.parameter_prior.density(model.index).gradients
        bends = np.diag((gradients(state - steps) - gradients(state + steps))[:, own]) / (2 * STEP)
        found = np.diag(np.append(prior_precisions(model, self.rows.states), bends.clip(0)))
        if effects := self.effects:
            found += (follow := effects.follow[effects.units < 0]).T @ follow
        return found

    def variance(self) -> np.ndarray:
        """The variance of the score, over samples like this one."""
        survey, scores = self.survey, self._scores
        if survey.clusters is None and not self._is_cox:  # The units' totals would be too many.
            scores = scores * survey.scales
            sums = self._sums(scores, survey.strata, len(survey.sizes))
            return survey.centred(self._sum(lambda k, m: scores[k] * scores[m]), sums)
        totals = self._sums(scores, survey.unit_of_row, survey.units)
        if isinstance(rows := self.rows.rows, RiskBlocks):
            residuals = self._risk_means.score_residuals(rows, self._columns[0].dense())
            totals += sum_by(survey.unit_of_row, residuals)
        if (effects := self.effects) and (held := effects.units >= 0).any():
            totals += sum_by(effects.units[held], effects.follow[held], effects.values[held])
        return survey.covariance(totals)

    def overfitting_scores(self, variance: np.ndarray) -> np.ndarray:
        """What the parameters' scores lack, if the coefficients' have this `variance`.

        A posterior allows for the noise that the coefficients fit by -log det(H) / 2 (Cox and Reid
        1987), as sigma's n - p does. Under a design they fit their design effect times as much.
        """
        rows, found, first = self.rows, np.zeros(self.rows.size), self.rows.model.coefficients
        if first == rows.size or rows.model.family.working or not self._corrects_parameters:
            return found
        inverse = np.zeros_like(variance)
        inverse[:first, :first] = np.linalg.pinv(self.curvature[:first, :first], hermitian=True)
        excess = max(np.sum(inverse * (variance + self.prior)) - first, 0)

        def degrees_of_freedom(step: np.ndarray) -> float:
            curvatures = replace(rows, state=rows.state + step).curvatures
            return np.sum(inverse * self._sum(lambda k, m: curvatures[k, m]))

        for j in range(first, rows.size):
            step = STEP * (np.arange(len(rows.state)) == j)
            behind, ahead = degrees_of_freedom(-step), degrees_of_freedom(step)
            found[j] = (behind - ahead) / max(behind + ahead, 1e-300) / (2 * STEP)
        return found * excess

    def smooths_leverage(self) -> float:
        """The share of the clusters' own effects that smooths fit, of what other terms leave."""
        model, clusters, units = self.rows.model, self.survey.clusters, self.survey.units
        if clusters is None or not model.smooths:
            return 0.0
        every = np.arange(model.coefficients)
        others = np.setdiff1d(every, np.concatenate([t.coefficients for t in model.smooths], None))
        shares = []
        for X, information in zip(self._columns, self.rows.information, strict=True):
            sizes = np.bincount(clusters, information).clip(1e-300)
            totals = X.sums(information, clusters, units) / np.sqrt(sizes)[:, None]
            both, without = (self._leverage(totals, own) for own in (every, others))
            shares.append((both - without) / max(units - without, 1))
        return max(shares)

    def channels(self) -> Iterator[Channel]:
        """A channel for each linear predictor and, if the units are few, for each parameter."""
        rows, scales = self.rows, 1 / np.abs(np.diag(self.assumed)).clip(1e-300)
        for k, (X, own) in enumerate(zip(self._columns, rows.columns, strict=True)):
            curvatures, positions = rows.information[k], np.flatnonzero(own.places.any(axis=0))
            some, factors = _sample(curvatures * X.squares(scales))
            channel = self._channel(k, positions, curvatures, some, factors, X.select(some))
            if (effects := self.effects) and (held := effects.units >= 0).any():
                follow = effects.follow[np.ix_(held, positions)]
                channel = channel.with_rows(follow, effects.weights[held], effects.units[held])
            yield channel
        first, counts = rows.model.coefficients, rows.rows.frequencies()
        for j in range(first, rows.size) if self._corrects_parameters else ():
            some, factors = _sample(shares := counts / counts.sum())
            k, ones = len(self._columns) + j - first, np.ones((len(some), rows.size))
            channel = self._channel(k, np.array([j]), shares / scales[j], some, factors, ones)
            yield channel._replace(heaviness=HEAVINESS)

    def _leverage(self, rows: np.ndarray, own: np.ndarray) -> float:
        """The total of some `rows`, if only the unknowns `own` were fitted."""
        white = Whitening.of(self.assumed[np.ix_(own, own)])
        return float(np.sum((rows[:, own] @ white.scores.T) ** 2))

    def _channel(
        self,
        k: int,
        positions: np.ndarray,
        curvatures: np.ndarray,
        some: np.ndarray,
        factors: np.ndarray,
        columns: np.ndarray,
    ) -> Channel:
        """The channel of the scores `k`, from `some` rows that stand for `factors` rows each."""
        scores, weights, clusters = self._scores[k], self.rows.weights, self.survey.clusters
        dispersion = (squares := scores @ scores) / max(curvatures @ weights, 1e-300)
        pairs = 0.0, 0.0, 0.0
        if clusters is not None:
            totals, sizes = np.bincount(clusters, scores), np.bincount(clusters, curvatures)
            pairs = float(totals @ totals), squares, sizes @ sizes - curvatures @ curvatures
        return Channel(
            positions,
            self.prior[np.ix_(positions, positions)],
            columns[:, positions],
            curvatures[some] * factors,
            max(dispersion, 1) * weights[some],
            some if clusters is None else clusters[some],
            *pairs,
        )

    @cached_property
    def _columns(self) -> list[Columns]:
        return (self.effects or self.rows).columns

    @cached_property
    def _scores(self) -> np.ndarray:
        return self.effects.unfitted_scores() if self.effects else self.rows.scores

    @cached_property
    def _priors(self) -> np.ndarray:
        """The `prior`, with that of the sampled groups too."""
        if not (effects := self.effects):
            return self.prior
        return self.prior + (follow := effects.follow[effects.units >= 0]).T @ follow

    @property
    def _is_plain(self) -> bool:
        """Whether the model's own expansion is over the unknowns alone, and smooth."""
        model = self.rows.model
        return not (model.multilevel or model.prior.hierarchical or model.family.working)

    @property
    def _corrects_parameters(self) -> bool:
        return not self.as_published and self.survey.df <= MANY_DF

    @property
    def _is_cox(self) -> bool:
        return self.rows.rows.coupled

    @cached_property
    def _risk_means(self) -> RiskMeans:
        assert isinstance(self.rows.rows, RiskBlocks)
        return RiskMeans.at(self.rows.rows, self.rows.state)

    def _sum(self, by_row: Callable[[int, int], np.ndarray]) -> np.ndarray:
        """Rows' symmetric matrices over linear predictors and parameters, over the unknowns."""
        size, columns, first = self.rows.size, self._columns, self.rows.model.coefficients
        parameters, half = [*enumerate(range(first, size), len(columns))], np.zeros((size, size))
        for k, X in enumerate(columns):
            for m, other in enumerate(columns[k:], k):
                half += X.cross(by_row(k, m), other) / (1 + (k == m))
            for m, j in parameters:
                half[j] += X.total(by_row(k, m))
        for k, i in parameters:
            half[i, first:] += [by_row(k, m).sum() / 2 for m, _ in parameters]
        return half + half.T

    def _sums(self, scores: np.ndarray, codes: np.ndarray, levels: int) -> np.ndarray:
        """Each level's total of the rows' scores in the unknowns."""
        found, columns = np.zeros((levels, self.rows.size)), self._columns
        for X, own in zip(columns, scores, strict=False):
            found += X.sums(own, codes, levels)
        for j, own in enumerate(scores[len(columns) :], self.rows.model.coefficients):
            found[:, j] += np.bincount(codes, own) if levels > 1 else own.sum()
        return found


def _sample(leverages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows at even steps of their rough leverage, and how many each stands for."""
    chances = np.minimum(ROWS_PER_UNKNOWN * leverages, 1)
    ends = chances.cumsum()
    rows = np.searchsorted(ends, np.arange(0.5, ends[-1]))
    return rows, 1 / chances[rows]
