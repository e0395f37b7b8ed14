"""A fitted regression model. Its methods hand their work to the other files here."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from pmlcore import losses
from pmlcore.design import Design, Encoder
from pmlcore.diagnostics import Check
from pmlcore.errors import DataError, ModelError
from pmlcore.families import Family
from pmlcore.files import PathLike
from pmlcore.fitted import display, prediction, saving, storage
from pmlcore.fitted.evidence import log_evidence
from pmlcore.fitted.exporting import to_arviz
from pmlcore.fitted.groups import GroupDraws, group_effects
from pmlcore.fitted.lazy import by_partition
from pmlcore.fitted.loo import Loo, loo
from pmlcore.fitted.prior_predictive import prior_predictive
from pmlcore.fitted.provenance import Provenance
from pmlcore.fitted.sensitivity import sensitivity
from pmlcore.fitted.specification import Specification
from pmlcore.fitted.summary import as_ratios, point_estimate, summarize
from pmlcore.inference import Result
from pmlcore.inference.evidence import Evidence
from pmlcore.model import Layout, Model, Redundancy
from pmlcore.model.groups import GroupedModel
from pmlcore.model.model import refuse_partitions

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Fit(display.Shown):
    """What `fit` returns and `load` reads back.

    Attributes:
        rows: the number of rows used.
        dropped: the rows left out for a missing value, counted by column.
        log_likelihood: the total over the rows at the estimate, with all constants. It is
            conditional on any group effects, at their posterior means.
        ranges: the least and greatest training value of each column in a polynomial or in `bs`.
        timings: seconds spent on "design", "inference" and "checks".
    """

    specification: Specification
    encoder: Encoder
    layout: Layout
    redundancy: Redundancy
    result: Result
    rows: int
    dropped: dict[str, int]
    prior_description: str
    log_likelihood: float
    timings: dict[str, float]
    ranges: dict[str, list[float]] = field(default_factory=dict)
    design: Design | None = None
    saved_provenance: Provenance | None = None
    kept_model: Model | None = None  # that of a partitioned table, which is small and dear to build

    # What was fitted

    @property
    def formula(self) -> str | None:
        """The formula as it was written, or None for arrays."""
        return self.encoder.formula

    @property
    def family(self) -> Family:
        """The family, with the response's classes if it has any."""
        return self.specification.family

    @property
    def event(self) -> Any:
        """The label whose probability a binary model gives."""
        labels = list(self.family.scores)
        return labels[-1] if len(labels) == 2 else None

    @property
    def has_probabilities(self) -> bool:
        """Whether `predict_proba` can answer."""
        return bool(self.family.scores)

    @property
    def terms(self) -> list[str]:
        """The coefficients' names, along the last axis of `draws["beta"]`."""
        return list(self.layout.terms)

    @property
    def redundant(self) -> list[str]:
        """The terms that were dropped because earlier ones already account for them."""
        return [self.encoder.terms[j] for j in self.redundancy.dropped]

    @property
    def method(self) -> str:
        """The algorithm that ran, which "auto" chooses."""
        return self.result.method

    @property
    def seed(self) -> int:
        """The seed that gives these draws again."""
        return self.specification.settings.seed

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `pml.fit`, besides the formula and the data, that give this again."""
        given = vars(self.specification) | vars(self.specification.settings) | self.encoder.roles
        return {
            name: x for name, x in given.items() if name not in ("settings", "known_sd", "widths")
        }

    @cached_property
    def provenance(self) -> Provenance:
        """Digests of the data, and the versions of the software."""
        return self.saved_provenance or Provenance.of(self.training_rows("its digest"))

    @property
    def partitioned(self) -> bool:
        """Whether the table was read in partitions, so that the fit holds none of its rows."""
        return self.saved_provenance is not None and self.saved_provenance.partitioned

    # What was found

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """Arrays (chain, draw, ...) by name. A closed form gives independent draws from itself."""
        return self.layout.split(self.result.values)

    @cached_property
    def groups(self) -> tuple[GroupDraws, ...]:
        """The draws of each group term's effects."""
        terms = enumerate(self.encoder.groups)
        return tuple(GroupDraws.of(term, self.result.effects[k]) for k, term in terms)

    @cached_property
    def estimate(self) -> np.ndarray:
        """The first column of `summary()`."""
        return point_estimate(self.result, self.layout)

    @property
    def checks(self) -> tuple[Check, ...]:
        """Each test that the fit was put to, with its `name`, `passed` and `detail`."""
        return self.result.checks

    @property
    def cautions(self) -> list[str]:
        """Where the rows contradict the family, as overdispersed counts do Poisson."""
        return self.result.statistics.get("cautions", [])

    @property
    def aic(self) -> float | None:
        """Akaike's criterion under "mle". Sigma counts as a parameter."""
        return self.result.statistics.get("aic")

    @property
    def bic(self) -> float | None:
        """Schwarz's criterion under "mle"."""
        return self.result.statistics.get("bic")

    @property
    def elbo(self) -> float | None:
        """The lower bound on the log evidence under "vb"."""
        return self.result.statistics.get("elbo")

    @property
    def trace(self) -> list[float] | None:
        """The objective after each cycle of "em". It never falls."""
        return self.result.statistics.get("trace")

    def summary(self, level: float = 0.95, *, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each parameter: `estimate`, `sd`, and the central interval `lower`, `upper`.

        Samplers add `mcse`, `ess_bulk`, `ess_tail` and `r_hat`, and "mle" adds `p_value`.
        `exponentiate` turns the coefficients into odds ratios or rate ratios.
        """
        table = summarize(self.result, self.layout, level, tests=self.aic is not None)
        return as_ratios(table, self.layout, self.family) if exponentiate else table

    def effects(self, level: float = 0.95, *, groups: str | None = None) -> pd.DataFrame:
        """Average marginal effects on the response's scale, with the columns of `summary`.

        A number's row is its mean slope, and a level's is its mean difference from the reference.
        One that the rows do not determine is NaN. `groups` is as in `predict`. By default it is
        "population" if any slope varies by group, and otherwise "own".
        """
        from pmlcore.fitted.effects import effects

        return display.Legible(effects(self, level, groups))

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each group's departure from the coefficients, indexed by `grouping`, `term` and `level`.

        The columns are `estimate`, `sd`, `lower` and `upper`.
        """
        return group_effects(self, level)

    def describe(self) -> dict[str, str]:
        """What was fitted to what, and how, as the labelled lines that head the printed fit."""
        return display.describe(self)

    def _page(self) -> display.Page:
        return display.fit_page(self)

    # New rows. A row with a missing predictor gives NaN. `plug_in=True` treats the estimate as
    # the truth, where the default averages over the posterior. `offset=` and `trials=` give the
    # new rows' values where the fit had arrays for them. A partitioned table gives a lazy one.
    # `groups` gives each row its "own" group's effects, those of a "typical" group, which are zero,
    # or the average over the "population" of groups. The last two need no group column.

    def predict(
        self,
        data: Any,
        of: str = "mean",
        level: float = 0.95,
        *,
        groups: str = "own",
        plug_in: bool = False,
        **given: Any,
    ) -> pd.DataFrame:
        """`estimate`, `sd`, `lower` and `upper` of the expected response, or of an "outcome"."""
        return by_partition(prediction.predict, self, data, of, level, groups, plug_in, given=given)

    def predict_proba(
        self, data: Any, *, groups: str = "own", plug_in: bool = False, **given: Any
    ) -> pd.DataFrame:
        """A column of probabilities for each class, named by its label."""
        return by_partition(prediction.predict_proba, self, data, groups, plug_in, given=given)

    def log_density(self, data: Any, *, plug_in: bool = False, **given: Any) -> pd.Series:
        """The log predictive density of each row's response, as the formula transforms it."""
        return by_partition(prediction.log_density, self, data, plug_in, given=given)

    def decide(
        self, data: Any, loss: Any, *, groups: str = "own", plug_in: bool = False, **given: Any
    ) -> pd.DataFrame:
        """The `action` with the least `expected_loss`, for each row."""
        loss = losses.resolve(loss)
        return by_partition(prediction.decide, self, data, loss, groups, plug_in, given=given)

    # The model and its prior. After "map", "em" or "vb", the exact posterior is sampled for these.

    def log_evidence(self) -> Evidence:
        """The log marginal likelihood's `estimate`, and its Monte Carlo error `se`."""
        return log_evidence(self)

    def loo(self) -> Loo:
        """Leave-one-out cross-validation: `elpd`, `se`, `pointwise` and `pareto_k`."""
        return loo(self)

    def sensitivity(self) -> pd.DataFrame:
        """How each estimate moves under a `weaker` and a `stronger` prior, with a `diagnosis`."""
        return display.Legible(sensitivity(self))

    def prior_predictive(self, draws: int = 200, seed: int | None = None) -> np.ndarray:
        """Responses (draw, row) that the prior expects of the training rows; classes as codes."""
        return prior_predictive(self, draws, seed)

    # The training rows

    def training_rows(self, purpose: str) -> Design:
        """The design, which a loaded fit has only if it was given its data."""
        if self.partitioned:
            refuse_partitions(purpose)
        if self.design is None:
            raise DataError(
                f"A saved fit holds none of the rows, and {purpose} needs them. "
                "Load it with pml.load(path, data=...)."
            )
        return self.design

    def model(self, purpose: str) -> Model | GroupedModel:
        """Build the model again. A fit does not keep it, since it is as large as the design."""
        if self.partitioned and not self.kept_model:
            raise ModelError(
                f"A fit of a partitioned table is saved without its model, and {purpose} needs "
                "that. Fit the table again."
            )
        return self.kept_model or self.specification.model(self.training_rows(purpose))

    # Figures and files

    def plot(self, kind: str = "coefficients") -> Figure:
        """Draw a figure.

        It is "coefficients", "trace", "predictive", "calibration", "effects", "groups" or "prior".
        """
        from pmlcore.fitted import plots

        return plots.plot(self, kind)

    def report(self, path: PathLike, *, title: str | None = None) -> None:
        """Write one self-contained HTML page: findings, checks, estimates and figures."""
        from pmlcore.fitted import reporting

        reporting.write_report({"model": self}, path, title=title)

    def to_arviz(self, *, log_likelihood: bool = False) -> xr.DataTree:
        """The draws as a DataTree that ArviZ takes. Its `loo` needs the rows' `log_likelihood`."""
        return to_arviz(self, log_likelihood)

    def save(self, path: PathLike) -> None:
        """Write a NetCDF file that holds none of the rows, and that `pml.load` reads."""
        storage.write(path, saving.to_stored(self))

    @classmethod
    def from_stored(cls, stored: storage.Stored, data: Any = None) -> Self:
        fit = cls(**saving.fields_from_stored(stored))
        if data is None:
            return fit
        return replace(fit, design=fit.provenance.rebuild_design(fit.encoder, data))
