"""The mean prediction of some training rows when one variable is changed, and its slope."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pmlcore.design import DesignRows
from pmlcore.prediction.draws import ParameterPoints
from pmlcore.prediction.population import regrouped
from pmlcore.prediction.predictive import OverDraws
from pmlcore.prediction.variables import Variable

NUDGE = 1e-4  # of a variable's spread, or of the linear predictor, to take a derivative


@dataclass(frozen=True, eq=False)
class ExpandedPoints(ParameterPoints):
    """Parameter values with a coefficient for every design column, which is 0 if it is redundant.

    `groups` is as in `predict`. The `scale` of predictions is "mean" or "link". `moves`
    (column, point) are added to the coefficients.
    """

    groups: str
    scale: str
    moves: np.ndarray | float = 0.0

    @cached_property
    def coefficients(self) -> tuple[np.ndarray, list[np.ndarray]]:
        kept, parameters = self.fit.unpack(self.points)
        every = self.fit.redundancy.expand(np.moveaxis(kept, -2, 0))
        return np.moveaxis(every, 0, -2) + self.moves, parameters


@dataclass(frozen=True, eq=False)
class AveragedRows:
    """The weighted mean prediction of the training rows at `positions`, and its derivatives.

    The `weights` sum to 1. Each answer has a value for each of the parameter values `at`: it is an
    array (point) or, if each class has a linear predictor, (class, point).
    """

    at: ExpandedPoints
    positions: np.ndarray
    weights: np.ndarray

    def mean(self, variable: Variable, values: Any, rest: np.ndarray) -> np.ndarray:
        """The mean prediction if the variable had other values. `rest` is from `without`."""
        eta = rest + self._part(variable, variable.design(self.positions, values))
        varying = variable.varying(self.positions, values)
        for term, Z in varying.items():
            eta += self._shift(term, Z - self._inputs.groups[term].Z)
        return self._shares @ self._expected(eta, varying)

    def without(self, variable: Variable) -> np.ndarray:
        """The linear predictor, less the fixed terms that the variable has a part in."""
        return self._predictive.eta - self._part(variable, self._inputs.X[:, variable.columns])

    def slope(self, variable: Variable) -> np.ndarray:
        """The mean derivative. The nudge stays among the values seen, where the design exists."""
        x, (least, most) = variable.values[self.positions], variable.bounds
        scale = np.minimum(variable.spread, x) if least > 0 else variable.spread
        nudge = np.maximum(NUDGE * scale, np.spacing(np.abs(x)))
        low, high = np.maximum(x - nudge, least), np.minimum(x + nudge, most)
        width = (high - low)[:, None]
        change = variable.design(self.positions, high) - variable.design(self.positions, low)
        rates = self._shares * self._pooled(change / width).T
        beta = self._beta(variable).reshape(len(self._steepness), len(rates), len(self.at.values))
        parts = [(rates @ steep) * b for steep, b in zip(self._steepness, beta, strict=True)]
        total = np.sum(parts, axis=(0, -2))

        below, above = variable.varying(self.positions, low), variable.varying(self.positions, high)
        for term, Z in above.items():
            own = self._shift(term, (Z - below[term]) / width)
            each = np.broadcast_to(own, (len(self._steepness), *self._predictive.eta.shape[-2:]))
            total += self._shares @ sum(map(np.multiply, self._steepness, each))
        if above and self._integrates:  # The variable also changes how far the groups spread.
            behind, ahead = (self._expected(self._predictive.eta, Z) for Z in (below, above))
            total += self._shares @ ((ahead - behind) / width)
        return total

    @cached_property
    def _inputs(self) -> DesignRows:
        """Consecutive rows are not copied. X and the offset are `_pooled`."""
        at = self.positions
        run = slice(at[0], at[-1] + 1) if np.all(np.diff(at) == 1) else at
        rows = self.at.fit.training_rows("effects").inputs[run]
        offset = None if rows.offset is None else self._pooled(rows.offset)
        return DesignRows(self._pooled(rows.X), offset, None, rows.groups)

    @cached_property
    def _predictive(self) -> OverDraws:
        """In the rows' own groups, or else in a typical one."""
        rows = self._inputs
        if self.at.groups != "own":
            rows = replace(rows, groups=tuple(replace(term, Z=0 * term.Z) for term in rows.groups))
        return self.at.over_draws(rows, self._pooling)

    def _shift(self, term: int, Z: np.ndarray) -> np.ndarray | float:
        if self.at.groups != "own":
            return 0.0
        return self.at.shift(term, replace(self._inputs.groups[term], Z=Z), self._pooling)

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
        new = regrouped(self._inputs, "population").groups
        terms = [replace(rows, Z=varying.get(k, rows.Z)) for k, rows in enumerate(new)]
        return self.at.population.mean(family, eta, terms, parameters)

    @property
    def _pooling(self) -> np.ndarray | None:
        return self.weights if self.at.fit.family.linear else None

    @cached_property
    def _steepness(self) -> list[np.ndarray]:
        """d mean / d eta, for each linear predictor."""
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
        product = np.multiply if columns.shape[1] == 1 else operator.matmul
        return product(self._pooled(columns), self._beta(variable))

    def _pooled(self, X: np.ndarray) -> np.ndarray:
        """A linear model's mean prediction is its prediction for the mean row."""
        return self.weights[None] @ X if self.at.fit.family.linear and len(X) > 1 else X
