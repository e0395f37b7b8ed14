"""Coordinates in which a table's units, origins and redundant columns play no part."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pmlcore.model import Redundancy
from pmlcore.model.factor import Factor


@dataclass(frozen=True, eq=False)
class Frame:
    """z = (x - centre) @ basis, and x = centre + z @ loadings. Only the `kept` columns affect z."""

    centre: np.ndarray
    basis: np.ndarray
    loadings: np.ndarray
    kept: np.ndarray

    @classmethod
    def standardizing(cls, X: np.ndarray) -> Self:
        """Give each column unit variance, and leave out the constant ones."""
        kept = np.flatnonzero(np.ptp(X, axis=0))
        axes, spreads = np.eye(X.shape[1])[kept], X.std(axis=0)[kept, None]
        return cls(X.mean(axis=0), (axes / spreads).T, axes * spreads, kept)

    @classmethod
    def whitening(cls, X: np.ndarray) -> Self:
        """Make the covariance the identity, and leave out the columns that earlier ones give."""
        factor = Factor.of(np.column_stack([np.ones(len(X)), X]), None)
        redundancy = Redundancy.find(factor.root, len(X))
        root = factor.select(redundancy.kept).root[1:, 1:] / len(X) ** 0.5
        root *= np.sign(root.diagonal())[:, None]
        kept = redundancy.kept[1:] - 1
        basis, loadings = np.zeros((X.shape[1], len(kept))), np.zeros((len(kept), X.shape[1]))
        basis[kept], loadings[:, kept] = np.linalg.inv(root), root
        loadings[:, redundancy.dropped - 1] = root @ redundancy.recipes[1:]
        return cls(X.mean(axis=0), basis, loadings, kept)

    def by_column(self, X: np.ndarray) -> Self:
        """The frame that gives each of this one's kept columns unit variance."""
        spreads = X.std(axis=0)[self.kept]
        basis = np.eye(X.shape[1])[:, self.kept] / spreads
        loadings = spreads[:, None] * self.basis[self.kept] @ self.loadings
        loadings[:, self.kept] = np.diag(spreads)
        return replace(self, basis=basis, loadings=loadings)

    @cached_property
    def log_jacobian(self) -> float:
        """What turns a log density of z into one of the kept columns."""
        return float(np.linalg.slogdet(self.basis[self.kept])[1])

    def in_units_of(self, variances: np.ndarray, axes: np.ndarray) -> Self:
        """The frame in which the covariance with this eigendecomposition is the identity."""
        return replace(
            self,
            basis=self.basis @ (axes / np.sqrt(variances)) @ axes.T,
            loadings=(axes * np.sqrt(variances)) @ axes.T @ self.loadings,
        )

    def enter(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre) @ self.basis

    def leave(self, Z: np.ndarray) -> np.ndarray:
        return self.centre + Z @ self.loadings

    def leave_covariances(self, covariances: np.ndarray) -> np.ndarray:
        return self.loadings.T @ covariances @ self.loadings

    def redundant(self, columns: list[str]) -> list[str]:
        return [columns[j] for j in np.setdiff1d(np.arange(len(columns)), self.kept)]
