"""Everything that was asked for, apart from the formula and the rows."""

from dataclasses import asdict, dataclass, field, replace
from itertools import zip_longest
from typing import Any, Self

import numpy as np

from pmlcore.design import Classes, Design, Encoder
from pmlcore.families import FAMILIES, Family
from pmlcore.families.distributional import with_formulas
from pmlcore.inference import Result, Settings, find_method
from pmlcore.inference.draws import Draws
from pmlcore.inference.mode import starting_at
from pmlcore.inference.widening import Widths, find_widening, widening_by_draws
from pmlcore.model import Blueprint, Model
from pmlcore.model.building import projected
from pmlcore.parallel import usable_cores
from pmlcore.priors import PRIORS, SCALE_PRIORS, Default, Prior, ScalePrior
from pmlcore.priors.reference import NoPrior
from pmlcore.priors.widened import Widened


@dataclass(frozen=True)
class Specification:
    """The family, priors, method and settings of a fit.

    Given the same design they give the same fit, whatever `threads` is.
    """

    family: Family
    prior: Prior
    scale_prior: ScalePrior | None
    method: str
    settings: Settings
    threads: int = field(default_factory=usable_cores)
    group_prior: ScalePrior | None = None
    # The factors by which the data widened the default prior, or None if they were not saved.
    widths: Widths | None = ()

    @property
    def uses_prior(self) -> bool:
        return find_method(self.method).uses_prior

    @property
    def is_exact(self) -> bool:
        """Whether the method claims the posterior itself, and not an approximation."""
        return find_method(self.method).exact

    def model(self, design: Design) -> Model:
        blueprint = self._blueprint(design)
        return blueprint.model(blueprint.regression(self._widened_priors(blueprint)))

    def widened(self, design: Design) -> tuple[Self, Model]:
        """The specification with the `widths` that a design calls for, and its model."""
        blueprint, is_default = self._blueprint(design), self.prior == Default()
        regression = blueprint.regression()
        leans = any(_leaning(blueprint))
        if not (self._adapts and regression.under and leans):
            return self, blueprint.model(regression)
        default = (
            regression if is_default else regression.under(*[Default()] * len(blueprint.priors))
        )
        widths, mode = find_widening(default)
        widened = replace(self, widths=widths)
        if widths:
            regression = regression.under(*widened._widened_priors(blueprint))
        if is_default and (widths or regression.rows.scanned):
            start = regression.unconstrain(default.constrain(mode.point))
            regression = replace(regression, start=start)
        elif is_default:
            regression = starting_at(regression, mode)
        return widened, blueprint.model(regression)

    def widened_by_draws(self, model: Model, result: Result) -> Self | None:
        """A copy with wider `widths`, if the draws of a multilevel model call for them."""
        adapts = self._adapts and self.prior == Default() and model.regression.under
        if not (model.multilevel and adapts):
            return None
        points = projected(np.concatenate(Draws.of(model, result).points), model)
        widths = widening_by_draws(model.regression, self.widths or (), points)
        return replace(self, widths=widths) if widths else None

    def _widened_priors(self, blueprint: Blueprint) -> list[Prior]:
        each = zip_longest(blueprint.priors, _leaning(blueprint), self.widths or ())
        return [p.with_default(Widened(own)) if own and leans else p for p, leans, own in each]

    @property
    def _adapts(self) -> bool:
        return self.uses_prior and self.family.separable

    def _blueprint(self, design: Design) -> Blueprint:
        method = find_method(self.method)
        priors = (self.prior, self.scale_prior) if method.uses_prior else (NoPrior(), None)
        return Blueprint(
            design, self.family, *priors, self.group_prior, self.threads, method.indexed
        )

    def to_plain(self) -> dict[str, Any]:
        classes = self.family.classes
        return {
            "family": FAMILIES.to_plain(self.family.base.uncensored),
            "classes": classes and list(classes.labels),
            "prior": PRIORS.to_plain(self.prior),
            "scale_prior": self.scale_prior and SCALE_PRIORS.to_plain(self.scale_prior),
            "group_prior": self.group_prior and SCALE_PRIORS.to_plain(self.group_prior),
            "method": self.method,
            "settings": asdict(self.settings),
            "widths": self.widths and self.widths[0],
            **({"further_widths": self.widths[1:]} if self.widths and self.widths[1:] else {}),
        }

    @classmethod
    def from_plain(cls, state: dict[str, Any], encoder: Encoder) -> Self:
        family = FAMILIES.resolve(state["family"])
        family = family.with_times() if encoder.has_times else family
        classes = state["classes"] and Classes(state["classes"])
        group_prior = state.get("group_prior")
        widths = tuple(map(tuple, [state["widths"] or (), *state.get("further_widths", ())]))
        return cls(
            with_formulas(replace(family, classes=classes), encoder.modelled),
            PRIORS.resolve(state["prior"]),
            state["scale_prior"] and SCALE_PRIORS.resolve(state["scale_prior"]),
            state["method"],
            Settings(**state["settings"]),
            group_prior=group_prior and SCALE_PRIORS.resolve(group_prior),
            widths=None if state["widths"] is None else widths if any(widths) else (),
        )


def _leaning(blueprint: Blueprint) -> list[bool]:
    """Whether each linear predictor has terms under the default prior."""
    encoder = blueprint.design.encoder
    pairs = zip(blueprint.priors, encoder.spans, strict=True)
    return [prior.leans_on_default(encoder.terms[span]) for prior, span in pairs]
