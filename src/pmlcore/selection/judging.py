"""A model's predictions for held-out rows, and what they cost."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.classifiers import MultiLabel
from pmlcore.design import Classes, Response
from pmlcore.errors import ExtrapolationWarning, ModelError, NewGroupWarning, RowError
from pmlcore.formula.expressions import columns_of
from pmlcore.io.faults import notes_of, skipping_faults
from pmlcore.losses import Loss
from pmlcore.selection.censored import Lifetimes
from pmlcore.selection.recipe import Recipe


def judge(
    recipe: Recipe, fitted: Any, loss: Loss, counts: np.ndarray, rows: np.ndarray
) -> dict[str, Any]:
    """The `predictions`, `loss` and any `probabilities` of rows, in their order.

    `fitted` was trained on `counts` observations of each of the design's rows.
    """
    response, trials, observed = recipe.design.response, recipe.design.trials, recipe.held_out(rows)
    y = None if response is None else response.iloc[rows]
    with _unwarned():
        probabilities = None if response is None else probabilities_of(fitted, observed)
        if probabilities is not None and trials is None:
            probabilities = _with_every_class(probabilities, response, counts.sum())
        trials = None if trials is None else trials[rows]
        found = score(fitted, loss.take(rows), observed, y, trials, probabilities)
    return found | {"loss": pd.Series(np.asarray(found["loss"]), name="loss")}


def forecast(
    recipe: Recipe, fitted: Any, lifetimes: Lifetimes, counts: np.ndarray, rows: np.ndarray
) -> dict[str, Any]:
    """`judge` for times to an event: only predictions, since the scores need all folds."""
    observed = recipe.held_out(rows)
    if lifetimes.within_strata:  # No baseline is used, so any stratum that the fit knows will do.
        known = recipe.held_out(np.full(len(rows), counts.argmax()))
        for name in columns_of(*fitted.encoder.parsed.strata):
            observed[name] = known[name].array
    with _unwarned():
        return lifetimes.forecast(fitted, observed, rows)


def probabilities_of(fitted: Any, observed: Any) -> pd.DataFrame | None:
    """A column for each class of one response, if the model gives probabilities."""
    has_probabilities = getattr(fitted, "has_probabilities", hasattr(fitted, "predict_proba"))
    if isinstance(fitted, MultiLabel) or not has_probabilities:
        return None
    return fitted.predict_proba(_predictors(observed)).reset_index(drop=True)


def score(
    fitted: Any,
    loss: Loss,
    observed: Any,
    response: Response | None,
    trials: np.ndarray | None,
    probabilities: pd.DataFrame | None,
) -> dict[str, Any]:
    """The tables of `judge` for the `observed` rows, which are a table or the pair (X, y)."""
    if isinstance(fitted, MultiLabel):
        return _score_labels(fitted, loss, observed)
    if response is None:
        if loss.name != "log":
            raise ModelError('A model without a response can be judged only by loss="log".')
        logs = fitted.log_density(observed)
        return {"predictions": logs, "loss": -logs}

    new, y, event = _predictors(observed), response.array, getattr(fitted, "event", None)
    found = {} if probabilities is None else {"probabilities": probabilities}
    if loss.name == "log" and (probabilities is None or trials is not None):
        logs = fitted.log_density(observed)
        return found | {"predictions": fitted.predict(new)["estimate"], "loss": -logs}
    if probabilities is None:
        predictions = fitted.decide(new, loss)["action"].reset_index(drop=True)
    elif loss.scores != "probability":
        predictions = loss.decide(probabilities, event=event)["action"]
    elif probabilities.shape[1] == 2:
        event = probabilities.columns[-1] if event is None else event
        predictions = probabilities[event]
    else:
        predictions = probabilities

    if trials is None or probabilities is None:
        values = loss.pointwise(pd.Series(y), predictions, event=event)
    else:  # One action serves all of a row's trials.
        failure, success = (
            loss.pointwise(np.full(len(y), label), predictions, event=probabilities.columns[-1])
            for label in probabilities.columns
        )
        values = trials * failure + np.asarray(y) * (success - failure)
    return found | {"predictions": predictions, "loss": values}


def scorable(
    work: Callable[[np.ndarray], dict[str, Any]], rows: np.ndarray
) -> tuple[dict[str, Any], np.ndarray]:
    """The tables that `work` makes of the rows that can be scored, and each row's fault if any."""

    def tables(sound: pd.DataFrame) -> dict[str, Any]:
        return work(sound.index.to_numpy()) if len(sound) else {}

    index, faults = pd.Index(rows), list[RowError]()
    found = skipping_faults(tables, pd.DataFrame(index=index), faults)
    return found, notes_of(faults, index).to_numpy()


@contextmanager
def _unwarned() -> Iterator[None]:
    """Silence warnings of extrapolation and new groups, whose cost is part of the risk."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ExtrapolationWarning)
        warnings.simplefilter("ignore", NewGroupWarning)
        yield


def _predictors(observed: Any) -> Any:
    return observed[0] if isinstance(observed, tuple) else observed


def _score_labels(fitted: MultiLabel, loss: Loss, observed: pd.DataFrame) -> dict[str, Any]:
    """Each label has a column of `probabilities` and of `outcomes`, both for its event."""
    if loss.name == "log":
        predictions = fitted.log_density(observed)
        values = -predictions
    elif loss.name in ("hamming", "zero_one"):
        predictions = fitted.decide(observed, loss)["action"]
        values = loss.pointwise(observed[fitted.labels], predictions)
    else:
        raise ModelError('Several labels can be judged only by "hamming", "zero_one" or "log".')
    events = {
        label: Classes(tuple(fit.family.scores)).codes(observed[label])
        for label, fit in fitted.fits.items()
    }
    return {
        "predictions": predictions,
        "loss": values,
        "probabilities": fitted.predict_proba(observed),
        "outcomes": pd.DataFrame(events),
    }


def _with_every_class(
    probabilities: pd.DataFrame, response: pd.Series, trained: float
) -> pd.DataFrame:
    """Give each class that training lacked 1 / (rows + classes): Laplace's rule of succession."""
    labels = list(Classes.learn(response).labels)
    if not (absent := len(labels) - probabilities.shape[1]):
        return probabilities
    share = 1 / (trained + len(labels))
    return (probabilities * (1 - absent * share)).reindex(columns=labels, fill_value=share)
