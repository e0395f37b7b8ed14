"""Partitions from which EM starts: k-means in several views of the rows.

In the columns as they are, k-means cuts across long parallel clusters, and noise in many columns
hides a gap in one. So some views keep only the directions in which the rows look most bimodal.
"""

from itertools import cycle, islice

import numpy as np

from pmlcore._native.learning.mixture_runs import k_means
from pmlcore.model.row_blocks import as_blocks

# The pursuit of bimodal directions follows so many at once, for so many steps, on so many rows.
PURSUED, STEPS, PURSUIT_ROWS = 16, 12, 2000


class Views:
    """Several views of the rows, from their `standardized` columns and their `floored` ones."""

    def __init__(self, standardized: np.ndarray, floored: np.ndarray) -> None:
        self.rows, views = len(standardized), [standardized, floored]
        if standardized.shape[1] > 1:
            sample = standardized[:: -(-self.rows // PURSUIT_ROWS)]
            sample = sample - sample.mean(axis=0)
            bimodal = standardized @ _bimodal_directions(sample)
            columns = standardized[:, _unimodality(sample).argsort()[:3]]
            views = [standardized, bimodal[:, :1], floored, bimodal[:, :2], columns[:, :1]]
            views += [standardized, bimodal, floored, columns, standardized]
        self.panels = [as_blocks(view) for view in views]

    def partitions(self, count: int, starts: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Labels from so many starts, less those that repeat an earlier partition."""
        distinct = {}
        for view in islice(cycle(self.panels), starts if count > 1 else 1):
            labels = k_means(view, self.rows, count, rng.random((count, 2 + int(np.log(count)))))
            first_rows = np.zeros(count, int)
            first_rows[labels[::-1]] = np.arange(self.rows)[::-1]
            distinct[first_rows[labels].tobytes()] = labels
        return list(distinct.values())


def _unimodality(centred: np.ndarray) -> np.ndarray:
    """Each column's kurtosis less its squared skewness: 3 for a normal, and 1 for two points."""
    squares = centred * centred
    variances = squares.mean(axis=0)
    third, fourth = (squares * centred).mean(axis=0), (squares * squares).mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):  # A constant column sorts last.
        return fourth / variances**2 - third**2 / variances**3


def _bimodal_directions(centred: np.ndarray) -> np.ndarray:
    """Up to three distinct projections of unit variance that minimize `_unimodality`, best first.

    The search starts from the columns and the principal components, and takes damped Newton
    steps in whitened coordinates, as FastICA does (Hyvärinen 1999).
    """
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    sds = np.sqrt(np.maximum(variances, 1e-12 * variances[-1] + 1e-100))
    white = centred @ (axes / sds)
    directions = np.hstack([(axes * sds).T, np.eye(len(sds))])
    directions = directions[:, _unimodality(white @ directions).argsort()[:PURSUED]]
    directions /= np.linalg.norm(directions, axis=0)
    for _ in range(STEPS):
        y = white @ directions
        squares = y * y
        slopes = squares * (4 * y - 6 * np.vecdot(squares.T, y.T) / len(y))
        directions = 14 * directions - white.T @ slopes / len(y)
        directions /= np.linalg.norm(directions, axis=0)
    kept: list[np.ndarray] = []
    for direction in directions.T[_unimodality(white @ directions).argsort()]:
        if all(abs(direction @ other) < 0.7 for other in kept):
            kept.append(direction)
    return (axes / sds) @ np.transpose(kept[:3])
