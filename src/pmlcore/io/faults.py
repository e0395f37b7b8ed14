"""Going on without the rows that are at fault, and saying of each of them why."""

from collections import Counter
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pandas as pd

from pmlcore.errors import RowError, listing

R = TypeVar("R")


def skipping_faults(
    work: Callable[[pd.DataFrame], R], rows: pd.DataFrame, faults: list[RowError]
) -> R:
    """The `work` on the rows that none of the `faults` names. Those that it raises are added."""
    for fault in faults:
        rows = rows.drop(fault.notes.index, errors="ignore")
    while True:
        try:
            return work(rows)
        except RowError as fault:
            if not (faulty := rows.index.isin(fault.notes.index)).any():
                raise
            faults.append(fault)
            rows = rows[~faulty]


def notes_of(faults: list[RowError], index: pd.Index) -> pd.Series:
    """Each row's first fault, or ""."""
    notes = np.full(len(index), "", object)
    for fault in reversed(faults):
        notes[index.get_indexer(fault.notes.index)] = fault.notes
    return pd.Series(notes, index, object)


def reasons(notes: Counter[str]) -> str:
    """The commonest notes, with their counts."""
    return listing((f"{note} ({count:,})" for note, count in notes.most_common() if note), most=3)
