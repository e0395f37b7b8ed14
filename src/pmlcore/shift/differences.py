"""The ways in which columns of two tables can differ, each with a test and a size that matters.

The tests use ranks and counts, with tail bounds that hold at any size, so ties, heavy tails and a
handful of new rows raise no false alarms.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaln

from pmlcore.design.histograms import cell_counts
from pmlcore.errors import DataError, listing
from pmlcore.prediction.days import as_dates

# The least that matters: a shift in sds, in the arcsine of shares, or in Fisher's z ...
SMALL_EFFECT = 0.2
# ... the log of a ratio of spreads, the gap between distribution functions, and a share of rows.
SMALL_LOG_RATIO, SMALL_GAP, SMALL_SHARE = np.log(1.2), 0.1, 0.01
# A numeric column with no more values than this has their shares compared too.
FEW_VALUES = 10
# For so few new rows, Chernoff's bound is much the tighter.
FEW_ROWS = 100


class Difference(NamedTuple):
    kind: str
    p_value: float
    matters: bool
    detail: str


class Binned(NamedTuple):
    """The `cell_counts` of some numbers. It `is_exact` if each of them is one of the `points`."""

    points: np.ndarray
    counts: np.ndarray
    is_exact: bool = True

    def quantile(self, share: float) -> float:
        """Between two points, the numbers are taken to be evenly spread. None lies beyond."""
        totals = self.counts.cumsum()
        rank = share * totals[-1]
        cell = totals.searchsorted(max(rank, 0.5))
        low, high = self.points.take([(cell - 1) // 2, cell // 2], mode="clip")
        return high - (high - low) * (totals[cell] - rank) / self.counts[cell]


def compare_column(old: pd.Series, new: pd.Series) -> Iterator[Difference]:
    if old.hasnans or new.hasnans:
        yield compare_gaps(old.isna().sum(), len(old), new)
    old, new = old.dropna(), new.dropna()
    if old.empty or new.empty:
        return
    if isinstance(old.dtype, pd.CategoricalDtype):
        before, after = (column.value_counts(sort=False) for column in (old, new))
        yield from compare_levels(before.to_numpy(), after)
    else:
        x = np.sort(as_numbers(old))
        points = np.union1d(x, as_numbers(new))
        yield from compare_numbers(Binned(points, cell_counts(points, x)), new)


def compare_gaps(gaps: int, rows: int, new: pd.Series) -> Difference:
    before, after = np.array([gaps]), np.array([new.isna().sum()])
    return _shares("missing", ["missing"], before, rows, after, len(new))


def compare_levels(before: np.ndarray, after: pd.Series) -> Iterator[Difference]:
    """From the counts of each level in either table. `after` has the labels."""
    yield _unseen(before, after)
    labels, seen = [*map(repr, after.index[before > 0].tolist())], before > 0
    yield _shares("levels", labels, before[seen], before.sum(), after.to_numpy()[seen], after.sum())


def compare_pairs(old: pd.DataFrame, new: pd.DataFrame) -> Iterator[tuple[str, str, Difference]]:
    """Each numeric column with the one whose rank correlation with it changed most.

    A pair is judged on the rows that have both. The p-values allow for all possible pairs.
    """
    names, rows = list(old), len(old)
    if len(names) < 2:
        return
    pooled = pd.concat([old, new])
    ranks = ((pooled.rank() - 0.5) / pooled.count() - 0.5).to_numpy(dtype=float, na_value=np.nan)
    before, after, overall = (_correlations(part) for part in (ranks[:rows], ranks[rows:], ranks))
    gaps = np.abs(np.arctanh(after) - np.arctanh(before))
    matters = (gaps >= SMALL_EFFECT) & (np.abs(after - before) >= SMALL_SHARE)
    partners = np.where(matters, gaps, 0).argmax(axis=1)
    for i, j in enumerate(partners):
        if matters[i, j]:
            # Distances from the diagonal show a change in a strong correlation best.
            scores = np.square(ranks[:, i] - np.copysign(1, overall[i, j]) * ranks[:, j])
            both = np.flatnonzero(~np.isnan(scores))
            p_value = _rank_test(scores[both], both < rows, both >= rows) * math.comb(len(names), 2)
            detail = (
                f"its rank correlation with {names[j]} is {after[i, j]:.2f}, "
                f"against {before[i, j]:.2f} in training"
            )
            yield names[i], names[j], Difference("correlation", p_value, True, detail)


def _correlations(columns: np.ndarray) -> np.ndarray:
    """Just short of 1 at most, and NaN for a pair with a constant or without shared rows."""
    present, values = 1.0 - np.isnan(columns), np.nan_to_num(columns)
    counts, sums = np.maximum(present.T @ present, 1), values.T @ present
    squares = np.square(values).T @ present - sums**2 / counts
    sizes = np.sqrt(np.where(squares > 1e-12 * counts, squares, np.nan))
    return ((values.T @ values - sums * sums.T / counts) / (sizes * sizes.T)).clip(-0.999, 0.999)


def compare_numbers(old: Binned, new: pd.Series) -> Iterator[Difference]:
    """Numbers within one of the old cells count as tied."""
    y, about = np.sort(as_numbers(new)), "" if old.is_exact else "about "
    before, after = old.counts, cell_counts(old.points, y)
    rows, pooled, shown = before.sum(), before + after, partial(_shown, new)

    def quantile(share: float) -> float:
        return y[math.ceil(share * len(y)) - 1]

    ranks = (pooled.cumsum() - pooled / 2) / pooled.sum()
    # A normal shifted by d sds moves the mean rank by d / (2 sqrt(pi)) of all the ranks.
    moved = abs(ranks @ after / len(y) - ranks @ before / rows) * 2 * np.pi**0.5
    medians = shown(quantile(0.5)), about + shown(old.quantile(0.5))
    detail = "the median is {}, against {} in training".format(*medians)
    yield Difference("location", _rank_test(ranks, before, after), moved >= SMALL_EFFECT, detail)

    tail = np.clip(before[[0, -1]].max() / rows, 0.1, 0.5)  # Nothing is known beyond the points.
    spans = [(find(tail), find(1 - tail)) for find in (quantile, old.quantile)]
    narrow, wide = sorted(high - low for low, high in spans)
    p_value = _rank_test(np.square(ranks - 0.5), before, after)
    detail = f"the middle {1 - 2 * tail:.0%} spans {shown(*spans[0])}, against "
    matters = wide > narrow * np.exp(SMALL_LOG_RATIO)
    yield Difference("spread", p_value, matters, detail + about + shown(*spans[1]))

    yield _range(old, y, shown)

    gap = np.abs(before.cumsum() / rows - after.cumsum() / len(y)).max()
    p_value = 2 * np.exp(-2 * gap**2 * rows * len(y) / pooled.sum())
    detail = f"the distribution functions differ by up to {gap:.0%}"
    yield Difference("shape", p_value, gap >= SMALL_GAP, detail)

    if np.count_nonzero(before) <= FEW_VALUES and (seen := before[1::2] > 0).any():
        labels = [*map(shown, old.points[seen])]
        yield _shares("levels", labels, before[1::2][seen], rows, after[1::2][seen], len(y))


def _shown(column: pd.Series, *values: float) -> str:
    if column.dtype.kind == "M":
        return " to ".join(f"{as_dates(x):%Y-%m-%d}" for x in values)
    return " to ".join(f"{x:.0f}" if 1e4 <= abs(x) < 1e15 else f"{x:.5g}" for x in values)


def _range(old: Binned, y: np.ndarray, shown: Callable[..., str]) -> Difference:
    """Whether the ordered `y` lie beyond the old numbers' outer points too often, or too far."""
    least, median, most = map(old.quantile, (0, 0.5, 1))
    before, rows = old.counts[[0, -1]], old.counts.sum()
    after = cell_counts(np.array([least, most]), y)[[0, -1]]
    p_value = min(_fisher(k, rows, m, len(y)) for k, m in zip(before, after, strict=True))
    # The chance that one lies so far out, if the tails are no heavier than a Cauchy's.
    near, far = max(median - least, most - median), max(median - y[0], y[-1] - median)
    if far > near > 0:
        p_value = min(p_value, len(y) * (before.sum() + 1) * near / (rows * far))
    usual, share = before.sum() / rows, after.sum() / len(y)
    matters = share >= usual + SMALL_SHARE or far > 2 * (before.sum() + 1) * near > 0
    span = shown(least, most)
    where = f"{span}, against {usual:.1%} in training" if usual else f"the training range, {span}"
    detail = f"{after.sum():,} of {len(y):,} lie outside {where}"
    return Difference("range", 2 * p_value, bool(matters), detail)


def _shares(
    kind: str, labels: list[str], before: np.ndarray, rows: int, after: np.ndarray, new_rows: int
) -> Difference:
    """The clearest of the changes in share that matter, by Fisher's exact test."""
    old, new = before / rows, after / new_rows
    matters = 2 * np.abs(np.arcsin(np.sqrt(new)) - np.arcsin(np.sqrt(old))) >= SMALL_EFFECT
    p_values = np.ones(len(labels))
    for k in np.flatnonzero(matters):
        counts = (before[k], rows), (after[k], new_rows)
        lesser, greater = counts if new[k] > old[k] else counts[::-1]
        p_values[k] = 2 * _fisher(*lesser, *greater)
    k = p_values.argmin()
    detail = f"{new[k]:.1%} of the rows are {labels[k]}, against {old[k]:.1%} in training"
    return Difference(kind, p_values[k] * len(labels), matters[k], detail)


def _unseen(before: np.ndarray, after: pd.Series) -> Difference:
    """By chance, a new row has a new level as often as a training row has its own (Good 1953)."""
    unseen = after[(before == 0) & (after > 0)]
    lone, share = np.count_nonzero(before == 1), unseen.sum() / after.sum()
    p_value = _fisher(int(lone), before.sum(), unseen.sum(), after.sum())
    detail = f"{share:.1%} of the rows have a new level: {listing(map(repr, unseen.index))}"
    return Difference("new levels", p_value, share >= lone / before.sum() + SMALL_SHARE, detail)


def _fisher(before: int, rows: int, after: int, new_rows: int) -> float:
    """The hypergeometric chance that at least `after` of all the marked rows are new ones."""

    def log_choose(n: int, k: Any) -> Any:
        return -np.log1p(n) - betaln(n - k + 1, k + 1)

    marked = before + after
    k = np.arange(after, min(marked, new_rows) + 1)
    logs = log_choose(new_rows, k) + log_choose(rows, marked - k)
    return np.exp(logs - log_choose(rows + new_rows, marked)).sum()


def _rank_test(scores: np.ndarray, before: np.ndarray, after: np.ndarray) -> float:
    """A bound on the tails of the sum of the new rows' scores, when the rows are shuffled.

    `before` and `after` count the old and the new rows that have each score. The bound is
    Bernstein's, or Chernoff's, which holds without replacement too (Hoeffding 1963).
    """
    pooled = 1.0 * before + after
    scores, after, pooled = (x[pooled > 0] for x in (scores, after, pooled))
    if (width := np.ptp(scores)) <= 1e-12:
        return 1.0
    total, count = pooled.sum(), after.sum()
    centred = (scores - scores @ pooled / total) / width
    centred = centred if centred @ after > 0 else -centred
    excess, variance = centred @ after, centred**2 @ pooled * count * (1 - count / total)
    bound = -(excess**2) / (2 * (variance / (total - 1) + np.abs(centred).max() * excess / 3))
    if count <= FEW_ROWS:
        tilts = 2.0 ** np.arange(10)
        moments = np.exp(np.outer(tilts, centred)) @ pooled / total
        bound = min(bound, (count * np.log(moments) - tilts * excess).min())
    return 2 * np.exp(bound)


def as_numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1)
    values = column.to_numpy(dtype=float)
    if np.isinf(values).any():
        rows = listing(column.index[np.isinf(values)])
        raise DataError(f"{column.name!r} is infinite in rows {rows}. Correct or remove them.")
    return values
