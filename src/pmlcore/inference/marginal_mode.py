"""The maximum of a marginal likelihood, and the uncertainty of the parameters there."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pmlcore import progress
from pmlcore.diagnostics import Check
from pmlcore.errors import ConvergenceError
from pmlcore.inference.marginal import LaplaceMarginal, Peak
from pmlcore.inference.mode import UNSETTLED
from pmlcore.inference.unbounded import AtBoundary, parameter_limits, raise_unbounded, require_noise
from pmlcore.model.index import positions

REACH, CORRELATION_REACH = 12.0, 7.0  # of a logarithm from its start, and of an inverse tanh from 0
STEP = 1e-2  # of differences of the gradient, in about one sd
# A scale whose log likelihood bends less is not estimated with a normal error.
LEAST_CURVATURE = 0.5
Z = ndtri(0.975)
OPEN = 300  # an sd, in coordinates where the model without predictors has sds near 1
RESTARTS = 3
# Past so many coefficients, their curvature is taken as f's, which is exact for a linear model.
MOST_DIFFERENCED = 50
WIDEST = 1e3  # a coefficient's sd, over that which it has given the scales
TOLERANCE = 1e-3  # the gain in log likelihood that a Newton step may still promise


@dataclass(frozen=True, eq=False)
class MarginalMode:
    """The maximum, with the outer positions' `covariance` and the whole state's `jacobian` in them.

    `open_ended` marks the scales that the data bound on one side at most. Each has the variance
    that puts the end of its 95% interval where the likelihood ratio would.
    """

    peak: Peak
    covariance: np.ndarray
    jacobian: np.ndarray
    open_ended: np.ndarray
    check: Check


class Search:
    """Quasi-Newton steps in y, where psi = start + axes @ y has sds of about 1."""

    def __init__(
        self, marginal: LaplaceMarginal, joint: LaplaceMarginal, start: np.ndarray
    ) -> None:
        """`joint` also integrates out the outer coefficients, which come first in psi."""
        model, outer = marginal.model, marginal.outer
        self.coefficients, root = outer[outer < model.coefficients], np.empty((0, 0))
        if len(self.coefficients):
            start = (first := joint.peak(start)).state
            root = joint.covariance_root(first, self.coefficients)
        self.marginal, self.joint, self.start, self.state = marginal, joint, start[outer], start
        sds, reach = np.ones(len(start)), np.full(len(start), np.inf)
        sds[model.index.parameters] = min(1, 2 / model.rows.observations**0.5)
        reach[model.index.parameters], centre = REACH, start.copy()
        for term in model.terms:
            sds[term.scales] = min(1, 2 / (term.coefficients.size + 1) ** 0.5)
            reach[term.scales] = REACH
        for term in model.groups:
            correlations = term.scales[term.prior.sd_count :]
            reach[correlations], centre[correlations] = CORRELATION_REACH, 0
        self.axes = np.diag(sds[outer])
        self.axes[: len(root), : len(root)] = root
        self.bounds = (
            np.array([centre - start - reach, centre - start + reach])[:, outer] / sds[outer]
        )
        self.is_scale = np.isin(outer, positions(model.index.scales))
        self.trace: list[float] = []

    def peak(self, y: np.ndarray) -> Peak:
        state = self.state.copy()
        state[self.marginal.outer] = self.start + self.axes @ y
        if np.isfinite((peak := self.marginal.peak(state)).value):
            self.state = peak.state
        return peak

    def gradient(self, peak: Peak) -> np.ndarray:
        return self.marginal.gradient(peak) @ self.axes

    def maximize(self, y: np.ndarray) -> np.ndarray:
        from scipy.optimize import minimize

        def descent(y: np.ndarray) -> tuple[float, np.ndarray]:
            progress.advance(0)
            peak = self.peak(y)
            return (-peak.value, -self.gradient(peak)) if np.isfinite(peak.value) else (1e30, 0 * y)

        if not len(y):
            return y
        return minimize(
            descent,
            y,
            jac=True,
            method="L-BFGS-B",
            bounds=self.bounds.T,
            callback=lambda intermediate_result: self.trace.append(-intermediate_result.fun),
            options={"ftol": 1e-14, "gtol": 1e-5, "maxiter": 500, "maxcor": 30},
        ).x

    def run(self) -> MarginalMode:
        """A scale that has run off to zero leaves no slope, so each is tried further in again."""
        progress.stage("Maximizing the marginal likelihood")
        y = np.zeros(len(self.start))
        for _ in range(RESTARTS):
            peak = self.peak(y := self.maximize(y))
            self._require_within_limits(peak)
            curvature, jacobian = self._derivatives(y, peak)
            own = np.diag(curvature) / np.diag(self.axes) ** 2
            open_ended = self.is_scale & (own < LEAST_CURVATURE)
            tried = {k: self._profile(y, peak, k) for k in np.flatnonzero(open_ended).tolist()}
            if not (higher := [found for _, found in tried.values() if found is not None]):
                break
            y = higher[0]
        covariance, firm = np.zeros_like(curvature), np.ix_(~open_ended, ~open_ended)
        covariance[firm] = self._inverse(curvature[firm], ~open_ended)
        gradient = self.gradient(peak) if len(y) else y
        gain = gradient @ covariance @ gradient / 2
        detail = f"the marginal log likelihood could rise by {max(gain, 0):.1g} more"
        for k, (distance, _) in tried.items():
            covariance[k, k] = (max(distance, STEP) / Z) ** 2
        return MarginalMode(
            peak,
            self.axes @ covariance @ self.axes.T,
            jacobian @ np.linalg.inv(self.axes),
            open_ended,
            Check("Optimum", bool(gain < TOLERANCE), detail),
        )

    def _derivatives(self, y: np.ndarray, peak: Peak) -> tuple[np.ndarray, np.ndarray]:
        """Minus the Hessian in y, and the state's Jacobian."""
        curvature, jacobian = np.empty((len(y), len(y))), np.empty((len(peak.state), len(y)))
        count, linear = len(self.coefficients), self.marginal.model.family.linear
        known = count if linear or count > MOST_DIFFERENCED else 0
        for k, step in list(enumerate(STEP * np.eye(len(y))))[known:]:
            ahead, behind = self.peak(y + step), self.peak(y - step)
            curvature[k] = (self.gradient(behind) - self.gradient(ahead)) / (2 * STEP)
            jacobian[:, k] = (ahead.state - behind.state) / (2 * STEP)
        if linear:  # As in lme4, the errors take the variances as known.
            curvature[count:, :count] = jacobian[: self.marginal.model.coefficients, count:] = 0
        if known:
            covariances = self.joint.covariances(self.joint.peak(peak.state), self.coefficients)
            pulls = np.linalg.solve(covariances[self.coefficients], self.axes[:known, :known])
            curvature[:known, :known] = pulls.T @ self.axes[:known, :known]
            curvature[:known, known:] = curvature[known:, :known].T
            jacobian[:, :known] = covariances @ pulls
        return _finite(curvature + curvature.T) / 2, jacobian

    def _inverse(self, curvature: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Scales that only their sum determines get an sd that stops where an open end's does.

        But coefficients with no curvature show that the search has not found a maximum.
        """
        is_logarithm = self.marginal.outer >= self.marginal.model.coefficients
        units = np.where(is_logarithm, np.diag(self.axes) * LEAST_CURVATURE**0.5, 1e-4)[among]
        sizes, turn = np.linalg.eigh(curvature / np.outer(units, units))
        turn = turn / units[:, None]
        covariance = (turn / np.maximum(sizes, 0.25)) @ turn.T
        if np.diag(covariance)[: len(self.coefficients)].max(initial=0) > WIDEST**2:
            raise ConvergenceError(UNSETTLED)
        return covariance

    def _profile(self, y: np.ndarray, peak: Peak, k: int) -> tuple[float, np.ndarray | None]:
        """How far scale k can go towards and past its start, and any higher place on the way."""
        step = (1 if y[k] <= 0 or self._is_sd(k) else -1) * 0.7 / self.axes[k, k]
        first, last = y[k] + step * max(1, np.floor(-y[k] / step) - 2), (y[k], 0.0)
        for at in first + step * np.arange(10):
            moved = np.where(np.arange(len(y)) == k, at, y)
            if (fall := peak.value - self.peak(moved).value) < -TOLERANCE:
                return 0.0, moved
            if (root := np.sqrt(2 * max(fall, 0))) > Z:
                return abs(np.interp(Z, [last[1], root], [last[0], at]) - y[k]), None
            last = at, root
        return abs(at - y[k]), None

    def _is_sd(self, k: int) -> bool:
        return any(self.marginal.outer[k] in term.log_sds for term in self.marginal.model.terms)

    def _require_within_limits(self, peak: Peak) -> None:
        require_noise(self.marginal.model, peak.state)
        if self.marginal.model.flat and self.marginal.model.family.modelled:
            self._require_determined(peak)
        for position, boundary, free, message in parameter_limits(self.marginal.model):
            state, side = peak.state.copy(), boundary.side
            if not boundary.firm:  # The search may have stalled on the level ground before it.
                state[position] = side * max(side * free, side * state[position])
            is_beyond = side * (state[position] - free) >= 0
            if is_beyond and self.marginal.peak(state).value > peak.value - 1e-6:
                raise AtBoundary(message, state)

    def _require_determined(self, peak: Peak) -> None:
        """Smooths or groups may explain all that a parameter did, which then runs off."""
        model = self.marginal.model
        own = model.unpenalized.coefficients[0, model.predictors[1].columns.start :]
        root = self.joint.covariance_root(self.joint.peak(peak.state), own)
        axes, sds, _ = np.linalg.svd(_finite(root))
        if sds[0] > OPEN:
            step = np.zeros(model.size)
            step[own] = axes[:, 0] * np.sign(axes[:, 0] @ (peak.state - model.start)[own])
            raise_unbounded(model, step)


def _finite(matrix: np.ndarray) -> np.ndarray:
    if not np.isfinite(matrix).all():
        raise ConvergenceError(UNSETTLED)
    return matrix
