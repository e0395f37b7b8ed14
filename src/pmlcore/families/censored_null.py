"""The model without predictors for censored rows, which has no closed form."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from pmlcore._native.algebra.matrix import BLOCK_ROWS
from pmlcore._native.likelihoods.likelihood import Likelihood
from pmlcore._native.likelihoods.pointwise import log_likelihoods
from pmlcore.families.contract import NullModel

MOST_ROWS = 1024  # of each side in a sample
# The log spread is drawn this weakly to that of the recorded values, and stays this near to it.
SPREAD_SD, FARTHEST = 1.0, 5.0
STEP, MOST_STEPS, CLOSE = 1e-3, 100, 1e-5
STENCIL = np.array(list(product((-1, 0, 1), repeat=2)))
LENGTHS = 2.0 ** np.arange(2, -12, -2)[:, None]


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows that stand for a table. Of each side it keeps at most `MOST_ROWS`, at even quantiles.

    So rare events are all kept, however many rows are censored.
    """

    y: np.ndarray
    side: np.ndarray
    counts: np.ndarray
    offset: np.ndarray

    @classmethod
    def of(
        cls, y: np.ndarray, side: np.ndarray, counts: np.ndarray | None, offset: np.ndarray | None
    ) -> Self:
        """A row whose `side` is not -1, 0 or 1 is left out."""
        counts = np.ones(len(y)) if counts is None else counts
        offset = np.zeros(len(y)) if offset is None else offset
        kept, weights = [], []
        for rows in (np.flatnonzero(side == k) for k in (-1, 0, 1)):
            own = counts[rows]
            if len(rows) > MOST_ROWS:
                order = np.argsort(y[rows, 0] - offset[rows])
                each, below = own.sum() / MOST_ROWS, np.cumsum(own[order])
                rows = rows[order[np.searchsorted(below, each * (np.arange(MOST_ROWS) + 0.5))]]
                own = np.full(MOST_ROWS, each)
            kept.append(rows)
            weights.append(own)
        rows = np.concatenate(kept)
        return cls(y[rows], side[rows], np.concatenate(weights), offset[rows])

    def __add__(self, other: Self) -> Self:
        return self.of(*(np.concatenate([x, vars(other)[key]]) for key, x in vars(self).items()))

    @property
    def balanced_counts(self) -> np.ndarray:
        """Counts by which each side has the same say."""
        codes = self.side.astype(int) + 1
        return self.counts * self.counts.sum() / np.bincount(codes, self.counts)[codes]


def fit_null(kernel: Likelihood, sample: Sample, rough: NullModel) -> NullModel:
    """Refine the centre and first parameter of a `rough` null model, by Newton's method.

    A point is the change in the centre, in units of the noise, and that in the log parameter.
    """
    rows, logs = len(sample.y), np.log([*rough.parameters, 1.0])
    noise = rough.information**-0.5
    padded = np.pad(sample.y, [(0, -rows % BLOCK_ROWS), (0, 0)])
    blocks = padded.reshape(-1, BLOCK_ROWS, padded.shape[1]).transpose(0, 2, 1).copy()

    def heights(points: np.ndarray) -> np.ndarray:
        eta = sample.offset[:, None] + (rough.centre + noise * points[:, 0])
        parameters = logs + np.outer(points[:, 1], np.arange(len(logs)) == 0)
        total = sample.counts @ log_likelihoods(kernel, blocks, eta, parameters)
        return np.fmax(total - (points[:, 1] / SPREAD_SD) ** 2 / 2, -1e300)

    point = np.zeros(2)
    for _ in range(MOST_STEPS):
        around = heights(point + STEP * STENCIL).reshape(3, 3)
        slope, curvature = _differences(around)
        sizes, axes = np.linalg.eigh(curvature)
        step = axes @ (slope @ axes / np.maximum(np.abs(sizes), 1e-8))
        trials = point + LENGTHS * step / max(1, abs(step[1]), abs(step[0]) / 20)
        trials[:, 1] = trials[:, 1].clip(-FARTHEST, FARTHEST)
        if not (found := heights(trials)).max() > around[1, 1] + CLOSE:
            break
        point = trials[found.argmax()]
    logs[0] += point[1]
    return replace(
        rough,
        centre=rough.centre + noise * point[0],
        information=max(curvature[0, 0], 1e-4) / noise**2 / sample.counts.sum(),
        parameters=tuple(np.exp(logs[:-1])),
    )


def _differences(around: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and minus the Hessian, from the values on the `STENCIL`."""
    level, first, second = np.array([[0, 1, 0], [-0.5, 0, 0.5], [-1, 2, -1]])
    slope = np.array([first @ around @ level, level @ around @ first]) / STEP
    mixed = -first @ around @ first
    curvature = np.array([[second @ around @ level, mixed], [mixed, level @ around @ second]])
    return slope, curvature / STEP**2
