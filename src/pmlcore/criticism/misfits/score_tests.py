"""Which further terms some residuals call for, by score tests (Rao 1948) and forward selection."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from pmlcore.design.survey import sum_by

FALSE_ALARMS = 0.01  # of one search, however many candidates it has
MOST_TERMS, MOST_RIVALS = 3, 20
# A term needs this share of the first one's statistic, since no term removes its pattern exactly.
LEAST_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Candidate:
    """A term that a formula could gain. `text` writes it, and `names` are the columns it reads.

    Its `columns` (row, column) are tested for what they add to a constant and the `given` ones.
    """

    text: str
    names: tuple[str, ...]
    columns: np.ndarray
    given: tuple[np.ndarray, ...] = ()
    is_curve: bool = False


class Scores(NamedTuple):
    """Each row's score for a linear predictor, and its variance under the model.

    Rows that share one of any `units` are not independent.
    """

    values: np.ndarray
    information: np.ndarray
    units: np.ndarray | None = None

    def without(self, terms: Sequence[Candidate]) -> "Scores":
        """What is left once the terms and a constant are fitted."""
        X = columns_of_terms(terms, len(self.values))
        fitted = X @ solve(X, self.information, self.values)
        return self._replace(values=self.values - self.information * fitted)


class Test(NamedTuple):
    statistic: float
    df: int

    @property
    def surprise(self) -> float:
        """The normal score of the p-value (Wilson and Hilferty 1931), which never underflows."""
        if not self.df:
            return -np.inf
        variance = 2 / (9 * self.df)
        return ((self.statistic / self.df) ** (1 / 3) - 1 + variance) / variance**0.5

    @property
    def p_value(self) -> float:
        return special.chdtrc(self.df, self.statistic) if self.df else 1.0


def select(
    scores: Scores, candidates: Sequence[Candidate], level: float = FALSE_ALARMS
) -> dict[Candidate, Test]:
    """The terms that pass Bonferroni's bound, each given those before it."""
    chosen: dict[Candidate, Test] = {}
    least, bound = 0.0, level / max(len(candidates), 1)
    while candidates and len(chosen) < MOST_TERMS:
        left = scores.without([*chosen])
        tests = {c: score_test(left, c, [*chosen]) for c in candidates}
        passed = [c for c, t in tests.items() if t.p_value < bound and t.statistic > least]
        if not passed:
            break
        best, *candidates = sorted(passed, key=lambda c: -tests[c].surprise)[:MOST_RIVALS]
        chosen[best], least = tests[best], max(least, LEAST_SHARE * tests[best].statistic)
    return chosen


def score_test(scores: Scores, term: Candidate, others: Sequence[Candidate] = ()) -> Test:
    """The lesser statistic of two: by the model's variance, and by White's (1980) sandwich.

    The first is too large if the model's variance is too small, and the second for rare events.
    """
    given = np.column_stack([columns_of_terms(others, len(scores.values)), *term.given])
    weights = scores.information[:, None]
    X = term.columns - given @ solve(given, scores.information, weights * term.columns)
    sizes, axes = np.linalg.eigh(X.T @ (weights * X))
    kept = sizes > 1e-6 * scores.information.sum()
    if not kept.any():
        return Test(0.0, 0)
    parts = X @ (axes[:, kept] / np.sqrt(sizes[kept])) * scores.values[:, None]
    parts = parts if scores.units is None else sum_by(scores.units, parts)
    total = parts.sum(axis=0)
    robust = total @ np.linalg.lstsq(parts.T @ parts, total)[0]
    return Test(float(min(total @ total, robust)), int(kept.sum()))


def columns_of_terms(terms: Sequence[Candidate], rows: int) -> np.ndarray:
    """A constant, and all of their columns."""
    return np.column_stack([np.ones(rows), *(x for t in terms for x in (*t.given, t.columns))])


def solve(X: np.ndarray, information: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """One step of Fisher scoring. The columns may repeat one another."""
    return np.linalg.lstsq(X.T @ (information[:, None] * X), X.T @ scores, rcond=1e-10)[0]


def rescaled(means: np.ndarray, y: np.ndarray, terms: Sequence[Candidate]) -> np.ndarray:
    """The means of a y that is never negative, times the log-linear factor that the terms fit."""
    X = columns_of_terms(terms, len(y))
    for _ in range(8):
        means = means * np.exp(np.clip(X @ solve(X, means, y - means), -1, 1))
    return means
