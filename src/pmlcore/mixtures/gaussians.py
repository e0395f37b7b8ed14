"""Weighted Gaussians: the components of a mixture, or the classes of a generative model."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from pmlcore._native.learning.mixture import Components
from pmlcore.errors import ModelError, shown, suggestion
from pmlcore.mixtures.frame import Frame
from pmlcore.model.row_blocks import as_blocks


@dataclass(frozen=True, eq=False)
class Gaussians:
    """Arrays (component), (component, column) and (component, column, column).

    Posterior draws have the axes (chain, draw) in front.
    """

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def each(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Do the same to all three arrays."""
        return type(self)(change(self.weights), change(self.means), change(self.covariances))

    def carried(self, old: Frame, new: Frame) -> Self:
        """The same Gaussians in another frame with the same centre."""
        turn = old.loadings @ new.basis
        return type(self)(self.weights, self.means @ turn, turn.T @ self.covariances @ turn)

    @cached_property
    def diagonal(self) -> bool:
        variances = np.diagonal(self.covariances, axis1=-2, axis2=-1)
        return np.count_nonzero(self.covariances) == variances.size

    @cached_property
    def roots(self) -> np.ndarray:
        """The lower triangular W for which W'W is the precision."""
        if self.diagonal:
            identity = np.eye(self.means.shape[-1])
            return identity / np.sqrt(self.covariances + (1 - identity))
        return np.tril(np.linalg.inv(np.linalg.cholesky(self.covariances)))

    def compiled(self, diagonal: bool) -> Components:
        """The kernel, for one thread. If `diagonal`, it sums no products of different columns."""
        weights, means, roots = map(np.ascontiguousarray, (self.weights, self.means, self.roots))
        return Components(weights, means, roots, diagonal)

    def log_joint(self, Z: np.ndarray) -> np.ndarray:
        """log(weight * density), as (row, component)."""
        return self.compiled(self.diagonal).log_joint(as_blocks(Z))[:, : len(Z)].T

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row from each of the given components."""
        Z = rng.standard_normal((len(components), self.means.shape[1]))
        for k in np.unique(components):
            own = components == k
            Z[own] = self.means[k] + Z[own] @ np.linalg.cholesky(self.covariances[k]).T
        return Z


def require_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise ModelError(f"`{name}` cannot be {shown(value)}. {suggestion(value, choices)}")


def to_arrays(frame: Frame, gaussians: Gaussians) -> dict[str, np.ndarray]:
    """The arrays to save."""
    return asdict(frame) | asdict(gaussians)


def from_arrays(arrays: dict[str, np.ndarray]) -> tuple[Frame, Gaussians]:
    """Rebuild what was saved. The kernel trusts the shapes, so they are checked here."""
    frame = Frame(*(arrays[field.name] for field in fields(Frame)))
    gaussians = Gaussians(*(arrays[field.name] for field in fields(Gaussians)))
    shape, size = gaussians.weights.shape, frame.basis.shape[1]
    if (gaussians.means.shape, gaussians.covariances.shape) != (
        (*shape, size),
        (*shape, size, size),
    ):
        raise ValueError("the arrays' shapes differ")
    return frame, gaussians
