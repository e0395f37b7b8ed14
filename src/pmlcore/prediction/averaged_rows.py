"""The mean prediction of some training rows when one variable is changed, and its slope."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pmlcore.design import DesignRows
from pmlcore.design.indexed import IndexedMatrix
from pmlcore.families.baseline import Hazards
from pmlcore.prediction.draws import ParameterPoints
from pmlcore.prediction.population import regrouped
from pmlcore.prediction.predictive import OverDraws
from pmlcore.prediction.quantities import Quantity
from pmlcore.prediction.variables import Variable

NUDGE = 1e-4  # of a variable's spread, or of the linear predictor, to take a derivative
STRIDE = 0.05  # of a logarithm, for a median, which may rise in steps
CELLS = 2**16  # predictions in one piece, which then stays in cache


@dataclass(frozen=True, eq=False)
class ExpandedPoints(ParameterPoints):
    """Parameter values with a coefficient for every design column, which is 0 if it is redundant.

    `groups` is as in `predict`. The predictions are of the `quantity`. `moves`
    (column, point) are added to the coefficients.
    """

    groups: str
    quantity: Quantity
    moves: np.ndarray | None = None

    @property
    def is_linear(self) -> bool:
        """Whether the mean of some rows' predictions is the prediction for their mean row."""
        is_additive = self.fit.family.base.additive or self.quantity.of == "link"
        return is_additive and self.quantity.is_first_predictor

    @cached_property
    def hazards(self) -> Hazards:
        """The strata share one half event. With one each, an average over many would be biased."""
        assert self.fit.follow_up is not None
        return Hazards(self.fit.baseline, self.positions, 0.5 / self.fit.follow_up.strata)

    @cached_property
    def coefficients(self) -> tuple[np.ndarray, list[np.ndarray]]:
        kept, parameters = self.fit.unpack(self.points)
        every = self.fit.redundancy.expand(np.moveaxis(kept, -2, 0))
        every = np.moveaxis(every, 0, -2)
        if self.moves is not None:
            every = every + self.fit.by_predictor(self.moves, self.fit.encoder.owners)
        return every, parameters


class Part(NamedTuple):
    """A variable's part in some rows: design `columns` and their values `X`, and Z by group term.

    One row stands for all if they are alike.
    """

    columns: np.ndarray
    X: np.ndarray
    Z: Mapping[int, np.ndarray]

    @classmethod
    def of(cls, variable: Variable, X: np.ndarray, Z: Mapping[int, np.ndarray]) -> Self:
        """Without the columns that are zero throughout, as nearly all of a factor's are."""
        used = (X := np.asarray(X)).any(axis=0)
        return cls(variable.columns[used], X[:, used], Z)

    def within(self, rows: slice) -> "Part":
        if len(self.X) == 1 and not self.Z:
            return self
        return Part(self.columns, _within(self.X, rows), _each_within(self.Z, rows))


class Nudge(NamedTuple):
    """The `rate` at which a variable's part changes, and Z at the ends of a short step."""

    rate: Part
    width: np.ndarray
    below: Mapping[int, np.ndarray]
    above: Mapping[int, np.ndarray]

    @classmethod
    def of(cls, variable: Variable, positions: np.ndarray) -> Self:
        """It stays among the values seen, where the design exists."""
        x, (least, most) = variable.values[positions], variable.bounds
        scale = np.minimum(variable.spread, x) if least > 0 else variable.spread
        nudge = np.maximum(NUDGE * scale, np.spacing(np.abs(x)))
        low, high = np.maximum(x - nudge, least), np.minimum(x + nudge, most)
        width = (high - low)[:, None]
        change = variable.design(positions, high) - variable.design(positions, low)
        below, above = variable.varying(positions, low), variable.varying(positions, high)
        rates = {term: (above[term] - below[term]) / width for term in above}
        return cls(Part.of(variable, change / width, rates), width, below, above)

    def within(self, rows: slice) -> "Nudge":
        ends = (_each_within(Z, rows) for Z in (self.below, self.above))
        return Nudge(self.rate.within(rows), self.width[rows], *ends)


@dataclass(frozen=True, eq=False)
class AveragedRows:
    """The weighted mean prediction of the training rows at `positions`, and its derivatives.

    The `weights` sum to 1. Each answer has a value for each of the parameter values `at`: it is an
    array (point) or, if each class has a linear predictor, (class, point). The design is changed
    once for all the rows, and they are then predicted a few at a time.
    """

    at: ExpandedPoints
    positions: np.ndarray
    weights: np.ndarray

    def means(self, variable: Variable, settings: Iterable[Any]) -> np.ndarray:
        """Those if the variable had other values: in each setting, one for each row or for all."""
        at = self.positions
        parts = [
            Part.of(variable, variable.design(at, x), variable.varying(at, x)) for x in settings
        ]
        return self._means(variable, parts)

    def means_at(self, variable: Variable, grid: Any) -> np.ndarray:
        """The `means` if every row had each of some values in turn."""
        if variable.interacts or variable.slopes:
            return self.means(variable, (grid[k : k + 1] for k in range(len(grid))))
        design = np.asarray(variable.design(self.positions, grid))
        return self._means(variable, [Part.of(variable, row[None], {}) for row in design])

    def slopes(self, variables: Sequence[Variable]) -> np.ndarray:
        """The mean derivative in each variable."""
        nudges = [Nudge.of(variable, self.positions) for variable in variables]
        rates, steepness, in_groups = (
            np.hstack([x.rate.X for x in nudges]),
            0.0,
            [0.0] * len(nudges),
        )
        for rows, piece in self._pieces(self._inputs):
            steepness += piece.steepness_times(rates[rows])
            for k in (k for k, variable in enumerate(variables) if variable.slopes):
                in_groups[k] += piece.slope_in_groups(nudges[k].within(rows))
        beta = self.at.coefficients[0]
        beta = beta[:, None] if self.at.fit.family.linear_predictors else np.array(beta, ndmin=3)
        ends = np.cumsum([len(x.rate.columns) for x in nudges])
        each = zip(nudges, np.split(steepness, ends[:-1], axis=-2), in_groups, strict=True)
        return np.array(
            [
                more + np.sum(own * beta[..., x.rate.columns, :], axis=(0, -2))
                for x, own, more in each
            ]
        )

    def _means(self, variable: Variable, parts: Sequence[Part]) -> np.ndarray:
        totals = [0.0] * len(parts)
        for rows, piece in self._pieces(_without(self._inputs, variable.columns)):
            for k, part in enumerate(parts):
                totals[k] += piece.mean(part.within(rows))
        return np.array(totals)

    @cached_property
    def _inputs(self) -> DesignRows:
        """Consecutive rows are not copied."""
        at = self.positions
        run = slice(at[0], at[-1] + 1) if np.all(np.diff(at) == 1) else at
        rows = self.at.fit.training_rows("effects").inputs[run]
        return rows if self.at.fit.family.has_baseline else replace(rows, known=None)

    def _pieces(self, inputs: DesignRows) -> Iterator[tuple[slice, "Piece"]]:
        family, count = self.at.fit.family, len(self.positions)
        across = len(self.at.values) * max(1, len(family.linear_predictors) // 2)
        size = count if self.at.is_linear else max(4, CELLS // across)
        for rows in (slice(start, start + size) for start in range(0, count, size)):
            yield rows, Piece(self.at, inputs[rows], self.weights[rows])


@dataclass(frozen=True, eq=False)
class Piece:
    """A few rows' weighted sums. A linear model's are its predictions for the weighted mean row."""

    at: ExpandedPoints
    inputs: DesignRows
    weights: np.ndarray

    def mean(self, part: Part) -> np.ndarray:
        """That of the prediction with `part` added, whose Z takes the place of the rows' own."""
        X, beta = self._pooled(part.X), self.at.coefficients[0][..., part.columns, :]
        # A product is several times as fast as matmul's loop for a single column.
        eta = self._predictive.eta + (X * beta if X.shape[1] == 1 else X @ beta)
        for term, Z in part.Z.items():
            eta += self._shift(term, Z - self.inputs.groups[term].Z)
        return self._shares @ self._expected(eta, part.Z)

    def steepness_times(self, rates: np.ndarray) -> np.ndarray:
        """That of d mean / d eta times each rate, as (linear predictor, ..., rate, point)."""
        weighted = self._shares * self._pooled(rates).T
        return np.array([weighted @ steep for steep in self._steepness])

    def slope_in_groups(self, nudge: Nudge) -> np.ndarray:
        """That of what a variable adds to the slope through the group terms."""
        eta, total = self._predictive.eta, np.zeros(())
        for term, rate in nudge.rate.Z.items():
            each = np.broadcast_to(self._shift(term, rate), (len(self._steepness), *eta.shape[-2:]))
            total = total + self._shares @ sum(map(np.multiply, self._steepness, each))
        if self._integrates:  # The variable also changes how far the groups spread.
            behind, ahead = (self._expected(eta, Z) for Z in (nudge.below, nudge.above))
            total += self._shares @ ((ahead - behind) / nudge.width)
        return total

    @cached_property
    def _predictive(self) -> OverDraws:
        """In the rows' own groups, or else in a typical one."""
        rows = self.inputs
        groups = rows.groups
        if self.at.groups != "own":
            groups = tuple(replace(term, Z=0 * term.Z) for term in groups)
        offset = None if rows.offset is None else self._pooled(rows.offset)
        pooled = DesignRows(self._pooled(rows.X), offset, rows.known, groups)
        return self.at.over_draws(pooled, self._pooling, self.at.quantity.of)

    def _shift(self, term: int, Z: np.ndarray) -> np.ndarray | float:
        if self.at.groups != "own":
            return 0.0
        return self.at.shift(term, replace(self.inputs.groups[term], Z=Z), self._pooling)

    @property
    def _integrates(self) -> bool:
        quantity = self.at.quantity
        is_linear = quantity.is_first_predictor or quantity.of == "log_mean"
        return self.at.groups == "population" and not is_linear

    def _expected(self, eta: np.ndarray, varying: Mapping[int, np.ndarray]) -> np.ndarray:
        """The expected response. `varying` has other values of Z for some of the group terms."""
        quantity, parameters = self.at.quantity, self._predictive.parameters
        if not self._integrates:
            return quantity(eta, parameters)
        new = regrouped(self.inputs, "population").groups
        terms = [replace(rows, Z=varying.get(k, rows.Z)) for k, rows in enumerate(new)]
        return self.at.population.mean(quantity, eta, terms, parameters)

    @property
    def _pooling(self) -> np.ndarray | None:
        return self.weights if self.at.is_linear else None

    @cached_property
    def _steepness(self) -> list[np.ndarray]:
        """d mean / d eta, for each linear predictor."""
        quantity, eta = self.at.quantity, self._predictive.eta
        count, found = len(eta) if eta.ndim == 3 else 1, []
        step = STRIDE if quantity.of == "median" and quantity.family.log_link else NUDGE
        for k, nudge in enumerate(step * np.eye(count).reshape(-1, *eta.shape[:-2], 1, 1)):
            is_unused = quantity.family.modelled and k not in quantity.predictors
            if is_unused or quantity.is_first_predictor:
                found.append(np.full(eta.shape[-2:], 0.0 if is_unused else 1.0))
            else:
                rise = self._expected(eta + nudge, {}) - self._expected(eta - nudge, {})
                found.append(np.multiply(rise, 0.5 / step, out=rise))
        return found

    @property
    def _shares(self) -> np.ndarray:
        return np.ones(1) if self.at.is_linear else self.weights

    def _pooled(self, X: np.ndarray) -> np.ndarray:
        return self.weights[None] @ X if self.at.is_linear and len(X) > 1 else X


def _without(rows: DesignRows, columns: np.ndarray) -> DesignRows:
    """The rows with zeros in some columns."""
    X: Any = rows.X
    if not isinstance(X, IndexedMatrix):
        return replace(rows, X=X * ~np.isin(np.arange(X.shape[1]), columns))
    dense, ones = (
        X.dense * ~np.isin(X.places, columns),
        np.where(np.isin(X.ones, columns), -1, X.ones),
    )
    X = replace(X, dense=dense, ones=ones)
    return replace(rows, X=X)


def _within(values: np.ndarray, rows: slice) -> np.ndarray:
    return values if len(values) == 1 else values[rows]


def _each_within(Z: Mapping[int, np.ndarray], rows: slice) -> dict[int, np.ndarray]:
    return {term: _within(values, rows) for term, values in Z.items()}
