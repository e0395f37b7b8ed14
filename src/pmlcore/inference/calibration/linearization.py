"""A weighted model's estimate as a linear function of its rows' scores (Binder 1983).

The unknowns are the coefficients and the family's parameters. Group effects follow them, and so
are profiled out. In units that make its prior standard normal, an effect is one more row, with the
score -effect. It joins its cluster's total if the group was sampled, and is prior noise if not.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pmlcore.design.survey import Survey, by_level, sum_by
from pmlcore.families import Family, Gamma
from pmlcore.inference.calibration.leverage import Channel
from pmlcore.inference.calibration.multilevel import Residuals, prior_precisions, solve_sparse
from pmlcore.model import Model
from pmlcore.model.curvature import with_parameters
from pmlcore.model.risk_blocks import RiskBlocks, RiskMeans

MOST_LEVERAGE = 0.75  # that a unit is taken to have on group effects


class Effects(NamedTuple):
    """As the unknowns rise by 1, the standardized effects fall by `follow` (effect, unknown).

    `designs` has each linear predictor's columns for them, and `root` turns them into a state's.
    An effect's `unit` is -1 if its group was not sampled.
    """

    designs: list[sparse.csr_array]
    root: sparse.csr_array
    values: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    follow: np.ndarray


@dataclass(frozen=True, eq=False)
class Linearization:
    """At the `state`, which `states` spread around. With `expected`, as Fisher's scoring has it."""

    model: Model
    survey: Survey
    state: np.ndarray
    states: np.ndarray
    expected: bool = False

    @property
    def size(self) -> int:
        """The number of unknowns."""
        return self.model.index.parameters.stop

    @cached_property
    def curvature(self) -> np.ndarray:
        """The log posterior's, in the unknowns."""
        found = self._sum(self._curvatures) + self.prior + self._sampled.T @ self._sampled
        if isinstance(self.model.likelihood, RiskBlocks):
            found -= self._risk_means.covariance(self._profiled[0])
        return found

    @cached_property
    def assumed(self) -> np.ndarray:
        """The variance of the score that the draws' spread stands for."""
        if not self.model.family.working:
            return self.curvature
        return self._sum(self._variances) + self.prior + self._sampled.T @ self._sampled

    @cached_property
    def prior(self) -> np.ndarray:
        """The precision of the priors, with that of the groups that were not sampled."""
        model, effects = self.model, self.effects
        steps = 1e-4 * np.eye(model.index.size)[model.index.parameters]
        density, own = model.parameter_prior.density(model.index), model.index.parameters
        falls = density.gradients(self.state - steps) - density.gradients(self.state + steps)
        bends = np.maximum(np.diag(falls[:, own]) / 2e-4, 0)
        follow = effects.follow[effects.units < 0]
        return np.diag(np.r_[prior_precisions(model, self.states), bends]) + follow.T @ follow

    def totals(self) -> np.ndarray:
        """The weighted scores, as (unit, unknown)."""
        survey, effects, count = self.survey, self.effects, len(self._profiled)
        by_row = self._unfitted_scores
        scores = sum(own[:, None] * X for own, X in zip(by_row, self._profiled, strict=False))
        scores[:, self.model.index.parameters] += by_row[count:].T
        if isinstance(rows := self.model.likelihood, RiskBlocks):
            scores += self._risk_means.score_residuals(rows, self._profiled[0])
        if survey.clusters is None:
            return scores
        held = effects.units >= 0
        own = sum_by(effects.units[held], self._sampled, survey.units, effects.values[held])
        return sum_by(survey.clusters, scores) + own

    def channels(self) -> list[Channel]:
        effects, units, found = self.effects, self.survey.unit_of_row, []
        held, scores = effects.units >= 0, self._unfitted_scores
        extra = (
            -effects.values[held],
            np.ones(held.sum()),
            effects.weights[held],
            effects.units[held],
        )
        for k, (X, own) in enumerate(zip(self._profiled, self._positions, strict=True)):
            by_row = X[:, own], scores[k], self.information[k], self.weights, units
            parts = map(np.concatenate, zip(by_row, (-self._sampled[:, own], *extra), strict=True))
            found.append(Channel(own, self.prior[np.ix_(own, own)], *parts))
        for j, own in enumerate(scores[len(found) :], self.model.coefficients):
            shares = self._counts * abs(self.curvature[j, j]) / self._counts.sum()
            by_row = np.ones((len(units), 1)), own, shares, self.weights, units
            found.append(Channel(np.array([j]), np.zeros((1, 1)), *by_row))
        return found

    # The rows

    @cached_property
    def weights(self) -> np.ndarray:
        """Those of one repeat of each row."""
        weights = self.model.rows.source.at_hand.weights
        return np.ones(len(self._counts)) if weights is None else weights

    @property
    def scores(self) -> np.ndarray:
        """Weighted, as (linear predictor or parameter, row)."""
        return self._derivatives[0]

    @cached_property
    def information(self) -> np.ndarray:
        """(linear predictor, row): the variance of a score, over its row's weight."""
        return np.einsum("kki->ki", self._variances)[: len(self._columns)].clip(0)

    @property
    def _curvatures(self) -> np.ndarray:
        return self._derivatives[1]

    @property
    def _variances(self) -> np.ndarray:
        return self._derivatives[2]

    @cached_property
    def _counts(self) -> np.ndarray:
        return self.model.rows.observed().frequencies()

    @cached_property
    def _derivatives(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weighted scores, their curvatures, and the variances that the draws assume."""
        model, rows, counts = self.model, self.model.rows.observed(), self._counts
        if loss := model.family.working:
            states = self.states if model.multilevel else self.state[None]
            scores, curvatures, variances = Residuals(model, loss, states).derivatives()
            return counts * scores, counts * curvatures, counts * variances
        eta, scores, first = rows.density().derivatives(self.state)
        if model.noise is not None:  # The expected curvature, in which sigma stands apart.
            curvatures = np.zeros((2, 2, rows.count))
            curvatures[0, 0], curvatures[1, 1] = (
                first,
                2 * np.average(scores[1] + 1, weights=counts),
            )
        else:
            curvatures = with_parameters(rows, self.state)
        if self.expected:
            curvatures[0, 0] = _expected(model.family, rows.response(), eta[0], scores[0], first)
        curvatures *= counts
        return counts * scores, curvatures, curvatures

    @cached_property
    def _columns(self) -> list[np.ndarray]:
        """Each linear predictor's (row, unknown)."""
        rows, size, found = self.model.rows.observed(), self.model.index.size, []
        dense = rows.dense()
        for k, positions in enumerate(rows.positions):
            X = rows.slot_matrix(k, size)[:, : self.size].toarray()
            X[:, positions[positions >= 0]] = dense[:, positions >= 0]
            found.append(X)
        return found

    @cached_property
    def _positions(self) -> list[np.ndarray]:
        return [np.flatnonzero(X.any(axis=0)) for X in self._columns]

    @cached_property
    def _profiled(self) -> list[np.ndarray]:
        """How the linear predictors move with the unknowns, once the effects follow."""
        if not self.model.groups:
            return self._columns
        pairs = zip(self._columns, self.effects.designs, strict=True)
        return [X - Z @ self.effects.follow for X, Z in pairs]

    def _sum(self, curvatures: np.ndarray) -> np.ndarray:
        """Rows' matrices over their linear predictors and parameters, as one over the unknowns."""
        count, own = len(self._profiled), self.model.index.parameters
        found = np.zeros((self.size, self.size))
        for X, row in zip(self._profiled, curvatures, strict=False):
            found += X.T @ sum(c[:, None] * W for c, W in zip(row, self._profiled, strict=False))
            found[own] += (mixed := row[count:] @ X)
            found[:, own] += mixed.T
        found[own, own] += curvatures[count:, count:].sum(axis=-1)
        return found

    @cached_property
    def _risk_means(self) -> RiskMeans:
        assert isinstance(self.model.likelihood, RiskBlocks)
        return RiskMeans.at(self.model.likelihood, self.state)

    # The group effects

    @property
    def _sampled(self) -> np.ndarray:
        return self.effects.follow[self.effects.units >= 0]

    @cached_property
    def _unfitted_scores(self) -> np.ndarray:
        """The `scores`, with what the effects of groups that were not sampled have fitted away."""
        effects, scores, units = self.effects, self.scores.copy(), self.survey.unit_of_row
        for own, Z, information in zip(scores, effects.designs, self.information, strict=False):
            Z = Z[:, effects.units < 0].tocoo()
            parts = Z.data**2 * information[Z.row]
            cells = np.unique(units[Z.row] * np.int64(Z.shape[1]) + Z.col, return_inverse=True)[1]
            shares = np.bincount(cells, parts)[cells] / (1 + np.bincount(Z.col, parts)[Z.col])
            own /= np.sqrt(1 - np.bincount(Z.row, shares, len(own)).clip(0, MOST_LEVERAGE))
        return scores

    @cached_property
    def effects(self) -> Effects:
        model, rows, count = self.model, self.model.rows.observed(), len(self._columns)
        if not model.groups:
            none = np.arange(0)
            return Effects([], sparse.csr_array((0, 0)), none, none, none, np.zeros((0, self.size)))
        blocks, values, weights, units = [], [], [], []
        for term in model.groups:
            factors, (levels, width) = (
                term.prior.factor(self.states[:, term.scales]),
                term.coefficients.shape,
            )
            factor = np.linalg.qr(np.vstack(factors.mT), "r").T / len(factors) ** 0.5
            factor = np.kron(np.eye(len(term.prior.mixing)), factor)
            blocks.append(sparse.kron(sparse.eye_array(levels), factor))
            values.append(np.linalg.solve(factor, self.state[term.coefficients].T).T.ravel())
            weights.append(np.broadcast_to(term.prior.level_scales**-2, (levels, width)).ravel())
            codes = term.basis.codes
            held = by_level(codes, self.survey.unit_of_row) if self.survey.holds(codes) else -1
            units.append(np.repeat(held * np.ones(levels, int), width))
        root = sparse.block_diag(blocks, format="csr")
        Z = [
            rows.slot_matrix(k, model.index.size)[:, model.index.effects] @ root
            for k in range(count)
        ]
        curvatures = self._curvatures.copy()
        curvatures[range(count), range(count)] = curvatures[range(count), range(count)].clip(0)
        precision, crossed = sparse.eye_array(root.shape[0]), np.zeros((root.shape[0], self.size))
        for own, row in zip(Z, curvatures, strict=False):
            for c, X, other in zip(row, self._columns, Z, strict=False):
                weighted = own.T @ sparse.diags_array(c)
                precision, crossed = precision + weighted @ other, crossed + weighted @ X
            crossed[:, model.index.parameters] += own.T @ row[count:].T
        parts = map(np.concatenate, (values, weights, units))
        return Effects(Z, root, *parts, solve_sparse(precision.tocsr(), crossed))


def _expected(
    family: Family, y: np.ndarray, eta: np.ndarray, scores: np.ndarray, observed: np.ndarray
) -> np.ndarray:
    """The rows' Fisher information in a generalized linear model, and else the `observed` one."""
    if family.has_information:
        trials = family.observations(y, None)
        return family.information(eta) * (1 if trials is None else trials)
    return observed - scores if isinstance(family, Gamma) else observed
