"""A quadratic stand-in for the log likelihood, fitted where the chains are.

It is exact for the gaussian family. For the others it only shapes the proposals.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from pmlcore._native.densities.groups import GroupedRows
from pmlcore.inference.groups.blocks import Block, noise_position
from pmlcore.model.groups import GroupedModel
from pmlcore.model.row_blocks import from_blocks

STATES_FOR_CURVATURE = 6
LEAST_CHORD = 0.25  # The share of `_chord` that a row's curvature keeps once the climb is over.


@dataclass(frozen=True, eq=False)
class Quadratic:
    """-count log(sigma) - c (squares - linear'x + x' curvature x / 2), for a state x.

    c is (sigma at `centre` / sigma)^2, and 1 for a model that is not linear, whose `noise` is -1.
    """

    centre: np.ndarray
    noise: int
    count: float
    squares: float
    linear: np.ndarray
    curvature: sparse.csr_array

    @classmethod
    def around(cls, model: GroupedModel, states: np.ndarray) -> Self:
        """Match the mean gradient over the states, and their mean curvature if they are several.

        A lone state is a step of the first climb and may be far out, so it gets more curvature.
        """
        noise, likelihood, centre = noise_position(model), model.likelihood(), states.mean(axis=0)
        states = np.where(np.arange(len(centre)) == noise, centre, states)
        curvature = _curvature(model, likelihood, _few(states))
        gradient = likelihood.gradients(states).mean(axis=0)
        linear = gradient + curvature @ centre
        if noise < 0:
            return cls(centre, noise, 0.0, 0.0, linear, curvature)
        count, linear[noise] = row_weights(model).sum(), 0
        bowl = np.mean([x @ (curvature @ x) / 2 for x in states]) - linear @ centre
        return cls(centre, noise, count, (gradient[noise] + count) / 2 - bowl, linear, curvature)


@dataclass(frozen=True, eq=False)
class Surrogate:
    """A block's part of the quadratic, as `Arrow` holds it, and its coupling to the `rest`.

    `tilt` corrects the slope of the scales' marginal, and `widths` are their slices' first steps.
    """

    block: Block
    quadratic: Quadratic
    tree: np.ndarray
    link: np.ndarray
    tail: np.ndarray
    rest: sparse.coo_array
    tilt: np.ndarray
    widths: np.ndarray

    @classmethod
    def of(cls, block: Block, quadratic: Quadratic, widths: np.ndarray) -> Self:
        """`widths` has an entry for each position in a state."""
        curvature = quadratic.curvature
        nodes, dense = np.split(block.members, [len(block.parent)])
        tree = np.zeros((len(nodes), block.depth))
        below = above = np.arange(len(nodes))
        for k in range(block.depth):
            tree[below, k] = curvature[nodes[below], nodes[above]]
            above = block.parent[above]
            below, above = below[above >= 0], above[above >= 0]
        border, outside = curvature[dense], curvature[block.others].tocoo()
        places = outside.col.astype(np.int32), block.others[outside.row].astype(np.int32)
        return cls(
            block,
            quadratic,
            tree,
            np.ascontiguousarray(border[:, nodes].toarray().T),
            border[:, dense].toarray(),
            sparse.coo_array((outside.data, places), curvature.shape),
            np.zeros(len(block.scales)),
            widths[block.scales],
        )


def responses(model: GroupedModel) -> np.ndarray:
    return from_blocks(model.rows.y, model.rows.count)[:, 0]


def row_weights(model: GroupedModel) -> np.ndarray:
    rows = model.rows
    return (
        np.ones(rows.count) if rows.weights is None else from_blocks(rows.weights, rows.count)[:, 0]
    )


def effect_columns(model: GroupedModel) -> sparse.csr_array:
    """What multiplies each position after the fixed parameters, as (row, position)."""
    rows, size = model.rows.count, model.fixed.size
    index, values = (from_blocks(part, rows) for part in model.slots)
    pointers = np.arange(0, index.size + 1, index.shape[1])
    shape = rows, model.state_size - size
    return sparse.csr_array((values.ravel(), index.ravel() - size, pointers), shape)


def row_curvatures(model: GroupedModel, states: np.ndarray) -> np.ndarray:
    """Each row's unweighted curvature in its linear predictor, on average over some states."""
    likelihood, states = model.likelihood(), _few(states)
    secants = np.mean([_secant(likelihood, state, model.unit) for state in states], axis=0)
    if model.fixed.linear or "sigma" not in model.fixed.family.parameters:
        return secants
    chords = np.mean([_chord(model, likelihood, state) for state in states], axis=0)
    return np.maximum(secants, chords if len(states) == 1 else LEAST_CHORD * chords)


def _few(states: np.ndarray) -> np.ndarray:
    return states[:: -(-len(states) // STATES_FOR_CURVATURE)]


def _curvature(
    model: GroupedModel, likelihood: GroupedRows, states: np.ndarray
) -> sparse.csr_array:
    """A'WA, which is never indefinite. A has the design's, extras' and effects' columns."""
    rows, size, terms = model.rows.count, model.fixed.size, len(model.fixed.prior.root)
    weights, climbing = row_curvatures(model, states), len(states) == 1
    columns = np.zeros((rows, size))
    columns[:, :terms] = from_blocks(model.rows.x, rows)

    # A distributional parameter's column is the change in eta that would move the row's slope as much.
    parameters = np.setdiff1d(np.arange(terms, size), noise_position(model))
    centre, own = states.mean(axis=0), np.zeros((len(parameters), len(parameters)))
    for k, j in enumerate(parameters):
        pair = np.array([centre, centre])
        pair[:, j] += -0.05, 0.05
        behind, ahead = (likelihood.row_scores(state)[1] for state in pair)
        columns[:, j] = (behind - ahead) / 0.1 / np.maximum(weights, weights.mean() / 100)
        own[k] = np.subtract(*likelihood.gradients(pair)[:, parameters]) / 0.1

    weights *= row_weights(model)
    weighted = weights[:, None] * columns
    fixed = columns.T @ weighted
    # What those columns leave of the extras' own curvature.
    scales, axes = np.linalg.eigh((own + own.T) / 2 - fixed[np.ix_(parameters, parameters)])
    # With as much curvature as slope, a step changes their logarithms by about 1 at most.
    least = np.abs(likelihood.gradients(states)[0, parameters] @ axes) if climbing else 0
    fixed[np.ix_(parameters, parameters)] += (axes * np.maximum(scales, least)) @ axes.T

    Z = effect_columns(model)
    cross = sparse.csr_array(Z.T @ weighted)
    blocks = [[sparse.csr_array(fixed), cross.T], [cross, Z.T @ (weights[:, None] * Z)]]
    return sparse.block_array(blocks, format="csr")


def _secant(likelihood: GroupedRows, state: np.ndarray, unit: float) -> np.ndarray:
    """Each row's fall in slope over a fraction of its noise, which serves a kink as well."""
    noise = np.median(np.abs(likelihood.row_scores(state)[1]))
    step = 0.3 * min(unit, 1 / noise) if noise else 0.3 * unit
    behind, ahead = (likelihood.row_scores(state, shift)[1] for shift in (-step, step))
    return np.maximum(behind - ahead, 0) / (2 * step)


def _chord(model: GroupedModel, likelihood: GroupedRows, state: np.ndarray) -> np.ndarray:
    """Each row's slope over its residual: the weight of iteratively reweighted least squares.

    Away from a kink, or in a heavy tail, a row has a slope but no curvature. A group of such rows
    would gain without bound under the stand-in, and take its sd to infinity.
    """
    eta, slopes = likelihood.row_scores(state)
    sigma = np.exp(state[len(model.fixed.prior.root)])
    return np.abs(slopes) / np.maximum(np.abs(responses(model) - eta), sigma)
