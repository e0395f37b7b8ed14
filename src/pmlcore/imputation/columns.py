"""A column with gaps, and one Gibbs update of them."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore.design import Design
from pmlcore.design.margins import Margin
from pmlcore.design.selection import Selection
from pmlcore.imputation.levels import LevelModel
from pmlcore.imputation.numbers import NumberModel
from pmlcore.imputation.outcome import Outcome
from pmlcore.imputation.parts import Part

LEAST_PAIRS = 10  # of equal values within groups, and no others, that show a trait of the groups
STEP = 0.01  # in a linear predictor, to find its curvature


@dataclass(eq=False)
class Incomplete:
    """A column's values `x` by unit, of which those at `gaps` are imputed.

    A unit is a row. But a trait of whole groups, such as a school's size, has one value in each
    level of the group term `term`, and `units` then gives each row's. `rows` are those of the
    `gaps`, in their order.
    """

    margin: Margin
    model: NumberModel | LevelModel
    x: np.ndarray
    gaps: np.ndarray
    rows: np.ndarray
    term: int | None = None
    units: np.ndarray | None = None

    @classmethod
    def of(cls, margin: Margin, x: np.ndarray, design: Design) -> Self:
        """The gaps are yet to `start`."""
        rows, term, units = np.flatnonzero(np.isnan(x)), None, None
        for k, group in sorted(enumerate(design.groups), key=lambda pair: len(pair[1].levels)):
            if (traits := _traits(x, group.codes)) is not None:
                x, term, units = traits, k, group.codes
                rows = np.flatnonzero(np.isnan(x[units]))
                rows = rows[np.argsort(units[rows], kind="stable")]
                break
        model = LevelModel(margin) if margin.discrete else NumberModel.of(x)
        return cls(margin, model, x, np.flatnonzero(np.isnan(x)), rows, term, units)

    @property
    def values(self) -> np.ndarray:
        """By row."""
        return self.x if self.units is None else self.x[self.units]

    def start(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        """Give the gaps among some rows observed values at random."""
        units = np.intersect1d(rows if self.units is None else self.units[rows], self.gaps)
        self.x[units] = rng.choice(np.delete(self.x, self.gaps), len(units))

    def update(
        self,
        features: np.ndarray,
        weights: np.ndarray | None,
        outcome: Outcome,
        part: Part,
        table: Selection,
        rng: np.random.Generator,
    ) -> None:
        """Draw the gaps again, and let the outcome follow. `features` and `weights` are by row."""
        if not len(self.gaps):
            return
        if self.units is None:
            changes = _Changes(self, outcome, part, table)
        else:
            changes, weights = _GroupChanges(self, outcome, part, table), None
            features = pd.DataFrame(features).groupby(self.units).mean().to_numpy()
        drawn = self.model.draw(self.x, self.gaps, features, weights, changes.score, rng)
        changes.accept(drawn)
        self.x[self.gaps] = drawn


def _traits(x: np.ndarray, codes: np.ndarray) -> np.ndarray | None:
    """Each group's value, if the rows of every group agree."""
    seen, traits = ~np.isnan(x), np.full(codes.max() + 1, np.nan)
    traits[codes[seen]] = x[seen]
    pairs = seen.sum() - np.count_nonzero(~np.isnan(traits))
    return traits if pairs >= LEAST_PAIRS and (traits[codes[seen]] == x[seen]).all() else None


class _Changes:
    """What other values in a column's gaps would do to the linear predictors of their rows."""

    def __init__(self, column: Incomplete, outcome: Outcome, part: Part, table: Selection) -> None:
        self.column, self.outcome = column, outcome
        self.contribution = partial(outcome.contribution, part, table)
        self.present = self.contribution(column.rows, column.values[column.rows])

    def at(self, places: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """(..., row, candidate), for the rows at some places among the column's `rows`."""
        rows = self.column.rows[places].repeat(candidates.shape[1])
        found = self.contribution(rows, candidates.ravel()).reshape(-1, *candidates.shape)
        return found - self.present[:, places, None]

    def score(self, some: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        return self.outcome.log_likelihoods(self.column.rows[some], self.at(some, candidates))

    def accept(self, drawn: np.ndarray) -> None:
        eta, changes = self.outcome.eta, self.at(np.arange(len(drawn)), drawn[:, None])
        eta[:, self.column.rows] += changes[: len(eta), :, 0]


class _GroupChanges(_Changes):
    """Changes to a trait of groups. A group's intercept moves against it, or neither moves far.

    It takes up the `share` of the change that the group's own rows, and not its prior, determine.
    """

    def __init__(self, column: Incomplete, outcome: Outcome, part: Part, table: Selection) -> None:
        super().__init__(column, outcome, part, table)
        assert column.units is not None and column.term is not None
        self.owners = np.searchsorted(column.gaps, column.units[column.rows])
        self.sizes, group = np.bincount(self.owners), outcome.design.groups[column.term]
        self.effects = effects = outcome.effects[column.term]
        self.share = self.pull = np.zeros(len(column.gaps))
        self.precision = 0.0
        if group.components[0] == "Intercept" and not group.owner.position and len(effects[0]) == 1:
            root = outcome.roots[column.term]
            precision = np.linalg.pinv(root @ root.T)[0]
            self.precision, self.pull = precision[0], effects[column.gaps, 0] @ precision
            steps = np.zeros((*self.present.shape, 3))
            steps[0] = -STEP, 0, STEP
            bends = outcome.log_likelihoods(column.rows, steps) @ [-1, 2, -1] / STEP**2
            information = np.fmax(np.bincount(self.owners, bends), 0)
            self.share = information / (information + self.precision)

    def _moves(self, some: np.ndarray, candidates: np.ndarray) -> tuple[Any, ...]:
        """The rows, where each group's begin, their changes, and the fall in each intercept."""
        places, sizes = np.flatnonzero(np.isin(self.owners, some)), self.sizes[some]
        changes, starts = self.at(places, candidates.repeat(sizes, axis=0)), sizes.cumsum() - sizes
        falls = np.add.reduceat(changes[0], starts) * (self.share[some] / sizes)[:, None]
        changes[0] -= falls.repeat(sizes, axis=0)
        return self.column.rows[places], starts, changes, falls

    def score(self, some: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        rows, starts, changes, falls = self._moves(some, candidates)
        prior = np.nan_to_num(falls * (self.pull[some, None] - self.precision * falls / 2))
        return np.add.reduceat(self.outcome.log_likelihoods(rows, changes), starts) + prior

    def accept(self, drawn: np.ndarray) -> None:
        rows, _, changes, falls = self._moves(np.arange(len(drawn)), drawn[:, None])
        self.outcome.eta[:, rows] += changes[: len(self.outcome.eta), :, 0]
        self.effects[self.column.gaps, 0, 0] -= falls[:, 0]
