"""The joint distribution of the predictors, from which a new row's gaps are drawn.

It has the margins, and the covariance of their features. It holds no row and reads no response.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from pmlcore.design.margins import Margin
from pmlcore.design.selection import Selection
from pmlcore.formula.parsing import Formula
from pmlcore.formula.transforms.checks import require

COMPLETIONS = 200  # of each row
MOST_ROWS = 20_000  # from which the covariance is found
LEAST_CHANCE = 0.05  # of a class, as a share of its chance among all rows


@dataclass(frozen=True, eq=False)
class Joint:
    """A normal distribution of the margins' features side by side, by `mean` and `covariance`."""

    margins: tuple[Margin, ...]
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, formula: Formula, rows: Selection) -> Self:
        """The correlations are shrunk as far as the features are many for the rows."""
        margins = tuple(Margin.of(x, rows, x in formula.label_columns) for x in formula.filled)
        some = rows.take(np.arange(0, len(rows), len(rows) // MOST_ROWS + 1))
        features = _features(margins, [margin.read(some) for margin in margins], len(some))
        seen = np.maximum(np.count_nonzero(~np.isnan(features), axis=0), 1)
        centred = np.nan_to_num(features - (mean := np.nansum(features, axis=0) / seen))
        covariance = centred.T @ centred / (len(some) + len(mean))
        covariance.flat[:: len(mean) + 1] = np.vecdot(centred.T, centred.T) / seen + 1e-9
        return cls(margins, mean, covariance)

    def to_plain(self) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
        return [*map(asdict, self.margins)], {"mean": self.mean, "covariance": self.covariance}

    @classmethod
    def from_plain(cls, margins: list[dict[str, Any]], arrays: Mapping[str, np.ndarray]) -> Self:
        joint = cls(tuple(Margin(**margin) for margin in margins), **arrays)
        width = sum(margin.width for margin in joint.margins)
        require(joint.mean.shape * 2 == joint.covariance.shape == (width, width), "it is damaged")
        return joint

    def complete(
        self, rows: Selection, absent: np.ndarray, shifts: np.ndarray, count: int
    ) -> dict[Margin, np.ndarray]:
        """`count` values for each row, of each margin that is `absent` (row, margin) in some row.

        A row's depend on that row alone. They are evenly spread over its conditional distribution,
        in an order that its values and shift set, so that different rows do not err together.
        """
        known = [margin.read(rows) for margin in self.margins]
        centred = np.nan_to_num(_features(self.margins, known, len(rows)) - self.mean)
        hashes = [pd.util.hash_array(np.nan_to_num(x) + 0.0) % COMPLETIONS for x in known]
        firsts = np.sum(hashes, axis=0).astype(int) + shifts
        order = (firsts[:, None] + np.arange(count)) % COMPLETIONS
        lacking = np.flatnonzero(absent.any(axis=0)).tolist()
        found = {j: known[j][:, None].repeat(count, axis=1) for j in lacking}
        patterns, kinds = np.unique(absent, axis=0, return_inverse=True)
        for kind, pattern in enumerate(patterns):
            own, gaps = np.flatnonzero(kinds == kind), np.flatnonzero(pattern).tolist()
            for j, drawn in zip(gaps, self._draw(gaps, centred[own], order[own]), strict=True):
                found[j][own] = drawn
        return {self.margins[j]: values for j, values in found.items()}

    def _draw(self, gaps: list[int], centred: np.ndarray, order: np.ndarray) -> list[np.ndarray]:
        """Each gap in turn, by linear regression on the known features and on the gaps before."""
        own = np.concatenate([self._places[j] for j in gaps])
        covariance = np.linalg.inv(self._precision[np.ix_(own, own)])
        means = (self.mean[own] - centred @ self._precision[:, own] @ covariance)[:, None]
        drawn = []
        for j in gaps:
            margin, k = self.margins[j], self.margins[j].width
            uniforms = self._uniforms[j][order]
            if margin.discrete:
                drawn.append(_levels(margin, means[..., :k], uniforms))
            else:
                shares = ndtr(means[..., 0] + covariance[0, 0] ** 0.5 * ndtri(uniforms))
                drawn.append(
                    np.take(margin.support, np.cumsum(margin.shares)[:-1].searchsorted(shares))
                )
            if j != gaps[-1]:
                slopes = np.linalg.solve(covariance[:k, :k], covariance[:k, k:])
                means = means[..., k:] + (margin.features(drawn[-1]) - means[..., :k]) @ slopes
                covariance = covariance[k:, k:] - covariance[k:, :k] @ slopes
        return drawn

    @cached_property
    def _places(self) -> list[np.ndarray]:
        ends = accumulate((margin.width for margin in self.margins), initial=0)
        return [np.arange(*span) for span in pairwise(ends)]

    @cached_property
    def _precision(self) -> np.ndarray:
        return np.linalg.inv(self.covariance)

    @cached_property
    def _uniforms(self) -> np.ndarray:
        """(margin, completion): a Latin hypercube."""
        even = np.tile((np.arange(COMPLETIONS) + 0.5) / COMPLETIONS, (len(self.margins), 1))
        return np.random.default_rng(0).permuted(even, axis=1)


def _features(margins: tuple[Margin, ...], values: list[np.ndarray], rows: int) -> np.ndarray:
    """The margins' features side by side, with NaN in the gaps."""
    pairs = zip(margins, values, strict=True)
    parts = (np.where(np.isnan(x)[:, None], np.nan, margin.features(x)) for margin, x in pairs)
    return np.hstack([np.empty((rows, 0)), *parts])


def _levels(margin: Margin, means: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """The `means` of the classes' indicators are their chances, kept away from 0."""
    chances = np.concatenate([1 - means.sum(axis=-1, keepdims=True), means], axis=-1)
    chances = chances[..., margin.classes] * margin.shares_in_class
    totals = np.maximum(chances, LEAST_CHANCE * np.array(margin.shares)).cumsum(axis=-1)
    return (totals[..., :-1] < (uniforms * totals[..., -1])[..., None]).sum(axis=-1).astype(float)
