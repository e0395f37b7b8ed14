"""Rules such as `I(calls > 3 & minutes <= 160)`, which take the jumps that curves would blur.

Each pair of columns is cut where its four corners differ most in what the model leaves
unexplained (Lou et al. 2013). A rule that has been taken can be cut again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import nlargest
from itertools import combinations, count, product

import numpy as np

from pmlcore.io.labels import plain
from pmlcore.pipeline.starter.columns import Column, spelt
from pmlcore.pipeline.starter.surrogate import Regression
from pmlcore.pipeline.starter.terms import Term, standardized

CUTS, LEAST_ROWS, MOST_TESTS, MOST_OFFERED = 48, 20, 3, 8
PRICE = 2.0  # of each test, in log evidence
DAMPING = 2.0  # the information that a corner's prior is worth


@dataclass(frozen=True, eq=False)
class Axis:
    """Rows in ordered bins, and the `tests` for below and above each cut. "" rules a side out."""

    columns: tuple[Column, ...]
    bins: np.ndarray
    tests: Sequence[tuple[str, str]]

    def sides(self, cut: int) -> list["Rule"]:
        below, above = self.tests[cut]
        both = (below, self.bins <= cut), (above, self.bins > cut)
        return [Rule(self.columns, test, holds) for test, holds in both if test]


@dataclass(frozen=True, eq=False)
class Rule:
    """A `test` of some columns, and the rows in which it `holds`."""

    columns: tuple[Column, ...]
    test: str
    holds: np.ndarray

    def __and__(self, other: "Rule") -> "Rule":
        test = f"{self.test} & {other.test}"
        return Rule(self.columns + other.columns, test, self.holds & other.holds)

    def term(self) -> Term:
        matrix, price = partial(standardized, self.holds[:, None]), PRICE * len(self.columns)
        return Term(f"I({self.test})", self.columns, matrix, price=price + 1, is_rule=True)


class Rules:
    """Offers the rules in some columns that look most promising."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.axes = [axis for column in columns for axis in _axes(column)]
        self.offered: dict[Term, Rule] = {}

    def promising(self, regressions: Sequence[Regression], taken: Sequence[Term]) -> list[Term]:
        parents = [self.offered[term] for term in taken if term in self.offered]
        within = [Axis(x.columns, x.holds.astype(int), [("", x.test)]) for x in parents]
        pairs = [
            (a, b)
            for a, b in [*combinations(self.axes, 2), *product(within, self.axes)]
            if len({*a.columns, *b.columns}) == len(a.columns) + 1 <= MOST_TESTS
        ]
        cut = ((*_best_cuts(a, b, regressions), a, b) for a, b in pairs)
        found = [
            x & z
            for _, i, j, a, b in nlargest(MOST_OFFERED, cut, key=lambda each: each[0])
            for x, z in product(a.sides(i), b.sides(j))
        ]
        for axis in self.axes:
            if len(axis.tests) > 1:
                whole = Axis((), np.ones_like(axis.bins), [("", "")])
                found.append(axis.sides(_best_cuts(axis, whole, regressions)[1])[1])
        new = {rule.term(): rule for rule in found if rule.holds.sum() >= LEAST_ROWS}
        self.offered |= new
        return [*new]


def _axes(column: Column) -> Iterator[Axis]:
    """One for a number, and one for each label. A fold is sure to have the labels named."""
    name = spelt(column.name)
    if column.levels:
        counts = column.values.value_counts()  # in the order of its numbers
        labels = [_literal(plain(label)) for label in counts.index[counts >= LEAST_ROWS]]
        for code, label in [*enumerate(labels)][column.levels == 2 :]:
            other = f"== {labels[0]}" if column.levels == 2 else f"!= {label}"
            tests = [(f"{name} {other}", f"{name} == {label}")]
            yield Axis((column,), (column.filled == code).astype(int), tests)
        return
    x = column.values.to_numpy(float, na_value=np.nan)
    x = np.sort(filled := np.nan_to_num(x, nan=np.nanmedian(x)))
    if len(x) < 2 * LEAST_ROWS:
        return
    lows = np.unique(x[np.linspace(LEAST_ROWS - 1, len(x) - LEAST_ROWS - 1, CUTS).astype(int)])
    nexts = np.searchsorted(x, lows, side="right")
    cuts = [_roundest(x[k - 1], x[k]) for k in nexts if k <= len(x) - LEAST_ROWS]
    if cuts:
        tests = [(f"{name} <= {_literal(cut)}", f"{name} > {_literal(cut)}") for cut in cuts]
        yield Axis((column,), np.searchsorted(cuts, filled), tests)


def _best_cuts(a: Axis, b: Axis, regressions: Sequence[Regression]) -> tuple[float, int, int]:
    """The greatest chi-square of four corners, and where it cuts each axis."""
    shape = len(a.tests) + 1, len(b.tests) + 1
    cells, fit = a.bins * shape[1] + b.bins, np.zeros(())
    for each in regressions:
        own = cells[each.target.rows]
        scores, weights = (_corners(own, x, shape) for x in (each.score, each.weights))
        fit = fit + (scores**2 / (weights + DAMPING)).sum(axis=0)
    return float(fit.max()), *divmod(int(fit.argmax()), shape[1] - 1)


def _corners(cells: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The sums of the values, as (corner, first cut, second cut)."""
    sums = np.bincount(cells, values, shape[0] * shape[1]).reshape(shape).cumsum(0).cumsum(1)
    both, first, second = sums[:-1, :-1], sums[:-1, -1:], sums[-1:, :-1]
    return np.array([both, first - both, second - both, sums[-1, -1] - first - second + both])


def _roundest(low: float, high: float) -> float:
    """The shortest number from `low` up to, but not including, `high`."""
    shortened = (float(f"{x:.{digits}g}") for digits in count(1) for x in (low, (low + high) / 2))
    return next(x for x in shortened if low <= x < high)


def _literal(value: object) -> str:
    """A number or a label as a formula writes it."""
    return repr(value).removesuffix(".0")
