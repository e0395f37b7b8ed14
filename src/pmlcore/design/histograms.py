"""Counts of each predictor's training values, by which a fit tells that new rows have drifted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pmlcore.design import saved
from pmlcore.design.design import Design
from pmlcore.design.evaluation import evaluate
from pmlcore.design.selection import Selection
from pmlcore.design.survey import times
from pmlcore.formula.expressions import Column
from pmlcore.formula.transforms.checks import are_labels, are_numbers, require
from pmlcore.io.labels import Label, plain

# A value that so many rows share is no row's own, and nor is a range that holds so many.
LEAST_ROWS = 5
MOST_QUANTILES, MOST_SHARED_VALUES, MOST_LEVELS = 21, 10, 1000
MOST_SORTED = 10_000  # rows from which numbers are counted
SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


@dataclass(frozen=True)
class Histogram:
    """One predictor in the rows used.

    The `points` of a `discrete` column are its levels, and each has a count. Those of a number are
    in order, and it has their `cell_counts`. Such a point lies between two rows'
    values, or is a value that many share. `counts` has a list for each of the `_weightings`.
    Where the rows are too few or the levels too many, there are no points and only `gaps`.
    """

    points: list[Label]
    counts: list[list[int]]
    discrete: bool
    gaps: int

    def __post_init__(self) -> None:
        width = len(self.points) if self.discrete else 2 * len(self.points) + 1
        valid = not self.points or (are_labels if self.discrete else are_numbers)(self.points)
        valid = valid and all(are_numbers(row) and len(row) == width for row in self.counts)
        require(valid and type(self.gaps) is int, "a histogram is not one of counts")


@dataclass(frozen=True, repr=False)
class Histograms:
    """A histogram for each predictor. `given_rows` counts the rows that were left out too.

    So that fitting need not wait, a number is held as a sample until the `columns` are first read.
    """

    _columns: dict[str, Histogram | Callable[[], Histogram]]
    given_rows: int

    @classmethod
    def of(cls, design: Design) -> Self | None:
        """Count a design's predictors. Arrays give None, having no names to match in new rows."""
        if (formula := design.encoder.parsed) is None:
            return None
        rows, weightings = Selection.of(design.given_table), _weightings(design)
        size = min(len(rows), MOST_SORTED)
        sample = np.sort(np.random.default_rng(0).choice(len(rows), size, replace=False))
        sampled, of_sample = rows.take(sample).needing(False), [w.take(sample) for w in weightings]
        columns: dict[str, Any] = {}
        for name in design.encoder.predictors:
            values = rows.column(name)
            absent, weights = pd.isna(values), weightings[0].weights
            gaps = int(np.count_nonzero(absent) if weights is None else weights @ absent)
            if isinstance(values, pd.Categorical) or name in formula.label_columns:
                columns[name] = _of_levels(pd.Categorical(values), weightings, gaps)
            else:
                x = evaluate(Column(name), sampled, {})
                columns[name] = partial(_of_numbers, x, of_sample, gaps)
        return cls(columns, design.given_rows)

    @property
    def columns(self) -> dict[str, Histogram]:
        columns = {name: x() if callable(x) else x for name, x in self._columns.items()}
        self._columns.update(columns)
        return columns

    def without_samples(self) -> Self:
        return type(self)({**self.columns}, self.given_rows)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.without_samples())

    def to_plain(self) -> dict[str, Any]:
        columns = {name: vars(histogram) for name, histogram in self.columns.items()}
        return {"columns": columns, "given_rows": self.given_rows}

    @classmethod
    def from_plain(cls, state: Mapping[str, Any] | None) -> Self | None:
        if state is None:
            return None
        with saved.checking():
            columns = state["columns"].items()
            return cls({name: Histogram(**own) for name, own in columns}, int(state["given_rows"]))


def cell_counts(points: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """How many numbers are below the first point, at it, between it and the next, and so on."""
    ends = np.column_stack([ordered.searchsorted(points, side) for side in SIDES])
    return np.diff(ends.ravel(), prepend=0, append=len(ordered))


@dataclass(frozen=True, eq=False)
class Weighting:
    """Each row's weight, and how many independent observations it holds. None stands for 1."""

    weights: np.ndarray | None
    repeats: np.ndarray | None

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(None if x is None else x[rows] for x in (self.weights, self.repeats)))

    def count(self, codes: np.ndarray, size: int) -> np.ndarray:
        """The rows with each code, scaled to Kish's effective number."""
        counts = np.bincount(codes, cases := times(self.weights, self.repeats), size)
        if self.weights is not None and cases is not None and cases.any():
            counts = counts * cases.sum() / (cases @ self.weights)
        return np.ceil(counts.round(6)).astype(int)


def _weightings(design: Design) -> list[Weighting]:
    """The table's own rows and, if they stand for other numbers of cases, those cases."""
    repeats = times(design.frequency, design.trials)
    weights = design.row_weights(design.survey.weights if design.survey else None)
    is_weighted = repeats is not None or design.weights is not None
    return [Weighting(design.row_weights(None), None), *[Weighting(weights, repeats)] * is_weighted]


def _of_levels(factor: pd.Categorical, weightings: list[Weighting], gaps: int) -> Histogram:
    codes, size = np.add(factor.codes, 1, dtype=np.intp), len(factor.categories) + 1
    counts = np.array([each.count(codes, size)[1:] for each in weightings])  # less the gaps
    if not 0 < len(present := np.flatnonzero(counts[0])) <= MOST_LEVELS:
        return Histogram([], [], True, gaps)
    labels = [*map(plain, factor.categories[present])]
    return Histogram(labels, counts[:, present].tolist(), True, gaps)


def _of_numbers(x: np.ndarray, weightings: list[Weighting], gaps: int) -> Histogram:
    order = np.argsort(x)
    order = order[np.isfinite(x[order])]
    if not len(points := _points(x[order])):
        return Histogram([], [], False, gaps)
    codes = np.arange(size := 2 * len(points) + 1).repeat(cell_counts(points, x[order]))
    counts = [each.take(order).count(codes, size).tolist() for each in weightings]
    return Histogram(points.tolist(), counts, False, gaps)


def _points(ordered: np.ndarray) -> np.ndarray:
    """The commonest shared values, and round numbers at quantiles short of the extremes."""
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf))
    values, counts = ordered[starts], np.diff(starts, append=len(ordered))
    shared = np.flatnonzero(counts >= LEAST_ROWS)
    commonest = shared[np.argsort(-counts[shared], kind="stable")[:MOST_SHARED_VALUES]]

    number = min(max(len(ordered) // LEAST_ROWS - 1, 0), MOST_QUANTILES)
    ranks = np.linspace(LEAST_ROWS, len(ordered) - LEAST_ROWS, number).astype(int)
    at = starts.searchsorted(ranks) - 1
    is_lone = counts[at] < LEAST_ROWS
    low, high = values[at[is_lone]], values[at[is_lone] + 1]
    steps = 10.0 ** np.floor(np.log10((high - low) / 2))
    between = np.round((low + high) / 2 / steps) * steps
    return _apart(np.unique([*values[commonest], *values[at[~is_lone]], *between]), ordered)


def _apart(points: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Of two points that would single out the few rows between them, only the commoner stays."""
    below, upto = (ordered.searchsorted(points, side).tolist() for side in SIDES)
    kept: list[int] = []
    for k in range(len(points)):
        if not (kept and 0 < below[k] - upto[kept[-1]] < LEAST_ROWS):
            kept.append(k)
        elif upto[k] - below[k] > upto[kept[-1]] - below[kept[-1]]:
            kept[-1] = k
    return points[kept]
