"""Group effects under a survey's design.

They follow the unknowns, and so are profiled out. In units that make its prior standard normal, an
effect is one more row, whose score is minus itself. That joins its cluster's total if the group was
sampled with the cluster, and is the prior's noise if not.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pmlcore.design.survey import Survey, by_level
from pmlcore.inference.calibration.multilevel import solve_sparse
from pmlcore.inference.calibration.survey.scores import Columns, RowScores
from pmlcore.model.curvature import row_curvatures
from pmlcore.model.terms.group import GroupTerm

MOST_LEVERAGE = 0.75  # that a unit is taken to have on the effects
STEP = 1e-3  # of a linear predictor or a parameter, for a third derivative


@dataclass(frozen=True, eq=False)
class Effects:
    """The standardized group effects. Each array has an entry, or a row, for every one."""

    rows: RowScores
    survey: Survey

    def of_term(self, term: GroupTerm) -> np.ndarray:
        """The places of a term's effects, as (level, component)."""
        return term.coefficients - self.rows.model.index.effects.start

    @cached_property
    def root(self) -> sparse.csr_array:
        """The matrix that turns the standardized effects into those of a state."""
        blocks = (sparse.kron(sparse.eye_array(t.basis.levels), L) for t, L in self._factors)
        return sparse.csr_array(sparse.block_diag([*blocks]))

    @cached_property
    def values(self) -> np.ndarray:
        each = (np.linalg.solve(L, self.rows.state[t.coefficients].T).T for t, L in self._factors)
        return np.concatenate([*each], axis=None)

    @cached_property
    def weights(self) -> np.ndarray:
        return self._by_level([term.prior.level_scales**-2 for term in self.rows.model.groups])

    @cached_property
    def units(self) -> np.ndarray:
        """Each effect's cluster, or -1 if its group was not sampled."""
        survey, each = self.survey, (term.basis.codes for term in self.rows.model.groups)
        held = (by_level(x, survey.unit_of_row)[:, None] if survey.holds(x) else -1 for x in each)
        return self._by_level([*held])

    @cached_property
    def designs(self) -> list[sparse.csr_array]:
        """Each linear predictor's (row, effect)."""
        rows, index = self.rows.rows, self.rows.model.index
        each = (rows.slot_matrix(k, index.size) for k in range(rows.kernel.predictors))
        return [Z[:, index.effects] @ self.root for Z in each]

    @cached_property
    def follow(self) -> np.ndarray:
        """How far they fall as each unknown rises by 1."""
        rows, designs, count = self.rows, self.designs, len(self.designs)
        curvatures, dense = rows.curvatures.copy(), [X.dense() for X in rows.columns]
        curvatures[range(count), range(count)] = curvatures[range(count), range(count)].clip(0)
        precision = sparse.eye_array(len(self.values), format="csr")
        crossed = np.zeros((len(self.values), rows.size))
        for own, row in zip(designs, curvatures, strict=False):
            for c, X, Z in zip(row, dense, designs, strict=False):
                weighted = own.T @ sparse.diags_array(c)
                precision, crossed = precision + weighted @ Z, crossed + weighted @ X
            crossed[:, rows.model.index.parameters] += own.T @ row[count:].T
        return solve_sparse(precision, crossed)

    @cached_property
    def columns(self) -> list[Columns]:
        """How the linear predictors move with the unknowns, once the effects follow."""
        pairs = zip(self.rows.columns, self.designs, strict=True)
        return [Columns.of(X.dense() - Z @ self.follow) for X, Z in pairs]

    @cached_property
    def precisions(self) -> np.ndarray:
        """Each effect's precision, given the others."""
        return 1 + self._squared_sums(self.rows.information)

    def unfitted_scores(self) -> np.ndarray:
        """The rows' scores, with what the groups that were not sampled have fitted away."""
        scores, units, left = self.rows.scores.copy(), self.survey.unit_of_row, []
        for Z, information in zip(self.designs, self.rows.information, strict=True):
            own = Z[:, self.units < 0].tocoo()
            cells = np.unique(units[own.row] * np.int64(Z.shape[1]) + own.col, return_inverse=True)
            parts = own.data**2 * information[own.row] / self.precisions[self.units < 0][own.col]
            leverages = np.bincount(own.row, np.bincount(cells[1], parts)[cells[1]], len(units))
            left.append(1 - leverages.clip(0, MOST_LEVERAGE))
        scores[: len(left)] /= np.sqrt(left)
        scores[len(left) :] /= left[0]
        return scores

    def stretches(self) -> list[np.ndarray]:
        """For each term: by how much each level's own error exceeds what its draws show.

        One level has too few units to go by, so a term's levels share their design effect.
        """
        rows, found = self.rows, []
        working = self._squared_sums(rows.information * rows.weights)
        places = self.survey.unit_of_row, np.arange(rows.rows.count)
        pairs = zip(rows.scores, self.designs, strict=False)
        totals: Any = sum(sparse.csr_array((scores, places)) @ Z for scores, Z in pairs)
        seen = totals.power(2).sum(axis=0)
        for own in map(self.of_term, rows.model.groups):
            effect = max(1, seen[own].sum() / max(working[own].sum(), 1e-300))
            actual = effect * working[own] + self.weights[own]
            found.append(np.sqrt(actual.sum(axis=1) / self.precisions[own].sum(axis=1)))
        return found

    def scale_stretch(self, term: GroupTerm) -> float:
        """By how much the errors of a sampled term's sds exceed what their draws show."""
        own = self.of_term(term)
        if self.units[own[0, 0]] < 0:
            return 1.0
        weights, known = self.weights[own], 1 - 1 / self.precisions[own]
        scores = self.values[own] ** 2 - weights * known
        totals = np.column_stack([np.bincount(self.units[own[:, 0]], x) for x in scores.T])
        seen = np.trace(self.survey.covariance(totals)) * self.survey.widening**2
        assumed, weighted = (2 * np.sum(x * known**2) + 1e-300 for x in (1, weights))
        return float(np.sqrt(max(seen / weighted * assumed / weighted, np.mean(weights**2))))

    def missing_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """What the scores of the unknowns, and of each effect's log sd, lack.

        The model weights a level's density, where it should weight that density's integral. By
        Laplace's approximation, the two differ by (1 - weight) log(precision) / 2.
        """
        rows, excess = self.rows, self.weights - 1
        found, by_effect = np.zeros(rows.size), excess / self.precisions
        if rows.model.family.working or not excess.any():
            return found, by_effect
        shares = [Z.power(2) @ by_effect * rows.rows.frequencies() for Z in self.designs]

        def slopes(move: Any, shift: Any) -> np.ndarray:
            ends = (row_curvatures(rows.rows, rows.state + s * move, s * shift) for s in (-1, 1))
            return np.einsum("ki,kki->i", shares, np.subtract(*ends)) / (4 * STEP)

        for X, Z, shift in zip(self.columns, self.designs, STEP * np.eye(len(shares)), strict=True):
            found += X.total(by_row := slopes(0.0, shift))
            by_effect = by_effect + 2 * self.values / self.precisions * (by_row @ Z)
        for j in range(rows.model.coefficients, rows.size):
            found[j] += slopes(STEP * (np.arange(len(rows.state)) == j), 0.0).sum()
        return found, by_effect

    def log_sd_shifts(self, term: GroupTerm, scores: np.ndarray) -> np.ndarray:
        """A damped step of Fisher's scoring in the variances, given the effects' `scores`."""
        own = self.of_term(term).reshape(-1, term.basis.width)
        information = 2 * np.sum(self.weights[own] * (1 - 1 / self.precisions[own]) ** 2, axis=0)
        return np.log(np.clip(1 + 2 * scores[own].sum(axis=0) / (information + 1), 0.25, 4)) / 2

    @cached_property
    def _factors(self) -> list[tuple[GroupTerm, np.ndarray]]:
        """Each term, with a triangular root of its levels' mean covariance."""
        found = []
        for term in self.rows.model.groups:
            each = term.prior.factor(self.rows.states[:, term.scales])
            factor = np.transpose(np.linalg.qr(np.concatenate(each.mT), "r")) / len(each) ** 0.5
            found.append((term, np.kron(np.eye(len(term.prior.mixing)), factor)))
        return found

    def _by_level(self, columns: list[Any]) -> np.ndarray:
        pairs = zip(columns, self.rows.model.groups, strict=True)
        return np.concatenate([np.broadcast_to(x, t.coefficients.shape) for x, t in pairs], None)

    def _squared_sums(self, by_row: np.ndarray) -> np.ndarray:
        return np.sum([x @ Z.power(2) for x, Z in zip(by_row, self.designs, strict=True)], axis=0)
