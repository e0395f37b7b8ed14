"""Whether new rows look unlike those that a model was fitted to, from its histograms alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design.histograms import Histogram
from pmlcore.io import as_table, match_levels
from pmlcore.io.partitions import as_partitions, is_partitioned
from pmlcore.shift.detecting import shared_columns
from pmlcore.shift.differences import (
    Binned,
    Difference,
    as_numbers,
    compare_gaps,
    compare_levels,
    compare_numbers,
)
from pmlcore.shift.findings import Shift, findings_table, is_clear

MOST_ROWS = 100_000  # A sample of this size shows any difference that is large enough to matter.
YEARS = (1900, 2100)  # Whole numbers in this span are taken for the calendar's.


def drift(fitted: Any, rows: Any) -> Shift | None:
    """Compare each predictor that a table has with the same in a fit's training rows.

    The answer is None if the fit has no histograms, as one on arrays or from an older file.
    More gaps count, but not fewer. New groups do not, and nor do dates that have moved on.
    After a fit with weights, the rows may be like its own or like those that they stood for.
    """
    monitor = DriftMonitor(fitted)
    for part in as_partitions(rows).each() if is_partitioned(rows) else [rows]:
        monitor.add(part)
    return monitor.shift()


class DriftMonitor:
    """`drift` for rows that come in parts. It holds a random sample of those that were added."""

    def __init__(self, fitted: Any) -> None:
        self.fitted, self.count = fitted, 0
        self.sample, self.keys, self.rng = pd.DataFrame(), np.empty(0), np.random.default_rng(0)

    def add(self, rows: Any) -> None:
        if self.fitted.histograms is None:
            return
        part = _predictors(self.fitted, rows)
        table = pd.concat([self.sample, part], ignore_index=True) if self.count else part
        self.keys = np.append(self.keys, self.rng.random(len(part)))
        if len(table) > MOST_ROWS:
            kept = np.sort(self.keys.argpartition(MOST_ROWS)[:MOST_ROWS])
            table, self.keys = table.take(kept), self.keys[kept]
        self.sample, self.count = table, self.count + len(part)

    def shift(self) -> Shift | None:
        if self.fitted.histograms is None:
            return None
        return Shift(_findings(self.fitted, self.sample), (self.fitted.rows, self.count))


def _predictors(fitted: Any, rows: Any) -> pd.DataFrame:
    encoder = fitted.encoder
    names = shared_columns(fitted.histograms.columns, rows, **encoder.reading)
    types = {name: encoder.types[name] for name in names}
    return as_table(rows, names, types, case="keep", na="label", **encoder.reading)


def _findings(fitted: Any, new: pd.DataFrame) -> pd.DataFrame:
    histograms, encoder, names = fitted.histograms.columns, fitted.encoder, list(new)
    new = new.copy(deep=False)
    for name in names:
        if (own := histograms[name]).discrete and own.points:
            new[name] = match_levels(new[name], own.points)

    tests = list(_compare_gaps(fitted, new))
    # The values are those of rows like the ones used, which lacked none of these columns.
    usable = new.dropna(subset=[name for name in names if name in fitted.dropped])
    compared = []
    for name, column in usable.items():
        own, is_group = histograms[name], name in encoder.parsed.grouping_columns
        compared.append((name, [list(_compare(own, x, column, is_group)) for x in own.counts]))
    count = len(tests) + sum(len(views[0]) for _, views in compared if views)
    for name, views in compared:
        if views and all(any(is_clear(found, count) for found in view) for view in views):
            tests += [(name, found) for found in views[-1]]
    tests.sort(key=lambda test: names.index(test[0]))
    clear = [(name, found) for name, found in tests if is_clear(found, count)]
    return findings_table(clear, count)


def _compare_gaps(fitted: Any, new: pd.DataFrame) -> Iterator[tuple[str, Difference]]:
    histograms, given = fitted.histograms.columns, fitted.histograms.given_rows
    # The pipeline leaves rows out before a fit sees them, and then adds them to `dropped`.
    given = max(given, fitted.rows + max(fitted.dropped.values(), default=0))
    for name, column in new.items():
        gaps = min(histograms[name].gaps + fitted.dropped.get(name, 0), given)
        if column.isna().sum() * given > gaps * len(column):
            yield name, compare_gaps(gaps, given, column)


def _compare(
    histogram: Histogram, counts: list[int], new: pd.Series, is_group: bool
) -> Iterator[Difference]:
    if histogram.discrete:
        after = new.value_counts(sort=False)[: len(counts) if is_group else None]
        if after.any():
            yield from compare_levels(np.pad(counts, (0, len(after) - len(counts))), after)
        return
    old = Binned(np.array(histogram.points), np.array(counts), is_exact=False)
    new = new[np.isfinite(new) if new.dtype.kind == "f" else new.notna()]
    if len(new) and not _has_moved_on(old, new):
        yield from compare_numbers(old, new)


def _has_moved_on(old: Binned, new: pd.Series) -> bool:
    """Whether these are dates or years, and on the whole no earlier than the training rows'."""
    x, before = as_numbers(new), old.quantile(0.5)
    are_years = YEARS[0] <= before and x.max() <= YEARS[1] and not (x % 1).any()
    return bool((new.dtype.kind == "M" or are_years) and np.median(x) >= before)
