"""A quadratic approximation of the log likelihood, fitted where the chains are.

It is exact for the gaussian family. For the others it only shapes the proposals.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import iadd
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from pmlcore.families.censored import Censored
from pmlcore.inference.gaussian.blocks import GibbsBlock
from pmlcore.model import Model, RowBlocks
from pmlcore.model.coupling import Coupling
from pmlcore.model.curvature import RowCurvature, row_curvatures, semidefinite, with_parameters
from pmlcore.model.index import positions
from pmlcore.model.risk_blocks import RiskBlocks

STATES_FOR_CURVATURE = 6
LEAST_CHORD = 0.25  # The share of `_chord` that a row's curvature keeps once the search is over.
LEAST_SHARE = 0.1  # of the curvature in a family's parameter that its column gives

Measure = Callable[[RowBlocks], RowCurvature]


class SparseRows(NamedTuple):
    """Row k has the `entries` from starts[k] to starts[k + 1], in their `columns`."""

    starts: np.ndarray
    columns: np.ndarray
    entries: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array | None, rows: np.ndarray) -> Self:
        if matrix is None:
            return cls(np.zeros(len(rows) + 1, np.intc), np.zeros(1, np.intc), np.zeros(1))
        part = matrix[rows]
        return cls(part.indptr.astype(np.intc), part.indices.astype(np.intc), part.data)


@dataclass(frozen=True, eq=False)
class BlockQuadratic:
    """-count log(sigma) - c (squares - linear'x + x' curvature x / 2), for a block's members x.

    Other coefficients are at the `centre`, where the state has this `gradient`. c is (sigma at
    the centre / sigma)^2, or 1 if the block has no `noise`. The rows of `tilt` correct the
    slope and the curvature of the scales' marginal, along each axis. `coupling` holds the
    curvature's rows for the other blocks' coefficients.
    """

    block: GibbsBlock
    centre: np.ndarray
    gradient: np.ndarray
    curvature: tuple[np.ndarray, ...]  # the arrays of a `BlockArrow`
    linear: np.ndarray
    squares: float
    count: float
    tilt: np.ndarray
    coupling: SparseRows


def expand(
    model: Model, blocks: Sequence[GibbsBlock], states: np.ndarray, measure: Measure | None = None
) -> list[BlockQuadratic]:
    """Match the mean gradient over the states, and the curvature that `measure` finds in the rows.

    By default that is the mean over the states. A lone state may be far out, so it gets more.
    """
    centre = states.mean(axis=0)
    states = centre[None] if model.family.quadratic else states
    measure = measure or usual_measure(model, states)
    bare = [
        replace(block, terms=[], forest=[]) for block in blocks
    ]  # They may go to other processes.
    count, gradient, parts, coupling = model.rows.total(partial(_sums, bare, states, measure))
    if model.absent:  # Only dense terms have one, and so one block.
        (point, (_, slope, bend)), ((arrays, product),) = model.absent, parts
        members = blocks[0].members
        arrays[2][:] += (own := bend[np.ix_(members, members)])
        product += own @ centre[members] + (slope - bend @ (centre[: len(point)] - point))[members]
    found = []
    for block, (curvature, product) in zip(blocks, parts, strict=True):
        own, squares = gradient[block.members], 0.0
        if block.noise is not None:
            squares = (gradient[block.noise] + count) / 2
            squares += (own + product / 2) @ centre[block.members]
        tilt, others = np.zeros((2, len(block.scales))), SparseRows.of(coupling, block.others)
        found.append(
            BlockQuadratic(
                block, centre, gradient, curvature, own + product, squares, count, tilt, others
            )
        )
    return found


def usual_measure(model: Model, states: np.ndarray) -> Measure:
    if not (modelled := model.family.modelled):
        return partial(_averaged, Averaging.of(model), states)
    spikes = [k for k, own in enumerate((*modelled, *model.family.declared), 1) if own.spike]
    return partial(_matched, spikes, states)


def exact_curvature(state: np.ndarray, rows: RowBlocks) -> RowCurvature:
    """A `Measure` that leaves the family's parameters out."""
    return RowCurvature.of(rows, row_curvatures(rows, state))


def _sums(
    blocks: Sequence[GibbsBlock], states: np.ndarray, measure: Measure, rows: RowBlocks
) -> Any:
    curvature, centre, parts = measure(rows), states.mean(axis=0), []
    for block in blocks:
        curvature.add_to(matrix := block.matrix(), block.places)
        product = curvature.compiled().times(centre * (block.places >= 0))
        product = product[block.members]
        if isinstance(rows, RiskBlocks):
            coupled = Coupling.of(rows, matrix, block.places)
            product -= coupled.subtract(matrix, _few(states), centre[block.members])
        parts.append((matrix.arrays, product))
    gradient = rows.gradients(states).mean(axis=0)
    coupling = curvature.in_slots(len(centre)) if len(blocks) > 1 else None
    return rows.frequencies().sum(), gradient, tuple(parts), coupling


def _few(states: np.ndarray) -> np.ndarray:
    return states[:: -(-len(states) // STATES_FOR_CURVATURE)]


class Averaging(NamedTuple):
    """What is needed of a model in order to average its rows' curvatures."""

    unit: float
    sigma: int | None
    parameters: np.ndarray
    is_constant: bool
    is_censored: bool

    @classmethod
    def of(cls, model: Model) -> "Averaging":
        index, unit = model.index, model.null_model.unit
        is_censored = isinstance(model.family.base, Censored)
        parameters = positions(index.parameters)
        return cls(unit, index.sigma, parameters, model.family.quadratic, is_censored)

    def curvatures(self, rows: RowBlocks, states: np.ndarray) -> np.ndarray:
        """The rows' curvatures (predictor, predictor, row), unweighted and never indefinite."""
        states = _few(states)
        if self.is_constant or rows.kernel.predictors > 1:
            mean = np.mean([row_curvatures(rows, state) for state in states], axis=0)
            return semidefinite(mean) if rows.owners else mean
        if self.sigma is None:
            found = np.maximum(sum(row_curvatures(rows, s) for s in states) / len(states), 0)
            if len(states) > 1 or not len(self.parameters):
                return found
            # A row with a score and no curvature would gain without bound.
            scores = rows.density().derivatives(states[0])[1][0]
            return np.maximum(found, np.minimum(scores**2, found.mean()))
        secants, chords = np.mean([self._secant_and_chord(rows, state) for state in states], axis=0)
        return np.maximum(secants, chords if len(states) == 1 else LEAST_CHORD * chords)[None, None]

    def _secant_and_chord(self, rows: RowBlocks, state: np.ndarray) -> np.ndarray:
        """The fall in a row's score over a fraction of its noise, and its score over its residual.

        The first serves a kink as well. But away from a kink, or in a heavy tail, a row has a
        score and no curvature. A group of such rows would gain without bound, and take its sd to
        infinity. The second is the weight of iteratively reweighted least squares.
        """
        density = rows.density()
        (eta,), (scores, *_), _ = density.derivatives(state)
        noise = np.median(np.abs(scores))
        if self.is_censored:  # Most rows may have next to no score, however small sigma is.
            noise = max(noise, 0.25 * np.exp(-state[self.sigma]))
        step = 0.3 * min(self.unit, 1 / noise) if noise else 0.3 * self.unit
        behind, ahead = (density.derivatives(state, shift)[1][0] for shift in (-step, step))
        secants = np.maximum(behind - ahead, 0) / (2 * step)
        residuals = np.maximum(np.abs(rows.first_response() - eta), np.exp(state[self.sigma]))
        return np.array([secants, np.abs(scores) / residuals])


def _averaged(how: Averaging, states: np.ndarray, rows: RowBlocks) -> RowCurvature:
    curvatures = how.curvatures(rows, states)
    if how.is_constant or not len(how.parameters):
        return RowCurvature.of(rows, curvatures)
    # A parameter's column is the change in eta that would move the row's score as much.
    weights, frequencies, density = curvatures[0, 0], rows.frequencies(), rows.density()
    columns, own = np.empty((len(how.parameters), rows.count)), []
    for column, position in zip(columns, how.parameters, strict=True):
        pair = np.array([states.mean(axis=0)] * 2)
        pair[:, position] += -0.05, 0.05
        falls = np.subtract(*(density.derivatives(state)[1] for state in pair)) / 0.1
        column[:] = falls[0] / np.maximum(weights, weights.mean() / 100)
        own.append(falls[1:] @ frequencies)
    explained = (columns * weights * frequencies) @ columns.T
    if len(states) > 1:  # In the posterior the columns' noise must not outweigh the true curvature.
        shrink = np.sqrt(np.clip(np.diag(own) / np.diag(explained + 1e-200), LEAST_SHARE, 1))
        columns, explained = columns * shrink[:, None], explained * np.outer(shrink, shrink)
    # What those columns leave of the parameters' own curvature.
    scales, axes = np.linalg.eigh((np.array(own) + np.transpose(own)) / 2 - explained)
    # With as much curvature as score, a step changes their logarithms by about 1 at most.
    least = np.abs(rows.gradients(states)[0, how.parameters] @ axes) if len(states) == 1 else 0
    total = explained + (axes * np.maximum(scales, least)) @ axes.T
    return RowCurvature.of(rows, np.vstack([weights, weights * columns])[None], total)


def _matched(spikes: Sequence[int], states: np.ndarray, rows: RowBlocks) -> RowCurvature:
    """Where parameters have linear predictors, a row's curvature is seldom definite by itself.

    Each is made so, and all are then turned alike until they add up to the true total again. The
    parameters at `spikes` are spreads, of which every row tells about as much, and next to nothing
    jointly with the mean. What a row shows beyond that is noise.
    """
    states, frequencies = _few(states), rows.frequencies()
    found = reduce(iadd, (with_parameters(rows, state) for state in states)) / len(states)
    total, diagonal = found @ frequencies, np.einsum("kki->ki", found)
    for k in spikes:
        has_say = diagonal[k] != 0
        found[0, k] = found[k, 0] = 0
        diagonal[k] = has_say * total[k, k] / max(has_say @ frequencies, 1)
    if len(states) == 1:  # A row with a score and no curvature would gain without bound.
        scores = rows.density().derivatives(states[0])[1]
        usual = np.maximum(diagonal, 0).mean(axis=1, keepdims=True)
        diagonal[:] = np.maximum(diagonal, np.minimum(scores**2, usual))
        # With as much curvature as score, a step changes a logarithm by about 1 at most.
        for k, pull in enumerate(np.abs(scores[1:] @ frequencies), 1):
            total[k, k] = max(total[k, k], pull)
            diagonal[k] += max(pull - diagonal[k] @ frequencies, 0) / frequencies.sum()
    found = semidefinite(found)
    with suppress(np.linalg.LinAlgError):
        wanted, held = np.linalg.cholesky([total, found @ frequencies])
        turn = np.linalg.solve(held.T, wanted.T).T
        found = np.einsum("ak,kmi,bm->abi", turn, found, turn, optimize=True)
    return RowCurvature.of_whole(rows, found)
