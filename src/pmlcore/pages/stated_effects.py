"""The effects that a report states, and their order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmlcore.formula.expressions import columns_of
from pmlcore.pages import ratios, wording
from pmlcore.pages.horizon import stated_quantity
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event, responses
from pmlcore.prediction.averages import outcomes
from pmlcore.prediction.changes import (
    Change,
    Clearest,
    changes,
    clearest_variables,
    in_ratios,
    round_steps,
)
from pmlcore.prediction.contrasts import Contrast, along, of_bend, of_step, switches
from pmlcore.prediction.curves import Curves, curves
from pmlcore.prediction.quantities import Of, Quantity, Timed
from pmlcore.prediction.smooths import smooths_of
from pmlcore.prediction.spans import Span, spans
from pmlcore.prediction.variables import Variable, as_days, variables_of

MOST_VARIABLES, MOST_FINDINGS = 20, 6
RARE = 0.2  # of an even share of the rows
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
        return self.quantity == "link" or in_ratios(self.fit, self.quantity)

    @property
    def in_points(self) -> bool:
        """Whether the effects are on a probability."""
        return wording.predicts_probability(self.fit, self.quantity)

    @property
    def finest(self) -> float:
        """The last place to print an effect to. Far out in time, a share is next to nothing."""
        return FINEST_POINTS if isinstance(self.quantity, Timed) else 0.0

    @cached_property
    def variables(self) -> Clearest:
        """Those that the report has room for. The focus is always among them."""
        found = clearest_variables(self.fit, MOST_VARIABLES, self.quantity)
        if self.focus in self.names and all(v.name != self.focus for v in found.clarity):
            every = clearest_variables(self.fit, found.total, self.quantity).clarity
            own = {v: clarity for v, clarity in every.items() if v.name == self.focus}
            return found._replace(clarity=own | found.clarity)
        return found

    @cached_property
    def names(self) -> list[str]:
        """Those of all the variables."""
        return [variable.name for variable in variables_of(self.fit, self.quantity)]

    @cached_property
    def focused(self) -> Variable | None:
        return next((v for v in self.variables.clarity if v.name == self.focus), None)

    # What each variable is changed by, and what that brings

    @cached_property
    def changes(self) -> list[Change]:
        """Each level against the reference, and each number's contrast or the span of its curve."""
        classes, variables = outcomes(self.fit), [*self.variables.clarity]
        found = changes(self.fit, self._uncurved, self.quantity, self.contrasts)
        return sorted(
            [*found, *self._spans],
            key=lambda c: (classes.index(c.outcome), variables.index(c.variable)),
        )

    @cached_property
    def log_ratios(self) -> dict[str, Change]:
        """The log ratio of odds, rates, means, hazards or times for `changes`, by their words."""
        fit = self.fit
        if self.of != "mean" or self.in_ratios or fit.family.linear_predictors:
            return {}
        if not wording.ratio(fit):
            return {}
        variables = [v for v in self.variables.clarity if not ratios.changes_shape(fit, v)]
        found = changes(fit, variables, "link", self.contrasts)
        return {change.words: change for change in found if change.sd > 1e-12}

    @cached_property
    def contrasts(self) -> dict[Variable, Contrast]:
        """How each number is changed."""
        steps = {variable: of_step(variable, step) for variable, step in self.steps.items()}
        return steps | self._bent | {span.variable: self._ends(span) for span in self._spans}

    def _ends(self, span: Span) -> Contrast:
        curve = self._bending[span.variable][span.outcome]["estimate"]
        ends = as_days(curve.index)[[curve.argmin(), curve.argmax()]]
        return Contrast(span.words, *(np.broadcast_to(x, len(span.variable.values)) for x in ends))

    @cached_property
    def steps(self) -> dict[Variable, float]:
        """Of the numbers whose change is a step around each row's value."""
        straight = [v for v in self._uncurved if v not in self._bent]
        return round_steps(self.fit, straight, self.quantity)

    @cached_property
    def _bent(self) -> dict[Variable, Contrast]:
        """What takes the place of a step where the terms are not straight.

        A smooth that turns out straight keeps its step, unless that must have one hazard ratio.
        """
        smooth = columns_of(*(smooth.call for smooth in smooths_of(self.fit, self.quantity)))
        is_timed = is_time_to_event(self.fit) and self.of == "mean"
        stepped = () if is_timed else {*smooth} - {span.variable.name for span in self._all_spans}
        return {v: c for v, c in self._unstraight.items() if v.name not in stepped}

    @cached_property
    def _unstraight(self) -> dict[Variable, Contrast]:
        return {v: contrast for v in self.variables.clarity if (contrast := of_bend(v))}

    @cached_property
    def _bending(self) -> dict[Variable, Curves]:
        """The curves whose shape was learned. A logarithm's, or a single jump's, was given."""
        learned = [
            variable
            for variable, contrast in self._unstraight.items()
            if not np.ptp(contrast.before) and (variable.smooth or len(variable.columns) > 1)
        ]
        return curves(self.fit, learned, self.quantity)

    @cached_property
    def _all_spans(self) -> list[Span]:
        return spans(self.fit, self._bending, self.quantity)

    @cached_property
    def _spans(self) -> list[Span]:
        """Those of the clear curves. A curve's far ends can be unsure where its middle is not."""
        clear = {span.variable for span in self._all_spans if span.is_clear}
        return [span for span in self._all_spans if span.variable in clear]

    def has_curve(self, variable: Variable) -> bool:
        return any(span.variable is variable for span in self._all_spans)

    @cached_property
    def _uncurved(self) -> list[Variable]:
        curved = {span.variable for span in self._spans}
        return [variable for variable in self.variables.clarity if variable not in curved]

    # Which of them matter most

    @cached_property
    def leading(self) -> list[Change]:
        """One change for the focus, or for each of the variables that matter most.

        The clear ones come first, by the size of their `reaches`, and then the nearly clear.
        """
        if self.focused:
            return [self._best[self.focused]]

        def rank(change: Change) -> tuple[bool, float]:
            if self.is_telling(change):
                return True, abs(self.reaches[change.variable].estimate)
            return False, max(change.clarity, self.variables.clarity[change.variable])

        return sorted(self._best.values(), key=rank, reverse=True)[:MOST_FINDINGS]

    @property
    def first(self) -> Change | None:
        """The change that a page opens with. There is none if several are all unclear."""
        first = self.leading[0]
        return first if len(self.leading) == 1 or self.is_telling(first) else None

    @property
    def drawn_first(self) -> Variable | None:
        """The variable whose own plot opens the page. Otherwise a ranking of them all does."""
        if not (first := self.first) or self.quantity == "link":
            return None
        return first.variable if len(self.leading) == 1 or self.has_curve(first.variable) else None

    @cached_property
    def reaches(self) -> dict[Variable, Change]:
        """Each variable's change over its usual range, by which variables can be compared."""
        numbers = [v for v in self._uncurved if v.levels is None and v.smooth]
        contrasts = {v: max(along(v), key=lambda c: c.after[0] - c.before[0]) for v in numbers}
        found = changes(self.fit, numbers, self.quantity, contrasts)
        return self._best | {
            c.variable: c for c in found if c.outcome == self._best[c.variable].outcome
        }

    @cached_property
    def _best(self) -> dict[Variable, Change]:
        """Each variable's largest clear change, for a level that is not rare if there is one."""

        def merit(change: Change) -> tuple[bool, bool, bool, float]:
            size = abs(change.estimate) if change.is_clear else change.clarity
            return self.is_plausible(change), change.is_clear, not self._is_rare(change), size

        best = {c.variable: c for c in sorted(self.changes, key=merit)}
        return {variable: best[variable] for variable in self.variables.clarity}

    def _is_rare(self, change: Change) -> bool:
        variable = change.variable
        if variable.levels is None:
            return False
        level = variable.levels[1 + switches(variable).index(change.words)]
        return bool(np.mean(variable.values == level) < RARE / len(variable.levels))

    def level_of(self, change: Change) -> str:
        return change.variable.label(1 + switches(change.variable).index(change.words))

    def is_telling(self, change: Change) -> bool:
        is_sound = self.is_plausible(change) and not self.is_centred(change.variable)
        return change.is_clear and is_sound

    def is_centred(self, variable: Variable) -> bool:
        """Whether it is a factor that is only the `by` of splines, whose curves are all centred."""
        fit, name = self.fit, variable.name
        own = [s for s in smooths_of(fit, self.quantity) if name in columns_of(*s.term)]
        if not (fit.encoder.parsed and own) or variable.slopes:
            return False
        used, sides = (
            Quantity(fit.family, self.quantity).predictors,
            fit.encoder.parsed.terms_by_owner,
        )
        terms = (term for owner in sides if owner.position in used for term in sides[owner])
        if name in columns_of(*(part for term in terms for part in term)):
            return False
        factors = {curve.smooth.name for curve in fit.encoder.curves if curve.level is not None}
        return all(
            s.name in factors and s.call.function == "s" and name in columns_of(s.by) for s in own
        )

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
        variables, known = [change.variable for change in self.leading], self._bending
        others = [variable for variable in variables if variable not in known]
        found = known | curves(self.fit, others, self.quantity)
        return {variable: found[variable] for variable in variables}
