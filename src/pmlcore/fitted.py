"""A fitted regression model: a `Posterior` whose methods hand their work to the layers below."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from pmlcore import losses
from pmlcore.criticism.evidence import evidence_to_save, log_evidence
from pmlcore.criticism.explained_variance import icc, r2
from pmlcore.criticism.exporting import to_arviz
from pmlcore.criticism.hypotheses import hypothesis
from pmlcore.criticism.loo import Loo, loo
from pmlcore.criticism.prior_predictive import prior_predictive
from pmlcore.criticism.residuals import residuals
from pmlcore.criticism.sensitivity import sensitivity
from pmlcore.files import PathLike
from pmlcore.imputation import completed_design
from pmlcore.inference.evidence import Evidence
from pmlcore.pages import printout
from pmlcore.posterior import Posterior, saving, storage
from pmlcore.posterior.named_draws import NamedDraws
from pmlcore.posterior.parameter_names import ParameterNames
from pmlcore.prediction import predicting, standardization
from pmlcore.prediction.lazy import by_partition
from pmlcore.report.display import Legible, Page, Shown

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Posterior, Shown):
    """What `fit` returns and `load` reads back.

    Attributes:
        rows: the number of rows used.
        dropped: the rows left out for a missing value, counted by column.
        log_likelihood: the total over the rows at the estimate, with all constants. A sampler's is
            conditional on any smooths and group effects, at their posterior means. "mle" and "map"
            integrate those out, and "reml" gives the restricted log likelihood.
        ranges: the least and greatest training value of each column in a polynomial or in `bs`.
        timings: seconds spent on "design", "inference" and "checks".
    """

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """Arrays (chain, draw, ...) by name. A closed form gives independent draws from itself.

        "basis" holds the smooths' penalized coefficients, which `summary()` leaves out. A term,
        or any name in `summary()`, gives its own draws too, as in `draws["age"]`. If a column has
        the name of one of the keys, such as "beta" or "sigma", put it in backticks.
        """
        return NamedDraws(self.layout, self.result.values, self._positions)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        return ParameterNames(self).positions

    def effects(
        self,
        level: float = 0.95,
        *,
        variables: str | Sequence[str] | None = None,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        data: Any = None,
        weights: Any = None,
        scale: str = "difference",
        pairwise: bool = False,
        groups: str | None = None,
        of: str = "mean",
        time: Any = None,
        **given: Any,
    ) -> pd.DataFrame:
        """Average marginal effects on the response's scale, with the columns of `summary`.

        A number's row is its mean slope, and a level's is its mean difference from the reference.
        One that the rows do not determine is NaN. Classes and ratings get a row for each class.

        Args:
            level: of the intervals.
            variables: the columns whose effects are wanted. By default all.
            by: columns that divide the rows into subgroups, each of which gets its own effects.
            at: values that every row is given, as in {"age": [30, 50]}. Each gets its own effects.
            data: the rows to average over. By default the training rows.
            weights: a column, or a number for each row. By default rows count as in the fit.
            scale: "difference", or the "ratio" or "odds_ratio" of the averaged predictions. A
                number's ratio is per unit, from the slope of their logarithm.
            pairwise: whether to set every level against every other.
            groups: as in `predict`. By default "population" if any slope varies by group, unless
                the effects are `by` that grouping, and otherwise "own".
            of: as in `predict`.
            time: as in `predict`. A cox fit's default is survival at a round time. A column
                `time` shows it.
        """
        from pmlcore.prediction.effects import Question, effects

        question = Question(variables, scale, pairwise, groups, of, time)
        return Legible(effects(self, question, level, data, by, at, weights, given))

    def hypothesis(self, *hypotheses: Any, level: float = 0.95) -> pd.DataFrame:
        """For each of some texts, such as "dose + dose:sex[T.male] > 0", left minus right.

        They use the names of `summary()`, and may come in a list, or in a dict by label. Beside
        its columns is the `probability` of an inequality. That of an equality is the posterior's
        share that lies further out than it. "mle" and "reml" give a `p_value` instead, by the
        delta method. "region = 0" for a whole term, or "a = b = 0", is a joint test.
        """
        return Legible(hypothesis(self, hypotheses, level))

    def r2(self, level: float = 0.95, *, latent: bool = False) -> pd.DataFrame:
        """The share of the training rows' variance that is explained, with its interval.

        With groups, the "marginal" row leaves their effects out and the "conditional" counts them.
        Those are on the linear predictor's scale, as is that of ratings, of censored values, or of
        any fit with `latent=True`. Under "mle" a linear model's is 1 - RSS / TSS.
        """
        return Legible(r2(self, level, latent))

    def icc(self, level: float = 0.95) -> pd.DataFrame:
        """Each grouping's share of the variance that the coefficients leave, and their "total".

        It is on the linear predictor's scale. A varying slope counts for its mean over the rows.
        """
        return Legible(icc(self, level))

    def residuals(self, data: Any = None, **given: Any) -> pd.Series:
        """Quantile residuals, which are standard normal if the model is true.

        They are those of the rows used, or of `data`, which needs its responses. Counts, classes
        and censored values are spread at random over their steps, by the fit's seed.
        """
        if data is None:
            return residuals(self, data, given)
        return by_partition(residuals, self, data, given=given)

    def describe(self) -> dict[str, str]:
        """What was fitted to what, and how, as the labelled lines that head the printed fit."""
        return printout.describe(self)

    def _page(self) -> Page:
        return printout.fit_page(self)

    # New rows. Each takes the options of `predict`.

    def predict(
        self,
        data: Any,
        of: str = "mean",
        level: float = 0.95,
        *,
        groups: str = "own",
        by: Any = None,
        weights: Any = None,
        time: Any = None,
        plug_in: bool = False,
        **given: Any,
    ) -> pd.DataFrame:
        """`estimate`, `sd`, `lower` and `upper` of the expected response, or of an "outcome".

        `of` may also be "median", a parameter's name such as "sigma" or "zero", or "link" for the
        linear predictor. A multinomial fit then has a row for each row and class but the reference.
        For classes and ratings, "probability" gives a row for each row and class.
        A row with a missing predictor gives NaN, and a partitioned table gives a lazy one.

        `by` averages the rows within each level of some columns, draw by draw, and `by=[]` averages
        them all. `weights` is a column, or a number for each row.

        With a Surv(...) response and a `time`, `of` is "survival" or "restricted_mean". Several
        times give a row for each row and time.

        `groups` gives each row its "own" group's effects, those of a "typical" group, which are
        zero, or the average over the "population" of groups. The last two need no group column.
        `plug_in=True` treats the estimate as the truth. `offset=` and `trials=` give the new rows'
        values where the fit had arrays for them.
        """
        if by is not None:
            asked = of, level, groups, plug_in, time
            return standardization.predict_by(self, data, *asked, by, weights, given)
        standardization.require_by(weights)
        return by_partition(
            predicting.predict, self, data, of, level, groups, plug_in, time, given=given
        )

    def predict_draws(
        self,
        data: Any,
        of: str = "mean",
        *,
        groups: str = "own",
        by: Any = None,
        weights: Any = None,
        time: Any = None,
        **given: Any,
    ) -> pd.DataFrame:
        """The draws behind `predict`: a row for each, and a column for each row that it gives.

        Arithmetic on them gives any other quantity its interval. The draws of all calls match.
        """
        return standardization.predict_draws(self, data, of, groups, time, by, weights, given)

    def explain(self, data: Any, *, groups: str = "own", **given: Any) -> pd.DataFrame:
        """What each variable adds to each row's linear predictor, against the average training row.

        A grouping and an offset have columns too. An interaction is shared among its variables.
        """
        from pmlcore.prediction.explanations import explain

        return by_partition(explain, self, data, groups, given=given)

    def predict_proba(
        self,
        data: Any,
        *,
        groups: str = "own",
        time: float | None = None,
        plug_in: bool = False,
        **given: Any,
    ) -> pd.DataFrame:
        """A column of probabilities for each class, named by its label.

        For a Surv(...) response they are those of no event by the `time`, and of one.
        """
        return by_partition(
            predicting.predict_proba, self, data, groups, plug_in, time, given=given
        )

    def log_density(self, data: Any, *, plug_in: bool = False, **given: Any) -> pd.Series:
        """The log predictive density of each row's response, as the formula transforms it."""
        return by_partition(predicting.log_density, self, data, plug_in, given=given)

    def decide(
        self,
        data: Any,
        loss: Any,
        *,
        groups: str = "own",
        time: float | None = None,
        plug_in: bool = False,
        **given: Any,
    ) -> pd.DataFrame:
        """The `action` with the least `expected_loss`, for each row.

        With a `time`, the loss is for whether the event has happened by then.
        """
        loss = losses.resolve(loss)
        asked = loss, groups, plug_in, time
        return by_partition(
            predicting.decide, self, data, *asked, given=given, columns=loss.columns
        )

    # The model and its prior. After "map", "em" or "vb", the exact posterior is sampled for these.

    def log_evidence(self) -> Evidence:
        """The log marginal likelihood's `estimate`, and its Monte Carlo error `se`."""
        return log_evidence(self)

    def loo(self) -> Loo:
        """Leave-one-out cross-validation: `elpd`, `se`, `pointwise` and `pareto_k`."""
        return loo(self)

    def sensitivity(self) -> pd.DataFrame:
        """How each estimate moves under a `weaker` and a `stronger` prior, with a `diagnosis`."""
        return Legible(sensitivity(self))

    def proportional_hazards(self) -> pd.DataFrame:
        """For each term of a cox fit, the test of a hazard ratio that changes with time.

        Beside the `statistic`, `df` and `p_value` are the `early` and `late` hazard ratios of a
        `contrast`. A term `fails` if their difference is both beyond chance and large.
        """
        from pmlcore.criticism.survival.proportional_hazards import ProportionalHazards

        return Legible(ProportionalHazards.of(self).table())

    def prior_predictive(self, draws: int = 200, seed: int | None = None) -> np.ndarray:
        """Responses (draw, row) that the prior expects of the training rows; classes as codes."""
        return prior_predictive(self, draws, seed)

    # Figures and files

    def plot(
        self, kind: str = "coefficients", *, x: str | None = None, by: str | None = None
    ) -> Figure:
        """Draw a figure.

        It is "coefficients", "trace", "predictive", "calibration", "effects", "smooths", "groups"
        or "prior". A Surv(...) response has "survival", a cox fit "hazards" too, and a
        meta-analysis "forest". "effects" may be along `x` alone, with a line for each level of `by`
        or for three round values of it.
        """
        from pmlcore.pages import plots

        return plots.plot(self, kind, x, by)

    def report(
        self,
        path: PathLike,
        *,
        focus: str | None = None,
        title: str | None = None,
        time: float | None = None,
    ) -> None:
        """Write one self-contained HTML page: findings, checks, estimates and figures.

        It opens with the effect of the column `focus`, or else with the largest clear effect.
        For times to an event, the findings are in survival at `time`, or else at a round time.
        """
        from pmlcore.pages.regression import write_report

        write_report({"model": self}, path, title=title, time=time, focus=focus)

    def to_arviz(self, *, log_likelihood: bool = False) -> xr.DataTree:
        """The draws as a DataTree that ArviZ takes. Its `loo` needs the rows' `log_likelihood`."""
        return to_arviz(self, log_likelihood)

    def save(self, path: PathLike) -> None:
        """Write a NetCDF file that holds none of the rows, and that `pml.load` reads."""
        storage.write(path, self.to_stored())

    def to_stored(self) -> storage.Stored:
        return saving.to_stored(self, evidence_to_save(self))

    @classmethod
    def from_stored(cls, stored: storage.Stored, data: Any = None) -> Self:
        fit = cls(**saving.fields_from_stored(stored))
        if data is None:
            return fit
        design = fit.provenance.rebuild_design(fit.encoder, data)
        return replace(fit, design=completed_design(design, fit) if fit.imputations else design)
