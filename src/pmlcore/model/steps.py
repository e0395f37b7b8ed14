"""How large a step of each numeric term is, where its sd over all rows says little.

A rare count has a tiny sd, though it steps by 1, and so has a slope within a rare level. A few far
rows give a column a huge sd, though most rows differ by far less.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from pmlcore.data import Cells, Slopes
from pmlcore.data.cells import compact, crossed_codes
from pmlcore.model.factor import Factor
from pmlcore.model.panels import pieces
from pmlcore.model.redundancy import independent_columns
from pmlcore.priors.contract import Step

SAMPLE = 4096  # unweighted rows that are enough for a median
TIE = 1e-9  # in sds: values that differ by rounding alone
RARE = 0.5  # a share of the rows


class _Departures(NamedTuple):
    """The rows in which a term's columns are not all at their `medians`, and their share."""

    medians: list[float]
    rows: np.ndarray
    share: float


@dataclass(frozen=True, eq=False)
class NumericTerms:
    """The rows at hand, each standing for `weights` rows, and the factor of the kept columns."""

    X: np.ndarray
    weights: np.ndarray | None
    cells: tuple[Cells, ...]
    slopes: tuple[Slopes, ...]
    kept: np.ndarray
    factor: Factor

    @cached_property
    def steps(self) -> list[Step]:
        """One for each term that is a single numeric column."""
        steps = []
        for term, (medians, rows, share) in self._departures.items():
            if len(term.columns) == 1 and len(rows):
                (column,), (median,) = term.columns, medians
                typical = _median(np.abs(self.X[rows, column] - median), self._weights[rows])
                steps.append(Step(self._places[column], median, typical, share))
        return steps

    @cached_property
    def by_cell(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each set of cells that has slopes of its own: their columns, and `_cell_effects`."""
        shared: dict[frozenset[str], list[tuple[Slopes, list[np.ndarray]]]] = {}
        for term in self.slopes:
            rare = [other for other in self._rare if other.sources <= term.sources]
            if sorters := term.factors.union(*(other.sources for other in rare)):
                codes = [term.codes, *(self._rare[other] for other in rare)]
                shared.setdefault(sorters, []).append((term, codes))
        return [self._cell_effects(members) for members in shared.values()]

    def _cell_effects(
        self, members: list[tuple[Slopes, list[np.ndarray]]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Effects, in rows and as root @ beta, whose mean squares in the cells add up to 1.

        They are orthogonal under that measure, to each other and to the cells' own levels.
        """
        terms = [term for term, _ in members]
        levels, slopes = (
            self._columns(t for t in among if any(t.sources <= term.sources for term in terms))
            for among in (self.cells, self.slopes)
        )
        columns = np.concatenate([levels, slopes])
        codes = crossed_codes([c for _, own in members for c in own], len(self.X))
        # The rows at hand may be a sample, so the factor of all rows supplies 1 / rows of a weight.
        excess = 1 / np.bincount(codes, self._weights)[codes] - 1 / self._weights.sum()
        weights = self._weights * np.maximum(excess, 0)
        parts = pieces(len(self.X), 100 * len(columns))
        within = reduce(
            add,
            (Factor.of(self.X[part, self.kept[columns]], None, weights[part]) for part in parts),
        )
        overall = self.factor.triangle[:, [-2, *columns]] / np.sqrt(self.factor.rows)
        stacked = np.vstack([overall, within.triangle[:, [-2, *range(len(columns))]]])
        first = 0 if self.factor.spans_constant() else 1
        needed = first + independent_columns(stacked[:, first:])
        effects = np.linalg.qr(stacked[:, needed]).Q[: len(self.kept), needed > len(levels)]
        return self._columns(terms), effects.T

    @cached_property
    def _departures(self) -> dict[Slopes, _Departures]:
        """Those of each term that has one variable: in a sample, or in all rows if many tie."""
        everywhere = sample = np.arange(len(self.X))
        if len(sample) > SAMPLE and self.weights is None:
            sample = np.sort(np.random.default_rng(0).choice(len(sample), SAMPLE, replace=False))
        found, tolerances = {}, TIE * self.factor.spreads()
        for term in self.slopes:
            if term.interaction or not len(places := self._columns([term])):
                continue
            columns = self.kept[places]
            medians = [_median(self.X[sample, j], self._weights[sample]) for j in columns]
            for rows in sample, everywhere:
                gaps = np.abs(self.X[np.ix_(rows, columns)] - medians)
                differs = (gaps > tolerances[places]).any(axis=1)
                if (share := np.average(differs, weights=self._weights[rows])) > 1.2 * RARE:
                    break
            found[term] = _Departures(medians, rows[differs], share)
        return found

    @cached_property
    def _rare(self) -> dict[Slopes, np.ndarray]:
        """The variables that have one value in most rows, each with a 1 for the other rows."""
        return {
            term: compact(np.bincount(departures.rows, minlength=len(self.X)))
            for term, departures in self._departures.items()
            if departures.share < RARE
        }

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.ones(len(self.X)) if self.weights is None else self.weights

    @cached_property
    def _places(self) -> dict[int, int]:
        return {column: place for place, column in enumerate(self.kept.tolist())}

    def _columns(self, terms: Iterable[Cells]) -> np.ndarray:
        """The terms' places among the kept columns."""
        columns = (j for term in terms for j in term.columns)
        return np.array([self._places[j] for j in columns if j in self._places], dtype=int)


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    """Midway between the lower and the upper one, so that a change of sign changes no more."""
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    ends = np.searchsorted(below, below[-1] * np.array([0.5 - 1e-12, 0.5 + 1e-12]))
    return float(values[order[ends]].mean())
