"""Which start-stop rows are stretches of one subject, and must share a fold.

Rows that only enter late can meet end to start by chance, above all when times are rounded. So a
table counts as split only if its rows meet more often than that.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from pmlcore.design import Times
from pmlcore.errors import DataError

UNLIKELY, CLEAR = 1e-4, 3.0  # a chance, and a number of standard errors
DIGITS = 9  # of the longest time, past which times differ only by rounding


class Subjects(NamedTuple):
    """The `groups` to hold out whole, if any, and whether some subjects have several rows."""

    groups: np.ndarray | None
    are_split: bool


def subjects(times: Times, groups: np.ndarray | None) -> Subjects:
    """Find the rows' subjects.

    Without `groups`, a row that starts where the one above it stopped is the same subject's.
    """
    if not np.isfinite(times.entry).all():
        return Subjects(groups, False)
    unit = 10 ** (np.ceil(np.log10(np.abs([times.entry, times.last]).max())) - DIGITS)
    start, stop = (np.round(column / unit).astype(int) for column in (times.entry, times.last))
    own = np.zeros(len(start), dtype=int) if groups is None else groups
    follows = np.append(False, (start[1:] == stop[:-1]) & (own[1:] == own[:-1]))
    is_chained = _is_chained(follows, start, stop)
    if groups is not None:
        return Subjects(groups, is_chained or _look_split(start, stop, groups))
    follows &= is_chained
    if _look_split(start[~follows], stop[~np.roll(follows, -1)], own[~follows]):
        raise DataError(
            "Many rows start where others stop, so subjects seem to have several rows, which must "
            "share a fold. Their order does not show whose they are. Name the subject's column, as "
            'in groups="id". If each row is a subject of its own, give each its own label there.'
        )
    return Subjects(np.cumsum(~follows) - 1 if is_chained else None, is_chained)


def first_rows(times: Times) -> np.ndarray | None:
    """Which rows begin a subject, if some have several. Out of order, they are the earliest."""
    try:
        groups = subjects(times, None).groups
    except DataError:
        return times.entry == times.entry.min()
    return None if groups is None else np.diff(groups, prepend=-1) > 0


def _is_chained(follows: np.ndarray, start: np.ndarray, stop: np.ndarray) -> bool:
    """Whether all late rows follow on the row above, or more do than would in a random order."""
    if not (links := follows.sum()):
        return False
    expected = pd.Series(start).value_counts().mul(pd.Series(stop).value_counts()).sum() / len(stop)
    return bool(links == np.sum(start > start.min()) or pdtrc(links - 1, expected) < UNLIKELY)


def _look_split(start: np.ndarray, stop: np.ndarray, groups: np.ndarray) -> bool:
    """Whether late starts meet stops in their group more often than they would a tick away."""
    is_late = start > start.min()
    stops = pd.DataFrame({"group": groups, "time": stop}).value_counts(sort=False)

    def meetings(shift: int) -> int:
        starts = pd.DataFrame({"group": groups[is_late], "time": start[is_late] + shift})
        return int(np.minimum(*starts.value_counts(sort=False).align(stops, join="inner")).sum())

    if not (met := meetings(0)):
        return False
    late, tick = is_late.sum(), np.diff(np.union1d(start, stop)).min()
    if met >= 0.98 * late and 3 * met >= len(start):  # On a regular grid, a tick away is as good.
        return True
    by_chance = max(meetings(tick), meetings(-tick))
    is_large = met >= 2 * by_chance or 4 * (late - met) <= late - by_chance
    variance = min(met + by_chance, 2 * late - met - by_chance)
    return bool(is_large and met - by_chance > CLEAR * np.sqrt(variance))
