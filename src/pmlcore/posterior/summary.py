"""The table of estimates."""

from numbers import Real

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.errors import ModelError, shown
from pmlcore.families import Family
from pmlcore.inference import ClosedForm, Result
from pmlcore.model import Layout

COLUMNS = ["estimate", "sd", "lower", "upper"]


def tails(level: float) -> np.ndarray:
    """The probabilities at the two ends of a central interval."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ModelError(f"`level` must lie between 0 and 1, such as 0.95, not {shown(level)}.")
    return np.array([1 - level, 1 + level], dtype=float) / 2


def summarize(result: Result, layout: Layout, level: float, *, tests: bool) -> pd.DataFrame:
    """One row for each parameter. `tests` adds p-values, for the hypothesis that a term is zero."""
    ends, form, listed = tails(level), result.closed_form, layout.listed
    if form is None:
        values = result.values.reshape(-1, result.values.shape[-1])[:, listed]
        with np.errstate(invalid="ignore", divide="ignore"):
            sd = values.std(axis=0) * np.sqrt(np.divide(len(values), len(values) - 1))
        table = np.vstack([values.mean(axis=0), sd, np.quantile(values, ends, axis=0)])
    else:
        table = _in_closed_form(result, form, ends, layout)[:, listed]
    if result.estimate is not None:
        table[0] = result.estimate[listed]

    frame = pd.DataFrame(table.T, pd.Index(layout.names, name="parameter"), COLUMNS)
    if tests and form is not None:
        df = np.broadcast_to(np.minimum(form.tail_df, form.own_df), len(form.location))[listed]
        p_value = 2 * special.stdtr(df, -np.abs(table[0] / table[1]))
        frame["p_value"] = np.where(layout.constrained[listed], np.nan, p_value)
    if "fmi" in result.statistics:
        frame["fmi"] = result.statistics["fmi"]
    return frame.assign(**result.diagnostics)


def standard_errors(result: Result, layout: Layout) -> np.ndarray:
    """The `sd` of a summary, without the rest."""
    if result.closed_form is None:
        return result.values[..., layout.listed].std(axis=(0, 1))
    return _in_closed_form(result, result.closed_form, tails(0.5), layout)[1, layout.listed]


def as_ratios(table: pd.DataFrame, layout: Layout, family: Family) -> pd.DataFrame:
    """Exponentiate the coefficients' rows of a summary, and leave the others.

    The estimate and the interval's ends carry over. The sd and mcse do so to first order. The
    coefficients of a further parameter become ratios of it, or of its odds.
    """
    if family.ratio is None:
        raise ModelError(
            f"With {family.base.describe(None)} as the family, exp(coefficient) is neither an odds "
            "ratio nor a rate ratio. effects() gives effects on the response's own scale."
        )
    rows = table.index[: layout.beta.size]
    ends, errors = ["estimate", "lower", "upper"], table.columns.intersection(["sd", "mcse"])
    with np.errstate(over="ignore"):
        table.loc[rows, ends] = np.exp(table.loc[rows, ends])
    table.loc[rows, errors] = table.loc[rows, errors].mul(table.loc[rows, "estimate"], axis=0)
    return table


def point_estimate(result: Result, layout: Layout) -> np.ndarray:
    """The optimum, or else the posterior mean."""
    if result.estimate is not None:
        return result.estimate
    if result.closed_form is None:
        return result.values.mean(axis=(0, 1))
    return _in_closed_form(result, result.closed_form, tails(0.5), layout)[0]


def _in_closed_form(
    result: Result, form: ClosedForm, ends: np.ndarray, layout: Layout
) -> np.ndarray:
    marginals = _student if np.isfinite(form.df) else _normal
    return marginals(form, ends, layout, integrated=result.estimate is None)


def _normal(form: ClosedForm, ends: np.ndarray, layout: Layout, integrated: bool) -> np.ndarray:
    """Normal marginals of the free values, or Student's by `own_df`. Cutpoints are linearized."""
    variance, positive, bounded = (
        np.vecdot(form.root, form.root),
        layout.positive,
        layout.correlations,
    )
    mean = layout.constrain(form.location + layout.logged * integrated * variance / 2)
    centre = np.where(layout.constrained, form.location, mean)
    stretch = np.where(layout.logged & ~positive, layout.natural(mean), 1)
    sd = np.linalg.norm(layout.reported(form.root.T * stretch), axis=0)
    interval = centre + special.stdtrit(np.minimum(form.own_df, form.tail_df), ends[:, None]) * sd
    with np.errstate(over="ignore"):
        interval[:, positive] = np.exp(interval[:, positive])
    interval[:, bounded] = np.tanh(interval[:, bounded])
    sd[bounded] *= 1 - mean[bounded] ** 2
    for j, (low, high) in layout.links.items():
        interval[:, j] = layout.links[j].constrain(interval[:, j])
        sd[j] *= (mean[j] - low) * (high - mean[j]) / (high - low)
    relative = np.sqrt(np.expm1(sd[positive] ** 2)) if integrated else sd[positive]
    sd[positive] = mean[positive] * relative
    return np.vstack([mean, sd, interval])


def _student(form: ClosedForm, ends: np.ndarray, layout: Layout, integrated: bool) -> np.ndarray:
    """Student t marginals for the coefficients, and an inverse chi for sigma.

    A posterior reports their means and sds, and an estimate its standard errors.
    """
    df, sigma = form.df, layout.sigma
    s, scale = np.exp(form.location[sigma]), np.linalg.norm(form.root, axis=1)
    interval = form.location + special.stdtrit(df, ends)[:, None] * scale
    table = np.vstack([form.location, scale, interval])
    table[:, sigma] = s, s / np.sqrt(2 * df), *(s * np.sqrt(df / special.chdtri(df, ends)))
    if integrated:
        inflation = df / (df - 2) if df > 2 else np.inf
        mean = np.sqrt(df / 2) / special.poch((df - 1) / 2, 0.5) if df > 1 else np.inf
        table[1] *= np.sqrt(inflation)
        table[:2, sigma] = s * mean, s * np.sqrt(inflation - mean**2) if df > 2 else np.inf
    return table
