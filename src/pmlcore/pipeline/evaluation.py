"""A fitted model on later rows: its risk, its cost and its calibration."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.classifiers import MultiLabel
from pmlcore.errors import DataError, ModelError
from pmlcore.fitted import Fit
from pmlcore.pipeline.baselines import without_predictors
from pmlcore.pipeline.calibration import Calibration
from pmlcore.pipeline.decisions import Decisions
from pmlcore.pipeline.folds import Folds
from pmlcore.pipeline.held_out import LOG_LOSSES, HeldOut
from pmlcore.pipeline.kinds import response_of
from pmlcore.pipeline.later_rows import cost_rows
from pmlcore.pipeline.realized import Realized, realize
from pmlcore.pipeline.responses import class_labels
from pmlcore.pipeline.tables import Table

INTERVALS = (0.5, 0.8, 0.95)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model judged on later rows. It has `decisions` if there are costs for its classes."""

    fitted: Any
    realized: Realized
    decisions: Decisions | None

    @classmethod
    def of(
        cls,
        fitted: Any,
        table: Table,
        costs: pd.DataFrame | None = None,
        horizon: float | None = None,
        folds: Folds | None = None,
    ) -> Self:
        """With `folds`, the model is judged by their loss and with their groups."""
        folds = folds or Folds()
        realized = realize(fitted, table, folds.loss, horizon, folds.groups)
        if costs is None or not realized.held.labels:
            return cls(fitted, realized, None)
        rows = cost_rows(fitted, table, costs)
        return cls(fitted, realized, Decisions.of(realized.held, costs, rows))

    @property
    def held(self) -> HeldOut:
        return self.realized.held

    @cached_property
    def baselines(self) -> dict[str, HeldOut]:
        """For each loss that has one, the record of the best prediction without predictors."""
        bare = replace(self.held, labels=[], scores=None, second_pointwise=None)
        found = without_predictors(self.fitted, self.realized)
        return {loss: replace(bare, loss=loss, pointwise=x) for loss, x in found.items()}

    def risks(self) -> pd.DataFrame:
        """Each mean loss and any cost per case, with its error.

        `hindsight` is the least that these rows allow without predictors.
        """
        held, lines = self.held, []
        for loss, values in held.losses.items():
            other = self.baselines.get(loss)
            baseline = np.nan if other is None else held.mean(other.pointwise)[0]
            name = "log" if loss in LOG_LOSSES else loss
            lines.append((name, int(held.frequency.sum()), *held.mean(values), baseline))
        if own := self.decisions:
            count = int(own.held.frequency.sum())
            lines.append(("cost", count, *own.cost(own.actions), own.cost(own.blind)[0]))
        return pd.DataFrame(lines, columns=["loss", "rows", "risk", "se", "hindsight"])

    @cached_property
    def chances(self) -> dict[str, tuple[HeldOut, int]]:
        """By name, each event whose probability is judged, as a class of a record."""
        held = self.held
        if isinstance(self.fitted, MultiLabel):
            pairs = enumerate(self.fitted.fits.values())
            labels = (held.of_label(k, response_of(fit), class_labels(fit)) for k, fit in pairs)
            return {own.event: (own, 1) for own in labels}
        events = held.events() if held.has_probabilities else {}
        return {name: (held, k) for k, name in events.items()}

    @cached_property
    def calibrations(self) -> dict[str, Calibration]:
        """By the name of what is predicted: an event, or the mean or a quantile of a number."""
        held = self.held
        if self.chances or held.labels or held.is_censored:
            return {name: Calibration.of_class(*pair) for name, pair in self.chances.items()}
        design, y = self.realized.design, np.asarray(self.realized.design.response, float)
        with warnings.catch_warnings(action="ignore"):  # The `cautions` have these.
            if held.loss.startswith("pinball") or held.loss == "absolute":
                level = float(held.loss.partition(" ")[2] or 0.5)
                below = y <= self.fitted.predict(design.table)["estimate"].to_numpy()
                name = f"{held.response} at or below the predicted {level:g} quantile"
                return {name: Calibration.of_chance(held, level, below)}
            mean, variance = self.fitted.decide(design.table, "squared").to_numpy(float).T
        return {held.response: Calibration.of_mean(held, mean, variance, y)}

    @cached_property
    def coverage(self) -> dict[float, Calibration]:
        """How often a number lay in each of the `INTERVALS`, by randomized quantile residuals."""
        if self.held.labels or not isinstance(self.fitted, Fit) or self.fitted.family.working:
            return {}
        with suppress(ModelError), warnings.catch_warnings(action="ignore"):
            z = self.fitted.residuals(self.realized.design.table).abs().to_numpy()
            inside = {level: z < special.ndtri((1 + level) / 2) for level in INTERVALS}
            return {k: Calibration.of_chance(self.held, k, x) for k, x in inside.items()}
        return {}

    @property
    def is_of_training_rows(self) -> bool:
        if not isinstance(self.fitted, Fit):
            return False
        rows = self.realized.design.table
        with suppress(DataError):
            if self.fitted.rows in (len(rows), self.held.frequency.sum()):
                return bool(self.fitted.provenance.rebuild_design(self.fitted.encoder, rows))
        return False
