"""The effects that a report states, and their order."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pmlcore.formula.expressions import columns_of
from pmlcore.pages import ratios, wording
from pmlcore.pages.dependence import Dependence
from pmlcore.pages.horizon import stated_quantity
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event, responses
from pmlcore.prediction.averages import outcomes
from pmlcore.prediction.changes import (
    Change,
    Clearest,
    changes,
    clearest_variables,
    in_drawn_rows,
    in_ratios,
    round_steps,
)
from pmlcore.prediction.contrasts import Contrast, across, of_bend, of_step, switches
from pmlcore.prediction.curves import Curves, curves
from pmlcore.prediction.interactions import Interaction, moderators
from pmlcore.prediction.quantities import Of, Quantity, Timed
from pmlcore.prediction.smooths import smooths_of
from pmlcore.prediction.spans import Span, bends, spans
from pmlcore.prediction.variables import RARE, Variable, variables_of

MOST_VARIABLES, MOST_INTERACTING, MOST_FINDINGS = 20, 8, 6
FINEST_POINTS = 0.001  # of a share without the event


@dataclass(frozen=True, eq=False)
class StatedEffects:
    """The effects on the mean, or on the parameter that `of` names, computed when first needed.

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
        """The variables that the report has room for. The focus is always among them."""
        return clearest_variables(self.fit, MOST_VARIABLES, self.quantity, self.focus)

    @cached_property
    def names(self) -> list[str]:
        """The columns of all the variables."""
        return [*{v.absence_of or v.name: None for v in variables_of(self.fit, self.quantity)}]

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
        variables = [*filter(self._has_ratio, self.variables.clarity)]
        found = changes(self.fit, variables, "link", self.contrasts) if variables else []
        return {change.words: change for change in found if change.sd > 1e-12}

    def _has_ratio(self, variable: Variable) -> bool:
        fit = self.fit
        if self.of != "mean" or self.in_ratios or fit.family.linear_predictors:
            return False
        return bool(wording.ratio(fit)) and not ratios.changes_shape(fit, variable)

    @cached_property
    def contrasts(self) -> dict[Variable, Contrast]:
        """How each number is changed."""
        steps = {variable: of_step(variable, step) for variable, step in self.steps.items()}
        return steps | self._bent | {span.variable: span.contrast for span in self._spans}

    @cached_property
    def steps(self) -> dict[Variable, float]:
        """The step of each number that is changed by a step around each row's value."""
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
        return self._curves_along(learned)

    def _curves_along(self, numbers: Sequence[Variable]) -> dict[Variable, Curves]:
        over, given = in_drawn_rows(self.fit, numbers, self.quantity)
        found = curves(self.fit, [*given], self.quantity, over)
        return {given[variable]: own for variable, own in found.items()}

    @cached_property
    def _all_spans(self) -> list[Span]:
        bent = {variable: own for variable, own in self._bending.items() if bends(own)}
        return spans(self.fit, bent, self.quantity)

    @cached_property
    def _spans(self) -> list[Span]:
        """The changes from lowest to highest point of the curves that are clearly not flat."""
        clear = {span.variable for span in self._all_spans if span.is_clear}
        return [span for span in self._all_spans if span.variable in clear]

    def has_curve(self, variable: Variable) -> bool:
        return any(span.variable is variable for span in self._all_spans)

    @cached_property
    def _uncurved(self) -> list[Variable]:
        curved = {span.variable for span in self._spans}
        return [variable for variable in self.variables.clarity if variable not in curved]

    @cached_property
    def dependences(self) -> dict[Variable, Dependence]:
        """The clearest interaction of the focus, or of each of the clearest variables."""
        clarity, of = self.variables.clarity, "link" if self.of == "mean" else self.of
        clearest = sorted(clarity, key=lambda v: -clarity[v])[:MOST_INTERACTING]
        found, p_values = {}, dict[Collection[str], float]()
        for x in [self.focused] if self.focused else clearest:
            if not (others := moderators(self.fit, x, of)) or self.is_centred(x):
                continue
            shared = (np.intersect1d(x.columns, other.columns) for other in others)
            by = others.pop(np.argmax([self.variables.by_column[j].max(initial=0) for j in shared]))
            # A pair shares one test, unless a jump may show in one direction alone.
            pair, names = Interaction(self.fit, x, by), (x.name, by.name)
            key = names if _jumps(x) or _jumps(by) else frozenset(names)
            if key not in p_values:
                p_values[key] = pair.p_value(of)
            misses_the_jump = _jumps(by) and p_values[key] == 1
            if misses_the_jump or np.isnan(p_values[key]):
                continue
            found[x] = Dependence(
                pair,
                p_values[key],
                others=[other.name for other in others],
                of=self.quantity,
                contrast=(self.contrasts if self.focused else self._across).get(x),
                may_bend=x in self._bending,
                has_ratio=self._has_ratio(x),
                is_plausible=self.is_plausible,
            )
        return found

    def split(self, variable: Variable) -> Dependence | None:
        """A variable's interaction, if it is shown in full: one that is clear, or the focus's."""
        found = self.dependences.get(variable)
        return found if found and (found.is_clear or (self.focused and found.stated)) else None

    # Which of them matter most

    @cached_property
    def leading(self) -> list[Change]:
        """One change for the focus, or for each of the variables that matter most.

        The clear ones come first, by the size of their `reaches`, and then the nearly clear. That a
        value is missing is seldom what was asked about, so it follows the other clear ones.
        """
        if self.focused:
            return [self._best[self.focused]]

        def rank(change: Change) -> tuple[bool, bool, float]:
            if self.is_telling(reach := self.reaches[change.variable]):
                return True, not change.variable.absence_of, abs(reach.estimate)
            return False, False, max(change.clarity, self.variables.clarity[change.variable])

        return sorted(self._best.values(), key=rank, reverse=True)[:MOST_FINDINGS]

    @property
    def first(self) -> Change | None:
        """The change that a page opens with. There is none if several are all unclear."""
        first = self.leading[0]
        return first if len(self.leading) == 1 or self.is_telling(self.compared(first)) else None

    @property
    def drawn_first(self) -> Variable | None:
        """The variable whose own plot opens the page. Otherwise a ranking of them all does."""
        if not (first := self.first) or not self.has_plot(first.variable):
            return None
        has_shape = self.has_curve(first.variable) or self.split(first.variable)
        return first.variable if len(self.leading) == 1 or has_shape else None

    def has_plot(self, variable: Variable) -> bool:
        """Whether the average prediction along a leading variable is known anywhere."""
        if self.quantity == "link":
            return False
        split = self.split(variable)
        each = split.curves.values() if split else [self.curves[variable]]
        return any(table["estimate"].notna().any() for own in each for table in own.values())

    @cached_property
    def reaches(self) -> dict[Variable, Change]:
        """Each variable's change over its usual range, by which variables can be compared."""
        spanned = {span.variable for span in self._spans}
        numbers = [v for v in self._across if v not in spanned and not self.split(v)]
        found = changes(self.fit, numbers, self.quantity, self._across)
        wide = {c.variable: c for c in found if c.outcome == self._best[c.variable].outcome}
        splits = {v: split.reach for v in self.dependences if (split := self.split(v))}
        return self._best | wide | splits

    @cached_property
    def _across(self) -> dict[Variable, Contrast]:
        """Each number's contrast over its usual range. A jump keeps the one that crosses it."""
        return {v: across(v) if v.smooth else each for v, each in self.contrasts.items()}

    def spans_one_step(self, variable: Variable) -> bool:
        """Whether a number's usual range is as long as its step, so that one change says both."""
        wide = self._across[variable]
        return np.allclose(wide.after - wide.before, self.steps.get(variable, np.nan))

    def compared(self, change: Change) -> Change:
        """What stands for a leading change: among several variables, it is one of the `reaches`."""
        return self.reaches[change.variable] if len(self.leading) > 1 else change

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
        counts = variable.counts
        return bool(counts[1 + switches(variable).index(change.words)] < RARE * counts.max())

    def level_of(self, change: Change) -> str:
        return change.variable.label(1 + switches(change.variable).index(change.words))

    def is_telling(self, change: Change) -> bool:
        is_sound = self.is_plausible(change) and not self.is_centred(change.variable)
        return bool((change.is_clear and is_sound) or self.split(change.variable))

    def is_centred(self, variable: Variable) -> bool:
        """Whether it is a factor that is only the `by` of splines, whose curves are all centred."""
        fit, name = self.fit, variable.name
        own = [s for s in smooths_of(fit, self.quantity) if name in columns_of(*s.term)]
        if not (fit.encoder.parsed and own) or variable.slopes:
            return False
        used = Quantity(fit.family, self.quantity).predictors
        sides = fit.encoder.parsed.terms_by_owner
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
        """The response's range, or no limit if predictions are bounded, ratios or have offsets."""
        fit = self.fit
        has_offset = "offset" in fit.encoder.expressions
        if fit.family.scores or fit.follow_up or has_offset or self.in_ratios or self.of != "mean":
            return np.inf
        return 1.01 * np.ptp(responses(fit, "a report")) or np.inf

    @cached_property
    def curves(self) -> dict[Variable, Curves]:
        """The curves of the leading variables, unless a clear interaction takes their place."""
        plain = (c.variable for c in self.leading if self.focused or not self.split(c.variable))
        variables, known = [*plain], self._bending
        numbers = [v for v in variables if v.levels is None and v not in known]
        factors = curves(self.fit, [v for v in variables if v.levels is not None], self.quantity)
        return known | self._curves_along(numbers) | factors


def _jumps(variable: Variable) -> bool:
    """Whether it is a number with a threshold. Its usual values may all lie on one side."""
    return variable.levels is None and not variable.smooth
