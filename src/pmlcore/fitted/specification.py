"""Everything that was asked for, apart from the formula and the rows."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from pmlcore.data import Classes, Design
from pmlcore.errors import ModelError
from pmlcore.families import FAMILIES, Family
from pmlcore.fitted.posterior import fixed_part
from pmlcore.inference import Settings, find_method
from pmlcore.inference.widening import widened_default
from pmlcore.model import Model, build_model
from pmlcore.model.groups import GroupedModel, build_grouped_model
from pmlcore.parallel import usable_cores
from pmlcore.priors import PRIORS, SCALE_PRIORS, Default, Prior, ScalePrior
from pmlcore.priors.reference import NoPrior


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

    @property
    def uses_prior(self) -> bool:
        return find_method(self.method).uses_prior

    @property
    def is_exact(self) -> bool:
        """Whether the method claims the posterior itself, and not an approximation."""
        return find_method(self.method).exact

    def model(self, design: Design) -> Model | GroupedModel:
        model = self._model_under(self.prior, design)
        adapts = self.uses_prior and self.family.separable
        if not (adapts and self.prior.leans_on_default(design.encoder.terms)):
            return model
        is_default = self.prior == Default()
        default = fixed_part(model if is_default else self._model_under(Default(), design))
        if default.prior.shrinkage:  # It learns its own width.
            return model
        wider, mode = widened_default(default)
        if wider:
            model = self._model_under(self.prior.with_default(wider), design)
        return _starting_at(model, default.report(mode)) if is_default else model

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
        )


def _starting_at(model: Model | GroupedModel, values: np.ndarray) -> Model | GroupedModel:
    """The model whose searches start from these values of the fixed terms' parameters."""
    fixed = fixed_part(model)
    fixed = replace(fixed, start=fixed.locate(values))
    return replace(model, fixed=fixed) if isinstance(model, GroupedModel) else fixed
