"""Sampling a model again without some rows, to predict them."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from scipy.special import logsumexp

from pmlcore.diagnostics import efficiency
from pmlcore.errors import ConvergenceError, ModelError
from pmlcore.inference.draws import Draws
from pmlcore.inference.evidence import bridge, integrate
from pmlcore.inference.methods import infer
from pmlcore.inference.result import DEFAULT_DRAWS, Result, Settings
from pmlcore.model import Model, RowBlocks
from pmlcore.model.row_blocks import BLOCK_ROWS

# Refits may spend so many multiply-adds a draw, and as much again as ten passes over the rows.
REFIT_EFFORT, MOST_REFITS = 2e7, 100
# With groups a draw costs about as much as this many passes, and this much more for each effect.
GROUPED_PASSES, EFFECT_COST = 10, 5000
# A refit's length is fixed. It serves one number, whose own Monte Carlo error is then checked.
MAX_R_HAT = 1.05
FOLDS = 10
FITTING_DRAWS = 10  # the least effective number behind a row's mean likelihood


def affordable_refits(rows: RowBlocks, cost: float) -> float:
    """How many refits can be afforded. Cost is counted and not timed, so that a seed repeats."""
    return min((REFIT_EFFORT + 10 * rows.cost) / cost, MOST_REFITS)


def sample_again(model: Model, rng: np.random.Generator) -> Result | None:
    result = infer(model, "auto", Settings(int(rng.integers(2**48)), DEFAULT_DRAWS))
    return result if result.diagnostics["r_hat"].max(initial=1) <= MAX_R_HAT else None


def refit_without(
    model: Model, points: np.ndarray, row: int, weights: np.ndarray, rng: np.random.Generator
) -> float | None:
    """log p(y[row] | the rest), the ratio of the evidences with the row and without it.

    Averaging the row's likelihood over the new draws would fail just where refits are needed, for
    an outlier or a level's only row, since few draws or none then fit the row.
    """
    rows, reduced = model.rows.observed(), model.reweighted(weights)
    if (result := sample_again(reduced, rng)) is None:
        return None
    others = reduced.unconstrain(result.values)
    direct = bridge(row_log_likelihood(rows, row, points), row_log_likelihood(rows, row, others))
    if direct.se > 0.05:
        whole, part = integrate(model, Draws(points), rng), integrate(reduced, Draws(others), rng)
        if whole.reliable and part.reliable and math.hypot(whole.se, part.se) < direct.se:
            return whole.estimate - part.estimate
    return direct.estimate if direct.reliable else None


def in_folds(
    model: Model,
    rows: np.ndarray,
    frequency: np.ndarray,
    pointwise: Callable[[np.ndarray, Result], np.ndarray],
    rng: np.random.Generator,
) -> Iterator[tuple[int, float]]:
    """Rows with their log densities, once a tenth of them at a time is left out.

    A row is passed over if too few of the new draws fit it.
    """
    for fold in np.array_split(rng.permutation(rows), min(FOLDS, len(rows))):
        weights = np.ones(len(frequency))
        weights[fold] = 1 - 1 / frequency[fold]
        with suppress(ModelError, ConvergenceError, np.linalg.LinAlgError):
            if result := sample_again(model.reweighted(weights), rng):
                for row, logs in zip(fold, pointwise(fold, result), strict=True):
                    if efficiency(logs) * len(logs) >= FITTING_DRAWS:
                        yield row, logsumexp(logs) - math.log(len(logs))


def row_log_likelihood(rows: RowBlocks, row: int, points: np.ndarray) -> np.ndarray:
    """The log likelihood of one row, at points along the last axis."""
    block, place = divmod(row, BLOCK_ROWS)
    up_to_row = rows.density(slice(block * BLOCK_ROWS, row + 1))
    logs = up_to_row.pointwise(points.reshape(-1, points.shape[-1]))
    return logs[:, place].reshape(points.shape[:-1])
