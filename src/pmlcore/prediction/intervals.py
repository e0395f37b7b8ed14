"""Estimates and intervals of design rows' expected responses, classes and outcomes.

Rows are streamed through the family's compiled mean. Those that it cannot serve, and all rows of a
family that has none, are taken from arrays of their draws.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.design import DesignRows
from pmlcore.families import Family
from pmlcore.losses.regression import Discrete
from pmlcore.posterior import Posterior
from pmlcore.posterior.summary import COLUMNS
from pmlcore.prediction.draws import PosteriorDraws
from pmlcore.prediction.outlying import FENCE, describe_draws
from pmlcore.prediction.population import are_new, regrouped
from pmlcore.prediction.predictive import InNewGroups, wald_interval
from pmlcore.prediction.quantities import Of, Quantity
from pmlcore.prediction.streaming import Stream

# A smaller probability loses its digits as a difference, so it is found from its logarithm.
LEAST_DIFFERENCE = 1e-4
WITHOUT_DRAWS = 40  # A closed form takes so many times the rows in one piece.


def mean_intervals(
    fit: Posterior, rows: DesignRows, ends: np.ndarray, groups: str, plug_in: bool, of: Of = "mean"
) -> np.ndarray:
    """(estimate, sd, lower, upper) of each row's expected response, or of another `Quantity`."""
    family, quantity, spread = fit.family, Quantity(fit.family, of), PosteriorDraws(fit, plug_in)
    if groups == "population" and quantity.is_first_predictor:  # The effects have a mean of zero.
        rows, groups = regrouped(rows, "typical"), "typical"
    optimized = fit.result.estimate is not None and not plug_in
    is_plain = of == "mean" or quantity.is_first_predictor
    form = fit.result.closed_form
    wald = optimized and form and family.mean_of_eta_alone and not fit.groups
    centre, is_student = PosteriorDraws.of(fit, plug_in), spread.is_student and is_plain
    wald, runs_off = wald and is_plain, quantity.is_exponential

    def piece(rows: DesignRows) -> np.ndarray:
        if wald and form and not is_student:
            scores = special.stdtrit(form.tail_df, ends)
            return wald_interval(centre.over_draws(rows), centre.errors(rows.X), scores)
        at = spread.student(rows) if is_student else spread.over_draws(rows, of=of)
        if groups == "population" and isinstance(at, InNewGroups):
            table = at.population(ends)
            if optimized and not runs_off:
                table[:, 0] = centre.each(rows, groups, of).mean(axis=-1)
            return table
        table = at.expected(ends)
        if optimized:
            table[:, 0] = centre.over_draws(rows, of=of).mean()
        return table

    table, new = np.full((len(rows), len(COLUMNS)), np.nan), _are_new(rows, quantity)
    if (kernel := quantity.kernel()) and not (wald or is_student):
        served = ~new if runs_off or groups == "population" else np.ones_like(new)
        some = rows if served.all() else rows[served]
        table[served] = Stream(spread, some).intervals(kernel, ends, FENCE * runs_off)[:, 0]
        if optimized:
            table[served, 0] = Stream(centre, some).means(kernel)[:, 0]
    scale = WITHOUT_DRAWS if wald or is_student else 0.5 if runs_off and new.any() else 1
    return _completed(table, spread, rows, piece, scale)


def outcome_intervals(
    fit: Posterior, rows: DesignRows, ends: np.ndarray, plug_in: bool
) -> np.ndarray:
    """(estimate, sd, lower, upper) of a new observation in each row."""
    family, spread = fit.family, PosteriorDraws(fit, plug_in)
    centre = PosteriorDraws.of(fit, plug_in)
    if family.scores and rows.known is None:
        scores = np.array([*family.scores.values()])
        at = Discrete(scores, class_probabilities(spread, rows))
        table = np.column_stack([at.mean(), np.sqrt(at.variance()), *map(at.quantile, ends)])
    elif family.additive and rows.known is None and not (plug_in or spread.is_student):
        table = _plus_noise(spread, rows, ends)
    else:
        scale = outcome_scale(family)
        table = np.vstack(spread.in_pieces(rows, lambda x: spread.at(x).outcome(ends), scale=scale))
    if centre.plug_in and not plug_in:
        table[:, 0] = np.concatenate(centre.in_pieces(rows, lambda x: centre.at(x).mean()))
    return table


def outcome_scale(family: Family) -> float:
    """How much larger a piece of rows may be, where they share a search for their quantiles."""
    return 4 if family.log_link or family.scores or family.heavy_tailed else 1


def _plus_noise(draws: PosteriorDraws, rows: DesignRows, ends: np.ndarray) -> np.ndarray:
    family, zeros, parameters = draws.fit.family, 0 * draws.uniforms, draws.coefficients[1]
    table = Stream(draws, rows, family.quantile(draws.uniforms, zeros, parameters)).links(ends)[
        :, 0
    ]
    mean, sd = Stream(draws, rows).links(ends[:0])[:, 0].T
    table[:, 0], table[:, 1] = mean, np.sqrt(sd**2 + family.variance(zeros, parameters).mean())
    return table


def class_probabilities(draws: PosteriorDraws, rows: DesignRows) -> np.ndarray:
    """(row, class), in the order of the family's `scores`."""
    family = draws.fit.family
    found = np.zeros((len(rows), len(family.scores)))
    if kernel := family.probability_kernel():
        found[:, -kernel.outputs :] = Stream(draws, rows).means(kernel)
        if kernel.outputs < found.shape[1]:
            found[:, 0] = 1 - found.sum(axis=1)
    least = 0 if family.linear_predictors else LEAST_DIFFERENCE
    for k, y in enumerate(family.scores.values()):
        if (small := ~(found[:, k] > least)).any():
            found[small, k] = np.exp(draws.log_density(rows[small], np.full(small.sum(), y)))
    return found / found.sum(axis=1, keepdims=True)


def class_intervals(
    fit: Posterior, rows: DesignRows, ends: np.ndarray, groups: str, plug_in: bool
) -> np.ndarray:
    """For each row, the (estimate, sd, lower, upper) of each class's probability, side by side."""
    spread = PosteriorDraws(fit, plug_in)

    def piece(rows: DesignRows) -> np.ndarray:
        return np.hstack(
            [describe_draws(x, ends) for x in spread.each(rows, groups, "probability")]
        )

    table = np.vstack(spread.in_pieces(rows, piece, scale=1 / len(fit.family.scores)))
    table[:, :: len(COLUMNS)] = class_probabilities(PosteriorDraws.of(fit, plug_in), rows)
    return table


def likeliest_class(
    fit: Posterior, rows: DesignRows, ends: np.ndarray, groups: str, plug_in: bool
) -> pd.DataFrame:
    """Each row's likeliest `class`, and the interval of its probability."""
    spread, centre = PosteriorDraws(fit, plug_in), PosteriorDraws.of(fit, plug_in)

    def piece(rows: DesignRows) -> np.ndarray:
        estimates, means = centre.over_draws(rows).mean(), spread.each(rows, groups, "mean")
        best, every = estimates.argmax(axis=0), np.arange(len(rows))
        interval = describe_draws(means[best, every], ends)[:, 1:]
        return np.column_stack([estimates[best, every], interval, best])

    found = np.full((len(rows), len(COLUMNS) + 1), np.nan)
    if (kernel := fit.family.mean_kernel()) and not (groups == "population" and fit.groups):
        each = Stream(spread, rows).intervals(kernel, ends)
        estimates = (
            each[..., 0] if plug_in == centre.plug_in else Stream(centre, rows).means(kernel)
        )
        best, every = estimates.argmax(axis=1), np.arange(len(rows))
        found = np.column_stack([estimates[every, best], each[every, best, 1:], best])
    table = pd.DataFrame(_completed(found, spread, rows, piece), columns=[*COLUMNS, "class"])
    table["class"] = pd.Categorical.from_codes(table["class"].astype(int), [*fit.family.scores])
    return table


def _completed(
    table: np.ndarray,
    draws: PosteriorDraws,
    rows: DesignRows,
    piece: Callable[[DesignRows], np.ndarray],
    scale: float = 1,
) -> np.ndarray:
    """The table, with what `piece` gives for the rows that have no sd yet."""
    if (left := np.isnan(table[:, 1])).any():
        table[left] = np.vstack(
            draws.in_pieces(rows if left.all() else rows[left], piece, scale=scale)
        )
    return table


def _are_new(rows: DesignRows, quantity: Quantity) -> np.ndarray:
    terms = quantity.among(rows.groups)
    return are_new(terms) if terms else np.zeros(len(rows), dtype=bool)
