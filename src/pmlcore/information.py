"""Entropy, divergence and Bayes' rule (Cover and Thomas, Elements of Information Theory).

A distribution is a table of counts or probabilities, and is divided by its sum. Series,
DataFrames and dicts are matched by label, anything else by position. Results are in nats unless
`base` is given: 2 for bits.
"""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.special import entr, rel_entr, softmax

from pmlcore.errors import DataError, ModelError, listing, shown


def entropy(p: Any, *, base: float = math.e) -> float:
    """H = -sum p log p, with 0 log 0 = 0. For a joint table, the joint entropy."""
    return _in_base(entr(_distribution(p, "p")).sum(), base)


def conditional_entropy(joint: Any, *, base: float = math.e) -> float:
    """H(y | x) = -sum p(x, y) log p(y | x), where the rows of `joint` are x."""
    x, y_given_x = _factorized(joint)
    return _in_base(x @ entr(y_given_x).sum(axis=1), base)


def mutual_information(joint: Any, *, base: float = math.e) -> float:
    """I(x; y) = KL(p(x, y) || p(x) p(y)) = H(y) - H(y | x)."""
    x, y_given_x = _factorized(joint)
    return _in_base(x @ rel_entr(y_given_x, x @ y_given_x).sum(axis=1), base)


def kl_divergence(p: Any, q: Any, *, base: float = math.e) -> float:
    """KL(p || q) = sum p log(p / q), which is infinite where q is 0 and p is not.

    A label that only one of them has counts zero times in the other.
    """
    p, q = _labelled(p, "p"), _labelled(q, "q")
    if _has_labels(p) and _has_labels(q) and p.ndim == q.ndim:
        axes = {
            axis: ours.union(theirs, sort=False)
            for axis, ours, theirs in zip(("index", "columns"), p.axes, q.axes, strict=False)
        }
        p, q = p.reindex(**axes, fill_value=0), q.reindex(**axes, fill_value=0)
    p, q = _distribution(p, "p"), _distribution(q, "q")
    if p.shape != q.shape:
        raise DataError(f"p has shape {p.shape} and q has shape {q.shape}. They must be alike.")
    return _in_base(rel_entr(p, q).sum(), base)


def gaussian_kl(mean_p: Any, cov_p: Any, mean_q: Any, cov_q: Any, *, base: float = math.e) -> float:
    """KL(N(mean_p, cov_p) || N(mean_q, cov_q)). Numbers stand for one mean and one variance.

    With d = mean_q - mean_p in k dimensions, it is
    (tr(cov_q^-1 cov_p) + d' cov_q^-1 d - k + log|cov_q| - log|cov_p|) / 2.
    """
    parts = _in_one_order(mean_p=mean_p, cov_p=cov_p, mean_q=mean_q, cov_q=cov_q)
    mean_p, root_p = _gaussian(parts["mean_p"], parts["cov_p"], "p")
    mean_q, root_q = _gaussian(parts["mean_q"], parts["cov_q"], "q")
    if len(mean_p) != len(mean_q):
        raise DataError(f"p has {len(mean_p)} dimensions and q has {len(mean_q)}.")
    ratio = solve_triangular(root_q, root_p, lower=True)
    shift = solve_triangular(root_q, mean_q - mean_p, lower=True)
    spread = np.sum(ratio**2) - len(shift) - 2 * np.log(np.diag(ratio)).sum()
    return _in_base((spread + shift @ shift) / 2, base)


def joint_table(x: Any, y: Any) -> pd.DataFrame:
    """Count each pair of values, with a row for each value of x and a column for each of y."""
    if np.ndim(x) != 1 or np.ndim(y) != 1 or len(x) != len(y):
        raise DataError(
            f"x and y must be columns of one length, but have shapes {np.shape(x)} and "
            f"{np.shape(y)}."
        )
    if isinstance(x, pd.Series) and isinstance(y, pd.Series) and not x.index.equals(y.index):
        y = _in_one_order(x=x, y=y)["y"]
    (row, rows), (column, columns) = _coded(x, "x"), _coded(y, "y")
    counts = np.bincount(row * len(columns) + column, minlength=len(rows) * len(columns))
    return pd.DataFrame(counts.reshape(len(rows), len(columns)), rows, columns)


def bayes_rule(prior: Any, likelihood: Any, *, log: bool = False) -> Any:
    """Return p(h | data), in proportion to p(h) p(data | h), over discrete hypotheses h.

    `likelihood` has a value for each hypothesis, or is a table with a column for each and a row
    for each independent observation. With `log=True` it holds logarithms. The result is a Series
    if either argument has labels, and otherwise an array.
    """
    prior, likelihood = _labelled(prior, "prior"), _labelled(likelihood, "likelihood", rows=False)
    hypotheses = next((x.axes[-1] for x in (prior, likelihood) if _has_labels(x)), None)
    if _has_labels(likelihood):
        _require_same(likelihood.axes[-1], "likelihood", hypotheses, "prior")
        likelihood = likelihood.reindex(hypotheses, axis=likelihood.ndim - 1)
    prior = _amounts(prior, "prior")
    likelihood = (_numbers if log else _amounts)(likelihood, "likelihood")
    if prior.ndim != 1 or likelihood.ndim > 2 or likelihood.shape[-1:] != prior.shape:
        raise DataError(
            f"prior has shape {prior.shape} and likelihood has shape {likelihood.shape}. Give a "
            "prior for each hypothesis, and a likelihood (or a column of them) for each."
        )
    if not np.all(likelihood < np.inf):
        raise DataError("A log likelihood is missing or infinite. Only -inf has a meaning.")
    with np.errstate(divide="ignore"):
        joint = np.log(prior) + np.atleast_2d(likelihood if log else np.log(likelihood)).sum(axis=0)
    if not np.any(joint > -np.inf):
        raise DataError(
            "The data are impossible under every hypothesis that the prior allows, so there is "
            "no posterior. Check the likelihood, or give other hypotheses some prior probability."
        )
    return softmax(joint) if hypotheses is None else pd.Series(softmax(joint), hypotheses)


def _in_base(nats: float, base: float) -> float:
    if not (isinstance(base, Real) and 1 < base < math.inf):
        raise ModelError(f"base must be greater than 1, such as 2 for bits, not {shown(base)}.")
    # Every measure here is at least 0, which rounding can hide.
    return max(float(nats), 0.0) / math.log(base) + 0.0


def _has_labels(table: Any) -> bool:
    return isinstance(table, pd.Series | pd.DataFrame)


def _labelled(table: Any, name: str, rows: bool = True) -> Any:
    """Turn a dict into a Series, and refuse labels that occur twice."""
    if isinstance(table, Mapping):
        table = pd.Series(table)
    if _has_labels(table):
        for axis in table.axes if rows else table.axes[-1:]:
            if axis.has_duplicates:
                twice = listing(axis[axis.duplicated()].unique())
                raise DataError(f"{name} cannot be matched by label: it repeats {twice}.")
    return table


def _require_same(labels: pd.Index, name: str, others: pd.Index, other_name: str) -> None:
    if len(odd := others.symmetric_difference(labels, sort=False)):
        raise DataError(
            f"{other_name} and {name} are matched by label, but only one of them has "
            f"{listing(odd)}. Give both the same labels, or pass arrays to match by position."
        )


def _in_one_order(**tables: Any) -> dict[str, Any]:
    """Put every labelled axis in the order of the first."""
    tables = {name: _labelled(table, name) for name, table in tables.items()}
    names = [name for name, table in tables.items() if _has_labels(table)]
    for name in names:
        order = tables[names[0]].index
        for axis, labels in enumerate(tables[name].axes):
            _require_same(labels, name, order, names[0])
            tables[name] = tables[name].reindex(order, axis=axis)
    return tables


def _numbers(table: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(pd.Series(table) if isinstance(table, Mapping) else table, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be a table of numbers: {error}") from None


def _amounts(table: Any, name: str) -> np.ndarray:
    values = _numbers(table, name)
    if len(bad := values[~((values >= 0) & (values < np.inf))]):
        raise DataError(f"{name} must be finite and not negative, but holds {listing(bad)}.")
    return values


def _distribution(table: Any, name: str) -> np.ndarray:
    values = _amounts(table, name)
    if values.ndim == 0:
        raise DataError(f"{name} must have a value for every outcome, as in [0.3, 0.7].")
    if not values.any():
        raise DataError(f"{name} is no distribution: it has no positive count or probability.")
    values = values / values.max()  # so that the sum cannot overflow
    return values / values.sum()


def _factorized(joint: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return p(x) and p(y | x), for the x that can occur."""
    table = _distribution(joint, "joint")
    if table.ndim != 2:
        raise DataError(
            f"joint must have rows and columns, but has shape {table.shape}. "
            "joint_table(x, y) makes one from observations."
        )
    table = table[table.any(axis=1)]
    x = table.sum(axis=1)
    return x, table / x[:, None]


def _gaussian(mean: Any, cov: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the covariance's lower Cholesky factor."""
    mean = np.atleast_1d(_numbers(mean, f"mean_{name}"))
    cov = np.atleast_2d(_numbers(cov, f"cov_{name}"))
    if mean.ndim != 1 or cov.shape != (len(mean), len(mean)):
        raise DataError(
            f"mean_{name} has shape {mean.shape} and cov_{name} has shape {cov.shape}. "
            "Give k means and a k by k matrix."
        )
    if not (np.isfinite(mean).all() and np.isfinite(cov).all()):
        raise DataError(f"mean_{name} or cov_{name} holds a missing or infinite value.")
    sd = np.sqrt(np.abs(np.diag(cov)))
    if np.any(np.abs(cov - cov.T) > 1e-6 * np.outer(sd, sd)):
        raise DataError(f"cov_{name} is no covariance matrix: it is not symmetric.")
    try:
        return mean, np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        raise DataError(
            f"cov_{name} is not positive definite. Leave out dimensions that are constant or "
            "follow from others."
        ) from None


def _coded(values: Any, name: str) -> tuple[np.ndarray, pd.Index]:
    """Return each value's position among the sorted distinct values, and those."""
    column = pd.Series(values)
    codes, levels = column.factorize(sort=True)
    if len(missing := column.index[codes < 0]):
        raise DataError(f"{name} is missing in rows {listing(missing)}. Drop or label those rows.")
    return codes, levels.rename(column.name)
