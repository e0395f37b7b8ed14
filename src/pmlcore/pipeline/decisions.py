"""What a table of costs makes of held-out probabilities."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from pmlcore import losses
from pmlcore.losses.labels import positions
from pmlcore.pipeline.held_out import HeldOut

CURVE_POINTS = 201


@dataclass(frozen=True, eq=False)
class Decisions:
    """An action is a position among the columns of `costs`. A case is one trial of one row."""

    held: HeldOut
    costs: pd.DataFrame

    @cached_property
    def prices(self) -> np.ndarray:
        """(class, action), with the classes in the model's order."""
        rows = positions(self.held.labels, self.costs.index, "The model", "the costs")
        return self.costs.to_numpy(float)[rows]

    @cached_property
    def actions(self) -> np.ndarray:
        """For each entry, that with the least expected cost."""
        return self._cheapest(self.held.beliefs)

    @property
    def if_sure(self) -> np.ndarray:
        """The best action for each class."""
        return self._cheapest(np.eye(len(self.prices)))

    @property
    def for_likeliest(self) -> np.ndarray:
        """Acting as if the likeliest class were certain: of two classes, the 0.5 rule."""
        return self.if_sure[self.held.beliefs.argmax(axis=1)]

    @property
    def constant(self) -> int:
        """The best action for someone who knows only the shares of the classes."""
        return int(np.argmin(self.held.counts.sum(axis=0) @ self.prices))

    def paid(self, actions: np.ndarray | int) -> np.ndarray:
        """Each entry's cost, scaled so that `held.mean` gives the cost per case."""
        return self.held.per_case(np.sum(self.held.outcomes * self.prices.T[actions], axis=1))

    def confusion(self) -> pd.DataFrame:
        """The cases of each class that met each action."""
        met = [np.bincount(self.actions, n, self.costs.shape[1]) for n in self.held.counts.T]
        return pd.DataFrame(met, self.held.labels, self.costs.columns)

    def rule(self) -> list[tuple[str, float, float]]:
        """Of two classes: each action, and the event's probabilities between which it is best."""
        base, slope = self.prices[0], self.prices[1] - self.prices[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            crossings = (base - base[:, None]) / (slope[:, None] - slope)
        edges = np.unique([0, 1, *crossings[(crossings > 0) & (crossings < 1)].round(12)])
        middles = (edges[1:] + edges[:-1]) / 2
        best = self._cheapest(np.column_stack([1 - middles, middles]))
        changes = [*np.flatnonzero(np.diff(best, prepend=-1)), len(best)]
        return [(self.costs.columns[best[a]], edges[a], edges[b]) for a, b in pairwise(changes)]

    def cost_curve(self, threshold: int = 0) -> pd.Series:
        """Of two classes: the cost per case as one of the rule's thresholds moves.

        The others stay, and bound it. So where the rule has it, the cost is that of `actions`.
        """
        (below, low, own), (above, _, high) = self.rule()[threshold : threshold + 2]
        below, above = self.costs.columns.get_indexer([below, above])
        moving = np.isin(self.actions, [below, above])
        order = np.flatnonzero(moving)[self.held.beliefs[moving, 1].argsort()]
        places = np.union1d(np.linspace(low, high, CURVE_POINTS), own)
        passed = np.searchsorted(self.held.beliefs[order, 1], places, side="right")
        gap = self.prices[:, below] - self.prices[:, above]
        change = np.append(0, np.cumsum(self.held.counts[order] @ gap))[passed]
        start = self.held.mean(self.paid(np.where(moving, above, self.actions)))[0]
        return pd.Series(start + change / self.held.counts.sum(), places)

    def _cheapest(self, beliefs: np.ndarray) -> np.ndarray:
        chosen = losses.resolve(pd.DataFrame(self.prices)).decide(pd.DataFrame(beliefs))
        return chosen["action"].to_numpy()
