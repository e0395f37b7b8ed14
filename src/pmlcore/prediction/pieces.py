"""Weighted sums of a few rows' predictions and slopes, exactly or to first order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from pmlcore.design import DesignRows
from pmlcore.prediction.draws import AcrossStrata
from pmlcore.prediction.parts import NOTHING, NUDGE, Nudge, Part
from pmlcore.prediction.population import regrouped
from pmlcore.prediction.predictive import OverDraws
from pmlcore.prediction.quantities import Quantity

SMALL = 1e-3  # of a parameter's sd, to take a derivative
STRIDE = 0.05  # of a logarithm, for a median, which may rise in steps

# From a piece and its linear predictors to values (..., row, point).
OfRows = Callable[["Piece", np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class ExpandedPoints(AcrossStrata):
    """Parameter values with a coefficient for every design column, which is 0 if it is redundant.

    The first point is the estimate. `groups` is as in `predict`, and the predictions are of the
    `quantity`. `moves` (column, point) are added to the coefficients, and a `nudge` to the
    family's parameter at its position.
    """

    groups: str
    quantity: Quantity
    moves: np.ndarray | None = None
    nudge: tuple[int, float] | None = None

    def some(self, places: np.ndarray | list[int]) -> Self:
        return replace(self, points=self.points[places], chosen=self.chosen[places])

    @cached_property
    def centre(self) -> Self:
        return self.some([0])

    def in_turns(self, count: int) -> list[tuple[int, np.ndarray, Self]]:
        """Each turn, the places of the draws that take it, and the estimate with those draws."""
        if count not in self._turns:
            turns = self.chosen[1:] % count
            each = ((turn, 1 + np.flatnonzero(turns == turn)) for turn in np.unique(turns))
            self._turns[count] = [(turn, at, self.some(np.append(0, at))) for turn, at in each]
        return self._turns[count]

    @cached_property
    def _turns(self) -> dict[int, list[tuple[int, np.ndarray, Self]]]:
        return {}

    @cached_property
    def nudged(self) -> list[tuple[Self, np.ndarray]]:
        """The estimate with each parameter of the family nudged, and the points in such nudges."""
        found, matter = [], self.quantity.of != "mean" or self.fit.family.base.mean_parameters
        for k, own in enumerate(self.coefficients[1] if matter else ()):
            if step := SMALL * own.std():
                found.append((replace(self.centre, nudge=(k, step)), (own - own[0]) / step))
        return found

    @property
    def is_linear(self) -> bool:
        """Whether the mean of some rows' predictions is the prediction for their mean row."""
        return self.quantity.is_first_predictor

    @cached_property
    def coefficients(self) -> tuple[np.ndarray, list[np.ndarray]]:
        kept, parameters = self.fit.unpack(self.points)
        every = self.fit.redundancy.expand(np.moveaxis(kept, -2, 0))
        every = np.ascontiguousarray(np.moveaxis(every, 0, -2))
        if self.moves is not None:
            every = every + self.fit.by_predictor(self.moves, self.fit.encoder.owners)
        if self.nudge:
            k, step = self.nudge
            parameters[k] = parameters[k] + step
        return every, parameters


@dataclass(frozen=True, eq=False)
class Piece:
    """A few rows' weighted sums. A linear model's are its predictions for the weighted mean row."""

    at: ExpandedPoints
    inputs: DesignRows
    weights: np.ndarray

    def mean(self, part: Part) -> np.ndarray:
        """The weighted sum of the predictions with `part` added. Its Z replaces the rows' own."""
        expected = partial(Piece._expected, varying=part.Z)
        return self._sums(expected, self._shares[None], part)[..., 0, :]

    def steepness_times(self, rates: np.ndarray) -> np.ndarray:
        """The weighted sums of rate x d mean / d eta, as (linear predictor, ..., rate, point)."""
        return self._sums(Piece._steepness, self._shares * self._pooled(rates).T, NOTHING)

    def slope_in_groups(self, nudge: Nudge) -> np.ndarray:
        """The weighted sum of what the group terms add to a variable's slope."""
        eta, total = self._predictive.eta, np.zeros(())
        if self.at.groups == "own":
            rate = sum(self._shift(term, Z) for term, Z in nudge.rate.Z.items())
            rates = np.broadcast_to(rate, np.array(eta, ndmin=3).shape)[self.at.quantity.predictors]
            total = self._shares @ sum(map(np.multiply, self._steepness(eta), rates))
        if self._integrates:  # The variable changes how far the groups spread.
            behind, ahead = (self._expected(eta, Z) for Z in (nudge.below, nudge.above))
            total = self._shares @ ((ahead - behind) / nudge.width)
        return total

    def _sums(self, values: OfRows, weights: np.ndarray, part: Part) -> np.ndarray:
        """(..., sum, point), for `weights` (sum, row)."""
        return weights @ values(self, self._eta_with(part))

    def _eta_with(self, part: Part) -> np.ndarray:
        if part is NOTHING:
            return self._predictive.eta
        X, beta = self._pooled(part.X), self.at.coefficients[0][..., part.columns, :]
        # A product is several times as fast as matmul's loop for a single column.
        eta = self._predictive.eta + (X * beta if X.shape[1] == 1 else X @ beta)
        for term, Z in part.Z.items() if self.at.groups == "own" else ():
            eta += self._shift(term, Z - self.inputs.groups[term].Z)
        return eta

    @cached_property
    def _predictive(self) -> OverDraws:
        """The predictive distribution in the rows' own groups, or else in a typical group."""
        rows = self.inputs if self.at.groups == "own" else regrouped(self.inputs, "typical")
        offset = None if rows.offset is None else self._pooled(rows.offset)
        pooled = replace(rows, X=self._pooled(rows.X), offset=offset)
        return self.at.over_draws(pooled, self._pooling, self.at.quantity.of)

    def _shift(self, term: int, Z: np.ndarray) -> np.ndarray:
        return self.at.shift(term, replace(self.inputs.groups[term], Z=Z), self._pooling)

    @property
    def _integrates(self) -> bool:
        is_linear = self.at.is_linear or self.at.quantity.of == "log_mean"
        return self.at.groups == "population" and not is_linear

    def _expected(self, eta: np.ndarray, varying: Mapping[int, np.ndarray]) -> np.ndarray:
        """The expected response. `varying` has other values of Z for some of the group terms."""
        quantity, parameters = self.at.quantity, self._predictive.parameters
        if not self._integrates:
            return quantity(eta, parameters)
        new = regrouped(self.inputs, "population").groups
        terms = [replace(rows, Z=varying.get(k, rows.Z)) for k, rows in enumerate(new)]
        return self.at.population.mean(quantity, eta, terms, parameters)

    def _steepness(self, eta: np.ndarray) -> np.ndarray:
        """d mean / d eta, for each linear predictor that the quantity depends on."""
        return np.array(self._derivatives(partial(Piece._expected, varying={}), eta))

    def _derivatives(self, values: OfRows, eta: np.ndarray) -> list[np.ndarray]:
        quantity, found = self.at.quantity, []
        share = STRIDE if quantity.of == "median" and quantity.family.log_link else NUDGE
        for k in quantity.predictors:
            step = share * quantity.bend(k, eta, self._predictive.parameters)
            step = 1 + np.abs(eta).max() if self.at.is_linear else step
            along = np.eye(len(eta))[k, :, None, None] if eta.ndim == 3 else 1
            rise = values(self, eta + step * along) - values(self, eta - step * along)
            found.append(np.multiply(rise, 0.5 / step, out=rise))
        return found

    @property
    def _pooling(self) -> np.ndarray | None:
        return self.weights if self.at.is_linear else None

    @property
    def _shares(self) -> np.ndarray:
        return np.ones(1) if self.at.is_linear else self.weights

    def _pooled(self, X: np.ndarray) -> np.ndarray:
        return self.weights[None] @ X if self.at.is_linear and len(X) > 1 else X


@dataclass(frozen=True, eq=False)
class Tangent(Piece):
    """A `Piece`'s sums, to first order in the linear predictors and the family's parameters.

    Only the estimate meets each row. The other points meet a weighted sum of the rows.
    """

    def slope_in_groups(self, nudge: Nudge) -> np.ndarray:
        return self._centre.slope_in_groups(nudge)

    def _sums(self, values: OfRows, weights: np.ndarray, part: Part) -> np.ndarray:
        centre, eta = self._centre, self._centre._eta_with(part)
        total = at_centre = weights @ values(centre, eta)
        for nudged, distances in self._nudged:
            total = total + (weights @ values(nudged, eta) - at_centre) * distances
        derivatives = centre._derivatives(values, eta)
        for k, derivative in zip(self.at.quantity.predictors, derivatives, strict=True):
            scaled = derivative.mT * weights
            moved = self._summed_eta(k, scaled.reshape(-1, len(self.weights)), part)
            total = total + (moved - moved[:, :1]).reshape(*scaled.shape[:-1], -1)
        return total

    def _summed_eta(self, k: int, weights: np.ndarray, part: Part) -> np.ndarray:
        """One linear predictor's weighted sums (sum, point), less the offset."""
        beta, rows = np.array(self.at.coefficients[0], ndmin=3, copy=None)[k], self.inputs
        added = weights @ part.X if len(part.X) > 1 else weights.sum(axis=1)[:, None] * part.X
        total = (weights @ rows.X) @ beta + added @ beta[part.columns]
        for term, own in enumerate(rows.groups if self.at.groups == "own" else ()):
            Z = np.broadcast_to(part.Z.get(term, own.Z), own.Z.shape)
            shift = self.at.shift(term, replace(own, Z=Z), weights)
            total += shift[k] if shift.ndim == 3 else shift
        return total

    @cached_property
    def _nudged(self) -> list[tuple[Piece, np.ndarray]]:
        return [
            (Piece(at, self.inputs, self.weights), distances) for at, distances in self.at.nudged
        ]

    @cached_property
    def _centre(self) -> Piece:
        return Piece(self.at.centre, self.inputs, self.weights)
