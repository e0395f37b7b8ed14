"""Compare two tables, column by column and pair by pair."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.errors import DataError
from pmlcore.io import as_table, column_names, kind_of, match_levels, match_names, without_file
from pmlcore.shift.differences import compare_column, compare_pairs
from pmlcore.shift.findings import Shift, findings_table, is_clear


def detect_shift(training: Any, new: Any, columns: Iterable[str] | None = None) -> Shift:
    """Compare two tables' columns: location, spread, shape, range, levels, gaps and correlation.

    `columns` is by default all that both have. A fit's are `fit.encoder.predictors`.
    """
    columns = shared_columns(column_names(training), new) if columns is None else columns
    training = as_table(training, columns)
    kinds = {name: kind_of(column) for name, column in training.items()}
    known = {name: kind for name, kind in kinds.items() if training[name].notna().any()}
    conventions = training.attrs.get("conventions")
    labels = [column.cat.categories for _, column in training.select_dtypes("category").items()]
    options: dict[str, Any] = {"conventions": conventions, "labels": labels}
    new = as_table(new, list(kinds), known, case="keep", na="label", **options)
    if training.empty or new.empty:
        raise DataError("To compare two tables, each needs rows, and they need a column in common.")
    for name in kinds.keys() - known.keys():
        training[name], new[name] = np.nan, np.where(new[name].isna(), np.nan, 0)
    for name, kind in known.items():
        if kind in ("factor", "yes/no"):
            new[name] = match_levels(new[name], list(training[name].cat.categories))
            training[name] = training[name].cat.set_categories(new[name].cat.categories)

    findings, pairs = _findings(training, new)
    sizes = len(training), len(new)
    return Shift(findings, sizes, without_file(training), without_file(new), pairs)


def _findings(
    training: pd.DataFrame, new: pd.DataFrame
) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    tests = [
        (name, test) for name in training for test in compare_column(training[name], new[name])
    ]
    count = len(tests) + 1  # The correlations share one test's false alarms.

    # A change of shape or correlation is news only in columns that differ in no plainer way.
    tests = [(name, found) for name, found in tests if is_clear(found, count)]
    steady = training.drop(columns=[name for name, _ in tests]).select_dtypes(exclude="category")
    pairs = set()
    for name, other, found in compare_pairs(steady, new[list(steady)]):
        if is_clear(found, count):
            tests.append((name, found))
            pairs.add((min(name, other), max(name, other)))
    return findings_table(tests, count), sorted(pairs)


def shared_columns(names: Iterable[str], table: Any, **options: Any) -> list[str]:
    """The `names` that are columns of the table."""
    header = column_names(table, **options)
    shared: list[str] = []
    for name in names:
        try:
            shared += match_names([name], header)
        except DataError:
            continue
    return shared
