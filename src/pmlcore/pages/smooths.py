"""The panels of a fit's smooth terms."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from pmlcore.io.labels import Label
from pmlcore.pages.wording import link_scale
from pmlcore.posterior import Posterior
from pmlcore.prediction.smooths import PartialEffect, partial_effects
from pmlcore.report import Panel, smooths
from pmlcore.report.canvas import shortened

MOST_PANELS, MOST_SHARING = 24, 4


def first_effects(fit: Posterior) -> list[PartialEffect]:
    """As many as there is room to draw, with a panel for each linear predictor."""
    most = max(1, MOST_PANELS // (len(fit.family.linear_predictors) or 1))
    return list(islice(partial_effects(fit), most))


def panels(fit: Posterior, effects: Sequence[PartialEffect] | None = None) -> list[Panel]:
    """A smooth's curves by a factor share a panel if they are few."""
    by_smooth = groupby(effects or first_effects(fit), lambda effect: effect.smooth.title)
    return [
        _panel(fit, sharing, outcome)
        for _, own in by_smooth
        for sharing in _shared(list(own))
        for outcome in sharing[0].tables
    ]


def _shared(effects: list[PartialEffect]) -> Iterator[list[PartialEffect]]:
    if len(effects) <= MOST_SHARING and not effects[0].is_surface:
        yield effects
    else:
        yield from ([effect] for effect in effects)


def _panel(fit: Posterior, effects: list[PartialEffect], outcome: Label | None) -> Panel:
    first, smooth = effects[0], effects[0].smooth
    is_level = first.level is not None and len(effects) == 1
    notes = [f"{smooth.by.name} = {first.level}"] if smooth.by and is_level else []
    notes += [] if outcome is None else [f"{outcome} against {next(iter(fit.family.scores))}"]
    edf = f", edf {first.edf:.1f}" * (len(effects) == 1)
    title = "\n".join([shortened(smooth.title, 35 - len(edf)) + edf, *notes])
    x, *others = smooth.inputs
    if first.cycle:
        days = " days" * (fit.encoder.types.get(x) == "date")
        x = f"{x}, in one cycle of {first.cycle:g}{days}"
    y = (
        f"Slope of {smooth.by.name}"
        if smooth.by and first.is_slope
        else f"Effect on {link_scale(fit, owner=smooth.owner)}"
    )
    if first.is_surface:
        table = first.tables[outcome]
        return smooths.surface(title, (x, others[0], y), table, first.edges, first.counts)
    tables = [(f"{shortened(e.level, 13)} (edf {e.edf:.1f})", e.tables[outcome]) for e in effects]
    rugs = [effect.counts for effect in effects if effect.counts is not None]
    return smooths.curves(title, (x, y), tables, first.edges[0], rugs)
