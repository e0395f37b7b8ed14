"""Coordinates theta in which the prior and the design are both diagonal.

Samplers then never meet the conditioning of the user's columns, and a sweep of the linear model
needs no factorization.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, solve_triangular

from pmlcore.priors.contract import GaussianForm


@dataclass(frozen=True, eq=False)
class Coordinates:
    """beta = origin + basis @ theta, and theta = inverse @ (beta - origin)."""

    origin: np.ndarray
    basis: Any  # a dense or a sparse matrix, as is the inverse
    inverse: Any

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The block-diagonal coordinates of several sets of coefficients in turn."""
        is_sparse = any(sparse.issparse(part.basis) for part in parts)
        join = partial(sparse.block_diag, format="csr") if is_sparse else lambda x: block_diag(*x)
        basis, inverse = join([p.basis for p in parts]), join([p.inverse for p in parts])
        return cls(np.concatenate([part.origin for part in parts]), basis, inverse)

    def directions(self, steps: np.ndarray) -> np.ndarray:
        """Turn changes of theta, along the last axis, into changes of beta."""
        return _times(self.basis, steps)

    def steps(self, changes: np.ndarray) -> np.ndarray:
        """The inverse of `directions`."""
        return _times(self.inverse, changes)

    def unconstrain(self, beta: np.ndarray) -> np.ndarray:
        return self.steps(beta - self.origin)


def _times(matrix: Any, vectors: np.ndarray) -> np.ndarray:
    return (vectors.reshape(-1, vectors.shape[-1]) @ matrix.T).reshape(vectors.shape)


@dataclass(frozen=True, eq=False)
class Diagonalized:
    """A design's triangle and a prior, in theta. The prior is root * theta ~ N(target, v)."""

    coordinates: Coordinates
    data: np.ndarray  # the triangle times the basis, which has orthogonal columns
    root: np.ndarray
    target: np.ndarray
    log_determinant: float  # the sum of log(root), kept accurate when the prior is very weak
    solution: np.ndarray
    mean: np.ndarray  # the solution as beta


def diagonalize(
    triangle: np.ndarray, aim: np.ndarray, noise: float, prior: GaussianForm
) -> Diagonalized:
    """Whiten the posterior of triangle @ beta ~ N(aim, noise^2), whose mean is `solution`.

    This is the generalized singular value decomposition of Paige and Saunders (1981). The prior's
    root is square, or has no rows if it is flat.
    """
    size = len(triangle)
    zeros, identity = np.zeros(size), np.eye(size)
    if not len(prior.root):
        basis = solve_triangular(triangle, noise * identity)
        coordinates = Coordinates(zeros, basis, triangle / noise)
        return Diagonalized(
            coordinates, noise * identity, zeros, zeros, 0.0, aim / noise, basis @ aim / noise
        )

    spread = noise if prior.noise_scaled else 1.0
    orthogonal, joint = np.linalg.qr(np.vstack([triangle / noise, prior.root / spread]))
    left, root, right = np.linalg.svd(orthogonal[size:])
    data, target = orthogonal[:size] @ right.T, left.T @ prior.target
    basis = solve_triangular(joint, right.T)

    def towards_solution(beta: np.ndarray) -> np.ndarray:
        pull = (prior.target - prior.root @ beta) @ left * root / spread
        return (aim - triangle @ beta) @ data / noise + pull

    # Far origins of both x and y cost the first step its digits, and a second wins them back.
    solution = towards_solution(zeros)
    mean = basis @ solution
    return Diagonalized(
        Coordinates(zeros, basis, right @ joint),
        noise * data,
        spread * np.maximum(root, 1e-100),  # Zero would read as flat.
        target,
        np.linalg.slogdet(prior.root)[1] - np.log(np.abs(np.diag(joint))).sum(),
        solution,
        mean + basis @ towards_solution(mean),
    )


def stack(parts: list[Diagonalized], mixing: np.ndarray) -> Diagonalized:
    """Join linear predictors that share a basis. The reported ones are `mixing` times these."""
    if len(parts) == 1:
        return parts[0]
    shared = parts[0].coordinates
    basis, inverse = np.kron(mixing, shared.basis), np.kron(np.linalg.inv(mixing), shared.inverse)
    return Diagonalized(
        Coordinates(np.zeros(len(basis)), basis, inverse),
        parts[0].data,
        np.concatenate([part.root for part in parts]),
        np.concatenate([part.target for part in parts]),
        sum(part.log_determinant for part in parts),
        np.concatenate([part.solution for part in parts]),
        (mixing @ [part.mean for part in parts]).ravel(),
    )
