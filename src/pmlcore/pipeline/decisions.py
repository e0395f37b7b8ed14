"""What a table of costs makes of held-out probabilities."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from pmlcore.errors import DataError, listing
from pmlcore.losses.costs import Costs, cheapest
from pmlcore.pipeline.held_out import HeldOut

CURVE_POINTS = 201

Rule = list[tuple[str, float, float]]
"""Each action, and the event's probabilities between which it is best."""


@dataclass(frozen=True, eq=False)
class Decisions:
    """The actions that held-out probabilities lead to, and what those cost.

    An action is a position among the columns of `costs`. A case is one trial of one row.
    Costs that depend on the row find its columns in `rows`, at the positions that `held` keeps.
    `unpriced` counts the rows that were left out because their costs have no value.
    """

    held: HeldOut
    costs: pd.DataFrame
    rows: pd.DataFrame | None = None
    unpriced: int = 0

    @classmethod
    def of(cls, held: HeldOut, costs: pd.DataFrame, rows: pd.DataFrame | None) -> Self:
        """The decisions for the entries whose costs are defined."""
        every = cls(held, costs, rows)
        if (defined := np.isfinite(every.prices).all(axis=(1, 2))).all():
            return every
        if not defined.any():
            raise DataError(f"The costs have no value in any row. Check {listing(every.columns)}.")
        assert held.rows is not None
        return cls(held.only(defined), costs, rows, len(np.unique(held.rows[~defined])))

    @cached_property
    def columns(self) -> list[str]:
        """The table's columns that the costs depend on."""
        return Costs.of(self.costs).columns

    @property
    def given(self) -> pd.DataFrame:
        """The `costs`, under the model's labels and in their order."""
        return self.costs.iloc[Costs.of(self.costs).order(self.held.labels)].set_axis(
            self.held.labels
        )

    @cached_property
    def prices(self) -> np.ndarray:
        """(entry, class, action), with the classes in the model's order."""
        costs = Costs.of(self.costs)
        if self.rows is not None and self.held.rows is not None:
            costs = costs.at(self.rows).take(self.held.rows)
        values = costs.of_classes(self.held.labels)
        return np.broadcast_to(values, (len(self.held.fold), *values.shape[-2:]))

    @cached_property
    def actions(self) -> np.ndarray:
        """For each entry, the action with the least expected cost."""
        return cheapest(self.held.beliefs, self.prices)[0]

    @cached_property
    def for_likeliest(self) -> np.ndarray:
        """Acting as if the likeliest class were certain: of two classes, the 0.5 rule."""
        sure = np.eye(len(self.held.labels))[self.held.beliefs.argmax(axis=1)]
        return cheapest(sure, self.prices)[0]

    @cached_property
    def constant(self) -> int:
        """The one action that would have cost least for all."""
        return int(np.einsum("ek,eka->a", self.held.counts, self.prices).argmin())

    @cached_property
    def blind(self) -> np.ndarray:
        """The actions of someone without predictors, who knows only the shares of the classes.

        If a row's costs say something of its class, one action for all may do better. It then
        takes their place, unless the folds follow time and so rule out hindsight.
        """
        ways = [cheapest(self.held.base_rates, self.prices)[0]]
        ways += [np.full(len(ways[0]), self.constant)] * (self.held.base is None)
        return min(ways, key=lambda actions: self.cost(actions)[0])

    def spent(self, actions: np.ndarray | int) -> np.ndarray:
        """Each entry's cost, over all of its cases."""
        return np.sum(self.held.outcomes * self.prices[np.arange(len(self.prices)), :, actions], 1)

    def paid(self, actions: np.ndarray | int) -> np.ndarray:
        """What is `spent`, scaled so that `held.mean` gives the cost per case."""
        return self.held.per_case(self.spent(actions))

    def cost(self, actions: np.ndarray | int) -> tuple[float, float]:
        """The mean cost per case, with its standard error."""
        return self.held.mean(self.paid(actions))

    def saving(self, against: np.ndarray | int) -> tuple[float, float]:
        """How much less the `actions` cost per case than others, with its standard error."""
        return self.held.mean(self.paid(against) - self.paid(self.actions))

    def confusion(self) -> pd.DataFrame:
        """The cases of each class that met each action."""
        met = [np.bincount(self.actions, n, self.costs.shape[1]) for n in self.held.counts.T]
        return pd.DataFrame(met, self.held.labels, self.costs.columns)

    @cached_property
    def stakes(self) -> np.ndarray:
        """For each entry, the most that a wrong action can lose."""
        return np.ptp(self.prices, axis=2).max(axis=1)

    @cached_property
    def has_one_rule(self) -> bool:
        """Whether the probabilities alone decide, as where all costs grow with one amount."""
        prices, stakes = self.prices[self.stakes > 0], self.stakes[self.stakes > 0]
        regrets = (prices - prices.min(axis=2, keepdims=True)) / stakes[:, None, None]
        return np.allclose(regrets, regrets[:1], rtol=0, atol=1e-9)

    def typical_row(self, fifth: int) -> pd.DataFrame:
        """A made-up row of medians, for one fifth of the entries in order of their stakes."""
        assert self.rows is not None and self.held.rows is not None
        order = self.held.rows[self.stakes.argsort(kind="stable")]
        some = self.rows.iloc[order[fifth * len(order) // 5 : (fifth + 1) * len(order) // 5 + 1]]
        return pd.DataFrame(
            {name: x.sort_values().array[[x.count() // 2]] for name, x in some.items()}
        )

    def rule(self, row: pd.DataFrame | None = None) -> Rule:
        """The thresholds for two classes. Give a `row` unless the costs have one rule for all."""
        prices = self.prices[self.stakes.argmax()]
        if row is not None:
            prices = Costs.of(self.costs).at(row).of_classes(self.held.labels)[0]
        if not np.isfinite(prices).all():
            return []
        base, slope = prices[0], prices[1] - prices[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            crossings = (base - base[:, None]) / (slope[:, None] - slope)
        edges = np.unique([0, 1, *crossings[(crossings > 0) & (crossings < 1)].round(12)])
        middles = (edges[1:] + edges[:-1]) / 2
        best = cheapest(np.column_stack([1 - middles, middles]), prices)[0]
        changes = [*np.flatnonzero(np.diff(best, prepend=-1)), len(best)]
        return [(self.costs.columns[best[a]], edges[a], edges[b]) for a, b in pairwise(changes)]

    def cost_curve(self, threshold: int = 0) -> pd.Series:
        """For two classes and one rule: the cost per case as one of its thresholds moves.

        It moves between its neighbours, which stay. At its own place the cost is the rule's.
        """
        (below, low, own), (above, _, high) = self.rule()[threshold : threshold + 2]
        below, above = self.costs.columns.get_indexer([below, above])
        moving = np.isin(self.actions, [below, above])
        order = np.flatnonzero(moving)[self.held.beliefs[moving, 1].argsort()]
        places = np.union1d(np.linspace(low, high, CURVE_POINTS), own)
        passed = np.searchsorted(self.held.beliefs[order, 1], places, side="right")
        gaps = self.held.shares * (self.spent(below) - self.spent(above))
        change = np.append(0, np.cumsum(gaps[order]))[passed]
        start = self.cost(np.where(moving, above, self.actions))[0]
        return pd.Series(start + change / self.held.counts.sum(), places)
