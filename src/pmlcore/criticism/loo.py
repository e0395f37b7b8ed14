"""Leave-one-out cross-validation from one fit (Vehtari, Gelman and Gabry 2017).

Dividing the posterior by a row's likelihood leaves that row out. Where those importance weights
cannot be trusted, the model is sampled again without the row.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from pmlcore.criticism.exact import (
    bayesian_model,
    once_per_fit,
    posterior_draws,
    posterior_result,
    require_observed,
    require_simple_sample,
)
from pmlcore.criticism.reweighting import reweight
from pmlcore.design import Design, DesignRows
from pmlcore.diagnostics.weights import harmonic_mean, trusted_shape
from pmlcore.errors import ConvergenceError, FitWarning, ModelError
from pmlcore.inference import Result
from pmlcore.inference.evidence import bridge
from pmlcore.inference.groups.held_out import NOTABLE, compare_refit, integrate_effects
from pmlcore.inference.leverage import (
    CANCELLED,
    affordable_points,
    has_leverages,
    held_out_given_scales,
)
from pmlcore.inference.refits import (
    EFFECT_COST,
    GROUPED_PASSES,
    affordable_refits,
    in_folds,
    refit_without,
    row_log_likelihood,
    sample_again,
)
from pmlcore.io import name_rows
from pmlcore.model import Model
from pmlcore.parallel import serial_blas
from pmlcore.posterior import Posterior
from pmlcore.posterior.baseline import draw_baseline
from pmlcore.posterior.groups import by_level
from pmlcore.posterior.record import own_stream
from pmlcore.posterior.training import responses
from pmlcore.prediction.draws import PosteriorDraws
from pmlcore.prediction.predictive import ClosedFormT

# Pareto k ignores scale, so it says nothing while no weight is this many times the mean.
EVEN_ENOUGH = 5
CELLS = 2**16  # rows x draws smoothed at once, which then stay in cache
MIN_DRAWS = 100
LEANED_ON = 0.5  # a row's share in p_loo, past which a smooth's fit to it is worth a refit


@dataclass(frozen=True, eq=False, repr=False)
class Loo:
    """The expected log predictive density of new rows like these, and its standard error.

    Attributes:
        pointwise: each row's log density given the others. A row with a `frequency` is that many
            observations, of which one is left out, and it counts that many times in `elpd`.
        pareto_k: the shape of each row's importance weights. A high one marks an influential row.
        p_loo: how much better the rows fit when they are not left out: the effective parameters.
        refitted: the rows whose weights could not be trusted, and whose value is from a refit.
        unreliable: those that could not be refitted. They make `elpd` too optimistic.
    """

    elpd: float
    se: float
    p_loo: float
    pointwise: pd.Series
    pareto_k: pd.Series
    frequency: pd.Series
    refitted: pd.Index
    unreliable: pd.Index

    def __repr__(self) -> str:
        text = f"Loo(elpd={self.elpd:.2f}, se={self.se:.2f}, p_loo={self.p_loo:.1f}"
        counts = {"refitted": len(self.refitted), "unreliable": len(self.unreliable)}
        return text + "".join(f", {n:,} {name}" for name, n in counts.items() if n) + ")"


def loo(fit: Posterior) -> Loo:
    result = _leave_out_each(fit)
    if count := len(result.unreliable):
        warnings.warn(
            f"Leave-one-out is too optimistic for {fit.formula or 'this fit'}: {count:,} of the "
            f"{len(result.pointwise):,} rows move the posterior too far for importance weights, "
            'and could not all be refitted. Use pml.cross_validate(fit, data, loss="log").',
            FitWarning,
            stacklevel=3,
        )
    return result


def sum_with_error(values: np.ndarray, frequency: np.ndarray) -> tuple[float, float]:
    """The sum over observations, and its standard error if they are independent."""
    count, total = frequency.sum(), frequency @ values
    squares = frequency @ (values - total / count) ** 2
    return float(total), math.sqrt(squares * count / (count - 1)) if count > 1 else math.nan


class _Ways(NamedTuple):
    """The ways to refit one model without a row, and how many `refits` are affordable."""

    refits: float
    refit: Callable[[int, np.ndarray, np.random.Generator], float | None]
    # Some rows' log likelihoods (row, draw) under another result.
    pointwise: Callable[[np.ndarray, Result], np.ndarray]


@once_per_fit
def _leave_out_each(fit: Posterior) -> Loo:
    require_simple_sample(fit, "leave-one-out")
    require_observed(fit, "leave-one-out")
    with serial_blas():
        model = bayesian_model(fit, "leave-one-out", 'use pml.cross_validate with loss="log"')
        design = fit.training_rows("leave-one-out")
        ways = _ways(fit, model)
        assert design.response is not None
        index = design.response.index
        at = _under(fit, whole := posterior_result(fit, model))
        if (draws := len(at.values)) < MIN_DRAWS:
            raise ModelError(f"Leave-one-out needs at least {MIN_DRAWS} draws. Ask for more.")
        frequency = np.ones(len(index)) if design.frequency is None else design.frequency
        inputs, y = fit.kept_columns(design.inputs), responses(fit, "leave-one-out")
        found = reweight(at, inputs, y, len(whole.values))
        if model.groups and not (fit.family.linear_predictors or fit.family.has_baseline):
            found = integrate_effects(model, whole, found)
        left_out, within, shape, largest = found

        heavy = (shape > trusted_shape(draws)) & (largest > EVEN_ENOUGH)
        doubtful = heavy | (_alone(design, frequency) & (shape > 0.3))
        if fit.specification.method == "exact":
            closed = _in_closed_form(fit, design)
            left_out = np.where(np.isnan(closed), left_out, closed)
            doubtful &= np.isnan(closed)
        refitted, rng = np.zeros_like(doubtful), own_stream(fit, "loo")
        # A curve leans on its outer rows, whose k is often low by chance, and value then too high.
        if curved := bool(model.smooths) and has_leverages(model):
            doubtful |= within - left_out > NOTABLE
        elif model.smooths:
            doubtful |= (within - left_out > LEANED_ON) & (shape > 0.3)
        if doubtful.sum() > (0 if curved else ways.refits) and has_leverages(model):
            for row, value in _given_scales(fit, model, np.flatnonzero(doubtful)):
                left_out[row], doubtful[row] = value, False
        if doubtful.sum() > ways.refits:
            folds = in_folds(model, np.flatnonzero(doubtful), frequency, ways.pointwise, rng)
            for row, value in folds:
                left_out[row], refitted[row] = value, True
        else:
            for row in np.flatnonzero(doubtful).tolist():
                weights = np.ones(len(index))
                weights[row] = 1 - 1 / frequency[row]
                try:
                    exact = ways.refit(row, weights, rng)
                except (ModelError, ConvergenceError, np.linalg.LinAlgError):
                    exact = None
                if exact is None and model.flat:
                    raise _undetermined(index, row)
                if exact is None:
                    break  # The total cannot be trusted now, whatever the other refits give.
                left_out[row], refitted[row] = exact, True

    return Loo(
        *sum_with_error(left_out, frequency),
        p_loo=float(frequency @ (within - left_out)),
        pointwise=pd.Series(left_out, index, name="elpd"),
        pareto_k=pd.Series(shape, index, name="pareto_k"),
        frequency=pd.Series(frequency, index, name="frequency"),
        refitted=index[refitted],
        unreliable=index[doubtful & ~refitted],
    )


def _ways(fit: Posterior, model: Model) -> _Ways:
    if fit.family.has_baseline:
        return _Ways(0, lambda *_: None, partial(_under_own_baseline, fit, model))
    return _grouped_ways(fit, model) if model.groups else _plain_ways(fit, model)


def _under_own_baseline(
    fit: Posterior, model: Model, places: np.ndarray, result: Result
) -> np.ndarray:
    """The baseline hazard leaves these rows out too."""
    design, weights = fit.training_rows("leave-one-out"), np.ones(fit.rows)
    weights[places] = 0 if design.frequency is None else 1 - 1 / design.frequency[places]
    refit = replace(fit, result=by_level(result))
    baseline = draw_baseline(design, model.reweighted(weights), result, refit.centre, fit.seed)
    inputs, y = fit.kept_columns(design.inputs[places]), responses(fit, "leave-one-out")[places]
    return PosteriorDraws(replace(refit, saved_baseline=baseline), False).pointwise(inputs, y)


def _plain_ways(fit: Posterior, model: Model) -> _Ways:
    points, rows = posterior_draws(fit, model).points, model.rows.observed()
    cost = rows.cost + model.size * min(model.size, rows.count) ** 2  # It may factor the design.

    def pointwise(places: np.ndarray, result: Result) -> np.ndarray:
        at = model.unconstrain(np.concatenate(result.values))
        return np.array([row_log_likelihood(rows, row, at) for row in places.tolist()])

    return _Ways(affordable_refits(rows, cost), partial(refit_without, model, points), pointwise)


def _grouped_ways(fit: Posterior, model: Model) -> _Ways:
    """A row is predicted from the other rows of its groups, so their effects are left uncertain.

    With one linear predictor, those effects are also integrated out.
    """
    design, whole = fit.training_rows("leave-one-out"), posterior_result(fit, model)
    inputs, y = fit.kept_columns(design.inputs), responses(fit, "leave-one-out")
    integrates = not fit.family.linear_predictors

    def pointwise(places: np.ndarray, result: Result) -> np.ndarray:
        return _under(fit, result).pointwise(inputs[places], y[places])

    def refit(row: int, weights: np.ndarray, rng: np.random.Generator) -> float | None:
        if (result := sample_again(model.reweighted(weights), rng)) is None:
            return None
        if integrates:
            ratio = compare_refit(model, whole, result, row)
        else:
            logs = (
                pointwise(np.array([row]), x).reshape(len(x.values), -1) for x in (whole, result)
            )
            ratio = bridge(*logs)
        return ratio.estimate if ratio.reliable else None

    rows = model.likelihood
    cost = GROUPED_PASSES * rows.cost + EFFECT_COST * model.index.size
    return _Ways(affordable_refits(rows, cost), refit, pointwise)


def _under(fit: Posterior, result: Result) -> PosteriorDraws:
    other = (
        fit if result is fit.result else replace(fit, result=by_level(result), saved_baseline=None)
    )
    return PosteriorDraws(other, plug_in=False)


def _given_scales(fit: Posterior, model: Model, rows: np.ndarray) -> Iterator[tuple[int, float]]:
    """A linear model's coefficients can be integrated out, which leaves only scales to reweight."""
    points = affordable_points(model, posterior_draws(fit, model).points)
    chains, draws = points.shape[:2]
    log_densities = held_out_given_scales(model, np.concatenate(points))
    for part in np.array_split(rows, -(-len(rows) * chains * draws // (16 * CELLS))):
        logs = log_densities(part)
        if (known := np.isfinite(logs).all(axis=1)).any():
            values, _, shape, largest = harmonic_mean(logs[known], chains)
            trusted = (shape <= trusted_shape(chains * draws)) | (largest <= EVEN_ENOUGH)
            yield from zip(part[known][trusted], values[trusted], strict=True)


def _in_closed_form(fit: Posterior, design: Design) -> np.ndarray:
    """A conjugate linear model predicts a row from the rest by a Student t, given its leverage.

    That takes two differences, and a row is NaN if either has lost its digits.
    """
    at = PosteriorDraws(fit, plug_in=False)

    def piece(rows: DesignRows, y: np.ndarray) -> np.ndarray:
        t = at.student(rows)
        spare, squares = 1 - (t.error / t.noise) ** 2, t.df * t.noise**2
        spare = np.where((spare > CANCELLED) & (t.df > 1), spare, np.nan)
        residual = (y - t.centre) / spare
        rest = squares - spare * residual**2
        rest = np.where(rest > CANCELLED * squares, rest, np.nan)
        scale = np.sqrt(rest / spare / (t.df - 1))
        return ClosedFormT(y - residual, scale, 0.0, t.df - 1, integrated=True).log_density(y)

    inputs, y = fit.kept_columns(design.inputs), responses(fit, "leave-one-out")
    return np.concatenate(at.in_pieces(inputs, piece, y))


def _alone(design: Design, frequency: np.ndarray) -> np.ndarray:
    """The only observations of their level, whose k is near 1 even if its estimate is not."""
    alone = np.zeros(len(frequency), dtype=bool)
    for cells in design.cells:
        alone |= np.bincount(cells.codes, frequency)[cells.codes] == 1
    return alone


def _undetermined(index: pd.Index, row: int) -> ModelError:
    where = name_rows(index, np.arange(len(index)) == row)
    return ModelError(
        f"Without {where} the data leave a coefficient undetermined, and an improper prior cannot "
        "predict that row. Use the default prior, or merge rare levels."
    )
