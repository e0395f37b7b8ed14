"""The rows and columns that were used. It gives counts and averages, and never a row's values."""

import numpy as np
import pandas as pd

from pmlcore.errors import listing
from pmlcore.families.statistics import Moments
from pmlcore.pages.sections.subject import Subject
from pmlcore.posterior.training import observations
from pmlcore.prediction.variables import as_dates
from pmlcore.report import Section, Table, Text
from pmlcore.report.digits import counted, rounded

MOST_COLUMNS = 30


def section(subject: Subject) -> Section:
    fit, types = subject.fit, subject.fit.encoder.types
    names = sorted(types, key=lambda name: name not in fit.dropped)[:MOST_COLUMNS]
    names = [name for name in types if name in names]
    cells = pd.DataFrame({"Type": [types[name] for name in names]}, pd.Index(names, name="Column"))
    if fit.design is not None:
        table, frequency = fit.design.table, fit.design.frequency
        cells["In the rows used"] = [_contents(table[name], frequency) for name in names]
    cells["Missing"] = [f"{fit.dropped.get(name, 0):,}" for name in names]
    caption = f"{len(names)} of {len(types):,} columns." if len(types) > len(names) else ""
    shown = Table(cells, caption, words=["Type", "In the rows used"])
    return Section("Data", [Text(_rows(subject)), shown])


def _rows(subject: Subject) -> str:
    fit = subject.fit
    text = f"{fit.rows:,} rows were used"
    if subject.has_rows and (counts := observations(fit)) is not None:
        text += f", which stand for {counts.sum():,.0f} observations"
    if not fit.dropped:
        return f"{text}. None was left out for a missing value."
    if fit.design is not None:
        left = int((~fit.design.kept).sum())
        text += f", and {left:,} ({100 * left / len(fit.design.kept):.2g}%) left out"
    else:
        text += ", and others left out"
    return (
        f"{text} for a missing value in {listing(fit.dropped)}. "
        "If those differ from the rest, the findings may not hold for them."
    )


def _contents(column: pd.Series, frequency: np.ndarray | None) -> str:
    """A row that is used lacks a value only if the formula allows for it, as is.na does."""
    known = column.notna().to_numpy()
    if known.all():
        return _values(column, frequency)
    gaps = f"no value in {counted(int((~known).sum()), 'row')}"
    counts = None if frequency is None else frequency[known]
    return f"{_values(column[known], counts)}; {gaps}" if known.any() else gaps


def _values(column: pd.Series, frequency: np.ndarray | None) -> str:
    if column.dtype.kind in "iufM":
        dated = column.dtype.kind == "M"
        values = (column - pd.Timestamp(0)) / pd.Timedelta(days=1) if dated else column
        moments = Moments.of(values.to_numpy(float), frequency)
        mean, sd = moments.mean, moments.sd
        if dated:
            return f"mean {as_dates(mean):%Y-%m-%d}, sd {sd:,.0f} days"
        return "mean {}, sd {}".format(*rounded([mean, sd], sd / 5))
    codes, labels = pd.factorize(column, sort=True)
    if len(labels) > 5:
        return counted(len(labels), "level")
    counts = np.bincount(codes, frequency)
    shares = zip(labels, 100 * counts / counts.sum(), strict=True)
    return ", ".join(f"{label} {share:.3g}%" for label, share in shares)
