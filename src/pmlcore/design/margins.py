"""The distribution of one predictor, and the features by which it predicts the others."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pmlcore.design.evaluation import evaluate
from pmlcore.design.selection import Selection
from pmlcore.formula.expressions import Column
from pmlcore.formula.transforms.checks import are_labels, are_numbers, require
from pmlcore.io.labels import Label, plain

MOST_BINS, LEAST_IN_BIN = 100, 3
MOST_SORTED = 20_000  # values from which the bins are made
MOST_CLASSES = 16  # levels that are told apart. Any rarer ones share the last class.
NORMAL = 0.98  # A number this correlated with its normal scores has no need of them.
FURTHEST = 5  # sds from its mean, beyond which a feature stays level


@dataclass(frozen=True, eq=False)
class Margin:
    """A column's `support` with the `shares` of the rows, which reveals no row's measurement.

    That of a `discrete` column is its levels, the commonest first. That of a number is the means
    of its bins in order. Methods take a column as `read` gives it: levels by position, and NaN in
    the gaps.
    """

    name: str
    support: list[Label]
    shares: list[float]
    discrete: bool

    def __post_init__(self) -> None:
        valid = are_labels(self.support) if self.discrete else are_numbers(self.support)
        valid = valid and are_numbers(self.shares) and len(self.shares) == len(self.support)
        require(valid and min(self.shares) > 0, f"the margin of {self.name!r} is no distribution")

    @classmethod
    def of(cls, name: str, rows: Selection, labelled: bool) -> Self:
        """A number is discrete if the formula has it `labelled`, or if it has only two values."""
        values = evaluate(Column(name), rows, {})
        if not (labelled or isinstance(values, pd.Categorical)):
            values = values[~np.isnan(values)]
            if not np.isin(values, [values.min(), values.max()]).all():
                return cls(name, *_bins(values), discrete=False)
        codes, levels = pd.factorize(values, sort=True)
        counts = np.bincount(codes[codes >= 0])
        order = np.argsort(-counts, kind="stable")
        shares = (counts[order] / counts.sum()).tolist()
        return cls(name, [plain(level) for level in levels.take(order)], shares, discrete=True)

    def read(self, rows: Selection) -> np.ndarray:
        values = evaluate(Column(self.name), rows, {})
        if not self.discrete:
            return values.copy()
        codes, found = pd.factorize(values)
        places = {level: k for k, level in enumerate(self.support)}
        return np.array([*(places.get(plain(x), np.nan) for x in found), np.nan])[codes]

    def column(self, x: np.ndarray, like: Any) -> Any:
        """The inverse of `read` without gaps, in the type of a table's column."""
        if isinstance(like, pd.Categorical):
            places = {plain(level): k for k, level in enumerate(like.categories)}
            codes = np.array([places[level] for level in self.support], like.codes.dtype)
            return pd.Categorical.from_codes(codes[x.astype(int)], dtype=like.dtype, validate=False)
        x = self._values[x.astype(int)] if self.discrete else x
        if like.dtype.kind == "M":
            return np.rint(x * 86_400_000).astype("datetime64[ms]")
        return x.astype(np.int64) if like.dtype.kind == "i" and not (x % 1).any() else x

    @cached_property
    def classes(self) -> np.ndarray:
        """Each level's class."""
        return np.minimum(np.arange(len(self.support)), MOST_CLASSES - 1)

    @cached_property
    def shares_in_class(self) -> np.ndarray:
        return self.shares / np.bincount(self.classes, self.shares)[self.classes]

    @property
    def width(self) -> int:
        return int(self.classes[-1]) if self.discrete else 1 + self._is_skewed

    def features(self, x: np.ndarray) -> np.ndarray:
        """(..., feature): indicators of all classes but the first, or standardized numbers.

        The first feature of a number is about standard normal.
        """
        if self.discrete:
            return 1.0 * (np.minimum(x, MOST_CLASSES - 1)[..., None] == 1 + np.arange(self.width))
        mean, sd = self._moments
        standardized = np.clip((x - mean) / sd, -FURTHEST, FURTHEST)
        if not self._is_skewed:
            return standardized[..., None]
        return np.stack([np.interp(x, self._values, self._scores), standardized], axis=-1)

    @cached_property
    def _values(self) -> np.ndarray:
        return np.array(self.support, dtype=float)

    @cached_property
    def _moments(self) -> tuple[float, float]:
        return _moments(self._values, self.shares)

    @cached_property
    def _scores(self) -> np.ndarray:
        scores = ndtri(np.cumsum(self.shares) - np.divide(self.shares, 2))
        mean, sd = _moments(scores, self.shares)
        return (scores - mean) / sd

    @cached_property
    def _is_skewed(self) -> bool:
        mean, sd = self._moments
        standardized = (self._values - mean) / sd
        return bool(np.dot(self.shares, standardized * self._scores) < NORMAL)


def _moments(values: np.ndarray, shares: list[float]) -> tuple[float, float]:
    mean = float(np.dot(shares, values))
    return mean, float(np.dot(shares, (values - mean) ** 2)) ** 0.5 or 1.0


def _bins(values: np.ndarray) -> tuple[list[Label], list[float]]:
    """The distinct means of runs of the sorted values, and their shares. Whole values stay so."""
    values = np.sort(values[:: len(values) // MOST_SORTED + 1])
    count = np.clip(len(values) // LEAST_IN_BIN, 1, MOST_BINS)
    edges = np.arange(count + 1) * len(values) // count
    means = np.add.reduceat(values, edges[:-1]) / np.diff(edges)
    means = means.clip(values[edges[:-1]], values[edges[1:] - 1])
    support, places = np.unique(means if (values % 1).any() else means.round(), return_inverse=True)
    return support.tolist(), (np.bincount(places, np.diff(edges)) / len(values)).tolist()
