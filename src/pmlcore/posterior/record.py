"""The record of a fitted regression model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore.design import Design, DesignRows, Encoder
from pmlcore.design.completed import CompletedDesign
from pmlcore.design.histograms import Histograms
from pmlcore.design.joint import Joint
from pmlcore.design.selection import Selection
from pmlcore.diagnostics import Check
from pmlcore.errors import DataError, ModelError
from pmlcore.families import Family
from pmlcore.families.baseline import Baseline
from pmlcore.inference import Result
from pmlcore.model import Layout, Model, Redundancy
from pmlcore.model.rows import refuse_partitions
from pmlcore.posterior.baseline import MOST_STRATA, draw_baseline, require_few_strata
from pmlcore.posterior.follow_up import FollowUp
from pmlcore.posterior.groups import GroupDraws, group_effects
from pmlcore.posterior.profile import Profile
from pmlcore.posterior.provenance import Provenance
from pmlcore.posterior.specification import Specification
from pmlcore.posterior.summary import as_ratios, point_estimate, summarize


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """What was fitted, the encoder of its rows, and the draws or the estimate that were found.

    It is all that `prediction`, `criticism` and `pages` read. `Fit` describes the public fields.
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
    saved_baseline: Baseline | None = None
    saved_joint: Joint | None = None
    predicts_gaps: bool = False  # whether this is the fit `for_gaps`
    saved_profile: Profile | None = None
    saved_histograms: Histograms | None = None
    follow_up: FollowUp | None = None  # if the response is written Surv(...)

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
        """The label whose probability a binary model gives, or that ends a survival time."""
        classes = self.family.classes if self.encoder.has_times else None
        labels = classes.labels if classes else list(self.family.scores)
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
        """The terms that were dropped because earlier ones, or a wide factor, account for them."""
        return [self.encoder.terms[j] for j in self.redundancy.dropped]

    @property
    def gaps(self) -> dict[str, int]:
        """The missing values in the rows used that were imputed or indicated, by column."""
        return dict(self.encoder.gaps)

    @property
    def imputations(self) -> int:
        """How many completed tables were pooled, or 0 if nothing was imputed."""
        return self.result.statistics.get("imputations", 0)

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
        given["family"] = self.family.base.uncensored
        given |= {"event": self.event} if self.follow_up else {}
        given |= {"missing": self.encoder.missing} if self.encoder.missing != "drop" else {}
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
        """Arrays (chain, draw, ...) by the layout's keys."""
        return self.layout.split(self.result.values)

    @cached_property
    def groups(self) -> tuple[GroupDraws, ...]:
        """The draws of each group term's effects."""
        pairs = zip(self.encoder.groups, self.result.effects, strict=True)
        return tuple(GroupDraws.of(*pair, self.family.linear_predictors) for pair in pairs)

    @cached_property
    def centre(self) -> np.ndarray:
        """The optimum or the posterior mean of all that `draws` holds, as one vector."""
        return point_estimate(self.result, self.layout)

    @cached_property
    def baseline(self) -> Baseline:
        """A Cox model's baseline hazard. It takes a pass over the rows, when it is first needed."""
        if self.saved_baseline:
            return self.saved_baseline
        assert self.follow_up is not None
        require_few_strata(self.follow_up.strata)
        purpose = "its baseline hazard"
        design, model = self.training_rows(purpose), self.model(purpose)
        tables = design.pooled() if isinstance(design, CompletedDesign) else ()
        each = ((self.specification.model(table), draws) for table, draws in tables)
        return draw_baseline(design, model, self.result, self.centre, self.seed, each)

    @cached_property
    def joint(self) -> Joint | None:
        """The predictors' distribution, if new rows may have gaps."""
        if self.saved_joint or not (self.encoder.parsed and self.encoder.parsed.filled):
            return self.saved_joint
        table = self.training_rows("a row with gaps").table
        return Joint.of(self.encoder.parsed, Selection.of(table))

    @cached_property
    def for_gaps(self) -> Self:
        """The fit as it predicts rows with gaps, which have many draws and no closed form."""
        result = replace(self.result, closed_form=None)
        return replace(self.without_rows(), result=result, predicts_gaps=True)

    @property
    def estimate(self) -> np.ndarray:
        """The first column of `summary()`."""
        return self.centre[self.layout.listed]

    @property
    def edf(self) -> dict[str, float]:
        """Each smooth's effective degrees of freedom. A straight line has 1."""
        return self.result.statistics.get("edf", {})

    @property
    def checks(self) -> tuple[Check, ...]:
        """Each test that the fit was put to, with its `name`, `passed` and `detail`."""
        return self.result.checks

    @property
    def cautions(self) -> list[str]:
        """Reasons to doubt the model, such as overdispersion or too coarse a basis."""
        return self.result.statistics.get("cautions", [])

    @property
    def suspicions(self) -> dict[str, str]:
        """The `cautions` that a predictive check can follow up, by the fault that they speak of."""
        return self.result.statistics.get("suspicions", {})

    @property
    def aic(self) -> float | None:
        """Akaike's criterion under "mle" or "reml". Each row of `summary()` counts."""
        return self.result.statistics.get("aic")

    @property
    def bic(self) -> float | None:
        """Schwarz's criterion under "mle" or "reml"."""
        return self.result.statistics.get("bic")

    @property
    def has_p_values(self) -> bool:
        """Whether it is an estimate with standard errors and no prior."""
        return self.specification.method in ("mle", "reml")

    @property
    def design_df(self) -> int | None:
        """The sampling units less the strata, if the intervals are design-based."""
        return self.result.statistics.get("survey", {}).get("df")

    @property
    def effective_rows(self) -> float | None:
        """Under a survey's design, how many rows of equal weight are worth as much (Kish's)."""
        return self.result.statistics.get("survey", {}).get("effective_rows")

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

        Samplers add `mcse`, `ess_bulk`, `ess_tail` and `r_hat`, and "mle" and "reml" `p_value`.
        `exponentiate` turns the coefficients into ratios of odds, rates, hazards or times.
        """
        table = summarize(self.result, self.layout, level, tests=self.has_p_values)
        return as_ratios(table, self.layout, self.family) if exponentiate else table

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each group's departure from the coefficients, indexed by `grouping`, `term` and `level`.

        The columns are `estimate`, `sd`, `lower` and `upper`.
        """
        return group_effects(self.groups, level)

    # The two factors of the linear predictor, X @ beta

    def kept_columns(self, rows: DesignRows) -> DesignRows:
        """The rows without the design's redundant columns."""
        return replace(rows, X=self.redundancy.select(rows.X))

    def unpack(self, values: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The kept columns' coefficients, and the family's parameters, from reported values.

        `values` is (parameter) or (draw, parameter), and in the answers any draws come last. The
        coefficients are (column), or (linear predictor, column) if the family has several.
        """
        natural = self.layout.natural(values).T
        parameters = np.ascontiguousarray(natural[self.layout.family_parameters(self.family)])
        beta = self.by_predictor(natural[self.layout.coefficients])
        return np.ascontiguousarray(beta), list(parameters)

    @cached_property
    def owners(self) -> np.ndarray:
        """The position of each kept column's linear predictor."""
        return self.encoder.owners[self.redundancy.kept]

    def by_predictor(self, values: np.ndarray, owners: np.ndarray | None = None) -> np.ndarray:
        """Values (column, ...) as (linear predictor, column, ...), if parameters have formulas.

        A linear predictor has zeros for the others' columns.
        """
        if not self.family.modelled:
            return values
        owners = self.owners if owners is None else owners
        is_own = np.equal.outer(range(1 + len(self.family.modelled)), owners)
        return np.where(np.expand_dims(is_own, tuple(range(2, values.ndim + 1))), values, 0)

    # The training rows

    @cached_property
    def profile(self) -> Profile:
        """Averages over the training rows. They take a pass, when they are first needed."""
        if self.saved_profile:
            return self.saved_profile
        return Profile.of(self.training_rows("their average"), self.groups)

    @cached_property
    def histograms(self) -> Histograms | None:
        """The predictors' histograms, counted when first needed. Older files have none."""
        if self.saved_histograms or self.design is None:
            return self.saved_histograms
        return Histograms.of(self.design)

    def without_rows(self) -> Self:
        """The record that a saved file would give."""
        kept = self.follow_up and self.follow_up.strata <= MOST_STRATA and self.family.has_baseline
        baseline = self.baseline if kept else None
        profile = self.profile if self.design else self.saved_profile
        saved: Any = {
            "saved_baseline": baseline,
            "saved_profile": profile,
            "saved_joint": self.joint,
            "saved_histograms": self.histograms and self.histograms.without_samples(),
        }
        return replace(self, design=None, kept_model=None, **saved)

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

    def model(self, purpose: str) -> Model:
        """Build the model again. A fit does not keep it, since it is as large as the design."""
        if self.partitioned and not self.kept_model:
            raise ModelError(
                f"A fit of a partitioned table is saved without its model, and {purpose} needs "
                "that. Fit the table again."
            )
        return self.kept_model or self.specification.model(self.training_rows(purpose))


def own_stream(fit: Posterior, name: str) -> np.random.Generator:
    """Random numbers that follow from the fit's seed, and are independent of its draws."""
    return np.random.default_rng(np.random.SeedSequence(fit.seed, spawn_key=tuple(name.encode())))
