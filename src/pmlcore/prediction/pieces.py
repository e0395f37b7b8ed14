"""The mean prediction of some training rows when one variable is changed, and its slope."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pmlcore.design.roles import Beside
from pmlcore.prediction.population import population_mean, regrouped
from pmlcore.prediction.predictive import OverDraws
from pmlcore.prediction.predictor import AtPoints
from pmlcore.prediction.variables import Variable

NUDGE = 1e-4  # of a variable's spread, or of the linear predictor, to take a derivative


@dataclass(frozen=True, eq=False)
class OnAllColumns(AtPoints):
    """Points with a coefficient for each column of the design, which is 0 for a redundant one.

    `groups` is as in `predict`. The `scale` of predictions is "mean" or "link". `moves`
    (column, point) are added to the coefficients.
    """

    groups: str
    scale: str
    moves: np.ndarray | float = 0.0

    @cached_property
    def coefficients(self) -> tuple[np.ndarray, list[np.ndarray]]:
        kept, parameters = AtPoints(self.fit, False, self.points, self.chosen).coefficients
        every = self.fit.redundancy.expand(np.moveaxis(kept, -2, 0))
        return np.moveaxis(every, 0, -2) + self.moves, parameters


@dataclass(frozen=True, eq=False)
class Piece:
    """Some training rows, whose `weights` sum to 1, at some points of the parameters.

    Its answers are arrays (point) or, if each class has an equation, (class, point).
    """

    at: OnAllColumns
    rows: np.ndarray
    weights: np.ndarray

    def mean(self, variable: Variable, values: Any, rest: np.ndarray) -> np.ndarray:
        """The mean prediction if the variable had other values. `rest` is from `without`."""
        eta = rest + self._part(variable, variable.design(self.rows, values))
        varying = variable.varying(self.rows, values)
        for term, Z in varying.items():
            eta += self._shift(term, Z - self._beside.groups[term].Z)
        return self._shares @ self._expected(eta, varying)

    def without(self, variable: Variable) -> np.ndarray:
        """The linear predictor, less the fixed terms that the variable has a part in."""
        return self._predictive.eta - self._part(variable, self._X[:, variable.columns])

    def slope(self, variable: Variable) -> np.ndarray:
        """The mean derivative. The nudge stays among the values seen, where the design exists."""
        x, (least, most) = variable.values[self.rows], variable.bounds
        scale = np.minimum(variable.spread, x) if least > 0 else variable.spread
        nudge = np.maximum(NUDGE * scale, np.spacing(np.abs(x)))
        low, high = np.maximum(x - nudge, least), np.minimum(x + nudge, most)
        width = (high - low)[:, None]
        change = variable.design(self.rows, high) - variable.design(self.rows, low)
        rates = self._shares * self._pooled(change / width).T
        beta = self._beta(variable).reshape(len(self._steepness), len(rates), len(self.at.values))
        parts = [(rates @ steep) * b for steep, b in zip(self._steepness, beta, strict=True)]
        total = np.sum(parts, axis=(0, -2))

        below, above = variable.varying(self.rows, low), variable.varying(self.rows, high)
        for term, Z in above.items():
            own = self._shift(term, (Z - below[term]) / width)
            total += self._shares @ (self._steepness[0] * own)
        if above and self._integrates:  # The variable also changes how far the groups spread.
            behind, ahead = (self._expected(self._predictive.eta, Z) for Z in (below, above))
            total += self._shares @ ((ahead - behind) / width)
        return total

    @cached_property
    def _X(self) -> np.ndarray:
        rows = self.rows
        run = slice(rows[0], rows[-1] + 1) if np.all(np.diff(rows) == 1) else rows
        return self._pooled(self.at.fit.training_rows("effects").X[run])

    @cached_property
    def _beside(self) -> Beside:
        return self.at.fit.training_rows("effects").beside[self.rows]

    @cached_property
    def _predictive(self) -> OverDraws:
        """In the rows' own groups, or else in a typical one."""
        offset = None if self._beside.offset is None else self._pooled(self._beside.offset)
        groups = self._beside.groups
        if self.at.groups != "own":
            groups = tuple(replace(rows, Z=0 * rows.Z) for rows in groups)
        return self.at.over_draws(self._X, Beside(offset, None, groups), self._pooling)

    def _shift(self, term: int, Z: np.ndarray) -> np.ndarray | float:
        if self.at.groups != "own":
            return 0.0
        return self.at.shift(term, replace(self._beside.groups[term], Z=Z), self._pooling)

    @property
    def _integrates(self) -> bool:
        return self.at.groups == "population" and not self.at.fit.family.linear

    def _expected(self, eta: np.ndarray, varying: Mapping[int, np.ndarray]) -> np.ndarray:
        """The expected response. `varying` has other values of Z for some of the group terms."""
        family, parameters = self.at.fit.family, self._predictive.parameters
        if self.at.scale == "link":
            return eta
        if not self._integrates:
            return family.mean(eta, parameters)
        new = regrouped(self._beside, "population").groups
        terms = [replace(rows, Z=varying.get(k, rows.Z)) for k, rows in enumerate(new)]
        return population_mean(family, eta, np.sqrt(self.at.population.variance(terms)), parameters)

    @property
    def _pooling(self) -> np.ndarray | None:
        return self.weights if self.at.fit.family.linear else None

    @cached_property
    def _steepness(self) -> list[np.ndarray]:
        """d mean / d eta, for each equation."""
        family, eta = self.at.fit.family, self._predictive.eta
        if family.linear:
            return [np.ones_like(eta)]
        nudges = NUDGE * np.eye(len(family.linear_predictors) or 1).reshape(
            -1, *eta.shape[:-2], 1, 1
        )
        return [
            (self._expected(eta + nudge, {}) - self._expected(eta - nudge, {})) / (2 * NUDGE)
            for nudge in nudges
        ]

    @property
    def _shares(self) -> np.ndarray:
        return np.ones(1) if self.at.fit.family.linear else self.weights

    def _beta(self, variable: Variable) -> np.ndarray:
        return self.at.coefficients[0][..., variable.columns, :]

    def _part(self, variable: Variable, columns: np.ndarray) -> np.ndarray:
        # A product is several times as fast as matmul's loop for a single column.
        product = np.multiply if columns.shape[1] == 1 else np.matmul
        return product(self._pooled(columns), self._beta(variable))

    def _pooled(self, X: np.ndarray) -> np.ndarray:
        """A linear model's mean prediction is its prediction for the mean row."""
        return self.weights[None] @ X if self.at.fit.family.linear and len(X) > 1 else X
