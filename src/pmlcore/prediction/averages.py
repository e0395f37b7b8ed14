"""Predictions and their slopes, averaged over the training rows, with their uncertainty.

The average at the estimate always takes every row. How it varies with the parameters is found on
all the rows too if that fits the budget, and otherwise on a sample. The sample's error then enters
only through a difference, f(draw) - f(estimate), so it is small beside the interval, and a few
draws on a larger sample set that difference's scale.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.diagnostics import diagnose_chains
from pmlcore.inference import ClosedForm, Result
from pmlcore.io.labels import Label
from pmlcore.model.layout import Layout, Parameter
from pmlcore.parallel import serial_blas, sum_threads
from pmlcore.posterior import Posterior
from pmlcore.posterior.groups import MEAN
from pmlcore.posterior.summary import COLUMNS, summarize, tails
from pmlcore.posterior.training import responses, sample_rows, shares_in_averages
from pmlcore.prediction.averaged_rows import AveragedRows, ExpandedPoints
from pmlcore.prediction.draws import paired_values, thinned
from pmlcore.prediction.outlying import fenced
from pmlcore.prediction.quantities import Of, Quantity

CELLS = 2**21  # rows x points in one block, which a thread takes
DESIGN_CELLS = 2**20  # rows x columns in one block
# Draws that scale a sample's variation to that of more rows: at least and at most so many times.
PROBES, WIDER = 32, (4, 24)
LEAST_ROWS = 128
SAMPLE = 0.3  # of the budget, at most, unless a sample needs more rows
# Quantities that cost this much take a sample of their own, lest the others get few rows.
WIDE = 40
# A sample of rows adds its own groups' uncertainty, up to levels / rows of the variance. So with
# many levels it is the draws that are thinned to meet the budget.
ROWS_PER_LEVEL, LEAST_DRAWS = 10, 200
NODES = 15  # the predictions that an average over the population of groups usually takes
DELTA = 1e-2  # of a standard error, to take a derivative
# A quantity is undetermined if it moves by this many sds while no row's prediction does.
SLACK = 1e-3


@dataclass(frozen=True, eq=False)
class Quantities:
    """`measure` stacks an array for each name. `cost` counts its predictions for each row."""

    names: Sequence[str]
    measure: Callable[[AveragedRows], np.ndarray]
    cost: float


def outcomes(fit: Posterior) -> list[Label | None]:
    """The classes, if a prediction is a probability for each, and otherwise just None."""
    return [*fit.family.scores] if fit.family.linear_predictors else [None]


def average(
    fit: Posterior,
    wanted: Sequence[Quantities],
    level: float,
    groups: str,
    budget: float,
    draws: int | None = None,
    of: Of = "mean",
) -> pd.DataFrame:
    """A table like `summary`, with the quantities repeated for each of `outcomes`.

    `groups` is as in `predict`. `budget` bounds the predictions made, and `draws` those that it
    uses. A quantity that the training rows do not determine is NaN.
    """
    wanted = [quantities for quantities in wanted if quantities.names]
    ends, form = tails(level), fit.result.closed_form
    names = tuple(name for quantities in wanted for name in quantities.names) * len(outcomes(fit))
    if not names:
        return fit.summary().iloc[:0]
    at = ExpandedPoints(
        fit, False, fit.centre[None], np.array([MEAN]), groups, Quantity(fit.family, of)
    )
    is_closed = fit.result.estimate is not None or fit.family.linear
    needs_baseline = fit.family.has_baseline and of != "link"  # That is known only at the draws.
    if form and is_closed and not needs_baseline:
        steps = DELTA * form.root.T
        points = fit.layout.constrain(form.location + np.vstack([steps, -steps]))
        centre, around = _measure(at, wanted, points, np.full(len(points), MEAN), budget)
        ahead, behind = np.split(around, 2)
        error = np.linalg.norm(ahead - behind, axis=0) / (2 * DELTA)
        table = _delta_method(fit, form, centre, error, ends).set_axis(names)
    else:
        table = _over_draws(at, wanted, names, level, budget, draws)
    if len(fit.redundancy.dropped):
        table.loc[_undetermined(at, wanted, table["sd"].to_numpy())] = np.nan
    return table


def _over_draws(
    at: ExpandedPoints,
    wanted: Sequence[Quantities],
    names: tuple[str, ...],
    level: float,
    budget: float,
    draws: int | None,
) -> pd.DataFrame:
    fit, result, values = at.fit, at.fit.result, paired_values(at.fit)
    chains, kept, size = values.shape
    most = draws or chains * kept
    if fit.groups and not at.is_linear:
        rows = min(fit.rows, _least_rows(at))
        most = min(most, max(LEAST_DRAWS, int(budget / (_cost(at, wanted) * rows))))
    chosen = np.arange(chains * kept).reshape(chains, kept)[:, :: max(1, chains * kept // most)]
    chosen = chosen.ravel()
    centre, around = _measure(at, wanted, values.reshape(-1, size)[chosen], chosen, budget)
    moderate = (fenced(around.T).T if at.quantity.is_exponential else around).reshape(
        chains, -1, len(names)
    )
    checked = result.diagnostics and not draws
    measured = Result(
        result.method,
        moderate,
        estimate=None if result.estimate is None else centre,
        diagnostics=diagnose_chains(moderate, fit.specification.threads) if checked else {},
    )
    table = summarize(measured, Layout((Parameter("beta", {"term": names}),)), level, tests=False)
    table[["lower", "upper"]] = np.quantile(around, tails(level), axis=0).T
    if at.quantity.is_exponential and at.groups == "population":  # See `InNewGroups`.
        table["estimate"] = np.median(around, axis=0)
    return table


def _undetermined(at: ExpandedPoints, wanted: Sequence[Quantities], sds: np.ndarray) -> np.ndarray:
    """Which quantities move when weight passes from the kept columns to those that repeat them.

    One random direction among such moves finds every quantity that any of them would change.
    """
    fit, redundancy = at.fit, at.fit.redundancy
    spans = np.ptp(fit.training_rows("effects").X[:, redundancy.dropped], axis=0)
    spans = np.where(spans > 1e-9 * redundancy.sizes, spans, redundancy.sizes)
    steps = np.random.default_rng(0).uniform(1, 2, len(spans)) / np.where(spans > 0, spans, 1)
    if not (fit.family.ratio or fit.family.scores):  # Then eta is in the response's units.
        y = responses(fit, "effects")
        steps[fit.encoder.owners[redundancy.dropped] == 0] *= y[np.isfinite(y)].std()
    move = redundancy.expand(-redundancy.recipes @ steps)
    move[redundancy.dropped] = steps
    pair = replace(at, points=at.points[[0, 0]], chosen=at.chosen[[0, 0]])
    pair = replace(pair, moves=np.outer(move, [0, 1]))
    with np.errstate(over="ignore", invalid="ignore"):
        before, after = _mean_over(pair, wanted, np.arange(fit.rows), shares_in_averages(fit))
        slack = SLACK * np.nan_to_num(sds, posinf=0) + 1e-7 * np.abs(before)
        return ~(np.abs(after - before) <= slack)


def _delta_method(
    fit: Posterior, form: ClosedForm, centre: np.ndarray, error: np.ndarray, ends: np.ndarray
) -> pd.DataFrame:
    """Exact for a linear model, whose posterior reports the sd of its Student t."""
    inflation = 1.0
    if fit.result.estimate is None and np.isfinite(form.df):
        inflation = np.sqrt(form.df / (form.df - 2)) if form.df > 2 else np.inf
    interval = centre + special.stdtrit(form.df, ends)[:, None] * error
    with np.errstate(divide="ignore", invalid="ignore"):
        table = pd.DataFrame(np.vstack([centre, inflation * error, interval]).T, columns=COLUMNS)
        if fit.aic is not None:
            table["p_value"] = 2 * special.stdtr(form.df, -np.abs(centre / error))
    return table


def _cost(at: ExpandedPoints, wanted: Sequence[Quantities]) -> float:
    """The predictions made for one row at one point."""
    steepness = 2 * max(len(at.quantity.predictors), len(at.fit.family.linear_predictors))
    cost = steepness + at.fit.encoder.width / 50 + sum(each.cost for each in wanted)
    nodes = NODES if at.groups == "population" and not at.fit.family.log_link else 1
    return cost * nodes * max(1, len(at.fit.family.scores) - 1)


def _least_rows(at: ExpandedPoints) -> int:
    terms = at.fit.encoder.groups if at.groups == "own" else ()
    return max([LEAST_ROWS, *(ROWS_PER_LEVEL * len(term.levels) for term in terms)])


def _measure(
    centre: ExpandedPoints,
    wanted: Sequence[Quantities],
    points: np.ndarray,
    chosen: np.ndarray,
    budget: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The quantities at the `centre`, and (point, quantity) at the points."""
    sets = [[*run] for _, run in groupby(wanted, lambda each: each.cost >= WIDE)]
    parts = [_measure_together(centre, each, points, chosen, budget) for each in sets]
    by_class = [part.reshape(len(part), len(outcomes(centre.fit)), -1) for part in parts]
    values = np.concatenate(by_class, axis=2).reshape(1 + len(points), -1)
    return values[0], values[1:]


def _measure_together(
    centre: ExpandedPoints,
    wanted: Sequence[Quantities],
    points: np.ndarray,
    chosen: np.ndarray,
    budget: float,
) -> np.ndarray:
    """(point, quantity), with the `centre` first."""
    fit, most = centre.fit, int(budget / (_cost(centre, wanted) * len(points)))
    drawn = MEAN not in chosen  # Otherwise the points are the steps of the delta method.
    most = max(_least_rows(centre), int(SAMPLE * most) if drawn else most)
    at = replace(centre, points=np.vstack([centre.points, points]), chosen=np.append(MEAN, chosen))
    everyone, counts = np.arange(fit.rows), shares_in_averages(fit)
    if at.is_linear or fit.rows <= most:
        return _mean_over(at, wanted, everyone, counts)
    values = _mean_over(at, wanted, sample_rows(fit, most, counts), None)
    values -= values[0]
    if drawn:
        probes = np.append(0, 1 + thinned(np.arange(len(points)), PROBES))
        some = replace(at, points=at.points[probes], chosen=at.chosen[probes])
        more = most * int(np.clip(len(points) / PROBES / 3, *WIDER))
        wider = _mean_over(some, wanted, sample_rows(fit, more, counts), None)
        values *= _ratio(wider[1:] - wider[0], values[probes[1:]])
    return values + _mean_over(centre, wanted, everyone, counts)


def _ratio(wide: np.ndarray, narrow: np.ndarray) -> np.ndarray:
    """That of the spreads of two arrays (draw, quantity), in which no one far draw has much say."""
    with np.errstate(all="ignore"):
        sizes = np.maximum(np.abs(wide), 3 * np.median(np.abs(wide), axis=0))
        ratio = np.linalg.norm(wide / sizes, axis=0) / np.linalg.norm(narrow / sizes, axis=0)
    return np.where(np.isfinite(ratio), ratio, 1)


def _mean_over(
    at: ExpandedPoints, wanted: Sequence[Quantities], rows: np.ndarray, counts: np.ndarray | None
) -> np.ndarray:
    fit, points, threads = at.fit, at.points, at.fit.specification.threads
    weights = np.full(len(rows), 1 / len(rows)) if counts is None else counts / counts.sum()
    rows, weights = rows[weights > 0], weights[weights > 0]
    across = 8 if at.is_linear else max(8, len(points))
    size = max(64, min(CELLS // across, max(4096, DESIGN_CELLS // fit.encoder.width)))

    def total(start: int) -> np.ndarray:
        share = (own := weights[start : start + size]).sum()
        piece = AveragedRows(at, rows[start : start + size], own / share)
        return share * np.concatenate([each.measure(piece) for each in wanted])

    with serial_blas():
        result = sum_threads(total, range(0, len(rows), size), threads)
    return result.T.reshape(len(points), -1)
