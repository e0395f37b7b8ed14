"""A fitted model's predictions for later rows, judged against those rows' responses."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pmlcore import nonparametric
from pmlcore.classifiers import MultiLabel
from pmlcore.design import Design, Encoder, Times
from pmlcore.design.evaluation import evaluate
from pmlcore.design.roles import role_values
from pmlcore.design.selection import Selection
from pmlcore.design.survey import times
from pmlcore.errors import DataError, FitWarning, ModelError, NewGroupWarning, RowError, listing
from pmlcore.fitted import Fit
from pmlcore.formula.expressions import Column, columns_of
from pmlcore.io import as_table, column_names, match_names
from pmlcore.io.faults import reasons
from pmlcore.io.files import row_error
from pmlcore.io.folders import Folder
from pmlcore.io.labels import Label, match_levels
from pmlcore.losses import Loss
from pmlcore.mixtures import Mixture
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.notes import gaps_in, without_faulty_rows
from pmlcore.pipeline.recording import record
from pmlcore.pipeline.responses import class_labels, loss_for, outcomes_in
from pmlcore.pipeline.tables import Table
from pmlcore.posterior.training import is_time_to_event, training_times
from pmlcore.selection import CrossValidation
from pmlcore.selection.censored import CONCORDANCE, Lifetimes
from pmlcore.selection.folds import Deal

OPTIONAL = ("frequency", "weights", "cluster", "strata")  # Later rows need not be such a sample.


@dataclass(frozen=True, eq=False)
class Realized:
    """`held` and `design` are for those of the `rows` whose `notes` give no reason against it.

    `cautions` are the warnings that predicting them gave.
    """

    held: HeldOut
    design: Design
    rows: pd.DataFrame
    notes: pd.Series
    cautions: Sequence[str]

    @property
    def left_out(self) -> str:
        """A sentence on the rows that could not be judged, if there are any."""
        counts = Counter(self.notes)
        if not (count := counts.total() - counts[""]):
            return ""
        return f"{count:,} of {counts.total():,} rows could not be judged: {reasons(counts)}."


def realize(
    fitted: Any,
    table: Table,
    loss: Any = None,
    horizon: float | None = None,
    groups: str | None = None,
) -> Realized:
    """`loss` and `groups` are as in a config's `folds`. The table need not have the groups."""
    _require_response(fitted, horizon)
    parts = list(fitted.fits.values()) if isinstance(fitted, MultiLabel) else [fitted]
    header = column_names(_source(table), keeps_ragged=True, **_options(fitted, table))
    roles = {role: x for role, x in fitted.encoder.expressions.items() if role in OPTIONAL}
    roles |= {"cluster": Column(groups)} if groups else {}
    roles = {k: x for k, x in roles.items() if k != "strata" and _has(header, columns_of(x))}
    names = [name for part in parts for name in _needed(part.encoder)]
    unread: list[RowError] = []
    rows = read_columns(fitted, table, [*names, *columns_of(*roles.values())], unread)

    notes = _notes(parts, rows, roles, unread)
    used = rows[notes == ""]
    values = role_values(roles, Selection.of(used), {})
    weights = values["weights"] / values["weights"].mean() if "weights" in values else None
    units = None
    if "cluster" in roles:
        units = pd.factorize(evaluate(roles["cluster"], Selection.of(used), {}))[0]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FitWarning)
        warnings.simplefilter("always", NewGroupWarning)
        design = _design(parts[0], used, (notes == "").to_numpy(), values.get("frequency"))
        found = _judge(fitted, design, loss_for(fitted, loss), weights, units, horizon)
    held = replace(record(fitted, design, found, loss), given_rows=len(rows))
    held = replace(held, rows=np.flatnonzero(design.kept))
    told = (x.message for x in caught if issubclass(x.category, FitWarning | NewGroupWarning))
    return Realized(held, design, rows, notes, list(dict.fromkeys(map(str, told))))


def read_columns(
    fitted: Any, table: Table, names: Iterable[str], faults: list[RowError]
) -> pd.DataFrame:
    """With any types that they had in the fit. An unreadable cell is empty, and among `faults`."""
    parts = fitted.fits.values() if isinstance(fitted, MultiLabel) else [fitted]
    known = {name: kind for part in parts for name, kind in part.encoder.types.items()}
    names = list(dict.fromkeys(names))
    types = {name: known[name] for name in names if name in known}
    return as_table(_source(table), names, types, faults=faults, **_options(fitted, table))


def class_losses(
    loss: Loss, labels: Sequence[Label], beliefs: np.ndarray, outcomes: np.ndarray
) -> np.ndarray:
    """Each entry's loss over all its `outcomes`, for which one prediction or action serves."""
    predictions: Any = pd.DataFrame(beliefs, columns=labels)
    if loss.scores != "probability":
        predictions = loss.decide(predictions, event=labels[-1])["action"]
    entry, code = np.nonzero(outcomes)
    happened = pd.Series(pd.Index(labels)[code], entry)
    values = loss.pointwise(happened, predictions.iloc[entry], event=labels[-1])
    return np.bincount(entry, outcomes[entry, code] * values, len(outcomes))


def _require_response(fitted: Any, horizon: float | None) -> None:
    if isinstance(fitted, Mixture):
        raise ModelError("A mixture has no response to judge. `pmlcore predict` places new rows.")
    if fitted.encoder.parsed is None:
        raise ModelError(
            "This fit was made on arrays. Judge its predictions by pml.empirical_risk."
        )
    if horizon is not None and not (isinstance(fitted, Fit) and is_time_to_event(fitted)):
        raise ModelError("`--time` is for a response such as Surv(time, event). Leave it out.")


def _source(table: Table) -> Any:
    return Folder.open(table.path).source() if table.is_folder else table.path


def _options(fitted: Any, table: Table) -> dict[str, Any]:
    return {"case": "keep", "na": "label", **fitted.encoder.reading, **table.options}


def _has(header: Sequence[str], names: Iterable[str]) -> bool:
    try:
        match_names(names, header)
    except DataError:
        return False
    return True


def _needed(encoder: Encoder) -> list[str]:
    assert encoder.parsed is not None
    roles = (x for role, x in encoder.expressions.items() if role not in OPTIONAL)
    return [*columns_of(encoder.parsed.response), *encoder.predictors, *columns_of(*roles)]


def _notes(
    parts: Sequence[Any], rows: pd.DataFrame, roles: dict[str, Any], unread: list[RowError]
) -> pd.Series:
    """Why each row cannot be judged, or ""."""
    gaps, notes = without_faulty_rows(partial(_gaps, parts, roles), rows, False, unread)
    notes.update(gaps["note"])
    if (count := (notes == "").sum()) < 2:
        others = reasons(Counter(notes))
        raise DataError(
            "Judging a model takes at least 2 rows with their responses, and the table has "
            f"{count}." + f" Of the others: {others}." * bool(others)
        )
    return notes


def _gaps(parts: Sequence[Any], roles: dict[str, Any], rows: pd.DataFrame) -> pd.DataFrame:
    """A `note` on each row that lacks something. Any other fault is raised."""
    complete = rows[columns_of(*roles.values())].notna().all(axis=1).to_numpy()
    for part in parts:
        encoded = part.encoder.encode(rows, response=True)
        complete = complete & encoded.complete
        if (labels := class_labels(part)) and "trials" not in part.encoder.expressions:
            _require_known(encoded.response, labels)
    notes = np.full(len(rows), "", object)
    notes[~complete] = [gap or "A value is missing" for gap in gaps_in(rows[~complete])]
    trials = {role: x for role, x in parts[0].encoder.expressions.items() if role == "trials"}
    for role, counts in role_values(roles | trials, Selection.of(rows[complete]), {}).items():
        notes[np.flatnonzero(complete)[counts == 0]] = f"`{role}` is 0"
    return pd.DataFrame({"note": notes}, rows.index)


def _require_known(response: pd.Series, labels: Sequence[Label]) -> None:
    if (unknown := (match_levels(response, labels).cat.codes >= len(labels)).to_numpy()).any():
        notes = [f"The fit has no class {response.name} = {x}" for x in response[unknown]]
        message = f"{notes[0]}. Its classes are {listing(map(repr, labels), most=12)}."
        raise row_error(message, response, unknown, notes)


def _design(fitted: Any, rows: pd.DataFrame, kept: np.ndarray, frequency: Any) -> Design:
    encoder = fitted.encoder
    encoded = encoder.encode(rows, response=True)
    known = encoded.inputs.known
    return Design(
        encoded.X,
        encoded.response,
        kept,
        {},
        encoder,
        (),
        lambda: rows,
        frequency=frequency,
        trials=known if "trials" in encoder.expressions else None,
        offset=encoded.inputs.offset,
        strata=known if encoder.parsed.strata else None,
    )


def _judge(
    fitted: Any,
    design: Design,
    loss: Loss | str,
    weights: np.ndarray | None,
    units: np.ndarray | None,
    horizon: float | None,
) -> CrossValidation:
    """The rows as the one fold of a cross-validation, which takes no mean of them."""
    index, fields = design.table.index, dict[str, Any]()
    frequency = np.ones(len(index)) if design.frequency is None else design.frequency
    if fitted.encoder.has_times:
        by = loss if isinstance(loss, Loss) else None
        lifetimes = _lifetimes(fitted, design, by, units, horizon)
        every, units = np.arange(len(index)), lifetimes.groups
        found = lifetimes.forecast(fitted, design.table, every)
        shares: Any = times(frequency, weights)
        found = lifetimes.judge(found, Deal(every, 0 * every, shares, frequency), by)
        fields = {"horizon": lifetimes.horizon, "within_strata": lifetimes.within_strata}
        fields |= {name: found.get(name) for name in ("scores", "outcomes", "pairs")}
        fields["pointwise_scores"] = found["scores"]
    elif isinstance(loss, Loss):
        found = _predict_and_score(fitted, design, loss)
    else:
        raise ModelError("Concordance is for a response such as Surv(time, event).")
    return CrossValidation(
        risk=np.nan,
        se=np.nan,
        predictions=found.get("predictions"),
        pointwise=pd.Series(np.asarray(found["loss"]), index),
        fold=pd.Series(0, index),
        frequency=pd.Series(frequency, index),
        probabilities=found.get("probabilities"),
        response=design.response,
        unseen=index[:0],
        seed=0,
        groups=units if units is not None and units.any() else None,
        loss=loss.name if isinstance(loss, Loss) else CONCORDANCE,
        weights=None if weights is None else pd.Series(weights, index),
        **fields,
    )


def _lifetimes(
    fit: Fit, design: Design, loss: Loss | None, units: np.ndarray | None, horizon: float | None
) -> Lifetimes:
    """By default the horizon is that of cross-validation, if these rows were followed so long."""
    later = Times.of(fit.family.encode(design.response))
    if not later.happened.any():
        raise DataError("No row has had the event yet, so there is nothing to judge.")
    if horizon is None and is_time_to_event(fit) and fit.design is not None:
        usual = nonparametric.horizon(training_times(fit, "a horizon"), fit.design.weights)
        horizon = usual if later.upper.min() <= usual <= later.last.max() else None
    # The fit has every stratum's baseline, however few of these rows are in it.
    design = design if loss is None else replace(design, strata=None)
    try:
        lifetimes = Lifetimes.of(design, fit.family, horizon, units, ranks=loss is None)
    except DataError:
        raise DataError(
            "Many rows start where others stop, so subjects seem to have several rows. Sort the "
            "rows by subject and then by time, which shows whose they are."
        ) from None
    lifetimes.require(loss)
    return lifetimes


def _predict_and_score(fitted: Any, design: Design, loss: Loss) -> dict[str, Any]:
    rows, is_labels = design.table, isinstance(fitted, MultiLabel)
    is_probable = is_labels or fitted.has_probabilities
    found = {"probabilities": fitted.predict_proba(rows)} if is_probable else {}
    if is_probable and not is_labels and (loss.name != "log" or design.trials is None):
        beliefs, outcomes = found["probabilities"].to_numpy(), outcomes_in(design, fitted)
        return found | {"loss": class_losses(loss, class_labels(fitted), beliefs, outcomes)}
    if loss.name == "log":
        means = None if is_probable else fitted.predict(rows)["estimate"]
        return found | {"predictions": means, "loss": -fitted.log_density(rows)}
    actions = fitted.decide(rows, loss)["action"]
    y, event = (rows[fitted.labels], None) if is_labels else (design.response, fitted.event)
    return found | {"predictions": actions, "loss": loss.pointwise(y, actions, event=event)}
