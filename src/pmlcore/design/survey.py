"""How the rows were sampled: their weights, and the units and strata in which they were drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

from pmlcore.design.groups import Grouping

# Groups whose rows share a weight pass for the sampling units if they give so many degrees of
# freedom. Fewer are more likely to be strata.
LEAST_IMPLIED_DF = 10
UNEVEN = 0.25  # the effective share of the rows below which a fit says so


class Weights(NamedTuple):
    """The weights of a likelihood's `rows` and of each group term's `levels`, or None for 1."""

    rows: np.ndarray | None
    levels: Sequence[np.ndarray | None]


@dataclass(frozen=True, eq=False)
class Survey:
    """A sample's design. A unit is a cluster, or a row if there are no `clusters`.

    Attributes:
        weights: each row's, with a mean of 1, or None if they are equal.
        clusters: each row's, numbered from 0.
        strata: each unit's, numbered from 0.
        sizes: the units in each stratum, with those of which no row is used.
        observations: the rows, with every repeat.
        effective_rows: Kish's (sum of the weights)^2 / sum of their squares.
    """

    weights: np.ndarray | None
    clusters: np.ndarray | None
    strata: np.ndarray
    sizes: np.ndarray
    observations: float
    effective_rows: float

    @property
    def units(self) -> int:
        return len(self.strata)

    @property
    def df(self) -> int:
        """The design's degrees of freedom."""
        return self.units - len(self.sizes)

    @property
    def effective_units(self) -> float:
        """Kish's effective number of clusters, (sum w)^2 / sum w^2, from their total weights."""
        if self.clusters is None:
            return self.effective_rows
        totals = np.bincount(self.clusters, self.weights)
        return float(totals.sum() ** 2 / (totals @ totals))

    @property
    def unit_of_row(self) -> np.ndarray:
        return np.arange(self.units) if self.clusters is None else self.clusters

    def covariance(self, totals: np.ndarray) -> np.ndarray:
        """The covariance of the sum of the `totals` (unit, column), sampled with replacement."""
        scaled = (self.scales * totals.T).T
        return self.centred(scaled.T @ scaled, sum_by(self.strata, scaled))

    @property
    def scales(self) -> np.ndarray:
        """What the `covariance` multiplies each unit's total by, or all of them."""
        scales = np.sqrt(self.sizes / (self.sizes - 1))
        return scales[self.strata] if len(scales) > 1 else scales

    def centred(self, products: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The `covariance`, from the scaled totals' cross-products and each stratum's sums."""
        return products - (sums.T / self.sizes) @ sums

    @property
    def widening(self) -> float:
        return float(t_widening(self.df))

    def cautions(self) -> list[str]:
        if self.effective_rows > UNEVEN * self.observations:
            return []
        return [
            f"The weights are very uneven: {self.observations:,.0f} rows have an effective sample "
            f"size of {self.effective_rows:,.0f}. Look at the rows with the largest, and consider "
            "capping those weights."
        ]

    def description(self) -> dict[str, float | None]:
        """What a fit remembers."""
        counts = {"clusters": None if self.clusters is None else self.units, "df": self.df}
        return counts | {"strata": len(self.sizes), "effective_rows": self.effective_rows}

    @property
    def replicate_variance(self) -> float:
        """What share of the `covariance` a total varies by, under `replicate` weights."""
        return (self.sizes.min() - 1) / (self.sizes.min() + 1)

    def replicate(self, rng: np.random.Generator) -> np.ndarray:
        """A bootstrap's factor for each row: Dirichlet weights for the units of each stratum."""
        shapes = ((self.sizes - 1) / self.replicate_variance - 1) / self.sizes
        drawn = rng.standard_gamma(shapes[self.strata])
        totals = np.bincount(self.strata, drawn) + rng.standard_gamma(shapes * self._unused)
        return (drawn * (self.sizes / totals)[self.strata])[self.unit_of_row]

    @cached_property
    def _unused(self) -> np.ndarray:
        return self.sizes - np.bincount(self.strata)

    def holds(self, codes: np.ndarray) -> bool:
        """Whether each of some groups lies within one cluster, and so was sampled with it."""
        return self.clusters is not None and is_constant_within(codes, self.clusters)

    def with_implied_clusters(self, groups: Sequence[Grouping]) -> Self:
        """Without clusters, the largest groups whose rows share a weight were sampled whole."""
        if self.clusters is not None or self.weights is None:
            return self
        for group in sorted(groups, key=lambda group: len(group.levels)):
            if all(is_constant_within(group.codes, x) for x in (self.weights, self.strata)):
                sizes = np.bincount(strata := by_level(group.codes, self.strata))
                if sizes.min() > 1 and len(strata) - len(sizes) >= LEAST_IMPLIED_DF:
                    return replace(self, clusters=group.codes, strata=strata, sizes=sizes)
        return self

    def in_likelihood(
        self, groups: Sequence[Grouping], counts: np.ndarray | None, penalized: bool
    ) -> Weights:
        """The weights that a model gives the rows, which occur `counts` times.

        Where a term is `penalized`, the weights add up to their effective number, or their noise
        would pass for the term's signal. Groups that were sampled have weights of their own, and
        their rows' add up so within each (Pfeffermann et al. 1998).
        """
        weights, sampled = self.weights, [group for group in groups if self.holds(group.codes)]
        if weights is None or not sampled:
            share = round(self.effective_rows) / self.observations if penalized else 1
            return Weights(None if weights is None else share * weights, [None] * len(groups))
        counts = np.ones(len(weights)) if counts is None else counts
        finest = max(sampled, key=lambda group: len(group.levels)).codes
        totals, squares = (np.bincount(finest, counts * weights**power) for power in (1, 2))
        # Where weights differ within a group its own is unknown, and it counts for its people.
        own = squares / totals if is_constant_within(finest, weights) else totals
        own = (own / own.mean())[finest]

        def of_levels(codes: np.ndarray) -> np.ndarray:
            means = np.bincount(codes, own) / np.bincount(codes)
            return means / means.mean()

        levels = [of_levels(group.codes) if group in sampled else None for group in groups]
        return Weights(own * weights * (totals / squares)[finest], levels)


def times(*factors: np.ndarray | None) -> np.ndarray | None:
    """The product of some columns, in which None counts as 1."""
    given = [factor for factor in factors if factor is not None]
    return reduce(np.multiply, given) if given else None


def t_widening(df: np.ndarray | float) -> np.ndarray:
    """How much wider Student's 95% interval is than the normal one."""
    return stdtrit(df, 0.975) / ndtri(0.975)


def sum_by(codes: np.ndarray, values: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
    """The sums of the rows of `values`, times any `factors`, as (level, column)."""
    parts = np.ones(len(codes)) if factors is None else factors, codes, np.arange(len(codes) + 1)
    return sparse.csc_array(parts, (codes.max() + 1, len(codes))) @ values


def by_level(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The value in one row of each level."""
    found = np.zeros(codes.max() + 1, values.dtype)
    found[codes] = values
    return found


def is_constant_within(codes: np.ndarray, values: np.ndarray) -> bool:
    return bool(np.allclose(by_level(codes, values)[codes], values, rtol=1e-9, atol=0))
