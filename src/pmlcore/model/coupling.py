"""The curvature of Cox's partial likelihood, as a correction to that of independent rows.

Among the levels of a block-arrow matrix's forest it would fill every entry, so there it is left
out. That only raises the curvature, and by little unless a level holds much of a set at risk.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from pmlcore._native.algebra.arrow import BlockArrow
from pmlcore.model.risk_blocks import RiskBlocks, RiskMeans


class Coupling(NamedTuple):
    """The risk sets' correction to a block-arrow matrix of curvatures.

    `tail` has the design's columns for its dense border, and `forest` (row, node) for its levels.
    """

    rows: RiskBlocks
    tail: np.ndarray
    forest: sparse.csr_array

    @classmethod
    def of(cls, rows: RiskBlocks, matrix: BlockArrow, places: np.ndarray) -> Self:
        """Sort the design's columns. `places` gives each position's row in the matrix, or -1."""
        members = np.argsort(places)[np.sum(places < 0) :]
        nodes, others = np.split(members, [matrix.nodes])
        Z, is_dense = rows.slot_matrix(0, len(places)), others < rows.dense_count
        tail = Z[:, others].toarray()
        tail[:, is_dense] = rows.columns[:, others[is_dense]]
        return cls(rows, tail, Z[:, nodes])

    def entries(self, state: np.ndarray) -> np.ndarray:
        """The curvature to take off, between each column of the tail and every column."""
        means = RiskMeans.at(self.rows, state)
        centred = means.centred(self.tail)[0]
        own = centred.T * means.shares @ centred
        if not self.forest.shape[1]:
            return own
        return np.hstack([means.spread(centred).T @ self.forest, own])

    def subtract(self, matrix: BlockArrow, states: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """Subtract the correction's mean over the states, and return that mean times a vector."""
        entries, nodes = np.mean([*map(self.entries, states)], axis=0), matrix.nodes
        matrix.arrays[1][:, :nodes] -= entries[:, :nodes]
        matrix.arrays[2][:] -= entries[:, nodes:]
        return np.concatenate([vector[nodes:] @ entries[:, :nodes], entries @ vector])

    def trace_gradient(
        self, state: np.ndarray, covariance: BlockArrow, variances: np.ndarray
    ) -> np.ndarray:
        """The correction to the gradient of tr(covariance x curvature) in each row's eta.

        `variances` are those of the rows' eta. With X the tail, its own trace is the sum of the
        products of the means of X and of Y, where Y is the design times the covariance with X.
        """
        means, upper = RiskMeans.at(self.rows, state), np.triu(covariance.arrays[2])
        X, link = self.tail, covariance.arrays[1][:, : covariance.nodes]
        Y = X @ (upper + np.triu(upper, 1).T) + 2 * self.forest @ link.T
        (of_x, mean_x), (of_y, mean_y) = means.centred(X), means.centred(Y)
        products = np.vecdot(of_x, of_y)
        own = np.vecdot(X - mean_x, means.spread(of_y)) + np.vecdot(Y - mean_y, means.spread(of_x))
        rest = np.average(products, weights=means.shares) - 2 * products[:, None]
        return own + means.spread(rest + means.centred(variances[:, None])[0])[:, 0]
