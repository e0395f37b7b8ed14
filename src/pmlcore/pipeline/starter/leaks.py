"""Columns that give the answer away, as those do that were filled in after it was known."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from pmlcore.pipeline.starter.columns import Column

# The share of the response's variance that a leak leaves: at most, and at most if no other column
# comes `NEAR` it.
CLASS_LIMITS, NUMBER_LIMITS = (0.02, 0.12), (0.001, 0.003)
NEAR = 4
LEAST_PAIRS, LEAST_MARKED = 10, 30
MARKED = 0.1, 0.5  # the share of the rarer class, or of the commoner, that a leak marks
EXACT = 1e-6  # the share of the variance that rounding leaves
TRIMMINGS = 4  # of the rows that fit worst


def find_leaks(columns: Sequence[Column], y: pd.Series, has_classes: bool) -> dict[str, str]:
    """The reason for suspecting each, by its name. The rows must be in a random order."""
    marks = [column.name for column in columns if y.nunique() == 2 and _marks(column, y)]
    leaks = dict.fromkeys(
        marks, "one class always has the same value in it, but the other does not."
    )
    sure = _sure([c for c in columns if c.name not in leaks], y, has_classes)
    leaks |= dict.fromkeys(sure, "alone, it predicts the response almost perfectly.")
    if has_classes:
        return leaks
    parts = _parts([c for c in columns if c.name not in leaks], y.to_numpy(float))
    return leaks | dict.fromkeys(parts, "the response can be calculated from it and others.")


def _sure(columns: Sequence[Column], y: pd.Series, has_classes: bool) -> list[str]:
    """Those that leave almost nothing unexplained. A number may well follow a date so closely."""
    scores = pd.get_dummies(y).to_numpy(float) if has_classes else y.rank().to_numpy(float)[:, None]
    sure, suspect = CLASS_LIMITS if has_classes else NUMBER_LIMITS
    left = {c.name: _unexplained(c, scores) for c in columns if has_classes or not c.is_date}
    found = [name for name, share in left.items() if share < sure]
    rest = sorted((share, name) for name, share in left.items() if name not in found)
    stands_out = len(rest) > 1 and rest[0][0] < min(suspect, rest[1][0] / NEAR)
    return [*found, rest[0][1]] if stands_out else found


def _unexplained(column: Column, scores: np.ndarray) -> float:
    """Gamma test: how the response differs between neighbours in the column, over any two rows."""
    x = np.nan_to_num(column.numbers, nan=np.finfo(float).max)
    order = np.argsort(x, kind="stable")
    squares = (np.diff(scores[order], axis=0) ** 2).sum(axis=1)
    tied = x[order][1:] == x[order][:-1]
    if column.levels or tied.mean() > 0.5:
        squares = squares[tied]
    if len(squares) < LEAST_PAIRS:
        return 1.0
    return float(squares.mean() / (2 * scores.var(axis=0).sum()))


def _marks(column: Column, y: pd.Series) -> bool:
    """Whether one of two classes has a single value, or only gaps, which the other often lacks.

    A rare class may honestly keep to one value, so more of the other must then lack it.
    """
    codes, first = pd.factorize(column.numbers)[0], (y == y.iloc[0]).to_numpy()
    return any(
        len(own) >= LEAST_MARKED
        and (own == own[0]).all()
        and (other != own[0]).sum() >= max(LEAST_MARKED, MARKED[len(own) < len(other)] * len(other))
        for own, other in permutations([codes[first], codes[~first]])
    )


def _parts(columns: Sequence[Column], y: np.ndarray) -> list[str]:
    """The numbers of which the response is a weighted sum, or a product of powers, in most rows."""
    numbers = [c for c in columns if not (c.levels or c.is_date) and c.gaps < 0.1]
    table = pd.DataFrame({c.name: c.values.to_numpy(float, na_value=np.nan) for c in numbers})
    forms = [(table, y)]
    if y.min() > 0:
        forms.append((np.log(table.loc[:, table.min() > 0]), np.log(y)))
    for X, total in forms:
        X = X.dropna()
        if X.empty or len(X) < 2 * X.shape[1] + LEAST_PAIRS:
            continue
        Z = ((X - X.mean()) / X.std()).fillna(0).assign(**{"": 1}).to_numpy()
        kept = np.ones(len(Z), dtype=bool)
        for _ in range(TRIMMINGS):
            slopes = np.linalg.lstsq(Z[kept], total[X.index][kept])[0]
            squares = (total[X.index] - Z @ slopes) ** 2
            kept = squares <= np.quantile(squares, 0.9)
        if squares[kept].mean() < (limit := EXACT * total[X.index][kept].var()):
            return list(X.columns[slopes[:-1] ** 2 > 100 * limit])
    return []
