"""From a model's judged predictions to their `HeldOut` record."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.classifiers import MultiLabel
from pmlcore.design import Classes, Design
from pmlcore.fitted import Fit
from pmlcore.formula.owners import split_formulas
from pmlcore.io.labels import plain
from pmlcore.losses import Loss, Pinball
from pmlcore.pipeline.held_out import DENSITY, WITH_ZEROS, HeldOut
from pmlcore.pipeline.kinds import response_of
from pmlcore.pipeline.responses import class_labels, has_density, loss_for, outcomes_in
from pmlcore.posterior.training import has_exact_zeros, is_count
from pmlcore.selection import CrossValidation
from pmlcore.selection.censored import SCORES


def record(
    fitted: Any, design: Design, found: CrossValidation, given: Any, means: Any = None
) -> HeldOut:
    """Keep what was `found` for rows of the design. `given` is the config's loss, or None.

    `means` has for each entry the mean of a number in its training rows, if those came before it.
    """
    used = design.table.index.get_indexer(found.fold.index)
    held = HeldOut(
        response_of(fitted),
        found.loss,
        [],
        False,
        found.pointwise.to_numpy(),
        found.fold.to_numpy(),
        found.frequency.to_numpy(),
        np.empty(0),
        np.empty(0),
        found.groups,
        weights=None if found.weights is None else found.weights.to_numpy(),
    )
    if found.scores is not None:
        return _of_times(held, fitted, found)
    loss, labels = loss_for(fitted, given), class_labels(fitted)
    assert isinstance(loss, Loss)
    held = replace(held, loss=f"pinball {loss.q:g}") if isinstance(loss, Pinball) else held
    if found.probabilities is not None:
        order = fitted.labels if isinstance(fitted, MultiLabel) else labels
        beliefs = found.probabilities.reindex(columns=order).to_numpy()
        held = replace(held, has_probabilities=bool(labels))
    elif labels and loss.scores == "label":
        assert isinstance(found.predictions, pd.Series)
        beliefs = np.eye(len(labels))[Classes(tuple(labels)).codes(found.predictions)]
    else:  # A classifier that was judged by its scores has named no class.
        held = replace(held, explained=_explained(held, found, loss, means))
        return _of_densities(held, fitted, found) if given is None and has_density(fitted) else held
    return replace(held, labels=labels, beliefs=beliefs, outcomes=outcomes_in(design, fitted)[used])


def _explained(held: HeldOut, found: CrossValidation, loss: Loss, means: Any) -> float | None:
    """1 less the predictions' squared error over that of a plain mean."""
    central = loss.name == "log" or (loss.scores == "number" and getattr(loss, "q", 0.5) == 0.5)
    if not central or found.response is None or found.response.dtype.kind not in "iuf":
        return None
    y = found.response.to_numpy(float)
    means = np.average(y, weights=held.shares) if means is None else means
    spread, error = (held.shares @ (y - x) ** 2 for x in (means, found.predictions.to_numpy(float)))
    return float(1 - error / spread) if spread and np.isfinite(error) else None


def _of_densities(held: HeldOut, fit: Fit, found: CrossValidation) -> HeldOut:
    """Add the squared error to the log loss. It leads, unless the response is a count."""
    assert found.response is not None
    squares = (found.response.to_numpy(float) - found.predictions.to_numpy()) ** 2
    _, *further = split_formulas(str(fit.formula)).values()
    held = replace(held, family=" ".join([fit.family.name, *fit.encoder.modelled, *further]))
    if is_count(fit.family):
        return replace(held, second="squared", second_pointwise=squares)
    has_zeros = has_exact_zeros(fit.family) and (found.response == 0).any()
    logs, second = held.pointwise, WITH_ZEROS if has_zeros else DENSITY
    return replace(held, loss="squared", pointwise=squares, second=second, second_pointwise=logs)


def _of_times(held: HeldOut, fit: Fit, found: CrossValidation) -> HeldOut:
    """Add the scores of a time to an event. Any strata join its name, so that like meets like."""
    assert fit.encoder.parsed is not None and found.pointwise_scores is not None
    if found.outcomes is not None and found.probabilities is not None:
        beliefs, outcomes = found.probabilities.to_numpy(), found.outcomes.to_numpy()
        held = replace(held, labels=list(map(plain, found.outcomes)), has_probabilities=True)
        held = replace(held, beliefs=beliefs, outcomes=outcomes)
    strata = ", ".join(sorted(factor.name for factor in fit.encoder.parsed.strata))
    return replace(
        held,
        response=held.response + f" within {strata}" * found.within_strata,
        horizon=found.horizon,
        scores=found.pointwise_scores.reindex(columns=SCORES).to_numpy().T,
        pairs=None if found.pairs is None else found.pairs.to_numpy().T,
    )
