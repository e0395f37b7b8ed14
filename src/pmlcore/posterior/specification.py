"""Everything that was asked for, apart from the formula and the rows."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from pmlcore.design import Classes, Design
from pmlcore.errors import ModelError
from pmlcore.families import FAMILIES, Family
from pmlcore.inference import Result, Settings, find_method
from pmlcore.inference.widening import find_widening, widening_by_draws
from pmlcore.model import Model, build_model
from pmlcore.model.groups import GroupedModel, build_grouped_model
from pmlcore.parallel import usable_cores
from pmlcore.posterior.models import fixed_part
from pmlcore.priors import PRIORS, SCALE_PRIORS, Default, Prior, ScalePrior
from pmlcore.priors.reference import NoPrior
from pmlcore.priors.widened import Widened


@dataclass(frozen=True)
class Specification:
    """Given the same design, it gives the same fit again. `threads` changes no result."""

    family: Family
    prior: Prior
    scale_prior: ScalePrior | None
    method: str
    settings: Settings
    threads: int = field(default_factory=usable_cores)
    group_prior: ScalePrior | None = None
    # The factors by which the data widened the default prior, or None if they were not saved.
    widths: tuple[float, ...] | None = ()

    @property
    def uses_prior(self) -> bool:
        return find_method(self.method).uses_prior

    @property
    def is_exact(self) -> bool:
        """Whether the method claims the posterior itself, and not an approximation."""
        return find_method(self.method).exact

    def model(self, design: Design) -> Model | GroupedModel:
        return self._model_under(self._widened_prior, design)

    def widened(self, design: Design) -> tuple[Self, Model | GroupedModel]:
        """The specification with the `widths` that a design calls for, and its model."""
        model, is_default = self._model_under(self.prior, design), self.prior == Default()
        fixed = fixed_part(model)
        if not (self._adapts and fixed.under and self.prior.leans_on_default(design.encoder.terms)):
            return self, model
        default = fixed if is_default else fixed.under(Default())
        widths, mode = find_widening(default)
        widened = replace(self, widths=widths)
        fixed = fixed.under(widened._widened_prior) if widths else fixed
        fixed = replace(fixed, start=fixed.locate(default.report(mode))) if is_default else fixed
        if isinstance(model, GroupedModel):
            return widened, replace(model, fixed=fixed, rows=fixed.observed())
        return widened, fixed

    def widened_by_draws(self, model: Model | GroupedModel, result: Result) -> Self | None:
        """The one with wider `widths`, if the draws of a model with groups call for them."""
        if not (isinstance(model, GroupedModel) and self._adapts and self.prior == Default()):
            return None
        values = np.concatenate(result.values)[:, : model.fixed.size]
        widths = widening_by_draws(model.fixed, self.widths or (), model.fixed.locate(values))
        return replace(self, widths=widths) if widths else None

    @property
    def _widened_prior(self) -> Prior:
        return self.prior.with_default(Widened(self.widths)) if self.widths else self.prior

    @property
    def _adapts(self) -> bool:
        return self.uses_prior and self.family.separable

    def _model_under(self, prior: Prior, design: Design) -> Model | GroupedModel:
        if design.groups:
            priors = prior, self.scale_prior, self.group_prior
            return build_grouped_model(design, self.family, *priors, self.threads)
        if self.group_prior:
            raise ModelError("The formula has no term such as (1 | g). Leave `group_prior` out.")
        if self.uses_prior:
            return build_model(design, self.family, prior, self.scale_prior, self.threads)
        return build_model(design, self.family, NoPrior(), None, self.threads)

    def to_plain(self) -> dict[str, Any]:
        classes = self.family.classes
        return {
            "family": FAMILIES.to_plain(self.family),
            "classes": classes and list(classes.labels),
            "prior": PRIORS.to_plain(self.prior),
            "scale_prior": self.scale_prior and SCALE_PRIORS.to_plain(self.scale_prior),
            "group_prior": self.group_prior and SCALE_PRIORS.to_plain(self.group_prior),
            "method": self.method,
            "settings": asdict(self.settings),
            "widths": self.widths,
        }

    @classmethod
    def from_plain(cls, state: dict[str, Any]) -> Self:
        classes = state["classes"] and Classes(state["classes"])
        group_prior = state.get("group_prior")
        return cls(
            replace(FAMILIES.resolve(state["family"]), classes=classes),
            PRIORS.resolve(state["prior"]),
            state["scale_prior"] and SCALE_PRIORS.resolve(state["scale_prior"]),
            state["method"],
            Settings(**state["settings"]),
            group_prior=group_prior and SCALE_PRIORS.resolve(group_prior),
            widths=None if state["widths"] is None else tuple(state["widths"]),
        )
