"""Cross-validate one of an analysis's models."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.classifiers import MultiLabel
from pmlcore.design import Design, Times
from pmlcore.fitted import Fit
from pmlcore.nonparametric import censoring_weights
from pmlcore.nonparametric.risk_sets import rows_of
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.recording import record
from pmlcore.pipeline.responses import loss_for, outcomes_in
from pmlcore.pipeline.tables import Table
from pmlcore.posterior.training import is_time_to_event
from pmlcore.selection import cross_validate
from pmlcore.selection.recipe import recipe_for
from pmlcore.selection.units import ranks_in_time


@dataclass(frozen=True)
class Folds:
    """A config's `folds`. `groups` and `time` name columns."""

    count: int = 10
    groups: str | None = None
    loss: Any = None
    time: str | None = None


def hold_out(
    fitted: Any,
    table: Table,
    rows: pd.DataFrame,
    folds: Folds,
    seed: int,
    threads: int,
    horizon: float | None = None,
) -> HeldOut:
    """Cross-validate a model on its own rows of a table."""
    groups = None if folds.groups is None else table.labels(folds.groups)
    times = None if folds.time is None else table.read([folds.time]).iloc[:, 0]
    quiet: Any = {"progress": False, "threads": threads} if isinstance(fitted, Fit) else {}
    found = cross_validate(
        fitted,
        rows,
        loss=loss_for(fitted, folds.loss),
        folds=folds.count,
        groups=groups,
        time=times,
        horizon=horizon if isinstance(fitted, Fit) and is_time_to_event(fitted) else None,
        seed=seed,
        **quiet,
    )
    design = recipe_for(fitted, rows, {}).design
    if times is None:
        held = record(fitted, design, found, folds.loss)
    else:
        training = _earlier(design, times, found.fold)
        means = _means(design, training, found.fold.to_numpy())
        held = record(fitted, design, found, folds.loss, means)
        held = replace(held, time=folds.time, base=_base(fitted, design, held, training))
    places = table.read([]).index.get_indexer(found.fold.index)
    return replace(held, rows=places, given_rows=len(found.fold.index.union(found.unseen).unique()))


def _earlier(design: Design, times: pd.Series, fold: pd.Series) -> np.ndarray:
    """(fold, row): what each of the design's rows counts for, if it comes before the fold's."""
    index = design.table.index
    ranks = pd.Series(ranks_in_time(times.loc[index]), index)
    starts = ranks.loc[fold.index].groupby(fold.to_numpy()).min().to_numpy()
    before = ranks.to_numpy() < starts[:, None]
    return before * (1.0 if design.weights is None else design.weights)


def _means(design: Design, training: np.ndarray, fold: np.ndarray) -> np.ndarray | None:
    if not isinstance(y := design.response, pd.Series) or y.dtype.kind not in "iuf":
        return None
    return (training @ y.to_numpy(float) / training.sum(axis=1))[fold]


def _base(fitted: Any, design: Design, held: HeldOut, training: np.ndarray) -> np.ndarray | None:
    """(fold, class): the shares in the training rows. A class that they lack counts as one case."""
    if isinstance(fitted, MultiLabel):
        return training @ outcomes_in(design, fitted) / training.sum(axis=1, keepdims=True)
    if not held.labels:
        return None
    if held.horizon is None:
        counts = training @ outcomes_in(design, fitted)
    else:
        times = Times.of(fitted.family.encode(design.response))
        counts = np.array([_states(times, held.horizon, own) for own in training])
    counts = np.where(counts > 0, counts, 1)
    return counts / counts.sum(axis=1, keepdims=True)


def _states(times: Times, horizon: float, counts: np.ndarray) -> np.ndarray:
    """The cases without and with the event by the horizon, weighted for censoring."""
    times, counts = rows_of(times, counts > 0), counts[counts > 0]
    weights = counts * censoring_weights(times, horizon, counts)
    return np.bincount(times.upper <= horizon, weights, 2)
