"""The losses of the best prediction that uses no predictors, on the rows of a test.

A saved fit keeps none of its responses, so that prediction is learned from the test's own rows.
Hindsight makes it a little harder to beat.
"""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pmlcore import fitting, losses
from pmlcore.classifiers import MultiLabel
from pmlcore.errors import PmlError
from pmlcore.fitted import Fit
from pmlcore.io.labels import Label
from pmlcore.losses import Loss, Pinball
from pmlcore.pipeline.held_out import LOG_LOSSES
from pmlcore.pipeline.realized import Realized, realize
from pmlcore.pipeline.tables import Table
from pmlcore.selection.censored import CONCORDANCE


def without_predictors(fitted: Any, realized: Realized) -> dict[str, np.ndarray]:
    """Each entry's loss, by the names of those of the model's losses that have a baseline."""
    held, found = realized.held, {}
    if isinstance(fitted, MultiLabel):
        commonest = np.average(held.outcomes, axis=0, weights=held.shares) > 0.5
        found["hamming"] = 1.0 * (held.outcomes != commonest).sum(axis=1)
    elif held.labels:
        found = _by_shares(realized)
    elif fitted.event is None and not held.is_censored:
        found = _by_constant(realized)
    if CONCORDANCE in held.losses:
        found[CONCORDANCE] = np.full(len(held.fold), 0.5)
    if isinstance(fitted, Fit) and not fitted.family.scores and held.losses.keys() & LOG_LOSSES:
        with suppress(PmlError), warnings.catch_warnings(action="ignore"):
            found |= _by_null_model(fitted, realized)
    return {loss: found[loss] for loss in held.losses if loss in found}


def _by_shares(realized: Realized) -> dict[str, np.ndarray]:
    held = realized.held
    names = held.losses.keys() & ({"brier"} if held.is_censored else {"log", "brier", "zero_one"})
    found = {
        name: _class_losses(losses.resolve(name), held.labels, held.base_rates, held.outcomes)
        for name in names
    }
    if "zero_one" in found and held.loss != "zero_one":
        found["zero_one"] = held.per_case(found["zero_one"])
    if "log" in found:  # A count of successes can come about in several ways.
        orders = special.gammaln(1 + held.outcomes.sum(axis=1))
        found["log"] -= orders - special.gammaln(1 + held.outcomes).sum(axis=1)
    return found


def _class_losses(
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


def _by_constant(realized: Realized) -> dict[str, np.ndarray]:
    held, y, found = realized.held, np.asarray(realized.design.response, float), {}
    for name in held.losses.keys() - LOG_LOSSES:
        level = name.partition(" ")[2]
        loss = Pinball(float(level)) if level else losses.resolve(name)
        best = np.average(y, weights=held.shares)
        if not name.endswith("squared"):
            best = np.quantile(y, float(level or 0.5), weights=held.shares, method="inverted_cdf")
        found[name] = loss.pointwise(y, float(best))
    return found


def _by_null_model(fit: Fit, realized: Realized) -> dict[str, np.ndarray]:
    """The log loss of the family with an intercept alone, and with an offset its squared error."""
    design, held = realized.design, realized.held
    given = {"frequency": design.frequency, "weights": held.weights, "trials": design.trials}
    if design.offset is not None:
        given["offset"] = design.inputs.offsets[:, 0]
    columns: Any = {f"null {role}": x for role, x in given.items() if x is not None}
    options: Any = {name.removeprefix("null "): name for name in columns}
    if isinstance(design.response, pd.Series):
        response, columns["null y"] = "`null y`", design.response
    else:
        response, options["event"] = str(fit.encoder.response_name), fit.event
    rows, family = design.table.assign(**columns), fit.options["family"]
    null = fitting.fit(f"{response} ~ 1", rows, family=family, method="mle", seed=1, **options)
    found = realize(null, Table(rows), horizon=held.horizon).held.losses
    exposed = ["squared"] * (design.offset is not None)
    return {name: found[name] for name in found.keys() & {*LOG_LOSSES, *exposed}}
