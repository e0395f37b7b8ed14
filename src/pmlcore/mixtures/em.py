"""Maximum likelihood by EM (Dempster, Laird and Rubin 1977), where the floor is the identity."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pmlcore._native.algebra.matrix import BLOCK_ROWS
from pmlcore.mixtures.gaussians import Gaussians
from pmlcore.mixtures.structures import STRUCTURES, Structure
from pmlcore.model.row_blocks import as_blocks, pieces
from pmlcore.parallel import sum_threads

# Rows that a component keeps, so that an abandoned one still has a mean and a weight.
VESTIGE = 1e-10
# An eigenvalue below this share of its covariance's trace would be lost in rounding.
RESOLVED = 4e-15


class Climb(NamedTuple):
    """Where EM stopped, and what its last cycle added to the log likelihood per row."""

    found: Gaussians
    log_likelihood: float
    gain: float


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows in one of `Floors.frames`, and the form of the covariances."""

    Z: np.ndarray
    covariance: str
    threads: int

    @property
    def structure(self) -> Structure:
        return STRUCTURES[self.covariance]

    @cached_property
    def panels(self) -> np.ndarray:
        return as_blocks(self.Z)

    def cost(self, components: int) -> int:
        """About the multiply-adds that one row takes in an E step."""
        columns = self.Z.shape[1]
        return components * (40 + columns * (6 if self.structure.diagonal else columns + 4))

    def expect(self, here: Gaussians) -> tuple[float, np.ndarray]:
        """The log likelihood, and the moments about each mean. Pieces are added in order."""
        panels, diagonal = self.panels, self.structure.diagonal

        def piece(rows: slice) -> tuple[float, np.ndarray]:
            blocks = panels[rows.start // BLOCK_ROWS : -(-rows.stop // BLOCK_ROWS)]
            return here.compiled(diagonal).expect(blocks, rows.stop - rows.start)

        return sum_threads(piece, pieces(len(self.Z), self.cost(len(here.weights))), self.threads)

    def unfloored(self, means: np.ndarray, moments: np.ndarray) -> Gaussians:
        """The maximum likelihood of rows with these moments about these means."""
        counts = moments[:, 0, 0] + VESTIGE
        shifts = moments[:, 1:, 0] / counts[:, None]
        lower = moments[:, 1:, 1:] / counts[:, None, None] - shifts[:, :, None] * shifts[:, None]
        covariances = np.where(np.tri(means.shape[1], dtype=bool), lower, lower.mT)
        weights = counts / counts.sum()
        if self.structure.shared:
            covariances[:] = np.tensordot(weights, covariances, 1)
        if self.structure.diagonal:
            covariances *= np.eye(means.shape[1])
        return Gaussians(weights, means + shifts, covariances)

    def floored(self, free: Gaussians) -> Gaussians:
        """Raise eigenvalues to 1, which is the exact M step under that constraint."""
        if self.structure.diagonal:
            covariances = np.maximum(free.covariances, np.eye(free.means.shape[1]))
        else:
            variances, axes = np.linalg.eigh(free.covariances)
            lift = np.maximum(RESOLVED * variances.sum(axis=1, keepdims=True), 1) - variances
            covariances = free.covariances + (axes * np.maximum(lift, 0)[:, None]) @ axes.mT
        return Gaussians(free.weights, free.means, covariances)

    def step(self, here: Gaussians) -> tuple[float, Gaussians]:
        """The log likelihood here, and the next point."""
        log_likelihood, moments = self.expect(here)
        return log_likelihood, self.floored(self.unfloored(here.means, moments))

    def climb(self, here: Gaussians, tolerance: float, cycles: int) -> Climb:
        """Iterate until a cycle gains less than `tolerance` per row. The likelihood never falls.

        A cycle takes two steps and extrapolates them: SQUAREM (Varadhan and Roland 2008).
        """
        value, first = self.step(here)
        gain = np.inf
        for _ in range(cycles):
            before = value
            plain, second = self.step(first)
            leap = self.floored(_extrapolate(here, first, second))
            value, after = self.step(leap)
            here, value, first = (leap, value, after) if value >= plain else (first, plain, second)
            if (gain := (value - before) / len(self.Z)) < tolerance:
                break
        return Climb(here, value, gain)


def _extrapolate(start: Gaussians, first: Gaussians, second: Gaussians) -> Gaussians:
    """Leap along the parabola through three iterates. The weights, as logs, stay positive."""
    paths = [(np.log(g.weights), g.means, g.covariances) for g in (start, first, second)]
    moves = [(b - a, c - 2 * b + a) for a, b, c in zip(*paths, strict=True)]
    # The means' moves, each in its component's own metric, set the length.
    speed, bend = (np.linalg.norm(first.roots @ move[..., None]) for move in moves[1])
    length = min(max(speed / (bend + 1e-300), 1), 30)
    logs, means, covariances = (
        a + 2 * length * r + length**2 * v for a, (r, v) in zip(paths[0], moves, strict=True)
    )
    weights = np.exp(np.maximum(logs - logs.max(), -100))
    return Gaussians(weights / weights.sum(), means, covariances)
