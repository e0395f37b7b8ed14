"""Scoring the rows that can be scored, and saying of each other row why it cannot."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
import pandas as pd

from pmlcore.errors import FitWarning, RowError
from pmlcore.formula.limits import MAX_MAGNITUDE
from pmlcore.io.faults import notes_of, reasons, skipping_faults
from pmlcore.io.files import name_rows, row_error

R = TypeVar("R")


def without_faulty_rows(
    score: Callable[[pd.DataFrame], R],
    rows: pd.DataFrame,
    is_part: bool,
    unread: Iterable[RowError] = (),
) -> tuple[R, pd.Series]:
    """The scores of the rows that have no fault, and each row's fault or "".

    `unread` are the faults that reading the rows met. A table with a fault in every row is
    refused, unless it `is_part` of a larger one.
    """
    faults = list(unread)

    def score_some(sound: pd.DataFrame) -> R:
        if faults and not (len(sound) or is_part):
            raise faults[-1]
        return score(sound)

    return skipping_faults(score_some, rows, faults), notes_of(faults, rows.index)


def require_in_range(predicted: pd.DataFrame, rows: pd.DataFrame) -> None:
    """Under a log link, a stray value such as 99999 gives a prediction that overflows.

    An infinite one whose interval starts in range is no fault, but the mean of a heavy tail.
    """
    sizes = predicted.filter(["estimate", "lower"]).select_dtypes("floating").abs().to_numpy()
    if (faulty := ((sizes > MAX_MAGNITUDE) & (sizes < np.inf)).any(axis=1)).any():
        note = "The prediction is too large to compute"
        message = f"{note} in {name_rows(rows, faulty)}. Check the predictors' values and units."
        raise row_error(message, rows, faulty, note)


def gaps_in(rows: pd.DataFrame) -> np.ndarray:
    """What each row lacks, in words."""
    patterns, kinds = np.unique(rows.isna().to_numpy(), axis=0, return_inverse=True)
    words = [f"No value of {' or '.join(rows.columns[x])}" if x.any() else "" for x in patterns]
    return np.array(words, object)[kinds]


def warn_of_unscored(counts: Counter[str], has_costs: bool) -> None:
    """`counts` has the rows with each note, and those with none under ""."""
    if unscored := counts.total() - counts[""]:
        fate = "got no action" if has_costs else "could not be scored"
        warnings.warn(
            f"{unscored:,} of {counts.total():,} rows {fate}. The last column says why: "
            f"{reasons(counts)}.",
            FitWarning,
            stacklevel=2,
        )
