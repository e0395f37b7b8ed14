"""Losses: what a prediction costs, on average over a sample and at best under a belief."""

from typing import Any

import pandas as pd

from pmlcore.design.roles import by_label
from pmlcore.errors import ModelError, suggestion
from pmlcore.losses.actions import Hamming, ZeroOne
from pmlcore.losses.contract import Convex, Loss, Predictive
from pmlcore.losses.costs import Costs
from pmlcore.losses.margins import Hinge, Logistic
from pmlcore.losses.probabilities import Brier, Log
from pmlcore.losses.regression import Absolute, Pinball, Squared

__all__ = ["Convex", "Loss", "Pinball", "Predictive", "empirical_risk", "resolve"]

_NAMED = {
    loss.name: loss
    for loss in (
        ZeroOne(),
        Hamming(),
        Squared("squared", 1.0),
        Squared("half_squared", 0.5),
        Absolute(),
        Log(),
        Brier(),
        Hinge(),
        Logistic(),
    )
}


def resolve(loss: str | Loss | pd.DataFrame) -> Loss:
    """Return the loss that a name or a table of costs stands for."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, pd.DataFrame):
        return Costs.of(loss)
    if not isinstance(loss, str):
        raise ModelError(
            "A loss is a name, losses.Pinball(q), or a DataFrame of costs with a row for each "
            f"true class and a column for each action. It cannot be a {type(loss).__name__}."
        )
    if loss not in _NAMED:
        synonyms = {"mse": "squared", "mae": "absolute", "log_loss": "log", "accuracy": "zero_one"}
        hint = suggestion(loss, _NAMED, synonyms)
        advice = "Use losses.Pinball(q)." if loss == "pinball" else hint
        raise ModelError(f"There is no loss named {loss!r}. {advice}")
    return _NAMED[loss]


def empirical_risk(
    y: Any,
    prediction: Any,
    loss: str | Loss | pd.DataFrame,
    *,
    weights: Any = None,
    event: Any = None,
    data: Any = None,
) -> float:
    """Return the mean loss of the predictions: sum(weights * loss) / sum(weights).

    `loss` is "zero_one", "hamming", "squared", "half_squared", "absolute", "log", "brier", "hinge",
    "logistic", `losses.Pinball(q)`, or a DataFrame of costs whose rows are true classes and whose
    columns are actions. pandas arguments are matched by index and by column name.

    `event` is the label that one column of probabilities or scores speaks for. By default it is
    "yes" or True, else the larger number or the last level. `data` is the rows' table, for costs
    such as "0.6 * amount".
    """
    loss = resolve(loss)
    if data is not None:
        index = y.index if isinstance(y, pd.Series | pd.DataFrame) else None
        loss = loss.at(by_label(data, index, "data"), needed=True)
    return loss.risk(y, prediction, weights=weights, event=event)
