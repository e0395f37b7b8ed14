"""The tables that both the command and the pipeline write."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pmlcore import losses
from pmlcore.classifiers import Learner, MultiLabel
from pmlcore.design.roles import KNOWN
from pmlcore.errors import ModelError
from pmlcore.files import replacing
from pmlcore.fitted import Fit
from pmlcore.formula.expressions import columns_of
from pmlcore.io import as_table, as_written, csv_text
from pmlcore.io.labels import Label
from pmlcore.mixtures import Mixture
from pmlcore.pipeline.kinds import Fitted
from pmlcore.pipeline.tables import Table
from pmlcore.posterior.training import has_classes, is_binary
from pmlcore.prediction.quantities import TIMED


def summary_table(fit: Fitted) -> pd.DataFrame:
    """`summary()` with the parameter first."""
    summary = fit.summary()
    summary = summary.rename_axis([*summary.index.names[:-1], "parameter"])
    return summary.reset_index(allow_duplicates=True)


def prediction_csv(fit: Fitted, table: Table, *options: Any, **named: Any) -> Iterator[str]:
    """`prediction_table` as CSV, in pieces. Of a folder, one partition at a time is in memory."""
    for number, rows in enumerate(_parts(table)):
        yield csv_text(prediction_table(fit, rows, *options, **named), header=number == 0)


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
    of: str = "mean",
    level: float = 0.95,
    costs: pd.DataFrame | None = None,
    groups: str = "own",
    time: float | list[float] | None = None,
) -> pd.DataFrame:
    """The user's own columns as they were written, then the predictions and any actions.

    With a list of times, each row comes once for each.
    """
    _require_time(fit, of, time)
    if of != "mean" and not isinstance(fit, Fit):
        what = {"outcome": "an outcome", "link": "on the link scale"}.get(of, repr(of))
        raise ModelError(f"Only a regression model can predict {what}. Leave `--of` out.")
    if groups != "own" and not (isinstance(fit, Fit) and fit.groups):
        raise ModelError("Only a regression model with group terms takes `--groups`. Leave it out.")
    rows = read_new_rows(fit, table, outcomes=of == "outcome", grouped=groups == "own")
    rows = rows if rows.index.is_unique else rows.reset_index(drop=True)
    if time is None:
        found = _predictions(fit, rows, of, level, groups)
        found = found if costs is None else found.join(_actions(fit, rows, costs))
    else:
        found = _by_time(fit, rows, of, level, groups, time, costs)
    own = as_written(table.path, **fit.encoder.reading, **table.options)
    if not isinstance(own.index, pd.RangeIndex):  # Row names say whose prediction each is.
        own = own.reset_index(names="")
    if isinstance(time, list):
        name = "predicted_time" if "time" in own else "time"
        found.insert(0, name, np.tile(time, len(own)))
        own = own.iloc[np.arange(len(own)).repeat(len(time))].reset_index(drop=True)
    while found.columns.isin(own.columns).any():
        found = found.add_prefix("predicted_")
    return pd.concat([own, found.set_axis(own.index)], axis=1)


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
        labels = [*fit.family.scores][1:]
        names = [f"{label}_{column}" for label in labels for column in found]
        return pd.DataFrame(found.to_numpy().reshape(len(rows), len(names)), rows.index, names)
    if of not in ("mean", "outcome") or not has_classes(fit):
        return found
    if is_binary(fit):
        return _naming_event(found, "P", fit.event)
    return _shares(fit, rows, groups=groups).join(found)


def _require_time(fit: Fitted, of: str, time: Any) -> None:
    """The library's own messages would speak of Python's arguments."""
    if not (isinstance(fit, Fit) and fit.encoder.has_times):
        if time is not None:
            raise ModelError("`--time` is for a response such as Surv(time, event). Leave it out.")
    elif time is None and (of in TIMED or (of == "mean" and fit.family.has_baseline)):
        raise ModelError("Say by when, as in `--time 365`, or ask for `--of median`.")
    elif time is not None and of not in ("mean", *TIMED):
        raise ModelError(f"`--time` goes with `--of` survival or restricted_mean, not {of!r}.")


def _by_time(
    fit: Any, rows: pd.DataFrame, of: str, level: float, groups: str, time: Any, costs: Any
) -> pd.DataFrame:
    of = "survival" if of == "mean" else of
    found = fit.predict(rows, of, level, groups=groups, time=time)
    if isinstance(time, list):
        return found
    found = found.rename(columns={"estimate": f"{of}({time:.12g})"})
    return found if costs is None else found.join(fit.decide(rows, costs, time=time))


def _naming_event(found: pd.DataFrame, measure: str, event: Label) -> pd.DataFrame:
    """A file outlives the message that said which event its `estimate` is for."""
    return found.assign(**{f"{measure}({event})": found["estimate"]})


def _shares(fit: Fitted, rows: pd.DataFrame, **options: Any) -> pd.DataFrame:
    return fit.predict_proba(rows, **options).rename(columns="P({})".format)


def _actions(fit: Any, rows: pd.DataFrame, costs: pd.DataFrame) -> pd.DataFrame:
    """A classifier without probabilities acts as if sure of its class, and expects no loss."""
    if not isinstance(fit, Learner) or fit.has_probabilities or fit.classes is None:
        return fit.decide(rows, costs)
    predicted, labels = fit.predict(rows)["class"].dropna(), list(fit.classes.labels)
    sure = pd.DataFrame(np.eye(len(labels))[fit.classes.codes(predicted)], predicted.index, labels)
    return losses.resolve(costs).decide(sure).assign(expected_loss=np.nan)
