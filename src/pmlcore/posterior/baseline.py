"""The baseline hazard of a Cox fit, from its rows and its draws."""

import numpy as np

from pmlcore.design import Design, Times
from pmlcore.errors import ModelError
from pmlcore.families.baseline import KNOTS_IN_PIECE, Baseline, knot_numbers
from pmlcore.families.cox import Timeline
from pmlcore.inference import Result
from pmlcore.inference.draws import Draws
from pmlcore.model import Model
from pmlcore.model.risk_blocks import RiskBlocks
from pmlcore.parallel import serial_blas

MOST_STRATA = 2000
CELLS = 2**22  # draws x positions of a state that are held at once
EVENTLESS = 1e-9  # the weight of a time without events in its piece's ratio


def require_few_strata(count: int) -> None:
    if count > MOST_STRATA:
        raise ModelError(
            f"Each of the {count:,} strata would need a baseline hazard, past the limit of "
            f'{MOST_STRATA:,}. summary() and predict(of="link") need none. For survival curves, '
            "use a group term such as (1 | g) in place of strata(g)."
        )


def draw_baseline(
    design: Design, model: Model, result: Result, centre: np.ndarray, seed: int
) -> Baseline:
    """It has a draw for each of those that have their group effects. `centre` is the estimate."""
    rows, drawn = model.likelihood, Draws.of(model, result)
    assert isinstance(rows, RiskBlocks) and design.response is not None
    watched = Times.of(model.family.encode(design.response))
    line, state = Timeline.of(watched, design.strata), drawn.mean(model)
    starts = np.unique(line.strata, return_index=True)[1]
    state[model.index.coefficients] = model.unconstrain(centre, [r[0, 0] for r in result.roots])[
        model.index.coefficients
    ]
    denominators, shares = rows.density().risks(state)[1], rows.steps.shares
    inverses = np.where(denominators > 1e-200, 1 / denominators, 0)
    jumps, variances = (np.bincount(rows.times, shares * inverses**k) for k in (1, 2))
    units = np.full(len(jumps), np.inf)
    np.minimum.at(units, rows.times, inverses)

    each = map(knot_numbers, np.split(variances, starts[1:]), np.split(units, starts[1:]))
    is_new = np.diff(np.concatenate([*each]) // KNOTS_IN_PIECE, prepend=np.inf) != 0
    is_new[starts] = True
    pieces, weights = is_new.cumsum() - 1, shares + EVENTLESS * (inverses > 0)
    parts = np.array_split(drawn.kept.ravel(), -(-drawn.kept.size * len(state) // CELLS))
    with serial_blas():
        sums = [
            rows.hazards(drawn.states(model, own), pieces[rows.times], weights) for own in parts
        ]
    estimate = np.bincount(pieces[rows.times], weights * inverses)[:, None]
    ratios = (np.concatenate(sums).T / np.maximum(estimate, 1e-300)).clip(1e-30, 1e30)

    entries = np.full(len(jumps), np.inf)
    np.minimum.at(entries, line.first, np.maximum(watched.entry, 0))
    entries = np.repeat(entries[starts], np.diff([*starts, len(jumps)]))
    own = jumps, variances, units, pieces, ratios.astype(np.float32)
    return Baseline(line.strata, line.times, entries, *own, seed)
