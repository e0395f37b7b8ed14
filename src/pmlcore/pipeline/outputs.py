"""The tables that both the command and the pipeline write."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmlcore import losses
from pmlcore.classifiers import Learner, MultiLabel
from pmlcore.design.roles import KNOWN
from pmlcore.errors import ExtrapolationWarning, ModelError, NewGroupWarning
from pmlcore.files import replacing
from pmlcore.fitted import Fit
from pmlcore.formula.expressions import columns_of
from pmlcore.io import as_table, as_written, csv_text
from pmlcore.io.labels import Label
from pmlcore.mixtures import Mixture
from pmlcore.pipeline.kinds import Fitted
from pmlcore.pipeline.notes import gaps_in, warn_of_unscored, without_faulty_rows
from pmlcore.pipeline.tables import Table
from pmlcore.posterior.training import has_classes, is_binary, is_time_to_event
from pmlcore.prediction.quantities import TIMED


class Asked(NamedTuple):
    """What is to be said of each new row, as in the options of `pmlcore predict`."""

    of: str = "mean"
    level: float = 0.95
    costs: pd.DataFrame | None = None
    groups: str = "own"
    time: float | list[float] | None = None
    explain: bool = False


MEANS = Asked()
PAST_FOLLOW_UP = "The answer lies past the last follow-up"


def summary_table(fit: Fitted) -> pd.DataFrame:
    """`summary()` with the parameter first."""
    summary = fit.summary()
    summary = summary.rename_axis([*summary.index.names[:-1], "parameter"])
    return summary.reset_index(allow_duplicates=True)


def prediction_csv(fit: Fitted, table: Table, asked: Asked) -> Iterator[str]:
    """`prediction_table` as CSV, in pieces. Of a folder, one partition at a time is in memory."""
    counts = Counter[str]()
    for number, rows in enumerate(_parts(table)):
        found = prediction_table(fit, rows, asked, counts, is_part=table.is_folder)
        yield csv_text(found, header=number == 0)
    warn_of_unscored(counts)


def _parts(table: Table) -> Iterable[Table]:
    """The readers take a partition's rows wherever they take a path."""
    if not table.is_folder:
        return [table]
    parts = table.partitions().frame.to_delayed()
    return (replace(table, path=part.compute().reset_index(drop=True)) for part in parts)


def write_pieces(pieces: Iterable[str], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)


def prediction_table(
    fit: Fitted,
    table: Table,
    asked: Asked = MEANS,
    counts: Counter[str] | None = None,
    is_part: bool = False,
) -> pd.DataFrame:
    """The user's own columns as they were written, then what was `asked`, then any notes.

    With a list of times, each row comes once for each. The notes are added to the `counts`. Every
    part of a folder has a column for them, since a later part may need it.
    """
    _require_served(fit, asked)
    rows = read_new_rows(fit, table, outcomes=asked.of == "outcome", grouped=asked.groups == "own")
    rows = rows if rows.index.is_unique else rows.reset_index(drop=True)
    found, faults = without_faulty_rows(partial(_scores, fit, asked), rows, is_part)
    own = as_written(table.path, **fit.encoder.reading, **table.options)
    if not isinstance(own.index, pd.RangeIndex):  # Row names say whose prediction each is.
        own = own.reset_index(names="")
    repeats = len(asked.time) if isinstance(asked.time, list) else 1
    sources = np.arange(len(own)).repeat(repeats)
    notes = faults.to_numpy(object)[sources]
    found = found.set_axis(np.flatnonzero(notes == "")).reindex(range(len(sources)))
    if (empty := found.iloc[:, 0].isna().to_numpy() & (notes == "")).any():
        notes[empty] = _why_empty(fit, rows.iloc[sources[empty]], asked.groups)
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
    while added.columns.isin(own.columns).any():
        added = added.add_prefix("predicted_")
    return added


def _scores(fit: Any, asked: Asked, rows: pd.DataFrame) -> pd.DataFrame:
    of, level, costs, groups, time, explain = asked
    if time is None:
        found = _predictions(fit, rows, of, level, groups)
    else:
        found = _by_time(fit, rows, of, level, groups, time)
    with warnings.catch_warnings():  # The predictions have warned of these rows.
        warnings.simplefilter("ignore", ExtrapolationWarning)
        warnings.simplefilter("ignore", NewGroupWarning)
        if costs is not None:
            found = found.join(_actions(fit, rows, costs, groups, time))
        return found.join(_explanations(fit, rows, groups)) if explain else found


def _explanations(fit: Fit, rows: pd.DataFrame, groups: str) -> pd.DataFrame:
    parts = fit.explain(rows, groups=groups).add_prefix("from_")
    return _side_by_side(fit, parts, rows.index) if fit.family.linear_predictors else parts


def _side_by_side(fit: Fit, by_class: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """From a row for each row and linear predictor."""
    names = [f"{label}_{column}" for label in [*fit.family.scores][1:] for column in by_class]
    return pd.DataFrame(by_class.to_numpy().reshape(len(index), len(names)), index, names)


def read_new_rows(
    fit: Fitted, table: Table, outcomes: bool = False, grouped: bool = True
) -> pd.DataFrame:
    """The predictors with the types that they had in the fit, so that a level 007 stays 007.

    An outcome may also depend on a row's trials or known sd.
    """
    encoder = fit.encoder
    known = (x for role, x in encoder.expressions.items() if outcomes and role in KNOWN)
    types = {name: encoder.types[name] for name in [*encoder.predictors, *columns_of(*known)]}
    if encoder.parsed and not grouped:
        used = columns_of(*encoder.parsed.variables, *encoder.expressions.values())
        types = {name: kind for name, kind in types.items() if name in used}
    options = {"case": "keep", "na": "label", **encoder.reading, **table.options}
    return as_table(table.path, list(types), types, **options)


def _predictions(
    fit: Fitted, rows: pd.DataFrame, of: str, level: float, groups: str
) -> pd.DataFrame:
    match fit:
        case MultiLabel():
            each = (f.predict(rows, level=level).add_prefix(f"{k}_") for k, f in fit.fits.items())
            return pd.concat(each, axis=1)
        case Mixture():
            return fit.predict(rows)["estimate"].to_frame("cluster").join(_shares(fit, rows))
        case Learner():
            found = fit.predict(rows)
            if fit.event is not None:
                return _naming_event(found, "P" if fit.has_probabilities else "score", fit.event)
            return _shares(fit, rows).join(found["class"]) if fit.has_probabilities else found
    found = fit.predict(rows, of, level, groups=groups)
    if of == "link" and fit.family.linear_predictors:
        return _side_by_side(fit, found, rows.index)
    if of not in ("mean", "outcome") or not has_classes(fit):
        return found
    if is_binary(fit):
        return _naming_event(found, "P", fit.event)
    return _shares(fit, rows, groups=groups).join(found)


def _require_served(fit: Fitted, asked: Asked) -> None:
    """The library's own messages would speak of Python's arguments."""
    of, _, costs, groups, time, explain = asked
    if costs is not None and time is None and isinstance(fit, Fit) and is_time_to_event(fit):
        raise ModelError("`--costs` are for the event by some time. Say when, as in `--time 365`.")
    _require_time(fit, of, time)
    if of != "mean" and not isinstance(fit, Fit):
        what = {"outcome": "an outcome", "link": "on the link scale"}.get(of, repr(of))
        raise ModelError(f"Only a regression model can predict {what}. Leave `--of` out.")
    if groups != "own" and not (isinstance(fit, Fit) and fit.groups):
        raise ModelError("Only a regression model with group terms takes `--groups`. Leave it out.")
    if explain and not isinstance(fit, Fit):
        raise ModelError("Only a regression model takes `--explain`. Leave it out.")
    if explain and of not in ("mean", "median", "link", "outcome", *TIMED):
        raise ModelError(f"`--explain` is for the main formula, and not for {of!r}. Leave one out.")
    if costs is not None and isinstance(fit, Mixture | MultiLabel):
        raise ModelError("`--costs` are for one response's classes. Leave it out.")
    if isinstance(time, list) and (explain or costs is not None):
        raise ModelError("`--costs` and `--explain` go with one `--time`, not several.")


def _require_time(fit: Fitted, of: str, time: Any) -> None:
    if not (isinstance(fit, Fit) and fit.encoder.has_times):
        if time is not None:
            raise ModelError("`--time` is for a response such as Surv(time, event). Leave it out.")
    elif time is None and (of in TIMED or (of == "mean" and fit.family.has_baseline)):
        raise ModelError("Say by when, as in `--time 365`, or ask for `--of median`.")
    elif time is not None and of not in ("mean", *TIMED):
        raise ModelError(f"`--time` goes with `--of` survival or restricted_mean, not {of!r}.")


def _by_time(
    fit: Any, rows: pd.DataFrame, of: str, level: float, groups: str, time: Any
) -> pd.DataFrame:
    of = "survival" if of == "mean" else of
    found = fit.predict(rows, of, level, groups=groups, time=time)
    if isinstance(time, list):
        return found
    return found.rename(columns={"estimate": f"{of}({time:.12g})"})


def _naming_event(found: pd.DataFrame, measure: str, event: Label) -> pd.DataFrame:
    """A file outlives the message that said which event its `estimate` is for."""
    return found.assign(**{f"{measure}({event})": found["estimate"]})


def _shares(fit: Fitted, rows: pd.DataFrame, **options: Any) -> pd.DataFrame:
    return fit.predict_proba(rows, **options).rename(columns="P({})".format)


def _actions(
    fit: Any, rows: pd.DataFrame, costs: pd.DataFrame, groups: str, time: Any
) -> pd.DataFrame:
    """A classifier without probabilities acts as if sure of its class, and expects no loss."""
    if isinstance(fit, Fit):
        return fit.decide(rows, costs, groups=groups, time=time)
    if not isinstance(fit, Learner) or fit.has_probabilities or fit.classes is None:
        return fit.decide(rows, costs)
    predicted, labels = fit.predict(rows)["class"].dropna(), list(fit.classes.labels)
    sure = pd.DataFrame(np.eye(len(labels))[fit.classes.codes(predicted)], predicted.index, labels)
    return losses.resolve(costs).decide(sure).assign(expected_loss=np.nan)
