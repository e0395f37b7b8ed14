"""The effects that a report states, and their order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmlcore.formula.expressions import columns_of
from pmlcore.pages import ratios, wording
from pmlcore.pages.horizon import stated_quantity
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event, responses
from pmlcore.prediction import effects
from pmlcore.prediction.averages import outcomes
from pmlcore.prediction.contrasts import Contrast, of_bend, of_step
from pmlcore.prediction.effects import Change, Curves
from pmlcore.prediction.quantities import Of, Timed
from pmlcore.prediction.smooths import smooths_of
from pmlcore.prediction.spans import Span, spans
from pmlcore.prediction.variables import Variable

MOST_VARIABLES, MOST_FINDINGS = 20, 6
FINEST_POINTS = 0.001  # of a share without the event


@dataclass(frozen=True, eq=False)
class StatedEffects:
    """Those on the mean, or on the parameter that `of` names. Each is computed when first needed.

    For times to an event, survival at a `time` takes the place of the mean.
    """

    fit: Posterior
    of: str = "mean"
    time: float | None = None
    focus: str | None = None

    @cached_property
    def quantity(self) -> Of:
        """What the effects are changes in."""
        return stated_quantity(self.fit, self.time) if self.of == "mean" else self.of

    @property
    def in_ratios(self) -> bool:
        return self.quantity == "link" or effects.in_ratios(self.fit, self.quantity)

    @property
    def in_points(self) -> bool:
        """Whether the effects are on a probability."""
        return wording.predicts_probability(self.fit, self.quantity)

    @property
    def finest(self) -> float:
        """The last place to print an effect to. Far out in time, a share is next to nothing."""
        return FINEST_POINTS if isinstance(self.quantity, Timed) else 0.0

    @cached_property
    def variables(self) -> effects.Clearest:
        """Those that the report has room for."""
        return effects.clearest_variables(self.fit, MOST_VARIABLES, self.quantity)

    @cached_property
    def changes(self) -> list[Change]:
        """A step in each variable or, where a smooth bends, its span from lowest to highest."""
        classes, variables = outcomes(self.fit), [*self.variables.clarity]
        return sorted(
            [*self._changes_in(self.quantity), *self._spans],
            key=lambda c: (classes.index(c.outcome), variables.index(c.variable)),
        )

    @cached_property
    def log_ratios(self) -> dict[str, Change]:
        """The log hazard or time ratio of each step in `changes` that has one, by its words."""
        if not is_time_to_event(self.fit) or self.of != "mean" or self.in_ratios:
            return {}
        found = (c for c in self._changes_in("link") if c.sd > 1e-12)
        return {c.words: c for c in found if not ratios.changes_shape(self.fit, c.variable)}

    def _changes_in(self, of: Of) -> list[Change]:
        steps = {variable: of_step(variable, step) for variable, step in self.steps.items()}
        found, bent = effects.changes(self.fit, self._straight, of, steps), self._bent
        return [*found, *effects.changes(self.fit, [*bent], of, bent)] if bent else found

    @cached_property
    def _bent(self) -> dict[Variable, Contrast]:
        """The numbers in which a step has no one hazard or time ratio, and what is used instead."""
        if not is_time_to_event(self.fit) or self.of != "mean":
            return {}
        curved = {span.variable for span in self._spans}
        return {v: c for v in self.variables.clarity if v not in curved and (c := of_bend(v))}

    @cached_property
    def _spans(self) -> list[Span]:
        return spans(self.fit, self._smooth_curves, self.quantity)

    @cached_property
    def _straight(self) -> list[Variable]:
        curved = {span.variable for span in self._spans} | {*self._bent}
        return [variable for variable in self.variables.clarity if variable not in curved]

    @cached_property
    def steps(self) -> dict[Variable, float]:
        """Of the numbers whose change is a step around each row's value."""
        return effects.round_steps(self.fit, self._straight, self.quantity)

    @cached_property
    def _smooth_curves(self) -> dict[Variable, Curves]:
        inputs = columns_of(*(smooth.call for smooth in smooths_of(self.fit, self.quantity)))
        variables = [v for v in self.variables.clarity if v.name in inputs and v.levels is None]
        return effects.curves(self.fit, variables, self.quantity)

    @cached_property
    def leading(self) -> list[Change]:
        """The clearest change of each of the clearest variables.

        A variable's terms count too, since a curve that falls and rises may average to nothing.
        """
        best = {
            c.variable: c
            for c in sorted(self.changes, key=lambda c: (self.is_plausible(c), c.clarity))
        }
        by_term = self.variables.clarity
        ranked = sorted(best.values(), key=lambda c: -max(c.clarity, by_term[c.variable]))
        return ranked[:MOST_FINDINGS]

    def is_plausible(self, change: Change) -> bool:
        """Whether it is determined, and no larger than the difference between some two rows."""
        return change.is_determined and abs(change.estimate) <= self._widest_change

    @cached_property
    def _widest_change(self) -> float:
        """A probability or a score has bounds of its own, and offsets can hide a wide range."""
        fit = self.fit
        has_offset = "offset" in fit.encoder.expressions
        if fit.family.scores or fit.follow_up or has_offset or self.in_ratios or self.of != "mean":
            return np.inf
        return 1.01 * np.ptp(responses(fit, "a report")) or np.inf

    @cached_property
    def curves(self) -> dict[Variable, Curves]:
        variables, known = [change.variable for change in self.leading], self._smooth_curves
        others = [variable for variable in variables if variable not in known]
        found = known | effects.curves(self.fit, others, self.quantity)
        return {variable: found[variable] for variable in variables}
