"""How a first config's models are cross-validated, and what that asks of their columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pmlcore.pipeline.starter.columns import Column
from pmlcore.pipeline.starter.sample import Sample

FOLDS, FEWER_FOLDS, MANY_ROWS = 5, 3, 50_000
LEAST_PERIOD, LEAST_VARYING = 20, 3  # rows
LEAST_SUBJECTS = 30

Folds = dict[str, int | str]
"""As a config gives them. It is empty if the rows cannot be cross-validated."""


def choose_folds(sample: Sample, leaking: Sequence[Column]) -> Folds:
    """In time, if the earliest rows can be fitted.

    A leak with many labels names subjects that each have one answer, so those are held out whole.
    """
    count = _count(sample)
    if not _varies(sample.y.to_numpy()) or len(sample.y) < 2 * count:
        return {}
    if sample.times is not None and sample.times.nunique() > count:
        early = _earliest(sample)
        if early.sum() >= LEAST_PERIOD and _varies(sample.y.to_numpy()[early]):
            return {"count": count, "time": str(sample.times.name)}
    subjects = [c.name for c in leaking if c.levels >= LEAST_SUBJECTS and not c.gaps]
    return {"count": count, "groups": subjects[0]} if subjects else {"count": count}


def suit_first_period(sample: Sample) -> None:
    """The first fold learns from the earliest rows alone, where some columns may not yet vary."""
    early, columns, sample.columns = _earliest(sample), sample.columns, []
    for column in columns:
        if _varies(seen := column.numbers[early]):
            lacks_labels = not column.is_grouping and pd.Series(seen).nunique() < column.levels
            sample.columns.append(replace(column, stays_plain=True) if lacks_labels else column)
        elif column.is_grouping or np.isnan(column.numbers[early]).all():
            sample.left_out[column.name] = "the earliest rows say too little of it for a fold."
        else:
            sample.columns.append(replace(column, stays_plain=True))


def _count(sample: Sample) -> int:
    return FOLDS if len(sample.response) < MANY_ROWS else FEWER_FOLDS


def _earliest(sample: Sample) -> np.ndarray:
    """Which rows of the sample are sure to be in the period that only trains."""
    assert sample.times is not None
    own, end = sample.times.iloc[sample.rows], sample.times.quantile(1 / (_count(sample) + 1))
    return ((own < end) | (own == sample.times.min())).to_numpy()


def _varies(values: np.ndarray) -> bool:
    return bool(pd.Series(values).value_counts().iloc[1:].sum() >= LEAST_VARYING)
