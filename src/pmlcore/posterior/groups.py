"""The draws of a fit's group effects: what they add to linear predictors, and their table.

They are the largest thing that a fit holds, so they are read a part at a time.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse

from pmlcore.design import Grouping
from pmlcore.design.groups import NEW, GroupEncoder
from pmlcore.errors import ModelError
from pmlcore.inference import Result
from pmlcore.model.terms.group import parameter_keys
from pmlcore.posterior.summary import COLUMNS, tails

CELLS = 2**20  # effects x draws that are summarized at once
MOST_RIVALS = 1000  # levels among which the highest is sought
MEAN = -1  # among the positions of draws, it stands for the posterior mean


@dataclass(frozen=True, eq=False)
class GroupDraws:
    """One group term's effects. `table` is (level x component, draw).

    With several linear `predictors`, a level has the term's components for each of them.
    """

    term: GroupEncoder
    table: np.ndarray
    predictors: tuple[str, ...] = ()

    @classmethod
    def of(cls, term: GroupEncoder, effects: np.ndarray, predictors: tuple[str, ...]) -> GroupDraws:
        """Wrap effects (chain, draw, level, component), without a copy if they are `by_level`."""
        table = np.ascontiguousarray(effects.transpose(2, 3, 0, 1))
        return cls(term, table.reshape(table.shape[0] * table.shape[1], -1), predictors)

    @property
    def components(self) -> tuple[str, ...]:
        own = tuple(map(self.term.owner.named, self.term.components))
        return tuple(map(": ".join, product(self.predictors, own))) or own

    @property
    def owners(self) -> range:
        """The linear predictors that it adds to."""
        first = self.term.owner.position
        return range(first, first + max(len(self.predictors), 1))

    @property
    def sd_keys(self) -> list[str]:
        """The sd of each of `components`."""
        keys, _ = parameter_keys(self.term.name, self.term.components, self.term.owner)
        return keys * max(len(self.predictors), 1)

    @cached_property
    def means(self) -> np.ndarray:
        return self.table.mean(axis=1)

    def positions(self, component: int) -> np.ndarray:
        """The rows of `table` that hold one component, level by level."""
        return np.arange(component, len(self.table), len(self.components))

    def known(
        self, rows: Grouping, draws: np.ndarray | None, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Z @ effects as (..., row, draw), or 0 for a new level. `weights` average the rows."""
        if not self.predictors:
            return self._known(0, rows, draws, weights)
        return np.stack([self._known(k, rows, draws, weights) for k in range(len(self.predictors))])

    def at(self, draws: np.ndarray | None) -> np.ndarray:
        """The columns of `table` at some positions, or all. If all are MEAN, one is enough."""
        if draws is None:
            return self.table
        if np.all(draws == MEAN):
            return self.means[:, None]
        return np.where(draws == MEAN, self.means[:, None], self.table.take(draws, axis=1))

    def picking(self, rows: Grouping, predictor: int = 0) -> sparse.csr_array:
        """The matrix whose product with `table` is what known levels add to a linear predictor."""
        count, width = rows.Z.shape
        own = predictor * width + np.arange(width)
        places = np.maximum(rows.codes, 0)[:, None] * len(self.components) + own
        values = rows.Z * (rows.codes != NEW)[:, None]
        parts = values.ravel(), places.ravel(), width * np.arange(count + 1)
        return sparse.csr_array(parts, shape=(count, len(self.table)))

    def _known(
        self, predictor: int, rows: Grouping, draws: np.ndarray | None, weights: np.ndarray | None
    ) -> np.ndarray:
        matrix = self.picking(rows, predictor)
        if weights is not None:
            matrix = sparse.csr_array(np.atleast_2d(weights)) @ matrix
        if draws is None:
            return matrix @ self.table
        if len(draws) == 1 or np.all(draws == MEAN):
            return matrix @ self.at(draws)
        at_mean = (matrix @ self.means)[:, None]
        return np.where(draws == MEAN, at_mean, (matrix @ self.table)[:, draws])

    def highest(self, Z: np.ndarray) -> np.ndarray:
        """The most that a known level adds to each row, at the posterior means."""
        means = self.means.reshape(len(self.term.levels), -1)
        return (Z @ means[:: len(means) // MOST_RIVALS + 1].T).max(axis=1)

    def describe(self, positions: np.ndarray, level: float) -> pd.DataFrame:
        """The `estimate`, `sd`, `lower` and `upper` of some rows of `table`."""
        ends, parts = tails(level), []
        for part in np.array_split(positions, len(positions) * self.table.shape[1] // CELLS + 1):
            values = np.sort(self.table[part], axis=1)
            sd = values.std(axis=1, ddof=min(1, values.shape[1] - 1))
            parts.append([self.means[part], sd, *np.quantile(values, ends, axis=1)])
        labels = [self.term.levels[k] for k in positions // len(self.components)]
        return pd.DataFrame(np.hstack(parts).T, pd.Index(labels, name="level"), COLUMNS)


def by_level(result: Result) -> Result:
    """The result with each effect's draws side by side in memory, as prediction reads them."""
    effects = (np.ascontiguousarray(each.transpose(2, 3, 0, 1)) for each in result.effects)
    return replace(result, effects=tuple(each.transpose(2, 3, 0, 1) for each in effects))


def group_effects(groups: Sequence[GroupDraws], level: float) -> pd.DataFrame:
    if not groups:
        raise ModelError("This model has no group effects. Add a term such as (1 | g).")
    tables = {
        (group.term.name, component): group.describe(group.positions(k), level)
        for group in groups
        for k, component in enumerate(group.components)
    }
    # With its labels in order of appearance, pandas can slice the index without a warning.
    table = pd.concat(tables, names=["grouping", "term"])
    codes, labels = zip(
        *(table.index.get_level_values(k).factorize() for k in range(3)), strict=True
    )
    index = pd.MultiIndex(labels, codes, names=table.index.names)
    return table.set_axis(index).iloc[np.lexsort(codes[1::-1])]


def effective_count(groups: Sequence[GroupDraws], draws: Mapping[str, np.ndarray]) -> float:
    """About how many parameters the effects are worth: each is 1 less its share of shrinkage."""
    count = 0.0
    for group in groups:
        squares = np.einsum("ij,ij->i", group.table, group.table) / group.table.shape[1]
        for k, key in enumerate(group.sd_keys):
            shrinkage = (squares - group.means**2)[group.positions(k)] / np.mean(draws[key] ** 2)
            count += max(0.0, np.sum(1 - shrinkage))
    return count
