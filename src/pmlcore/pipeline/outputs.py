"""The tables that both the command and the pipeline write."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pmlcore.design.roles import KNOWN
from pmlcore.errors import FitWarning, RowError, listing
from pmlcore.files import replacing
from pmlcore.fitted import Fit
from pmlcore.formula.expressions import columns_of
from pmlcore.io import as_written, csv_text
from pmlcore.losses.costs import Costs
from pmlcore.pipeline.kinds import Fitted
from pmlcore.pipeline.scoring import Asked, require_served, scores
from pmlcore.pipeline.tables import Table
from pmlcore.pipeline.unscored import gaps_in, warn_of_unscored, without_faulty_rows
from pmlcore.shift import DriftMonitor, Shift

MEANS = Asked()
PIECE_ROWS = 50_000
MOST_COLUMNS = 5  # whose drift a warning describes
PAST_FOLLOW_UP = "The answer lies past the last follow-up"


def summary_table(fit: Fitted) -> pd.DataFrame:
    """`summary()` with the parameter first."""
    summary = fit.summary()
    summary = summary.rename_axis([*summary.index.names[:-1], "parameter"])
    return summary.reset_index(allow_duplicates=True)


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


def prediction_csv(
    fit: Fitted,
    table: Table,
    asked: Asked,
    on_shift: Callable[[Shift | None], object] = warn_of_drift,
) -> Iterator[str]:
    """`prediction_table` as CSV, in pieces. Of a folder, one partition at a time is in memory.

    After the last piece, `on_shift` is given the rows' `drift`.
    """
    counts, monitor = Counter[str](), DriftMonitor(fit)
    for number, rows in enumerate(_parts(table)):
        found = prediction_table(fit, rows, asked, counts, monitor, is_part=table.is_folder)
        for start in range(0, max(len(found), 1), PIECE_ROWS):
            yield csv_text(found.iloc[start : start + PIECE_ROWS], header=number == start == 0)
    warn_of_unscored(counts, bool(asked.columns))
    on_shift(monitor.shift())


def _parts(table: Table) -> Iterable[Table]:
    """The table itself, or each partition of a folder, whose rows stand in place of a path."""
    if not table.is_folder:
        return [table]
    return (replace(table, path=part) for part in table.partitions().each())


def write_pieces(pieces: Iterable[str], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)


def prediction_table(
    fit: Fitted,
    table: Table,
    asked: Asked = MEANS,
    counts: Counter[str] | None = None,
    monitor: DriftMonitor | None = None,
    is_part: bool = False,
) -> pd.DataFrame:
    """The user's own columns as they were written, then what was `asked`, then any notes.

    With a list of times, each row comes once for each. The notes are added to the `counts`, and
    the sound rows to the `monitor`. Every part of a folder has a column of notes, since a later
    part may need it.
    """
    require_served(fit, asked)
    unread = list[RowError]()
    rows = table.read_for(fit, _needed(fit, asked), unread)
    priced, unpriced = _with_costs(fit, table, asked, rows, is_part)
    found, faults = without_faulty_rows(partial(scores, fit, asked), priced, is_part, unread)
    if monitor is not None:
        monitor.add(rows[faults == ""])
    own = as_written(table.path, keeps_ragged=True, **fit.encoder.reading, **table.options)
    if not isinstance(own.index, pd.RangeIndex):  # Row names say whose prediction each is.
        own = own.reset_index(names="")
    repeats = len(asked.time) if isinstance(asked.time, list) else 1
    sources = np.arange(len(own)).repeat(repeats)
    notes = faults.to_numpy(object)[sources]
    found = found.astype(dict.fromkeys(found.select_dtypes("integer"), "Int64"))
    found = found.set_axis(np.flatnonzero(notes == "")).reindex(range(len(sources)))
    if (empty := found.iloc[:, 0].isna().to_numpy() & (notes == "")).any():
        notes[empty] = _why_empty(fit, rows.iloc[sources[empty]], asked.groups)
    if unpriced.any():
        notes = np.where(notes == "", unpriced, notes)
        found.loc[unpriced != "", ["action", "expected_loss"]] = np.nan
    if counts is not None:  # A row that is scored at any of the times counts as scored.
        counts.update(notes.reshape(-1, repeats).min(axis=1))
    if isinstance(asked.time, list):
        name = "predicted_time" if "time" in own else "time"
        found.insert(0, name, np.tile(asked.time, len(own)))
    remarks = pd.DataFrame({"note": notes} if is_part or notes.any() else {})
    columns = [_apart_from(own, found), _apart_from(own, remarks)]
    return pd.concat([own.iloc[sources].reset_index(drop=True), *columns], axis=1)


def _why_empty(fit: Fitted, rows: pd.DataFrame, groups: str) -> np.ndarray:
    notes = gaps_in(rows)
    if isinstance(fit, Fit) and fit.family.has_baseline:
        notes[fit.encoder.encode(rows, grouped=groups == "own").complete] = PAST_FOLLOW_UP
    return notes


def _apart_from(own: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """The added columns, under names that none of the user's `own` has."""
    while added.columns.isin(own.columns).any():
        added = added.add_prefix("predicted_")
    return added


def _needed(fit: Fitted, asked: Asked) -> list[str]:
    """The model's columns. An outcome may also depend on a row's trials or known sd."""
    encoder = fit.encoder
    known = (x for role, x in encoder.expressions.items() if role in KNOWN)
    names = [*encoder.predictors, *(columns_of(*known) if asked.of == "outcome" else ())]
    if encoder.parsed and asked.groups != "own":
        used = columns_of(*encoder.parsed.variables, *encoder.expressions.values())
        return [name for name in names if name in used]
    return names


def _with_costs(
    fit: Fitted, table: Table, asked: Asked, rows: pd.DataFrame, is_part: bool
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows with the costs' columns, and why each row's costs have no value, or "".

    Those are read apart, since a fault in them costs a row its action and not its estimate.
    """
    if asked.costs is None or not asked.columns:
        return rows, np.full(len(rows), "", object)
    costs, unread = Costs.of(asked.costs), list[RowError]()
    if fit.encoder.parsed:
        costs.refuse_response(fit.encoder.parsed.response)
    own = table.read_for(fit, costs.columns, unread)
    _, notes = without_faulty_rows(partial(costs.at, needed=True), own, is_part, unread)
    return rows.assign(**{name: own[name] for name in own}), notes.to_numpy()
