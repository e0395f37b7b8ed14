"""A fitted model's predictions for later rows, judged against those rows' responses."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pmlcore import nonparametric
from pmlcore.design import Design, Times
from pmlcore.design.survey import times
from pmlcore.errors import DataError, ModelError
from pmlcore.fitted import Fit
from pmlcore.io.faults import reasons
from pmlcore.losses import Loss
from pmlcore.mixtures import Mixture
from pmlcore.pipeline.cautions import catching_warnings, cautions_among
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.later_rows import LaterRows
from pmlcore.pipeline.recording import record
from pmlcore.pipeline.responses import loss_for
from pmlcore.pipeline.scoring import TIME_NEEDS_SURV
from pmlcore.pipeline.tables import Table
from pmlcore.posterior.training import is_time_to_event, training_times
from pmlcore.selection import CrossValidation
from pmlcore.selection.censored import CONCORDANCE, Lifetimes
from pmlcore.selection.folds import Deal
from pmlcore.selection.judging import probabilities_of, score


@dataclass(frozen=True, eq=False)
class Realized:
    """How a model did on `later` rows: their `held` record, and the warnings that they raised."""

    held: HeldOut
    later: LaterRows
    cautions: Sequence[str]

    @property
    def design(self) -> Design:
        return self.later.design

    @property
    def left_out(self) -> str:
        """A sentence on the rows that could not be judged, if there are any."""
        counts = Counter(self.later.notes)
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
    later = LaterRows.read(fitted, table, groups)
    with catching_warnings() as caught:
        found = _judge(fitted, later, loss_for(fitted, loss), horizon)
    held = record(fitted, later.design, found, loss)
    held = replace(held, rows=np.flatnonzero(later.design.kept), given_rows=len(later.rows))
    return Realized(held, later, cautions_among(caught))


def _require_response(fitted: Any, horizon: float | None) -> None:
    if isinstance(fitted, Mixture):
        raise ModelError("A mixture has no response to judge. `pmlcore predict` places new rows.")
    if fitted.encoder.parsed is None:
        raise ModelError(
            "This fit was made on arrays. Judge its predictions by pml.empirical_risk."
        )
    if horizon is not None and not (isinstance(fitted, Fit) and is_time_to_event(fitted)):
        raise ModelError(TIME_NEEDS_SURV)


def _judge(
    fitted: Any, later: LaterRows, loss: Loss | str, horizon: float | None
) -> CrossValidation:
    """The rows as a cross-validation of one fold. Its `risk` is left for `HeldOut` to work out."""
    design, weights, units = later.design, later.weights, later.clusters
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
        probabilities = probabilities_of(fitted, design.table)
        found = score(fitted, loss, design.table, design.response, design.trials, probabilities)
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
