"""The size of a change as text, and what it is a change in."""

from math import log

from pmlcore.pages import wording
from pmlcore.pages.stated_effects import StatedEffects
from pmlcore.prediction.changes import Change
from pmlcore.prediction.quantities import Timed
from pmlcore.report.digits import effect_interval, ratios

NEGLIGIBLE = 0.01  # points of a share without the event
VAST, VAGUE = log(1000), log(10)  # the far end of a log ratio's interval, and its width
TIMES = "\N{MULTIPLICATION SIGN}"


def figure(effects: StatedEffects, change: Change) -> str:
    """A change's size alone, with its sign and unit."""
    estimate = numbers(effects, change)[0]
    if effects.in_ratios:
        return TIMES + estimate
    return f"{'+' * bool(change.estimate > 0)}{estimate}{' pts' * effects.in_points}"


def numbers(effects: StatedEffects, change: Change, sign: float = 1) -> list[str]:
    """Its estimate and the ends of its interval. A `sign` of -1 turns a fall into its size."""
    if effects.in_ratios:
        return ratios([change.estimate, change.lower, change.upper])
    scale = sign * (100 if effects.in_points else 1)
    ends = sorted([scale * change.lower, scale * change.upper])
    return effect_interval(scale * change.estimate, *ends, finest=effects.finest)


def as_ratio(change: Change) -> str:
    """A change in a logarithm as in "2.1 (1.4 to 3.2)", or "190 or more" if it `is_open_ended`."""
    if not is_open_ended(change):
        return "{} ({} to {})".format(*ratios([change.estimate, change.lower, change.upper]))
    _, lower, upper = ratios([change.estimate, change.lower, change.upper])
    return f"{lower} or more" if change.lower > 0 else f"{upper} or less"


def is_open_ended(change: Change) -> bool:
    """Whether a log ratio is vast and vague, as where a term all but separates the classes.

    The rows then bound it on the side of no effect. The prior or a row or two set the rest.
    """
    near, far = (change.lower, change.upper) if change.lower > 0 else (-change.upper, -change.lower)
    return bool(near > 0 and far > VAST and far - near > VAGUE)


def is_negligible(effects: StatedEffects, change: Change) -> bool:
    """Whether it is a change in survival that is surely too small to be worth its digits."""
    most = 100 * max(abs(change.lower), abs(change.upper))
    return isinstance(effects.quantity, Timed) and most < NEGLIGIBLE


def changed(effects: StatedEffects, change: Change) -> str:
    """The quantity that changes, in words."""
    fit, of = effects.fit, effects.quantity
    if isinstance(of, Timed):
        return f"share without the event at {wording.moment(fit, of.time)}"
    if of == "link":
        return "hazard"
    if effects.in_ratios:
        return f"{wording.multiplied(fit)} of {fit.encoder.response_name}"
    if change.outcome is not None:
        return f"probability of {wording.event_name(fit, change.outcome)}"
    return "predicted " * (of == "mean" and not effects.in_points) + wording.target(fit, of)


def sized(effects: StatedEffects, change: Change, sign: float = 1) -> str:
    """Its `numbers`, as in "3.1 points (1.9 to 4.4)"."""
    estimate, lower, upper = numbers(effects, change, sign)
    unit = " point" if estimate.lstrip("\N{MINUS SIGN}") == "1" else " points"
    return f"{estimate}{unit * effects.in_points} ({lower} to {upper})"


def signed(effects: StatedEffects, change: Change) -> str:
    mark = TIMES if effects.in_ratios else "+" * bool(change.estimate > 0)
    return mark + sized(effects, change)
