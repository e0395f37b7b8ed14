"""The scale of a numeric term, where its sd over all rows says little.

A rare count has a tiny sd, though it steps by 1, and so has a slope within a rare level. A few far
rows give a column a huge sd, though most rows differ by far less.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from pmlcore.design import Cells, Slopes
from pmlcore.design.cells import compact, crossed_codes
from pmlcore.model.factor import Factor
from pmlcore.model.redundancy import independent_columns
from pmlcore.model.row_blocks import pieces

HEAVY = 0.002  # A row with this share of all the weight must not be missed by a sample.
SAMPLE = 4096  # rows that are enough for a median
TIE = 1e-9  # in sds: values that differ by rounding alone
RARE = 0.5  # a share of the rows
REACH = 3.0  # of the bulk, in median distances from the median. A normal sd is 1.5 of them.


class _Departures(NamedTuple):
    """The rows in which a term's columns are not all at their `medians`, and their share."""

    medians: list[float]
    rows: np.ndarray
    share: float


class _Skew(NamedTuple):
    """A column whose bulk lies within `reach` of its median, with a `share` of its variance."""

    column: int
    median: float
    reach: float
    share: float


@dataclass(frozen=True, eq=False)
class NumericTerms:
    """The numeric terms' scales, from rows that stand for `weights` rows each, and a QR factor."""

    X: np.ndarray
    weights: np.ndarray | None
    cells: tuple[Cells, ...]
    slopes: tuple[Slopes, ...]
    kept: np.ndarray
    factor: Factor

    @cached_property
    def by_cell(self) -> list[tuple[np.ndarray, np.ndarray]]:
        shared: dict[frozenset[str], list[Slopes]] = {}
        for term in self.slopes:
            rare = (other.sources for other in self._rare if other.sources <= term.sources)
            if sorters := term.factors.union(*rare):
                shared.setdefault(sorters, []).append(term)
        return [(self._columns(terms), self._effects(terms, 1)) for terms in shared.values()]

    @cached_property
    def of_bulk(self) -> list[np.ndarray]:
        effects = []
        for sources in dict.fromkeys(term.sources for term in self.slopes if self._skews):
            if skews := [skew for own, skew in self._skews.items() if own <= sources]:
                distances = (np.abs(self.X[:, s.column] - s.median) / s.reach for s in skews)
                nearness = np.prod([np.maximum(far, 1) ** -2 for far in distances], axis=0)
                terms = [term for term in self.slopes if term.sources == sources]
                lacking = 1 - np.prod([skew.share for skew in skews])
                effects.append(lacking**0.5 * self._effects(terms, nearness))
        return effects

    @cached_property
    def alone(self) -> np.ndarray:
        uses = Counter(source for term in (*self.cells, *self.slopes) for source in term.sources)
        single = (term for term in self.slopes if len(term.columns) == 1 and not term.interaction)
        return self._columns(term for term in single if all(uses[s] == 1 for s in term.sources))

    def _effects(self, terms: list[Slopes], weights: np.ndarray | float) -> np.ndarray:
        """Slopes of the terms and of those within them, with a weighted mean square of 1 in a cell.

        Under that measure they are orthogonal to each other, and to the cells' own levels.
        """

        def within(other: Cells) -> bool:
            return any(other.sources <= term.sources for term in terms)

        levels, slopes = (self._columns(filter(within, t)) for t in (self.cells, self.slopes))
        columns = np.concatenate([levels, slopes])
        rare = (codes for term, codes in self._rare.items() if within(term))
        codes = crossed_codes([*(term.codes for term in terms), *rare], len(self.X))
        weights = weights * self._weights / np.bincount(codes, self._weights)[codes]
        parts = (
            Factor.of(self.X[rows, self.kept[columns]], None, weights[rows])
            for rows in pieces(len(self.X), 100 * len(columns))
        )
        # The constant comes first. A sample may lack a direction that all the rows have.
        overall = self.factor.triangle[:, [-2, *columns]] / np.sqrt(self.factor.rows)
        weighted = reduce(add, parts).triangle[:, [-2, *range(len(columns))]]
        first = 0 if self.factor.spans_constant() else 1
        needed = first + independent_columns(overall[:, first:])
        if len(independent_columns(weighted[:, needed])) < len(needed):
            weighted = np.vstack([weighted, overall])
        root = np.linalg.qr(weighted[:, needed], mode="r")
        return solve_triangular(root, overall[:-2, needed].T, trans="T")[needed > len(levels)]

    @cached_property
    def _departures(self) -> dict[Slopes, _Departures]:
        """The departures of each term of one variable: in a sample, or in all rows if many tie."""
        everywhere = sample = np.arange(len(self.X))
        if len(sample) > SAMPLE and self._weights.max() < HEAVY * self._weights.sum():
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
    def _skews(self) -> dict[frozenset[str], _Skew]:
        """By their sources. A column speaks for its transforms, whose skew moves with its zero."""
        speakers: dict[frozenset[str], Slopes] = {}
        for term in sorted(self._departures, key=lambda term: not term.bare):
            if len(term.columns) == 1 and len(self._departures[term].rows):
                speakers.setdefault(term.sources, term)
        skews, triangle = {}, self.factor.triangle
        for sources, term in speakers.items():
            (column,), ((median,), rows, share) = term.columns, self._departures[term]
            reach = REACH * _median(np.abs(self.X[rows, column] - median), self._weights[rows])
            squares = np.sum((triangle[:, self._places[column]] - median * triangle[:, -2]) ** 2)
            if (bulk := reach**2 * share * self.factor.rows / squares) < 1:
                skews[sources] = _Skew(column, median, reach, bulk)
        return skews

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
    """The weighted median, midway between the lower and the upper, to treat both signs alike."""
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    ends = np.searchsorted(below, below[-1] * np.array([0.5 - 1e-12, 0.5 + 1e-12]))
    return float(values[order[ends]].mean())
