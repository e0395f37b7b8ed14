"""The table of estimates."""

import math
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
    ends, form = tails(level), result.closed_form
    if form is None:
        values = result.values.reshape(-1, result.values.shape[-1])
        with np.errstate(invalid="ignore", divide="ignore"):
            sd = values.std(axis=0) * np.sqrt(np.divide(len(values), len(values) - 1))
        table = np.vstack([values.mean(axis=0), sd, np.quantile(values, ends, axis=0)])
    elif np.isfinite(form.df):
        table = _student(form, ends, integrated=result.estimate is None)
    else:
        table = _normal(form, ends, layout, integrated=result.estimate is None)
    if result.estimate is not None:
        table[0] = result.estimate

    frame = pd.DataFrame(table.T, pd.Index(layout.names, name="parameter"), COLUMNS)
    if tests and form is not None:
        p_value = 2 * special.stdtr(form.df, -np.abs(table[0] / table[1]))
        frame["p_value"] = np.where(layout.positive, np.nan, p_value)
    return frame.assign(**result.diagnostics)


def as_ratios(table: pd.DataFrame, layout: Layout, family: Family) -> pd.DataFrame:
    """Exponentiate the coefficients' rows of a summary, and leave the others.

    The estimate and the interval's ends carry over. The sd and mcse do so to first order.
    """
    if family.ratio is None:
        raise ModelError(
            f"With {family.describe(None)} as the family, exp(coefficient) is neither an odds "
            "ratio nor a rate ratio. effects() gives effects on the response's own scale."
        )
    rows = table.index[: math.prod(layout.parameters[0].shape)]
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
    return summarize(result, layout, 0.5, tests=False)["estimate"].to_numpy()


def _normal(form: ClosedForm, ends: np.ndarray, layout: Layout, integrated: bool) -> np.ndarray:
    """Normal marginals, and log-normal ones for positive parameters. Cutpoints are linearized."""
    variance, positive = np.vecdot(form.root, form.root), layout.positive
    mean = layout.constrain(form.location + layout.logged * integrated * variance / 2)
    centre = np.where(positive, form.location, mean)
    stretch = np.where(layout.logged & ~positive, layout.natural(mean), 1)
    sd = np.linalg.norm(layout.reported(form.root.T * stretch), axis=0)
    interval = centre + special.ndtri(ends)[:, None] * sd
    interval[:, positive] = np.exp(interval[:, positive])
    relative = np.sqrt(np.expm1(sd[positive] ** 2)) if integrated else sd[positive]
    sd[positive] = mean[positive] * relative
    return np.vstack([mean, sd, interval])


def _student(form: ClosedForm, ends: np.ndarray, integrated: bool) -> np.ndarray:
    """Student t marginals for the coefficients, and an inverse chi for sigma.

    A posterior reports their means and sds, and an estimate its standard errors.
    """
    df, s = form.df, np.exp(form.location[-1])
    scale = np.linalg.norm(form.root, axis=1)
    interval = form.location + special.stdtrit(df, ends)[:, None] * scale
    table = np.vstack([form.location, scale, interval])
    table[:, -1] = s, s / np.sqrt(2 * df), *(s * np.sqrt(df / special.chdtri(df, ends)))
    if integrated:
        inflation = df / (df - 2) if df > 2 else np.inf
        mean = np.sqrt(df / 2) / special.poch((df - 1) / 2, 0.5) if df > 1 else np.inf
        table[1, :-1] *= np.sqrt(inflation)
        table[:2, -1] = s * mean, s * np.sqrt(inflation - mean**2) if df > 2 else np.inf
    return table
