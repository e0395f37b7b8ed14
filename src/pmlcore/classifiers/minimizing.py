"""The coefficients that minimize mean(loss(y, X beta)) + sum(penalties * beta^2) / 2."""

import numpy as np
from scipy.linalg import qr, solve_triangular

from pmlcore.errors import ConvergenceError
from pmlcore.losses import Convex
from pmlcore.losses.margins import Logistic
from pmlcore.model import Redundancy
from pmlcore.model.factor import Factor

MAX_STEPS = 200
NOT_REACHED = "The minimum of the risk was not reached. Use a larger penalty."


class Separated(Exception):
    """The risk falls for ever along the coefficients' `direction`."""

    def __init__(self, direction: np.ndarray) -> None:
        self.direction = direction


def minimize(
    X: np.ndarray, y: np.ndarray, loss: Convex, penalties: np.ndarray
) -> tuple[np.ndarray, Redundancy]:
    """The coefficients, and the columns that were given zero as nothing determines them.

    The work is done in coordinates that make the least squares problem's curvature the identity.
    """
    rows = len(X)
    ridge = np.diag(np.sqrt(rows * penalties))
    root = qr(np.vstack([Factor.of(X, None).root, ridge]), mode="economic")[1]
    redundancy = Redundancy.find(root, rows + int(np.count_nonzero(penalties)))
    root = qr(redundancy.select(root), mode="economic")[1] / rows**0.5
    basis = redundancy.expand(solve_triangular(root, np.eye(len(root))))
    Z, P = X @ basis, (ridge @ basis).T @ (ridge @ basis)

    below, above = (loss.derivatives(y, y + side * (1 + np.abs(y)), 1e-9) for side in (-1, 1))
    if below.curvature.any():
        theta, settled = _newton(Z, y, loss, P)
        if not settled:
            raise Separated(basis @ theta)
    else:  # The loss is two straight lines that meet at y.
        theta = _barrier_method(Z, y, -above.gradient, -below.gradient, P)
    return basis @ theta, redundancy


def _newton(Z: np.ndarray, y: np.ndarray, loss: Convex, P: np.ndarray) -> tuple[np.ndarray, bool]:
    """The minimum of a smooth loss and True, or a direction that separates and False."""
    theta = np.zeros(Z.shape[1])
    here = loss.derivatives(y, Z @ theta, 1)
    value = here.value.sum()
    for _ in range(MAX_STEPS):
        gradient = Z.T @ here.gradient + P @ theta
        step = -_solve((Z.T * here.curvature) @ Z + P, gradient)
        if np.abs(step).max(initial=0) <= 1e-7 * max(np.abs(theta).max(initial=0), np.abs(y).max()):
            return theta + step, True
        if isinstance(loss, Logistic) and not P.any() and _separates(y * (Z @ step)):
            return step, False
        for length in 0.5 ** np.arange(40):
            moved = theta + length * step
            here = loss.derivatives(y, Z @ moved, 1)
            reached = here.value.sum() + moved @ P @ moved / 2
            if reached <= value * (1 + 1e-13) + 1e-4 * length * gradient @ step:
                break
        theta, value = moved, reached
    raise ConvergenceError(NOT_REACHED)


def _barrier_method(
    Z: np.ndarray, y: np.ndarray, low: np.ndarray, high: np.ndarray, P: np.ndarray
) -> np.ndarray:
    """Minimize the sum of max(low r, high r), where r = y - Z theta, plus theta' P theta / 2.

    A logarithmic barrier of weight mu rounds the kink, and leaves the minimum at most 2 mu per row
    too high (Boyd and Vandenberghe 2004, chapter 11). Newton's method follows it as mu falls.
    """
    theta = Z.T @ y / len(y)
    residual = y - Z @ theta
    mu = scale = max(np.abs(residual).mean(), 1e-3 * y.std()) or 1.0
    unit, spread = y.std() or scale, (Z - Z.mean(axis=0)).T @ (Z - Z.mean(axis=0))
    slope, curvature = _rounded(residual, low, high, mu)
    for _ in range(5 * MAX_STEPS):
        # Under separation the barrier alone would push theta out for ever. This cancels that push.
        tether = 2 * spread / (unit**2 + theta @ spread @ theta / len(y))
        ridge = P + mu * tether
        gradient, hessian = ridge @ theta - Z.T @ slope, (Z.T * curvature) @ Z + ridge
        step = -_solve(hessian, gradient)
        if -gradient @ step < mu:
            value = np.maximum(low * residual, high * residual).sum() + theta @ P @ theta / 2
            if mu < 1e-12 * value / len(y) + 1e-17 * scale:
                return theta + step
            # Follow the tangent of the path of minima to the next mu.
            step += 7 / 8 * _solve(hessian, Z.T @ (curvature * residual) + mu * tether @ theta)
            mu /= 8
            ridge = P + mu * tether
            gradient = ridge @ theta - Z.T @ _rounded(residual, low, high, mu)[0]
        change = Z @ step
        for length in 0.5 ** np.arange(60):
            slope, curvature = _rounded(residual - length * change, low, high, mu)
            if (theta + length * step) @ ridge @ step - slope @ change <= abs(gradient @ step) / 4:
                break
        # Updating the residuals keeps the digits of the tiny ones, which decide the optimum.
        theta, residual = theta + length * step, residual - length * change
    raise ConvergenceError(NOT_REACHED)


def _rounded(
    residual: np.ndarray, low: np.ndarray, high: np.ndarray, mu: float
) -> tuple[np.ndarray, np.ndarray]:
    """The slope and the curvature in r of the loss whose kink the barrier has rounded.

    That loss is the least of high u - low v - mu log(u v), over positive u and v with u - v = r.
    """
    width = mu / (high - low)
    half = np.abs(residual) / 2
    far = half + np.sqrt(half**2 + width**2)
    larger, smaller = width + far, width + width**2 / far
    slope = np.where(residual > 0, high - mu / larger, low + mu / larger)
    return slope, mu / (larger**2 + smaller**2)


def _separates(margins: np.ndarray) -> bool:
    """Whether a direction helps some rows and, but for rounding, harms none."""
    return bool(margins.min() >= -1e-9 * margins.max())


def _solve(curvature: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve a system that rounding may have left singular."""
    return np.linalg.solve(curvature + np.diag(1e-14 * curvature.diagonal() + 1e-300), right)
