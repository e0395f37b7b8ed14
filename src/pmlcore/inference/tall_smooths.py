"""The Gaussian approximation of a tall table's model with smooths, from very few passes.

The log likelihood of so many rows is all but quadratic. So between passes the coefficients and the
scales are both moved under its expansion, as in performance iteration (Wood, Goude and Shaw 2015).
"""

from dataclasses import replace
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from pmlcore import progress
from pmlcore.inference.gaussian.arrow import ArrowGaussian, approximate
from pmlcore.inference.gaussian.blocks import GibbsBlock, partition
from pmlcore.inference.gaussian.quadratic import BlockQuadratic, SparseRows
from pmlcore.inference.starts import first_state
from pmlcore.model import Expansion, Model
from pmlcore.model.curvature import likelihood_expansion
from pmlcore.model.rows import Rows

LEAST_ROWS, ROWS_PER_COLUMN = 20_000, 200
SAMPLE_ROWS_PER_COLUMN = 40
PASSES, ROUNDS = 4, 6  # over the rows, and of slices in the scales after each
# The squared distance in sds from the expansion's mode to the true one: to sample, and to judge.
NEAR, ROUGH = 3.0, 50.0

# The last trial of the bases leaves its expansion to the sampler.
_EXPANSIONS: WeakKeyDictionary[Rows, tuple[np.ndarray, Expansion]] = WeakKeyDictionary()


def is_tall(model: Model) -> bool:
    """Whether it has smooths and no other terms, and so many rows in memory that passes count."""
    family, rows = model.family, model.rows
    if not model.smooths or model.indexed or rows.scanned or model.prior.hierarchical:
        return False
    least = max(LEAST_ROWS, ROWS_PER_COLUMN * model.index.dense.stop)
    return model.noise is None and not family.resistant and rows.count >= least


def approximate_tall(
    model: Model, rng: np.random.Generator, tolerance: float = NEAR
) -> ArrowGaussian:
    """Approximate by a few Newton steps, or by the general search if those do not close in."""
    state = model.start if model.near_mode else approximate(_sample(model), rng).centre
    progress.stage("Finding the terms' coefficients")
    (block,), size, last = partition(model), model.index.parameters.stop, np.inf
    known = _EXPANSIONS.pop(model.rows, None)
    for _ in range(PASSES):
        point = state[:size].copy()
        point, here = known or (point, Expansion(*likelihood_expansion(model.likelihood, point)))
        gaussian, known = ArrowGaussian(model, [_quadratic(block, point, here)], state), None
        state = gaussian.settled(state, rng, ROUNDS)
        slope = model.gradients(state[None])
        steps = gaussian.factorized(0, state).divide(slope.take(block.members, 1), False)
        with np.errstate(over="ignore"):
            distance = np.sum(steps**2)
        if distance < tolerance:
            here = here._replace(gradient=here.gradient + slope[0, :size])
            if distance < NEAR:
                _EXPANSIONS[model.rows] = point, here
            gaussian = replace(gaussian, parts=[_quadratic(block, point, here)])
            return replace(gaussian, centre=gaussian.settled(state, rng, 0))
        if not distance < last / 2:
            break
        last = distance
    return approximate(replace(model, near_mode=False), rng)


def _quadratic(block: GibbsBlock, point: np.ndarray, here: Expansion) -> BlockQuadratic:
    members, arrays = block.members, block.matrix().arrays
    arrays[2][:] = here.curvature[np.ix_(members, members)]
    centre, gradient = (np.pad(each, (0, len(block.scales))) for each in (point, here.gradient))
    linear = (here.gradient + here.curvature @ point)[members]
    tilt, coupling = np.zeros((2, len(block.scales))), SparseRows.of(None, block.others)
    return BlockQuadratic(block, centre, gradient, arrays, linear, 0.0, 0.0, tilt, coupling)


class Sketch(NamedTuple):
    """A fit as its linear predictors (row, predictor) in some rows, and its other parameters."""

    eta: np.ndarray
    others: np.ndarray

    @classmethod
    def of(cls, model: Model, count: int) -> Self:
        """A sketch of the model's start, for a basis of `count` columns."""
        rows = model.rows.typical(SAMPLE_ROWS_PER_COLUMN * count)
        coefficients = np.where(rows.positions >= 0, model.start[rows.positions], 0)
        return cls(rows.dense() @ coefficients.T, model.start[model.index.parameters.start :])

    def started(self, model: Model) -> Model:
        """A model with other bases, whose start has about the same curves."""
        if len(self.others) != model.size - model.coefficients or not is_tall(model):
            return model
        X = (rows := model.rows.typical(len(self.eta))).dense()
        squares, theta = np.diag(gram := X.T @ X), np.empty(model.coefficients)
        # The ridge keeps a function that these rows hardly meet at zero.
        ridge = 1e-6 * squares + 1e-3 * (np.arange(len(gram)) >= model.unpenalized.basis.width)
        for positions, aim in zip(rows.positions, self.eta.T @ X, strict=True):
            own = positions >= 0
            system = (gram + np.diag(ridge))[np.ix_(own, own)]
            theta[positions[own]] = np.linalg.lstsq(system, aim[own])[0]
        return replace(model, start=np.append(theta, self.others), near_mode=True)


def _sample(model: Model) -> Model:
    """Were its rows weighted to stand for all, a smooth would take their noise for a curve.

    It may lack a rare level, so the regression's start counts as a little more data.
    """
    rows = model.rows.typical(SAMPLE_ROWS_PER_COLUMN * 2 * model.index.dense.stop)
    point = first_state(model)[: model.index.parameters.stop]
    precision = np.zeros(len(point))
    precision[model.unpenalized.coefficients] = 0.01 * rows.count / model.rows.count
    return model.on(rows).plus(point, Expansion(0.0, 0 * point, np.diag(precision)))
