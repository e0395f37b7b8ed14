"""Dealing rows into folds, by the seed, the response, the groups and the times alone."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pmlcore.errors import ModelError

# Numbers with no more values than this are dealt as classes, whatever family then models them.
MOST_STRATA = 10
# More observations than this are not dealt one by one.
MOST_DEALT = 10_000_000


class Deal(NamedTuple):
    """`repeats` observations of `row` are held out in `fold`. Rows are in order.

    For every row of the table, `frequency` has its observations, and `known` the first fold that
    may be trained on them.
    """

    row: np.ndarray
    fold: np.ndarray
    repeats: np.ndarray
    frequency: np.ndarray
    known: np.ndarray | int = 0

    def training(self, fold: int) -> np.ndarray:
        """The observations of each row that a fold is predicted from."""
        own, counts = self.fold == fold, self.frequency * (self.known <= fold) * 1.0
        counts[self.row[own]] -= self.repeats[own]
        return counts.clip(0)

    def only(self, places: np.ndarray) -> Self:
        """The deal of the held-out rows at these places, with its folds renumbered from 0."""
        fold = np.unique(self.fold[places], return_inverse=True)[1]
        return self._replace(row=self.row[places], fold=fold, repeats=self.repeats[places])


def deal(
    folds: int,
    strata: np.ndarray,
    frequency: np.ndarray,
    groups: np.ndarray | None,
    rng: np.random.Generator,
) -> Deal:
    """Keep groups whole. Without groups, split a row's repeats as if they were written out."""
    rows = np.arange(len(strata))
    available = int(frequency.sum()) if groups is None else groups.max() + 1
    if folds > available:
        what = "rows" if groups is None else "groups"
        raise ModelError(f"`folds` is {folds:,}, but there are only {available:,} {what}.")
    if groups is not None:
        return Deal(rows, _by_group(folds, strata, frequency, groups, rng), frequency, frequency)
    if available > max(MOST_DEALT, len(rows)):
        counts = rng.multinomial(frequency, np.full(folds, 1 / folds))
        row, fold = np.nonzero(counts)
        return Deal(row, fold, counts[row, fold], frequency)
    each = np.repeat(rows, frequency)
    pairs, counts = np.unique(folds * each + _in_turn(folds, strata[each], rng), return_counts=True)
    return Deal(*np.divmod(pairs, folds), counts, frequency)


def deal_in_time(
    folds: int, times: np.ndarray, frequency: np.ndarray, groups: np.ndarray | None
) -> Deal:
    """Cut the rows into periods of about equal size. Each but the first is a fold.

    Rows of one time stay together, and a group goes with its first row.
    """
    starts = times if groups is None else pd.Series(times).groupby(groups).transform("min")
    distinct, codes = np.unique(starts, return_inverse=True)
    if (spare := len(distinct) - folds) < 1:
        what = "The rows have" if groups is None else "The groups, which are held out whole, have"
        kind = "time" if groups is None else "starting time"
        found = f"only 1 {kind}" if len(distinct) == 1 else f"{len(distinct):,} different {kind}s"
        remedy = "a finer `time`" if groups is None else "no `groups`"
        raise ModelError(
            f"{what} {found}, and {folds:,} folds need {folds + 1:,}, since the earliest rows only "
            f"train. Use {'fewer `folds`, or ' * (len(distinct) > 2)}{remedy}."
        )
    sizes, before = np.bincount(codes, frequency), np.arange(folds)
    even = np.searchsorted(sizes.cumsum() - sizes / 2, sizes.sum() * (before + 1) / (folds + 1))
    cuts = distinct[np.maximum.accumulate(np.clip(even - before, 1, spare)) + before]
    period = np.searchsorted(cuts, starts, side="right")
    row, known = np.flatnonzero(period), np.searchsorted(cuts, times, side="right")
    return Deal(row, period[row] - 1, frequency[row], frequency, known)


def strata_of(response: pd.Series | None, rows: int) -> np.ndarray:
    """Each row's class, numbered in order of appearance so that its spelling does not matter."""
    if response is not None:
        codes, values = pd.factorize(response)
        if response.dtype.kind not in "iuf" or len(values) <= MOST_STRATA:
            return codes
    return np.zeros(rows, dtype=int)


def _in_turn(folds: int, strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle, and deal one class after another: no fold has two more of a class than another."""
    order = rng.permutation(len(strata))
    fold = np.empty(len(strata), dtype=int)
    fold[order[np.argsort(strata[order], kind="stable")]] = np.arange(len(strata)) % folds
    return fold


def _by_group(
    folds: int,
    strata: np.ndarray,
    frequency: np.ndarray,
    groups: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Give each group in turn to the fold that has the least of its classes so far."""
    shares = np.zeros((groups.max() + 1, strata.max() + 1))
    np.add.at(shares, (groups, strata), frequency / np.bincount(strata, frequency)[strata])
    # The large groups go first, but only roughly, so that another seed gives another deal.
    order = np.argsort(-shares.sum(axis=1) * rng.uniform(1, 2, len(shares)))
    held, fold = np.zeros((folds, shares.shape[1])), np.empty(len(shares), dtype=int)
    for turn, group in enumerate(order):
        fold[group] = turn if turn < folds else np.argmin(held @ shares[group])
        held[fold[group]] += shares[group]
    return fold[groups]
