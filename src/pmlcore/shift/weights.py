"""The ratio of the new rows' density to the training rows', from a classifier of the two."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pmlcore import losses
from pmlcore.classifiers.minimizing import minimize
from pmlcore.shift.differences import as_numbers

# The weights are learned from at most so many rows of each table.
LEARNED_ROWS = 50_000
# A column is taken as it is if it has this correlation with its normal scores.
NEARLY_NORMAL = 0.98


def density_ratio(
    training: pd.DataFrame, new: pd.DataFrame, pairs: Iterable[tuple[str, str]]
) -> pd.Series:
    """At each training row, with mean 1. The products of the `pairs` of columns count too."""
    rng, rows = np.random.default_rng(0), len(training)
    new = new.sample(min(len(new), LEARNED_ROWS), random_state=rng)
    pooled = {name: pd.concat([training[name], new[name]]) for name in training}
    features = [x for column in pooled.values() for x in _features(column)]
    features += [_standardized(pooled[a]) * _standardized(pooled[b]) for a, b in pairs]
    X = np.column_stack([np.ones(rows + len(new)), *features])
    used = np.append(rng.permutation(rows)[:LEARNED_ROWS], np.arange(rows, len(X)))
    penalties = np.append(0, np.full(X.shape[1] - 1, 1 / len(used)))
    logistic: Any = losses.resolve("logistic")
    beta, _ = minimize(X[used], np.where(used < rows, -1.0, 1.0), logistic, penalties)
    logs = X[:rows] @ beta
    odds = np.exp(logs - logs.max())
    return pd.Series(odds / odds.mean(), training.index, name="weight")


def _features(column: pd.Series) -> Iterator[np.ndarray]:
    """Columns of about unit scale, for the regression that tells the tables apart."""
    if column.hasnans:
        yield column.isna().to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        counts = np.bincount(codes[codes >= 0])
        yield from (codes == k for k in np.flatnonzero(counts >= max(5, len(codes) / 200)))
    elif column.nunique() > 1:
        z = _standardized(column)
        yield from (z, z**2 / 2**0.5)
        # A few far rows set a skewed column's sd, and leave all the others nearly equal in z.
        ranks = pd.Series(as_numbers(column)).rank()
        scores = np.nan_to_num(ndtri((ranks.to_numpy() - 0.5) / ranks.count()))
        if np.corrcoef(z, scores)[0, 1] < NEARLY_NORMAL:
            yield from (scores, scores**2 / 2**0.5)


def _standardized(column: pd.Series) -> np.ndarray:
    """Clipping keeps a few far rows from taking all the weight."""
    values = as_numbers(column)
    return np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values)).clip(-5, 5)
