"""A variable's effect in words."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from pmlcore.formula.expressions import Call, Column
from pmlcore.pages import wording
from pmlcore.pages.dependence import Dependence
from pmlcore.pages.ratios import varies_by_row
from pmlcore.pages.sizes import NEGLIGIBLE, as_ratio, changed, figure, is_negligible, signed, sized
from pmlcore.pages.stated_effects import StatedEffects
from pmlcore.prediction.averages import why_undetermined
from pmlcore.prediction.changes import Change
from pmlcore.prediction.curves import cycle_of
from pmlcore.prediction.spans import Span
from pmlcore.report import Finding
from pmlcore.report.blocks import Tone
from pmlcore.report.digits import rounded

MOST_OTHERS = 3  # levels that are spelt out beside the leading one
STEEP = 0.75  # of a curve's range, within one half of its run
MARGINAL = "Only one of the two intervals rules out no effect, so this is a borderline case."
TURNS = {  # by whether a curve peaks, and whether it dips
    (True, False): "rises to a peak and falls again",
    (False, True): "falls to a trough and rises again",
    (True, True): "goes both up and down",
}


class Statement(NamedTuple):
    """A sentence that stands alone, the `detail` that follows, and a `figure` that sums it up."""

    figure: str
    headline: str
    detail: str = ""
    tone: Tone = "plain"

    @property
    def finding(self) -> Finding:
        return Finding(self.figure, joined(self.headline, self.detail), self.tone)


def joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def statement(effects: StatedEffects, change: Change) -> Statement:
    """What to say of a variable, given its leading `change`."""
    if not (dependence := effects.dependences.get(change.variable)):
        return _on_average(effects, change)
    if dependence.is_clear:
        return _interaction(effects, dependence)
    said = _on_average(effects, change)
    if not effects.is_plausible(change):
        return said
    doubt = f"Its effect does not clearly depend on {dependence.pair.by.name}."
    is_brief = effects.split(change.variable) and len(dependence.stated) <= MOST_OTHERS
    each = _at_each(effects, dependence, said.headline) if is_brief else ""
    return said._replace(detail=joined(said.detail, doubt, each))


def _interaction(effects: StatedEffects, dependence: Dependence) -> Statement:
    stated, by = [*dependence.stated.values()], dependence.pair.by.name
    what = changed(effects, stated[0])
    headline = f"The effect of {dependence.pair.x.name} on the {what} depends on {by}."
    signs = {np.sign(change.estimate) * change.is_clear for change in stated}
    if signs in ({1}, {-1}) and not dependence.is_curved:
        verb = "raises" if signs == {1} else "lowers"
        headline = f"{stated[0].words} {verb} the {what}, by an amount that depends on {by}."
    detail = joined(_at_each(effects, dependence, headline), _ratio_at_each(effects, dependence))
    if dependence.others:
        detail += f" The model lets it vary with {wording.in_turn(dependence.others)} too."
    least, most = (pick(stated, key=lambda c: c.estimate) for pick in (min, max))
    sizes = f"{figure(effects, least).removesuffix(' pts')} to {figure(effects, most)}"
    return Statement("varies" if dependence.is_curved else sizes, headline, detail)


def _at_each(effects: StatedEffects, dependence: Dependence, headline: str) -> str:
    """The effect at each value of the other variable, to follow a `headline`."""
    by = dependence.pair.by
    stated = {f"{by.name} = {label}": change for label, change in dependence.stated.items()}
    if dependence.is_curved:
        text = joined(*(_curve_where(effects, *pair) for pair in stated.items()))
    else:
        sizes = (f"{signed(effects, change)} where {place}" for place, change in stated.items())
        words = next(iter(stated.values())).words
        opening = "The change" if headline.startswith(words) else f"For {words}, the change"
        text = f"{opening} is {wording.in_turn(sizes)}."
    is_cut = by.levels is not None and len(by.levels) > len(dependence.changes)
    return text + f" {by.name} has further levels, which are not shown." * is_cut


def _curve_where(effects: StatedEffects, place: str, span: Change) -> str:
    if not (isinstance(span, Span) and span.is_clear):
        return f"Where {place} the curve could be flat."
    return f"Where {place} it {_shape(effects, span)}, over {_range(effects, span)}."


def _ratio_at_each(effects: StatedEffects, dependence: Dependence) -> str:
    logs = [dependence.log_ratios.get((label, c.words)) for label, c in dependence.stated.items()]
    if not all(logs):
        return ""
    each = wording.in_turn(as_ratio(log) for log in logs if log)
    name = wording.ratio_in_full(effects.fit).replace("ratio", "ratios", 1)
    return f"The {'average ' * bool(dependence.others)}{name} are {each}."


def _on_average(effects: StatedEffects, change: Change) -> Statement:
    fit, name = effects.fit, change.variable.name
    if not change.is_determined:
        return Statement("?", f"The effect of {name} is unknown.", why_undetermined(fit), "quiet")
    if effects.is_centred(change.variable):
        headline = f"Each level of {name} has its own curve, but the model gives them one average."
        return Statement("=", headline, f"To let that differ, add {name} to the formula.", "quiet")
    if not effects.is_plausible(change):
        detail = (
            "Changing it and nothing else moves the predictions by more than the whole range of "
            f"{fit.encoder.response_name}, since they run off where rows are few. Use fewer terms "
            "or interactions, or the logarithm of a column that has a long tail."
        )
        return Statement("?", f"The model gives no sound figure for {name}.", detail, "quiet")
    if isinstance(change, Span):
        return _curve(effects, change)
    wide = effects.compared(change)
    if effects.has_curve(change.variable) and not wide.is_clear:
        headline = f"The {changed(effects, change)} may not change with {name}."
        detail = f"Its curve could be flat: {wide.words} gives {signed(effects, wide)}."
        return Statement(figure(effects, wide), headline, detail, "quiet")
    said = _contrast(effects, wide)
    if wide.words == change.words:
        return said._replace(detail=_beside(effects, change))
    if is_negligible(effects, change) or effects.spans_one_step(change.variable):
        return said._replace(detail=_ratio(effects, change, f" of {change.words}"))
    step, ratio = (
        f"For {change.words}, the change is {signed(effects, change)}",
        _ratio(effects, change),
    )
    return said._replace(
        detail=f"{step}, and {ratio[0].lower()}{ratio[1:]}" if ratio else f"{step}."
    )


def _beside(effects: StatedEffects, change: Change) -> str:
    if is_negligible(effects, change):
        return _ratio(effects, change)
    others = _other_class(effects, change) or _other_levels(effects, change)
    return joined(_averages(effects, change), _ratio(effects, change), others)


def may_be_chance(change: Change, tries: int) -> bool:
    """Whether it would not be clear if its interval allowed for its being the best of several."""
    return bool(change.clarity < ndtri(1 - 0.025 / tries))


def _contrast(effects: StatedEffects, change: Change) -> Statement:
    what = changed(effects, change)
    if is_negligible(effects, change):
        headline = f"{change.words} changes the {what} by less than {NEGLIGIBLE} points."
        return Statement("\N{ALMOST EQUAL TO}\N{NO-BREAK SPACE}0 pts", headline, tone="quiet")
    if not change.is_clear:
        effect = f"makes no clear difference to the {what}: {signed(effects, change)}"
    elif effects.in_ratios:
        effect = f"multiplies the {what} by {sized(effects, change)}"
    else:
        rises, (_, rise, fall) = change.lower > 0, wording.meaning(effects.fit, effects.of)
        size = sized(effects, change, 1 if rises else -1)
        effect = f"{'raises' if rises else 'lowers'} the {what} by {size}"
        effect += f", which {rise if rises else fall}" * bool(rise)
    tone: Tone = "plain" if change.is_clear else "quiet"
    return Statement(figure(effects, change), f"{change.words} {effect}.", tone=tone)


def _averages(effects: StatedEffects, change: Change) -> str:
    """The average prediction at the two levels that a change compares."""
    if change.variable.levels is None or effects.in_ratios or effects.of != "mean":
        return ""
    averages = effects.curves[change.variable][change.outcome]["estimate"]
    before = averages[[change.variable.label(0)]].iloc[0]
    values, scale = np.array([before, before + change.estimate]), 100 if effects.in_points else 1
    if np.isnan(before):
        return ""
    values = values.clip(0, 1) if effects.in_points else values
    width = min(change.upper - change.lower, 4 * (change.estimate - change.lower))
    ends = rounded(list(scale * values), scale * width, effects.finest)
    return "That is from {} to {}.".format(*(x + "%" * effects.in_points for x in ends))


def _ratio(effects: StatedEffects, change: Change, which: str = "") -> str:
    """The same change as a ratio of odds, rates, means, hazards or times."""
    fit, varies = effects.fit, varies_by_row(change.variable)
    if effects.quantity == "link" and varies:
        return "That is a geometric mean, since the ratio differs between rows."
    if log := effects.log_ratios.get(change.words):
        verb = "differs between rows, with a geometric mean of" if varies else "is"
        text = f"The {wording.ratio_in_full(fit)}{which} {verb} {as_ratio(log)}."
        # Unless more than the ratio goes into the change, the two differ only at the margin.
        is_alike = not (varies or which or fit.encoder.modelled or is_negligible(effects, change))
        is_marginal = is_alike and log.is_clear != change.is_clear
        return joined(text, MARGINAL * is_marginal)
    match fit.encoder.parsed and fit.encoder.parsed.response:
        case Call(function="log", arguments=[Column(name=name)]) if (
            effects.of == "mean" and not fit.family.ratio
        ):
            return f"In {name} itself that is a factor of {as_ratio(change)}."
    return ""


def _other_levels(effects: StatedEffects, change: Change) -> str:
    own = (c for c in effects.changes if c.variable == change.variable and c.is_determined)
    others = [c for c in own if c.outcome == change.outcome and c is not change]
    if not others:
        return ""
    if len(others) > MOST_OTHERS:
        text = f"The table of effects has {len(others)} more levels"
        if not change.is_clear:
            return f"{text}, and none of those differs clearly either."
        by_chance = may_be_chance(change, 1 + len(others))
        return f"{text}{', and this one may stand out by chance' * by_chance}."
    name, reference = change.variable.name, change.variable.label(0)
    sizes = (f"{signed(effects, c)} for {effects.level_of(c)}" for c in others)
    return f"Against {name} = {reference}, the change is {wording.in_turn(sizes)}."


def _other_class(effects: StatedEffects, change: Change) -> str:
    """A sentence on the class whose probability moves most the other way."""
    own = (c for c in effects.changes if c.words == change.words and c.is_clear)
    rivals = [c for c in own if c.estimate * change.estimate < 0]
    if not (change.is_clear and rivals):
        return ""
    rival = max(rivals, key=lambda c: abs(c.estimate))
    verb, sign = ("raises", 1) if rival.estimate > 0 else ("lowers", -1)
    which = wording.event_name(effects.fit, rival.outcome)
    return f"It {verb} that of {which} by {sized(effects, rival, sign)}."


def _curve(effects: StatedEffects, span: Span) -> Statement:
    """A curve has no one slope, so its shape and its range are given."""
    what, name = changed(effects, span), span.variable.name
    size = figure(effects, span).removeprefix("+")
    rise = wording.meaning(effects.fit, effects.of).rise
    places = f"lowest near {span.lowest} and highest near {span.highest}"
    opening = "It" if cycle_of(effects.fit, span.variable) else "Over the middle 96% of the rows it"
    detail = joined(
        f"{opening} is {places}, {_range(effects, span)}.",
        _ratio(effects, span, f" of {span.words}"),
        f"A higher value {rise}." * bool(rise),
    )
    headline = f"The {what} follows a curve in {name}, which {_shape(effects, span)}."
    return Statement(f"\N{UP DOWN ARROW}\N{NO-BREAK SPACE}{size}", headline, detail)


def _range(effects: StatedEffects, span: Span) -> str:
    return f"a {'factor' if effects.in_ratios else 'range'} of {sized(effects, span)}"


def _shape(effects: StatedEffects, span: Span) -> str:
    if period := cycle_of(effects.fit, span.variable):
        return f"repeats every {period:g}{' days' * (span.variable.kind == 'date')}"
    if span.turns > 1:
        return TURNS[True, True] + ", several times" * (span.turns > 3)
    if span.peaks or span.dips:
        return TURNS[span.peaks, span.dips]
    pace = " and then levels off" if span.early > STEEP else " mostly at high values"
    return ("rises" if span.rises else "falls") + pace * (not 1 - STEEP <= span.early <= STEEP)
