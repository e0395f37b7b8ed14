"""Name the columns whose differences are both beyond chance and large enough to matter."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.errors import DataError
from pmlcore.io import as_table, column_names, kind_of, match_levels, match_names, without_file
from pmlcore.report.display import printable
from pmlcore.shift.differences import Difference, compare_column, compare_pairs
from pmlcore.shift.weights import density_ratio

# Two tables from one distribution are flagged at most this often, over all their columns.
FALSE_ALARMS = 0.02


@dataclass(frozen=True, eq=False, repr=False)
class Shift:
    """What `detect_shift` returns. It is true if any column has shifted.

    `findings` has a row for each difference found: its `column`, `kind`, `detail` and `p_value`,
    which is a bound that allows for all the comparisons made. `pairs` are the columns whose
    correlation changed.
    """

    findings: pd.DataFrame
    training: pd.DataFrame
    new: pd.DataFrame
    pairs: list[tuple[str, str]]

    @property
    def columns(self) -> list[str]:
        """The columns that have shifted."""
        return list(dict.fromkeys(self.findings["column"]))

    def __bool__(self) -> bool:
        return not self.findings.empty

    @cached_property
    def weights(self) -> pd.Series:
        """For each training row, p(new) / p(training) of the columns compared, with mean 1.

        They are the odds from a ridge logistic regression that tells the tables apart (Bickel,
        Brueckner and Scheffer 2009), on each number, a skewed number's normal scores, their
        squares, each common level, and the products of `pairs`.
        """
        return density_ratio(self.training, self.new, self.pairs)

    @property
    def effective_size(self) -> float:
        """The number of unweighted rows that are worth as much: sum(w)^2 / sum(w^2)."""
        return float(self.weights.sum() ** 2 / (self.weights**2).sum())

    def __repr__(self) -> str:
        sizes = f"The {len(self.new):,} new rows {{}} the {len(self.training):,} training rows"
        if not self:
            return sizes.format("show no clear difference from") + "."
        lines = (f"  {row.column}: {row.detail}" for row in self.findings.itertuples())
        return "\n".join([sizes.format("look unlike") + ":", *map(printable, lines)])


def detect_shift(training: Any, new: Any, columns: Iterable[str] | None = None) -> Shift:
    """Compare two tables' columns: location, spread, shape, range, levels, gaps and correlation.

    `columns` is by default all that both have. A fit's are `fit.encoder.predictors`.
    """
    training = as_table(training, _shared(training, new) if columns is None else columns)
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
    return Shift(findings, without_file(training), without_file(new), pairs)


def _findings(
    training: pd.DataFrame, new: pd.DataFrame
) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    tests = [
        (name, test) for name in training for test in compare_column(training[name], new[name])
    ]
    count = len(tests) + 1  # The correlations share one test's false alarms.

    def clear(found: Difference) -> bool:
        return found.matters and found.p_value * count <= FALSE_ALARMS

    # A change of shape or correlation is news only in columns that differ in no plainer way.
    tests = [(name, found) for name, found in tests if clear(found)]
    steady = training.drop(columns=[name for name, _ in tests]).select_dtypes(exclude="category")
    pairs = set()
    for name, other, found in compare_pairs(steady, new[list(steady)]):
        if clear(found):
            tests.append((name, found))
            pairs.add((min(name, other), max(name, other)))
    rows = [(name, found.kind, found.detail, found.p_value * count) for name, found in tests]
    table = pd.DataFrame(rows, columns=["column", "kind", "detail", "p_value"])
    table = table[(table["kind"] != "shape") | ~table.duplicated("column")]
    return table.reset_index(drop=True), sorted(pairs)


def _shared(training: Any, new: Any) -> list[str]:
    header = column_names(new)
    shared: list[str] = []
    for name in column_names(training):
        try:
            shared += match_names([name], header)
        except DataError:
            continue
    return shared
