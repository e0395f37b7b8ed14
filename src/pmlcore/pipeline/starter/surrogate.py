"""A quick stand-in for the real fit: a penalized GLM that says what a further term would gain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit

Link = Literal["identity", "logit", "log"]

VARIANCES = np.geomspace(1e-5, 4, 30)  # those that are tried for a term's coefficients
FIRST_VARIANCE = 0.1
MOST_STEPS, LONGEST_STEP, SETTLED = 25, 4.0, 0.05
OUTLYING = 3.0  # sds, beyond which a residual counts no further


@dataclass(frozen=True, eq=False)
class Target:
    """A response on some `rows` of the sample: numbers with an sd of 1, two classes, or counts."""

    link: Link
    y: np.ndarray
    rows: np.ndarray

    def derivatives(self, eta: np.ndarray, freedom: float) -> tuple[np.ndarray, np.ndarray]:
        """Each row's score and information. The dispersion is estimated by moments."""
        inflation = len(eta) / max(len(eta) - freedom, 1)
        if self.link == "logit":
            p = expit(eta)
            return self.y - p, p * (1 - p)
        if self.link == "log":
            mean = np.exp(eta)
            excess = inflation * (self.y - mean) ** 2 - mean
            damping = 1 / (1 + mean * max(np.sum(excess / (1 + mean) ** 2), 0) / _squares(mean))
            return damping * (self.y - mean), damping * mean
        limit = OUTLYING * np.std(self.y - eta)
        residuals = np.clip(self.y - eta, -limit, limit)
        variance = max(inflation * np.mean(residuals**2), 1e-8)
        return residuals / variance, np.full(len(eta), 1 / variance)


def normal(y: np.ndarray, rows: np.ndarray | None = None) -> Target:
    standardized = (y - y.mean()) / (y.std() or 1)
    return Target("identity", standardized, np.arange(len(y)) if rows is None else rows)


def binary(happened: np.ndarray) -> Target:
    return Target("logit", happened.astype(float), np.arange(len(happened)))


def _squares(mean: np.ndarray) -> float:
    return float(np.sum((mean / (1 + mean)) ** 2))


class Regression:
    """One target's coefficients at their mode, and the Gaussian approximation there."""

    def __init__(self, target: Target) -> None:
        self.target, self.X = target, np.ones((len(target.y), 1))
        self.beta = np.array([np.log(target.y.mean()) if target.link == "log" else 0.0])
        self.determined = np.ones(1)  # the data's share in each coefficient's precision

    def add(self, columns: np.ndarray) -> None:
        self.X = np.hstack([self.X, columns[self.target.rows]])
        self.beta = np.pad(self.beta, (0, columns.shape[1]))

    def step(self, precisions: np.ndarray) -> float:
        """Take a Newton step, and give the rise in the log posterior that it promised."""
        score, weights = self.target.derivatives(self.X @ self.beta, self.determined.sum())
        self.weights, self.roots = weights, np.sqrt(weights)[:, None]
        self.weighted = self.roots * self.X
        factor = np.linalg.cholesky(self.weighted.T @ self.weighted + np.diag(precisions))
        self.whitener = solve_triangular(factor, np.eye(len(factor)), lower=True)
        self.determined = 1 - precisions * (self.whitener**2).sum(axis=0)
        whitened = self.whitener @ (self.X.T @ score - precisions * self.beta)
        step = self.whitener.T @ whitened
        change = self.X @ step
        self.beta = self.beta + step / max(1, np.abs(change).max() / LONGEST_STEP)
        self.score = score - weights * change
        return float(whitened @ whitened / 2)

    def gains(self, columns: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The log Bayes factor of further columns, for each variance of their prior."""
        own = columns[self.target.rows]
        weighted = self.roots * own
        shared = self.whitener @ (self.weighted.T @ weighted)
        information, axes = np.linalg.eigh(weighted.T @ weighted - shared.T @ shared)
        growth = 1 + np.outer(variances, information.clip(0))
        fit = variances[:, None] * (self.score @ own @ axes) ** 2 / growth
        return (fit - np.log(growth)).sum(axis=1) / 2


class Surrogate:
    """Regressions on the same columns. Plain columns share one prior variance, as under a ridge,
    and each penalized term has its own. All are tuned by the evidence (MacKay 1992).
    """

    def __init__(self, targets: Sequence[Target]) -> None:
        self.regressions = [Regression(target) for target in targets]
        self.variances = np.array([FIRST_VARIANCE])
        self.owners = np.empty(0, dtype=int)  # which variance each column but the intercept has
        self._settle()

    @property
    def ridge_scale(self) -> float:
        """Less than the evidence asks for, since selection and a mode both overstate slopes.

        But it is wide enough not to conflict with the largest of them.
        """
        slopes = [each.beta[1:][self.owners == 0] for each in self.regressions]
        return float(max(0.75 * self.variances[0] ** 0.5, np.abs(slopes).max(initial=0) / 2.25))

    def gain(self, columns: np.ndarray, is_penalized: bool) -> float:
        """How far further columns would raise the log evidence."""
        return float(self._gains(columns, VARIANCES if is_penalized else self.variances[:1]).max())

    def add(self, columns: np.ndarray, is_penalized: bool) -> None:
        owner = len(self.variances) if is_penalized else 0
        if is_penalized:
            best = VARIANCES[self._gains(columns, VARIANCES).argmax()]
            self.variances = np.append(self.variances, best)
        self.owners = np.append(self.owners, np.full(columns.shape[1], owner))
        for each in self.regressions:
            each.add(columns)
        self._settle()

    def _gains(self, columns: np.ndarray, variances: np.ndarray) -> np.ndarray:
        return np.sum([each.gains(columns, variances) for each in self.regressions], axis=0)

    def _settle(self) -> None:
        for _ in range(MOST_STEPS):
            precisions = np.append(0.01, 1 / self.variances[self.owners])
            if sum([each.step(precisions) for each in self.regressions]) < SETTLED:
                return
            squares = self._totals([each.beta**2 for each in self.regressions])
            counts = self._totals([each.determined for each in self.regressions])
            # Half a coefficient of the last variance keeps each away from 0 and infinity.
            self.variances = ((squares + self.variances / 2) / (counts + 0.5)).clip(1e-6, 25)

    def _totals(self, values: list[np.ndarray]) -> np.ndarray:
        return np.bincount(self.owners, np.sum(values, axis=0)[1:], len(self.variances))
