"""The weighted likelihood bootstrap (Rubin 1981; Newton and Raftery 1994).

Each replicate gives the observations exponential weights where resampling would give Poisson
counts. The spread is the same, but no row drops out, so a rare level or event never leaves a
replicate without an estimate. Under a survey's design, whole units are weighted within strata.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pmlcore import progress
from pmlcore.errors import ConvergenceError
from pmlcore.inference.gaussian.dense import DenseGaussian
from pmlcore.inference.mode import find_mode
from pmlcore.inference.optimizing import CONVERGED
from pmlcore.inference.result import Result, Settings
from pmlcore.inference.unbounded import AtBoundary
from pmlcore.model import Model, RowBlocks
from pmlcore.model.row_blocks import as_blocks
from pmlcore.parallel import map_threads

TOLERANCE = 1e-5
CELLS, TOGETHER = 2**18, (4, 64)  # rows x replicates in a batch, and its least and most replicates
# A quasi-Newton search ends with a step this short, which leaves far less error again. It is a
# share of how far the replicates' first steps spread in each parameter. In the logarithms of the
# family's parameters, which may be running off to a limit, it is also a length.
LAST_STEP, MOST_STEPS = 0.015, 25


def bootstrap(model: Model, settings: Settings) -> Result:
    mode, rows, laplace = find_mode(model), model.rows.observed(), None
    if not model.family.working:  # A kink has no curvature to go by.
        with suppress(ConvergenceError):
            laplace = mode.laplace()
    y, frequency = rows.response(), None if rows.weights is None else rows.frequencies()
    count, size = math.prod(settings.shape), int(np.clip(CELLS // rows.count, *TOGETHER))

    def resampled(rng: np.random.Generator) -> RowBlocks:
        if model.survey:
            return replace(rows.weighted(model.survey.replicate(rng)), threads=1)
        columns, weights = model.family.resample(y, frequency, rng)
        blocks = rows.y if columns is y else as_blocks(columns)
        return replace(rows, y=blocks, weights=as_blocks(weights), threads=1)

    def by_newton(drawn: RowBlocks) -> np.ndarray:
        try:
            with progress.showing(False):
                return find_mode(model.on(drawn), TOLERANCE, mode.point).point
        except AtBoundary as limit:  # The other parameters have their values in that limit.
            return limit.point

    def batch(start: int) -> np.ndarray:
        rng = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(start,)))
        drawn = [resampled(rng) for _ in range(min(size, count - start))]
        points = np.full((len(drawn), model.size), np.nan)
        if laplace:
            with np.errstate(all="ignore"):
                points = _by_quasi_newton(model, laplace, drawn)
        for k in np.flatnonzero(np.isnan(points[:, 0])):
            points[k] = by_newton(drawn[k])
        return points

    progress.stage("Bootstrapping")
    # On few rows a replicate is mostly Python, which threads would only slow down.
    threads = model.threads if rows.cost > 2e5 else 1
    points = np.vstack(map_threads(batch, range(0, count, size), threads))
    values = model.constrain(points.reshape(*settings.shape, -1))
    return Result("bootstrap", values, model.constrain(mode.point), checks=(CONVERGED,))


def _by_quasi_newton(model: Model, around: DenseGaussian, drawn: Sequence[RowBlocks]) -> np.ndarray:
    """Each replicate's mode, or NaN if its search does not settle.

    It is L-BFGS (Nocedal 1980) in the standard scores of the whole table's estimate, where a
    replicate's curvature is nearly the identity. So a few gradients do, without a line search.
    """
    likelihoods, prior = [rows.density() for rows in drawn], model.prior_density()
    found = np.full((len(drawn), model.size), np.nan)
    left, z = np.arange(len(drawn)), np.zeros_like(found)
    pairs: list[np.ndarray] = []  # each step, and the fall in the gradient along it
    step = before = z
    for turn in range(MOST_STEPS):
        points = around.points(z)
        scores = [likelihoods[k].gradients(x[None]) for k, x in zip(left, points, strict=True)]
        gradient = (np.concatenate(scores) + prior.gradients(points)) @ around.root
        concave = np.vecdot(step, before - gradient) > 0 if turn else np.ones(len(z), dtype=bool)
        pairs += [np.array([step, before - gradient])] if turn else []
        step = _ascent(gradient, pairs)
        moves = step @ around.root.T
        sizes = np.abs(model.directions(moves)[:, model.layout.listed])
        logs = np.abs(moves[:, model.index.parameters])
        if not turn:
            spread = np.sqrt(np.mean(sizes**2, axis=0))
        settled = concave & (sizes < LAST_STEP * spread).all(1) & (logs < LAST_STEP).all(1)
        found[left[settled]] = around.points((z + step)[settled])
        if not (going := concave & ~settled & np.isfinite(step).all(axis=1)).any():
            break
        left, z, step, before = left[going], (z + step)[going], step[going], gradient[going]
        pairs = [pair[:, going] for pair in pairs]
    return found


def _ascent(gradient: np.ndarray, pairs: Sequence[np.ndarray]) -> np.ndarray:
    """The two-loop recursion, for each row."""
    step, amounts = gradient.copy(), []
    for move, fall in reversed(pairs):
        amounts.append(np.vecdot(move, step) / np.vecdot(move, fall))
        step -= amounts[-1][:, None] * fall
    for (move, fall), amount in zip(pairs, reversed(amounts), strict=True):
        step += (amount - np.vecdot(fall, step) / np.vecdot(move, fall))[:, None] * move
    return step
