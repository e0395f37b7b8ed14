"""The marginal likelihood by Laplace's approximation, with its gradient.

Some terms' coefficients x are integrated out at their mode: for the rest psi,
L(psi) = f(x, psi) - log det H(x, psi) / 2, where H is minus the Hessian of f in x. That is exact
for the gaussian family. The gradient takes one selected inverse of H, as in TMB (Kristensen et al.
2016).
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pmlcore._native.algebra.arrow import BlockArrow
from pmlcore._native.densities.conditional import Conditional
from pmlcore.errors import ConvergenceError, ModelError
from pmlcore.inference.gaussian.arrow import ArrowGaussian, compiled_priors
from pmlcore.inference.gaussian.blocks import joint_block
from pmlcore.inference.gaussian.quadratic import Measure, exact_curvature
from pmlcore.inference.mode import UNSETTLED
from pmlcore.inference.starts import unexplained
from pmlcore.model import Model, RowBlocks
from pmlcore.model.coupling import Coupling
from pmlcore.model.curvature import RowCurvature, row_covariances, row_curvatures, semidefinite
from pmlcore.model.index import positions
from pmlcore.model.risk_blocks import RiskBlocks
from pmlcore.model.row_blocks import as_blocks
from pmlcore.model.terms import Term

MOST_DENSE = 6000  # rows of the matrix that do not lie in its forest
MAX_STEPS = 100
TOLERANCE = 1e-14  # the squared distance to the mode, in posterior sds
STEP = 1e-4  # of a difference in a logarithm, or in units of a linear predictor


class Peak(NamedTuple):
    """A `state` whose integrated coefficients are at their mode, and L there."""

    state: np.ndarray
    value: float
    gradient: np.ndarray  # that of f, where the kernels give one
    gaussian: ArrowGaussian
    conditional: Conditional


class LaplaceMarginal:
    """The marginal likelihood L(psi).

    `outer` are the positions of psi, and without a `hyperprior` the terms' scales have no prior.
    """

    def __init__(self, model: Model, integrated: Sequence[Term], hyperprior: bool) -> None:
        self.model, self.block = model, joint_block(model, integrated)
        if (dense := len(self.block.members) - len(self.block.parent)) > MOST_DENSE:
            raise ModelError(
                f"Integrating out these crossed terms takes a dense matrix of {dense:,} rows, past "
                f'the limit of {MOST_DENSE:,}. method="auto" needs none.'
            )
        self.outer = np.flatnonzero(self.block.places < 0)
        self.hyperprior, self.priors = hyperprior, compiled_priors(model, hyperprior)
        self.prior = model.prior_density(list(self.priors.values()))
        parts = (term for term in integrated if term not in self.priors)  # of the unpenalized one
        self.priors |= {part: part.prior.gaussian(part, model.index) for part in parts}

    def peak(self, start: np.ndarray) -> Peak:
        """By damped Newton steps in x. For the gaussian family, the first reaches it."""
        members, state, last = self.block.members, start.copy(), np.inf
        for _ in range(MAX_STEPS):
            gaussian, conditional = self._factorized(state)
            gradient = gaussian.parts[0].gradient + self.prior.gradients(state[None])[0]
            step = np.zeros_like(state)
            step[members] = conditional.divide(gradient[None, members], True)[0]
            if not np.isfinite(gain := gradient @ step):
                return Peak(state, -np.inf, gradient, gaussian, conditional)
            if self.model.family.linear:
                state += step
                gradient = self._gradients(state[None])[0]
            elif gain > TOLERANCE and not last < gain < 1e-6:  # The second is all rounding.
                state, last = state + self._length(state, step, gain) * step, gain / 2
                continue
            value = self._values(state[None])[0] + len(members) * np.log(2 * np.pi) / 2
            return Peak(state, value - conditional.log_determinant, gradient, gaussian, conditional)
        raise ConvergenceError(UNSETTLED)

    def gradient(self, peak: Peak) -> np.ndarray:
        """The gradient of L in psi.

        Through the mode, psi moves H as x - v / 2 moves f, for some v.
        """
        model, block, state = self.model, self.block, peak.state
        covariance = peak.conditional.matrix.invert()
        units = [unexplained(model, state)] * len(model.mixing)
        units += [predictor.unit for predictor in model.predictors[1:]]
        shape = block.parent, block.heights, len(block.members) - len(block.parent)
        work = partial(
            _trace_gradient, shape, covariance.arrays, block.places, state, STEP * np.array(units),
            positions(model.index.parameters),
        )  # fmt: skip
        trace, v = model.rows.total(work), np.zeros_like(state)
        v[block.members] = peak.conditional.divide(trace[None, block.members], True)[0]
        gradient = peak.gradient - trace / 2
        if (size := np.sqrt(max(trace @ v, 0))) > 1e-12:
            ahead, behind = self._gradients(state + np.outer([STEP, -STEP], v / size))
            gradient -= (ahead - behind) * size / (4 * STEP)
        for term in block.terms:
            gradient[term.scales] = self._scale_gradient(term, state, v, covariance)
        return gradient[self.outer]

    def covariance_root(self, peak: Peak, at: np.ndarray) -> np.ndarray:
        """R, where R R' is the covariance of the positions `at` given psi, with no more columns."""
        return np.transpose(np.linalg.qr(peak.conditional.divide(self._units(at), False).T, "r"))

    def covariances(self, peak: Peak, at: np.ndarray) -> np.ndarray:
        """The covariances of the whole state with the positions `at`, given psi."""
        found = np.zeros((len(peak.state), len(at)))
        found[self.block.members] = peak.conditional.divide(self._units(at), True).T
        return found

    def _units(self, at: np.ndarray) -> np.ndarray:
        places, units = self.block.places[at], np.zeros((len(at), len(self.block.members)))
        units[np.flatnonzero(places >= 0), places[places >= 0]] = 1
        return units

    def _factorized(self, state: np.ndarray) -> tuple[ArrowGaussian, Conditional]:
        """Far from the mode, heavy tails may need the rows' curvatures cut off at zero."""
        measure: Measure
        for measure in partial(exact_curvature, state), partial(_positive_curvature, state):
            gaussian = ArrowGaussian.around(self.model, [self.block], state[None], measure)
            conditional = gaussian.factorized(0, state, self.priors)
            if np.isfinite(conditional.log_determinant):
                break
        return gaussian, conditional

    def _values(self, states: np.ndarray) -> np.ndarray:
        return np.fmax(self.model.log_likelihood(states) + self.prior.values(states), -np.inf)

    def _gradients(self, states: np.ndarray) -> np.ndarray:
        scores = self.model.rows.total(partial(RowBlocks.gradients, points=states))
        return scores + self.prior.gradients(states)

    def _length(self, state: np.ndarray, step: np.ndarray, gain: float) -> float:
        if gain < 1e-3:
            return 1.0
        lengths = 0.5 ** np.arange(0, 16, 2)
        return float(lengths[self._values(state + np.outer(lengths, step)).argmax()])

    def _scale_gradient(
        self, term: Term, state: np.ndarray, v: np.ndarray, covariance: BlockArrow
    ) -> np.ndarray:
        """By differences. The prior is quadratic in x, so the difference along v is exact."""
        prior, count = self.priors[term], len(term.scales)
        states = np.tile(state, (2 * count, 1))
        states[np.arange(2 * count), np.tile(term.scales, 2)] += np.repeat([STEP, -STEP], count)
        values = prior.values(states) - prior.traces(states, covariance, self.block.places) / 2
        values -= (prior.values(states + v) - prior.values(states - v)) / 4
        return np.subtract(*values.reshape(2, count)) / (2 * STEP)


def _positive_curvature(state: np.ndarray, rows: RowBlocks) -> RowCurvature:
    return RowCurvature.of(rows, semidefinite(row_curvatures(rows, state)))


def _trace_gradient(
    shape: tuple[np.ndarray, np.ndarray, int],
    covariance: tuple[np.ndarray, ...],
    places: np.ndarray,
    state: np.ndarray,
    steps: np.ndarray,
    parameters: np.ndarray,
    rows: RowBlocks,
) -> np.ndarray:
    """The gradient of tr(covariance A' W A) in the state, which moves the rows' curvatures W."""
    variances = row_covariances(rows, matrix := BlockArrow(*shape, covariance), places)

    def rise(move: np.ndarray | float, shift: np.ndarray | float) -> np.ndarray:
        ahead, behind = (row_curvatures(rows, state + s * move, s * shift) for s in (1, -1))
        return np.sum(variances * (ahead - behind), axis=(0, 1)) * rows.frequencies() / 2

    by_row = np.column_stack([rise(0.0, shift) / shift.max() for shift in np.diag(steps)])
    if isinstance(rows, RiskBlocks):
        by_row[:, 0] -= Coupling.of(rows, matrix, places).trace_gradient(
            state, matrix, variances[0, 0]
        )
    gradient = rows.density().transposed_times(as_blocks(by_row), len(state))
    for position in parameters:
        gradient[position] = rise(STEP * (np.arange(len(state)) == position), 0.0).sum() / STEP
    return gradient
