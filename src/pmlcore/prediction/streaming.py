"""Summaries of many rows' draws by compiled loops, in which no array of rows by draws is made."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array

from pmlcore._native.prediction.means import Identity, Mean
from pmlcore._native.prediction.predictors import Lookup, Predictors
from pmlcore.design import DesignRows
from pmlcore.design.indexed import IndexedMatrix
from pmlcore.model.row_blocks import as_blocks
from pmlcore.parallel import map_threads, serial_blas
from pmlcore.prediction.draws import PosteriorDraws
from pmlcore.prediction.outlying import ranks_of
from pmlcore.prediction.population import are_new, where_new

PIECE, WITH_GAPS = 2048, 128  # rows
SPARSE = 0.25  # A column with a smaller share of values that are not zero is looked up.
GLANCE = 500  # rows that show which columns those are


@dataclass(frozen=True, eq=False)
class Stream:
    """Some `rows`, with only the kept columns, under `draws`. `noise` (draw) is added to eta."""

    draws: PosteriorDraws
    rows: DesignRows
    noise: np.ndarray | None = None

    def means(self, mean: Mean) -> np.ndarray:
        """The posterior means (row, output)."""
        return self._summaries(mean, np.zeros(0), 0)[..., 0]

    def intervals(self, mean: Mean, ends: np.ndarray, fence: float = 0) -> np.ndarray:
        """(row, output, column): the estimate, and for the largest output its sd and `ends`.

        All three are NaN if a draw is not finite, or may be `fence` interquartile ranges out.
        """
        return self._summaries(mean, ends, fence)

    def links(self, ends: np.ndarray) -> np.ndarray:
        """The `intervals` of every linear predictor."""
        return self._summaries(Identity(len(self._beta)), ends, 0)

    def map(self, work: Callable[[Predictors, np.ndarray], np.ndarray], size: int) -> np.ndarray:
        """Stack what `work` makes of the linear predictors and the positions of `size` rows.

        A group's rows are taken together, so that the draws of its effects stay in cache.
        """
        keys = [term.codes for term in self.rows.groups]
        keys += list(self.rows.X.ones.T) if isinstance(self.rows.X, IndexedMatrix) else []
        order = np.arange(len(self.rows))
        if keys and len(order):
            order = np.argsort(max(keys, key=np.ptp), kind="stable")
        size = min(size, WITH_GAPS) if self.rows.gaps else size
        pieces = np.split(order, range(size, len(order), size))
        threads = self.draws.fit.specification.threads
        with serial_blas():
            parts = map_threads(lambda at: work(self._predictors(at), at), pieces, threads)
        found = np.empty_like(stacked := np.concatenate(parts))
        found[order] = stacked
        return found

    def _summaries(self, mean: Mean, ends: np.ndarray, fence: float) -> np.ndarray:
        count, parameters = len(self.draws.values), self.draws.coefficients[1]
        given, ranks = np.array([*parameters, np.zeros(count)]), ranks_of(ends, count)
        return self.map(lambda eta, _: eta.summarize(mean, given, ranks, fence), PIECE)

    def _predictors(self, positions: np.ndarray) -> Predictors:
        """The offset, the noise and the effects of a new level, are further columns."""
        rows, (predictors, width, count) = self.rows[positions], self._beta.shape
        (dense, sparse), lookup = self._split(rows.X), None
        if sparse.nnz:
            lookup = Lookup(sparse, self._beta.reshape(-1, count), range(predictors), width, None)
        for group, term in zip(self.draws.effects, rows.groups, strict=True):
            lookup = Lookup(group.picking(term), group.table, group.owners, term.Z.shape[1], lookup)
        if rows.gaps:
            shifts, each = self.draws.gap_shifts(rows), eye_array(len(rows), format="csr")
            lookup = Lookup(each, shifts.reshape(-1, count), range(predictors), len(rows), lookup)
        more = [rows.offsets]
        more += [] if self.noise is None else [np.ones(len(rows))]
        more += [where_new(rows.groups[k]) for k in self._with_new_levels]
        X = np.ascontiguousarray(np.column_stack([dense, *more]), dtype=float)
        return Predictors(X, self._coefficients, count, lookup)

    def _split(self, X: np.ndarray) -> tuple[np.ndarray, csr_array]:
        """The dense columns, and X with zeros in their place."""
        if isinstance(X, IndexedMatrix):
            return X.dense, X.indicators
        present = np.not_equal(X, 0, order="C")
        present[:, self._dense] = False
        rows, columns = np.divmod(np.flatnonzero(present), X.shape[1])
        starts = np.searchsorted(rows, np.arange(len(X) + 1))
        return X[:, self._dense], csr_array((X[rows, columns], columns, starts), X.shape, float)

    @cached_property
    def _dense(self) -> np.ndarray:
        if isinstance(X := self.rows.X, IndexedMatrix):
            return X.places
        some = X[:: len(X) // GLANCE + 1]
        return np.flatnonzero(np.count_nonzero(some, axis=0) >= SPARSE * len(some))

    @cached_property
    def _with_new_levels(self) -> list[int]:
        return [k for k, term in enumerate(self.rows.groups) if are_new([term]).any()]

    @cached_property
    def _beta(self) -> np.ndarray:
        """(linear predictor, column, draw)."""
        beta = self.draws.coefficients[0]
        return beta if beta.ndim == 3 else beta[None]

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """The coefficients of the columns of `_predictors`, in blocks of draws."""
        predictors, _, count = self._beta.shape
        parts = [self._beta[:, self._dense]]
        parts.append(np.eye(predictors, self.rows.offsets.shape[1])[..., None].repeat(count, -1))
        parts += [] if self.noise is None else [self.noise[None, None]]
        for k in self._with_new_levels:
            population, term = self.draws.population, self.rows.groups[k]
            effects = population.along(term.owner.position, population.effects[k].T)
            parts.append(effects.reshape(predictors, -1, count))
        every = np.concatenate(parts, axis=1)
        blocks = as_blocks(every.reshape(-1, count).T)
        return blocks.reshape(len(blocks), *every.shape[:2], blocks.shape[-1])
