"""Predictions and their slopes, averaged over the training rows, with their uncertainty.

The average at the estimate always takes every row. How it varies with the parameters is found on
all the rows too if that fits the budget, and otherwise on a sample. The sample's error then enters
only through a difference, f(draw) - f(estimate), so it is small beside the interval.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.data.labels import Label
from pmlcore.data.roles import Beside
from pmlcore.diagnostics import diagnose_chains
from pmlcore.fitted.groups import MEAN
from pmlcore.fitted.predictive import OverDraws
from pmlcore.fitted.predictor import AtPoints, paired_values
from pmlcore.fitted.summary import COLUMNS, summarize, tails
from pmlcore.fitted.training import observations, sample_rows
from pmlcore.fitted.variables import Variable
from pmlcore.inference import ClosedForm, Result
from pmlcore.model.layout import Layout, Parameter
from pmlcore.parallel import serial_blas, sum_threads

if TYPE_CHECKING:
    from pmlcore.fitted.fit import Fit

CELLS = 2**18  # rows x points in one piece
DESIGN_CELLS = 2**20  # rows x columns in one piece
LEAST_ROWS = 500
# A sample of rows adds its own groups' uncertainty, up to levels / rows of the variance. So with
# many levels it is the draws that are thinned to meet the budget.
ROWS_PER_LEVEL, LEAST_DRAWS = 10, 200
NUDGE = 1e-4  # of a variable's spread, or of the linear predictor, to take a derivative
DELTA = 1e-2  # of a standard error, likewise


@dataclass(frozen=True, eq=False)
class Piece:
    """Some training rows, whose `weights` sum to 1, at some points of the parameters.

    Its answers are arrays (point) or, if each class has an equation, (class, point).
    """

    at: AtPoints
    rows: np.ndarray
    weights: np.ndarray

    def mean(self, variable: Variable, values: Any, rest: np.ndarray) -> np.ndarray:
        """The mean prediction if the variable had other values. `rest` is from `without`."""
        eta = rest + self._part(variable, variable.design(self.rows, values))
        for term, Z in variable.varying(self.rows, values).items():
            eta += self._shift(term, Z - self._beside.groups[term].Z)
        return self._shares @ replace(self._predictive, eta=eta).means

    def without(self, variable: Variable) -> np.ndarray:
        """The linear predictor, less the fixed terms that the variable has a part in."""
        return self._predictive.eta - self._part(variable, self._X[:, variable.columns])

    def slope(self, variable: Variable) -> np.ndarray:
        """The mean derivative. The nudge stays among the values seen, where the design exists."""
        x, (least, most) = variable.values[self.rows], variable.bounds
        scale = np.minimum(variable.spread, x) if least > 0 else variable.spread
        nudge = np.maximum(NUDGE * scale, np.spacing(np.abs(x)))
        low, high = np.maximum(x - nudge, least), np.minimum(x + nudge, most)
        change = variable.design(self.rows, high) - variable.design(self.rows, low)
        rates = self._shares * self._pooled(change / (high - low)[:, None]).T
        beta = self._beta(variable).reshape(len(self._steepness), len(rates), len(self.at.values))
        parts = [(rates @ steep) * b for steep, b in zip(self._steepness, beta, strict=True)]
        total, below = np.sum(parts, axis=(0, -2)), variable.varying(self.rows, low)
        for term, Z in variable.varying(self.rows, high).items():
            own = self._shift(term, (Z - below[term]) / (high - low)[:, None])
            total += self._shares @ (self._steepness[0] * own)
        return total

    @cached_property
    def _X(self) -> np.ndarray:
        fit, rows = self.at.fit, self.rows
        run = slice(rows[0], rows[-1] + 1) if np.all(np.diff(rows) == 1) else rows
        return self._pooled(fit.redundancy.select(fit.training_rows("effects").X[run]))

    @cached_property
    def _beside(self) -> Beside:
        return self.at.fit.training_rows("effects").beside[self.rows]

    @cached_property
    def _predictive(self) -> OverDraws:
        offset = None if self._beside.offset is None else self._pooled(self._beside.offset)
        return self.at.over_draws(self._X, Beside(offset, None, self._beside.groups), self._pooling)

    def _shift(self, term: int, Z: np.ndarray) -> np.ndarray:
        return self.at.shift(term, replace(self._beside.groups[term], Z=Z), self._pooling)

    @property
    def _pooling(self) -> np.ndarray | None:
        return self.weights if self.at.fit.family.linear else None

    @cached_property
    def _steepness(self) -> list[np.ndarray]:
        """d mean / d eta, for each equation."""
        family, eta, extras = self.at.fit.family, self._predictive.eta, self._predictive.extras
        if family.linear:
            return [np.ones_like(eta)]
        nudges = NUDGE * np.eye(len(family.equations) or 1).reshape(-1, *eta.shape[:-2], 1, 1)
        return [
            (family.mean(eta + nudge, extras) - family.mean(eta - nudge, extras)) / (2 * NUDGE)
            for nudge in nudges
        ]

    @property
    def _shares(self) -> np.ndarray:
        return np.ones(1) if self.at.fit.family.linear else self.weights

    def _beta(self, variable: Variable) -> np.ndarray:
        return self.at.parameters[0][..., variable.columns, :]

    def _part(self, variable: Variable, columns: np.ndarray) -> np.ndarray:
        # A product is several times as fast as matmul's loop for a single column.
        product = np.multiply if columns.shape[1] == 1 else np.matmul
        return product(self._pooled(columns), self._beta(variable))

    def _pooled(self, X: np.ndarray) -> np.ndarray:
        """A linear model's mean prediction is its prediction for the mean row."""
        return self.weights[None] @ X if self.at.fit.family.linear and len(X) > 1 else X


@dataclass(frozen=True, eq=False)
class Quantities:
    """`measure` gives an array for each name. `cost` counts its predictions for each row."""

    names: Sequence[str]
    measure: Callable[[Piece], Sequence[np.ndarray]]
    cost: float


def outcomes(fit: Fit) -> list[Label | None]:
    """The classes, if a prediction is a probability for each, and otherwise just None."""
    return [*fit.family.scores] if fit.family.equations else [None]


def average(
    fit: Fit, wanted: Sequence[Quantities], level: float, budget: float, draws: int | None = None
) -> pd.DataFrame:
    """A table like `summary`, with the quantities repeated for each of `outcomes`.

    `budget` bounds the predictions made, and `draws` those that it uses.
    """
    ends, result, form = tails(level), fit.result, fit.result.closed_form
    names = tuple(name for quantities in wanted for name in quantities.names) * len(outcomes(fit))
    if not names:
        return fit.summary().iloc[:0]
    if form and (result.estimate is not None or fit.family.linear):
        steps = DELTA * form.root.T
        points = fit.layout.constrain(form.location + np.vstack([steps, -steps]))
        centre, around = _measure(fit, wanted, points, np.arange(len(points)), budget)
        ahead, behind = np.split(around, 2)
        error = np.linalg.norm(ahead - behind, axis=0) / (2 * DELTA)
        return _delta_method(fit, form, centre, error, ends).set_axis(names)

    values = paired_values(fit)
    chains, kept, size = values.shape
    most = draws or chains * kept
    if fit.groups and not fit.family.linear:
        rows = min(fit.rows, _least_rows(fit))
        most = min(most, max(LEAST_DRAWS, int(budget / (_cost(fit, wanted) * rows))))
    chosen = np.arange(chains * kept).reshape(chains, kept)[:, :: max(1, chains * kept // most)]
    chosen = chosen.ravel()
    centre, around = _measure(fit, wanted, values.reshape(-1, size)[chosen], chosen, budget)
    around = around.reshape(chains, -1, len(names))
    checked = result.diagnostics and not draws
    measured = Result(
        result.method,
        around,
        estimate=None if result.estimate is None else centre,
        diagnostics=diagnose_chains(around, fit.specification.threads) if checked else {},
    )
    layout = Layout((Parameter("beta", {"term": names}),))
    return summarize(measured, layout, level, tests=False)


def _delta_method(
    fit: Fit, form: ClosedForm, centre: np.ndarray, error: np.ndarray, ends: np.ndarray
) -> pd.DataFrame:
    """Exact for a linear model, whose posterior reports the sd of its Student t."""
    inflation = 1.0
    if fit.result.estimate is None and np.isfinite(form.df):
        inflation = np.sqrt(form.df / (form.df - 2)) if form.df > 2 else np.inf
    interval = centre + special.stdtrit(form.df, ends)[:, None] * error
    with np.errstate(divide="ignore", invalid="ignore"):
        table = pd.DataFrame(np.vstack([centre, inflation * error, interval]).T, columns=COLUMNS)
        if fit.aic is not None:
            table["p_value"] = 2 * special.stdtr(form.df, -np.abs(centre / error))
    return table


def _cost(fit: Fit, wanted: Sequence[Quantities]) -> float:
    """The predictions made for one row at one point."""
    cost = 2 + len(fit.terms) / 50 + sum(each.cost for each in wanted)
    return cost * max(1, len(fit.family.scores) - 1)


def _least_rows(fit: Fit) -> int:
    return max([LEAST_ROWS, *(ROWS_PER_LEVEL * len(term.levels) for term in fit.encoder.groups)])


def _measure(
    fit: Fit, wanted: Sequence[Quantities], points: np.ndarray, chosen: np.ndarray, budget: float
) -> tuple[np.ndarray, np.ndarray]:
    """The quantities at the estimate, and (point, quantity) at the points."""
    most = max(_least_rows(fit), int(budget / (_cost(fit, wanted) * len(points))))
    at = AtPoints(fit, False, np.vstack([fit.estimate, points]), np.append(MEAN, chosen))
    everyone, counts = np.arange(fit.rows), observations(fit)
    if fit.family.linear or fit.rows <= most:
        values = _mean_over(at, wanted, everyone, counts)
    else:
        centre = replace(at, points=at.points[:1], chosen=at.chosen[:1])
        values = _mean_over(at, wanted, sample_rows(fit, most, counts), None)
        values += _mean_over(centre, wanted, everyone, counts) - values[0]
    return values[0], values[1:]


def _mean_over(
    at: AtPoints, wanted: Sequence[Quantities], rows: np.ndarray, counts: np.ndarray | None
) -> np.ndarray:
    fit, points, threads = at.fit, at.points, at.fit.specification.threads
    weights = np.full(len(rows), 1 / len(rows)) if counts is None else counts / counts.sum()
    across = 8 if fit.family.linear else max(8, len(points) * len(outcomes(fit)))
    size = max(64, min(CELLS // across, max(4096, DESIGN_CELLS // len(fit.encoder.terms))))

    def total(start: int) -> np.ndarray:
        share = (own := weights[start : start + size]).sum()
        piece = Piece(at, rows[start : start + size], own / share)
        return share * np.array([x for each in wanted for x in each.measure(piece)])

    with serial_blas():
        result = sum_threads(total, range(0, len(rows), size), threads)
    return result.T.reshape(len(points), -1)
