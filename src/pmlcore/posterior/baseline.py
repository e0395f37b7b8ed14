"""The baseline hazard of a Cox fit, from its rows and its draws."""

from collections.abc import Iterable
from functools import partial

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
    design: Design,
    model: Model,
    result: Result,
    centre: np.ndarray,
    seed: int,
    imputations: Iterable[tuple[Model, np.ndarray]] = (),
) -> Baseline:
    """The baseline hazard at the estimate `centre`, and at each draw that kept its group effects.

    Any `imputations` give each one's model and the numbers of its draws. A draw then meets the
    table that it came from, and the estimate has the tables' mean hazard in each piece.
    """
    rows = model.likelihood
    assert isinstance(rows, RiskBlocks) and design.response is not None
    watched = Times.of(model.family.encode(design.response))
    line, state = Timeline.of(watched, design.strata), estimated_state(model, result, centre)

    (risks, denominators, _), shares = rows.density().risks(state), rows.steps.shares
    inverses = _inverses(denominators)
    events, jumps, variances = (np.bincount(rows.times, shares * inverses**k) for k in range(3))
    if survey := design.survey:
        variances = np.multiply(variances, _design_effect(survey, rows, state))
    units = np.full(len(jumps), np.inf)
    np.minimum.at(units, rows.times, inverses)
    entries, exposures = _time_at_risk(line, watched, risks * rows.frequencies(), units)

    pieces = _pieces(line, variances, units)
    rises = partial(_rises, result=result, centre=centre, pieces=pieces)
    with serial_blas():
        each = [rises(*pair) for pair in imputations] or [rises(model, None)]
    estimates, numbers, sums = zip(*each, strict=True)
    estimate, sums = (
        np.mean(estimates, axis=0),
        np.concatenate(sums)[np.argsort(np.hstack(numbers))],
    )
    ratios = (sums / estimate).T.clip(1e-30, 1e30).astype(np.float32, order="C")
    k = (estimate / _estimated_rises(rows, state, pieces)[0])[pieces]
    by_time = entries, events, exposures / k, jumps * k, variances * k**2, units * k, pieces
    return Baseline(line.strata, line.times, *by_time, ratios, seed)


def _rises(
    model: Model, numbers: np.ndarray | None, result: Result, centre: np.ndarray, pieces: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The estimate's hazard in each piece, the draws' `numbers`, and those draws' hazards."""
    rows, drawn = model.likelihood, Draws.of(model, result)
    assert isinstance(rows, RiskBlocks)
    estimate, weights = _estimated_rises(rows, estimated_state(model, result, centre), pieces)
    numbers = drawn.kept.ravel() if numbers is None else numbers
    parts = np.array_split(numbers, -(-len(numbers) * model.index.size // CELLS))
    sums = [rows.hazards(drawn.states(model, x), pieces[rows.times], weights) for x in parts]
    return estimate, numbers, np.concatenate(sums)


def _estimated_rises(
    rows: RiskBlocks, state: np.ndarray, pieces: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The hazard in each piece, and each denominator's weight in it."""
    inverses = _inverses(rows.density().risks(state)[1])
    weights = rows.steps.shares + EVENTLESS * (inverses > 0)
    return np.maximum(np.bincount(pieces[rows.times], weights * inverses), 1e-300), weights


def _inverses(denominators: np.ndarray) -> np.ndarray:
    """1 / denominators, and 0 where no row is at risk."""
    return np.where(denominators > 1e-200, 1 / denominators, 0)


def _design_effect(survey: Survey, rows: RiskBlocks, state: np.ndarray) -> float:
    """The design effect of the martingale residuals' total, at least 1, widened for Student's t."""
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
