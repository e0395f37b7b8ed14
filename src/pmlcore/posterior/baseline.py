"""The baseline hazard of a Cox fit, from its rows and its draws."""

import numpy as np

from pmlcore.design import Design, Times
from pmlcore.design.survey import Survey
from pmlcore.errors import ModelError
from pmlcore.families.baseline import KNOTS_IN_PIECE, Baseline, knot_numbers
from pmlcore.families.cox import Timeline
from pmlcore.inference import Result
from pmlcore.inference.draws import Draws
from pmlcore.model import Model
from pmlcore.model.risk_blocks import RiskBlocks
from pmlcore.parallel import serial_blas

FEW_STRATA, MOST_STRATA = 6, 2000
CELLS = 2**22  # draws x positions of a state that are held at once
EVENTLESS = 1e-9  # the weight of a time without events in its piece's ratio


def are_sparse(strata: int, events: float, needed: float) -> bool:
    """Whether strata are many, and have under the `needed` events each, as matched sets do."""
    return strata > max(FEW_STRATA, min(MOST_STRATA, events / needed))


def require_few_strata(count: int) -> None:
    if count > MOST_STRATA:
        raise ModelError(
            f"Each of the {count:,} strata would need a baseline hazard, past the limit of "
            f'{MOST_STRATA:,}. summary() and predict(of="link") need none. For survival curves, '
            "use a group term such as (1 | g) in place of strata(g)."
        )


def estimated_state(model: Model, result: Result, centre: np.ndarray) -> np.ndarray:
    """The coefficients of the `centre`, with the draws' mean group effects."""
    state, own = Draws.of(model, result).mean(model), model.index.coefficients
    state[own] = model.unconstrain(centre, [root[0, 0] for root in result.roots])[own]
    return state


def draw_baseline(
    design: Design, model: Model, result: Result, centre: np.ndarray, seed: int
) -> Baseline:
    """It has a draw for each of those that have their group effects. `centre` is the estimate."""
    rows, drawn = model.likelihood, Draws.of(model, result)
    assert isinstance(rows, RiskBlocks) and design.response is not None
    watched = Times.of(model.family.encode(design.response))
    line, state = Timeline.of(watched, design.strata), estimated_state(model, result, centre)

    (risks, denominators, _), shares = rows.density().risks(state), rows.steps.shares
    inverses = np.where(denominators > 1e-200, 1 / denominators, 0)  # Else no row is at risk.
    events, jumps, variances = (np.bincount(rows.times, shares * inverses**k) for k in range(3))
    if survey := design.survey:
        variances = np.multiply(variances, _design_effect(survey, rows, state))
    units = np.full(len(jumps), np.inf)
    np.minimum.at(units, rows.times, inverses)
    entries, exposures = _time_at_risk(line, watched, risks * rows.frequencies(), units)

    pieces, weights = _pieces(line, variances, units), shares + EVENTLESS * (inverses > 0)
    parts = np.array_split(drawn.kept.ravel(), -(-drawn.kept.size * len(state) // CELLS))
    with serial_blas():
        sums = [rows.hazards(drawn.states(model, x), pieces[rows.times], weights) for x in parts]
    estimate = np.maximum(np.bincount(pieces[rows.times], weights * inverses), 1e-300)
    ratios = (np.concatenate(sums) / estimate).T.clip(1e-30, 1e30).astype(np.float32, order="C")
    by_time = entries, events, exposures, jumps, variances, units, pieces
    return Baseline(line.strata, line.times, *by_time, ratios, seed)


def _design_effect(survey: Survey, rows: RiskBlocks, state: np.ndarray) -> float:
    """That of the martingale residuals' total, and at least 1. It allows for Student's tails."""
    residuals = rows.density().derivatives(state)[1][0] * rows.frequencies()
    variance = survey.covariance(np.bincount(survey.unit_of_row, residuals)[:, None]).item()
    return max(variance / rows.events, 1) * survey.widening**2


def _pieces(line: Timeline, variances: np.ndarray, units: np.ndarray) -> np.ndarray:
    starts = np.flatnonzero(np.diff(line.strata)) + 1
    each = map(knot_numbers, np.split(variances, starts), np.split(units, starts))
    numbers = np.array([np.concatenate([*each]) // KNOTS_IN_PIECE, line.strata])
    return np.append(0, np.diff(numbers).any(axis=0).cumsum())


def _time_at_risk(
    line: Timeline, watched: Times, risks: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `entries` and the `exposures`. Rows may come and go between the listed times."""
    count, came = len(line.times), np.maximum(watched.entry, 0)
    entries, first = np.full(count, np.inf), np.searchsorted(line.strata, line.strata)
    np.minimum.at(entries, line.first, came)
    before = np.where(first == np.arange(count), entries, np.roll(line.times, 1))
    exposures = (line.times - before) * np.divide(1, units, out=0 * units, where=units > 0)
    for sign, places, times in (1, line.end, watched.lower), (-1, line.begin, came):
        within = np.append(first, -1)[places] == line.first
        spent = risks[within] * (times[within] - before[places[within]])
        exposures += sign * np.bincount(places[within], spent, count)
    return entries[first], exposures.clip(0)
