"""The models and the folds that suit a table."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pmlcore.io.labels import Label
from pmlcore.parallel import serial_blas
from pmlcore.pipeline.starter import families
from pmlcore.pipeline.starter.budget import FEW_SCALES, MOST_SCALES, Budget
from pmlcore.pipeline.starter.columns import Column
from pmlcore.pipeline.starter.folds import Folds, choose_folds, suit_first_period
from pmlcore.pipeline.starter.leaks import find_leaks
from pmlcore.pipeline.starter.response import choose_event
from pmlcore.pipeline.starter.sample import Sample
from pmlcore.pipeline.starter.search import MOST_COLUMNS, Search
from pmlcore.pipeline.starter.surrogate import Target, binary, normal
from pmlcore.pipeline.tables import Table

MOST_PLAIN, ROWS_PER_COEFFICIENT = 8, 10
# Boosting takes an indicator for each level, so a factor must keep within one of these.
BOOSTED_LEVELS, BOOSTED_CELLS = 30, 1_000_000
WITH_SPREAD = ("gaussian", "lognormal", "gamma")
ROWS_PER_SCALE = 200  # under Student errors, whose posterior otherwise has many modes
MOST_FURTHER = 6  # terms in the formula of another parameter


@dataclass(frozen=True, eq=False)
class Proposal:
    """All that a first config says.

    Attributes:
        response: in the rows that have one.
        event: the class whose probability is given, if that must be said.
        plain, boosted, best: each model's terms. `further` has the best one's by other parameter.
        ridge_scale: that of the best model's prior, or None for the default prior and method.
        has_gaps: whether the models should keep the rows that lack a predictor.
        leaks, left_out: the reason for each column that is not in the best model.
    """

    response: pd.Series
    family: str
    event: Label | None
    plain: list[str]
    boosted: list[str]
    best: list[str]
    ridge_scale: float | None
    has_gaps: bool
    folds: Folds
    leaks: dict[str, str]
    left_out: dict[str, str]
    further: dict[str, list[str]]


@serial_blas()
def propose(table: Table, response: pd.Series) -> Proposal:
    possible = families.possible_families(response.dropna(), table.is_folder)
    has_classes = possible[0] in families.FOR_CLASSES
    sample = Sample.of(table, response, has_classes)
    leaks = find_leaks(sample.columns, sample.y, has_classes)
    leaking = [column for column in sample.columns if column.name in leaks]
    folds = {} if table.is_folder else choose_folds(sample, leaking)
    if "time" in folds:
        suit_first_period(sample)
    columns = [column for column in sample.columns if column.name not in leaks]

    family, rows = families.choose_family(possible, columns, sample.y), len(sample.response)
    targets, unit = families.targets_for(family, sample.y)
    predictors = sample.y.nunique() - 1 if family == "multinomial" else 1
    scales = min(FEW_SCALES, rows // ROWS_PER_SCALE) if family == "student" else MOST_SCALES
    search = Search(columns, targets, Budget(rows, predictors, scales))
    search.take_all(with_interactions=not table.is_folder)
    further = {} if table.is_folder else _further(family, search, sample.y)

    # The mode takes too many scans of a folder, and under Student errors it may not exist.
    is_optimized = not table.is_folder and family != "student"
    used = {*search.columns, *(column for each in further.values() for column in each)}
    boosted = [] if table.is_folder else _boosted(search.ranked, rows)
    idle = {column.name: search.objection(column) for column in columns if column not in used}
    return Proposal(
        response=sample.response,
        family=family,
        event=choose_event(sample.response) if family == "logit" else None,
        plain=[column.text for column in _plain(search.columns, targets[0])],
        boosted=[column.text for column in boosted],
        best=search.texts,
        further={name: [column.text for column in own] for name, own in further.items() if own},
        ridge_scale=unit * search.surrogate.ridge_scale if is_optimized else None,
        has_gaps=not table.is_folder and any(column.gaps for column in [*used, *boosted]),
        folds=folds,
        leaks=leaks,
        left_out=sample.left_out | idle,
    )


def _plain(ranked: list[Column], target: Target) -> list[Column]:
    """The leading columns, as many as the rows, or the rarer class, support without a ridge."""
    events = target.y.sum()
    rows = min(events, len(target.y) - events) if target.link == "logit" else len(target.y)
    narrow = [column for column in ranked if not column.is_grouping][:MOST_PLAIN]
    widths = np.cumsum([max(column.levels - 1, 1) for column in narrow])
    return narrow[: max(1, int(np.sum(widths <= rows / ROWS_PER_COEFFICIENT)))]


def _boosted(ranked: list[Column], rows: int) -> list[Column]:
    """Also the columns that the search passed over, in which trees may find more."""
    widest = max(BOOSTED_LEVELS, BOOSTED_CELLS / rows)
    return [column for column in ranked if column.levels <= widest][:MOST_COLUMNS]


def _further(family: str, search: Search, y: pd.Series) -> dict[str, list[Column]]:
    """The columns on which the chance of a zero, or the spread, clearly depends."""
    is_small = replace(search.budget, predictors=2, scales=FEW_SCALES).allows(search.kept)
    if family.startswith("hurdle"):
        name, target, columns = "zero", binary((y == 0).to_numpy()), search.ranked
    elif family in WITH_SPREAD and is_small:
        mean = search.surrogate.regressions[0]
        sizes = np.abs(mean.target.y - mean.X @ mean.beta)
        target = normal(np.log(sizes + sizes.mean() / 4))
        name, columns = "shape" if family == "gamma" else "sigma", search.columns
    else:
        return {}
    own = Search([c for c in columns if not (c.is_grouping or c.is_date)], [target], search.budget)
    own.take_lines()
    return {name: own.columns[:MOST_FURTHER]}
