"""The rows and columns that were used. It gives counts and averages, and never a row's values."""

from collections import Counter

import numpy as np
import pandas as pd

from pmlcore.design import Design, Times
from pmlcore.design.roles import LABELS
from pmlcore.errors import listing
from pmlcore.families.statistics import Moments
from pmlcore.nonparametric import survival_curve
from pmlcore.nonparametric.risk_sets import frequencies
from pmlcore.pages import wording
from pmlcore.pages.sections.subject import Subject
from pmlcore.posterior.training import is_time_to_event, observations, training_times
from pmlcore.prediction.days import as_dates
from pmlcore.report import Section, Table, Text
from pmlcore.report.digits import counted, format_number, rounded, significant

MOST_COLUMNS = 30


def section(subject: Subject) -> Section:
    fit, types = subject.fit, subject.fit.encoder.types
    missing = Counter(fit.dropped) + Counter(fit.gaps)
    names = sorted(types, key=lambda name: name not in missing)[:MOST_COLUMNS]
    names = [name for name in types if name in names]
    cells = pd.DataFrame({"Type": [types[name] for name in names]}, pd.Index(names, name="Column"))
    if fit.design is not None:
        table = fit.design.given_table
        cells["In the rows used"] = [_in_role(fit.design, name, table[name]) for name in names]
    cells["Missing"] = [f"{missing[name]:,}" for name in names]
    caption = f"{len(names)} of {len(types):,} columns." if len(types) > len(names) else ""
    if fit.design is not None and "weights" in fit.encoder.roles:
        caption = f"{caption} Means, sds and shares are weighted.".strip()
    shown = Table(cells, caption, words=["Type", "In the rows used"])
    return Section("Data", [Text(_rows(subject)), *_follow_up(subject), shown])


def _rows(subject: Subject) -> str:
    fit = subject.fit
    text = f"{fit.rows:,} rows were used"
    if "weights" in fit.encoder.roles:
        text += f", whose weights make them worth {fit.effective_rows:,.0f} equal ones"
    elif subject.has_rows and (counts := observations(fit)) is not None:
        text += f", which stand for {counts.sum():,.0f} observations"
    if not fit.dropped:
        return f"{text}. None was left out for a missing value."
    if fit.design is not None:
        left = int((~fit.design.kept).sum())
        if fit.design.left_out and fit.design.survey:  # The others have a weight of 0.
            left = int(fit.design.left_out().isna().any(axis=1).sum())
        text += f", and {left:,} ({significant(100 * left / len(fit.design.kept), 2)}%) left out"
    else:
        text += ", and others left out"
    return (
        f"{text} for a missing value in {listing(fit.dropped)}. "
        "If those differ from the rest, the findings may not hold for them."
    )


def _follow_up(subject: Subject) -> list[Text]:
    """For a Surv(...) response: how many were censored, and how long they were watched."""
    fit, seen = subject.fit, subject.fit.follow_up
    if not seen:
        return []
    kinds = {"exact": seen.exact, "left-censored": seen.left, "interval-censored": seen.within}
    if not is_time_to_event(fit):
        return [Text(f"Of the values, {_counts(kinds | {'right-censored': seen.right})}.")]
    share = 100 * seen.events / (seen.events + seen.right)
    text = f"{seen.events:,} ({share:.3g}%) ended in {wording.the_event(fit)}"
    if seen.right:
        text += f", and {seen.right:,} {'was' if seen.right == 1 else 'were'} censored without it"
    if seen.events > seen.exact:
        text += f". Of the events' times, {_counts(kinds)}"
    text += f". Follow-up runs from {seen.first:,.6g} to {seen.last:,.6g}"
    if (name := wording.response_name(fit)) != "time":
        text += f", in the units of {name}"
    if fit.design is not None and seen.events == seen.exact:
        text += _time_watched(training_times(fit, "a report"), fit.design.frequency)
    return [Text(f"{text}.")]


def _counts(kinds: dict[str, int]) -> str:
    return listing(f"{n:,} {'is' if n == 1 else 'are'} {kind}" for kind, n in kinds.items() if n)


def _time_watched(times: Times, frequency: np.ndarray | None) -> str:
    total = frequencies(times, frequency) @ (times.last - np.maximum(times.entry, 0))
    text = f", and adds up to {format_number(total, min(total / 1000, 1))} over the rows"
    if np.any(times.entry > 0):
        return text
    censoring = times._replace(upper=np.where(times.happened, np.inf, times.lower))
    if np.isfinite(median := survival_curve(censoring, frequency).median()[0]):
        text += f". Its median, by the reverse Kaplan-Meier curve, is {median:,.6g}"
    return text


def _in_role(design: Design, name: str, column: pd.Series) -> str:
    """Weights do not weight themselves, and the numbers of clusters and strata are only labels."""
    roles = design.encoder.roles
    if name in map(roles.get, LABELS) and name not in design.encoder.predictors:
        return counted(column.nunique(), "label")
    return _contents(column, design.frequency if name == roles.get("weights") else design.weights)


def _contents(column: pd.Series, frequency: np.ndarray | None) -> str:
    """A summary of a column's values, and a count of the rows that have none.

    An infinite value is the open end of an interval, and counts as none.
    """
    known = (np.isfinite(column) if column.dtype.kind == "f" else column.notna()).to_numpy()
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
