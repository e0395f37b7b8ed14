"""Scoring the rows that can be scored, and saying of each other row why it cannot."""

import warnings
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from pmlcore.errors import FitWarning, RowError, listing
from pmlcore.shift import Shift

MOST_COLUMNS = 5


def without_faulty_rows(
    score: Callable[[pd.DataFrame], pd.DataFrame], rows: pd.DataFrame, is_part: bool
) -> tuple[pd.DataFrame, pd.Series]:
    """The scores of the rows that have no fault, and each row's fault or "".

    A table with a fault in every row is refused, unless it `is_part` of a larger one.
    """
    notes, sound = pd.Series("", rows.index, object), rows
    while True:
        try:
            return score(sound), notes
        except RowError as error:
            notes.update(error.notes)
            before, sound = len(sound), rows[notes == ""]
            if len(sound) == before or not (len(sound) or is_part):
                raise


def gaps_in(rows: pd.DataFrame) -> np.ndarray:
    """What each row lacks, in words."""
    patterns, kinds = np.unique(rows.isna().to_numpy(), axis=0, return_inverse=True)
    words = [f"No value of {' or '.join(rows.columns[x])}" if x.any() else "" for x in patterns]
    return np.array(words, object)[kinds]


def warn_of_unscored(counts: Counter[str]) -> None:
    """`counts` has the rows with each note, and those with none under ""."""
    if unscored := counts.total() - counts[""]:
        reasons = (f"{note} ({count:,})" for note, count in counts.most_common() if note)
        warnings.warn(
            f"{unscored:,} of {counts.total():,} rows could not be scored. The last column says "
            f"why: {listing(reasons, most=3)}.",
            FitWarning,
            stacklevel=2,
        )


def warn_of_drift(shift: Shift | None) -> None:
    """One warning, with the first finding in each of the columns that differ most clearly."""
    if shift:
        clearest = shift.findings.sort_values("p_value", kind="stable")["column"].unique()
        details = shift.findings.groupby("column")["detail"].first()[clearest]
        sentences = [f"In {name}, {detail}." for name, detail in details[:MOST_COLUMNS].items()]
        if len(others := clearest[MOST_COLUMNS:]):
            sentences.append(f"They also differ in {listing(others)}.")
        warnings.warn(
            "The new rows look unlike the training rows, so these predictions may not hold. "
            + " ".join(sentences),
            FitWarning,
            stacklevel=2,
        )
