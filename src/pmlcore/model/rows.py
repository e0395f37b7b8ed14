"""A model's rows: in memory, as sufficient statistics, or in the partitions of a table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NoReturn, TypeVar

import numpy as np

from pmlcore.errors import ModelError
from pmlcore.model.linear import LinearSummary
from pmlcore.model.observations import Observations, PartitionedObservations
from pmlcore.model.row_blocks import RowBlocks

R = TypeVar("R")

# Steps of this size round a circle fall in with no cycle in the order of the rows.
GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Source:
    """The observations, and how to `pack` some of them for the kernels. That must pickle."""

    at_hand: Observations
    partitions: PartitionedObservations | None
    pack: Callable[[Observations, int], RowBlocks]
    threads: int

    @cached_property
    def blocks(self) -> RowBlocks:
        """All the rows or, of a partitioned table, a weighted sample."""
        blocks = self.pack(self.at_hand, self.threads)
        return blocks.weighted(self.partitions.design.weights) if self.partitions else blocks

    @property
    def is_whole(self) -> bool:
        """Whether the rows at hand are all the rows, as they are in a small partitioned table."""
        return self.partitions is None or len(self.at_hand.X) == self.partitions.design.rows

    def total(self, work: Callable[[RowBlocks], R]) -> R:
        if self.partitions is None:
            return work(self.blocks)
        return self.partitions.total(partial(_on_blocks, work, self.pack))


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that a likelihood sums over. `observations` counts every repeat and every trial.

    Any `substitute` takes the place of the source's rows in the likelihood: a few rows that are
    sufficient for a linear model, or the same rows with other weights.
    """

    observations: int
    source: Source
    substitute: RowBlocks | None = None
    sufficient: bool = False
    linear: LinearSummary | None = None  # for a linear model with no term but its unpenalized one

    @property
    def likelihood(self) -> RowBlocks:
        """The rows packed for the kernels. If `scanned`, only a sample, to guide a search."""
        return self.substitute or self.source.blocks

    @property
    def scanned(self) -> bool:
        """Whether every sum over the rows is a scan of a partitioned table."""
        return self.substitute is None and self.source.partitions is not None

    @property
    def count(self) -> int:
        """The number of rows that the likelihood sums over."""
        partitions = self.source.partitions
        return partitions.design.rows if partitions and self.scanned else self.likelihood.count

    def typical(self, count: int) -> RowBlocks:
        """About so many rows of the likelihood that are like the rest, with their own weights."""
        rows, partitions = self.likelihood, self.source.partitions
        places = np.sort(np.arange(min(count, rows.count)) * GOLDEN_RATIO % 1)
        if not (partitions and self.scanned):
            return rows.select((places * rows.count).astype(int))
        ends = np.cumsum(weights := partitions.design.weights)
        return rows.weighted(1 / weights).select(np.searchsorted(ends, places * ends[-1]))

    def total(self, work: Callable[[RowBlocks], Any]) -> Any:
        """The sum of `work` over blocks that hold the whole likelihood between them."""
        return work(self.substitute) if self.substitute else self.source.total(work)

    def observed(self) -> RowBlocks:
        """The real rows, one by one."""
        if self.source.partitions:
            refuse_partitions("work on single rows")
        return self.source.blocks if self.sufficient else self.likelihood


def refuse_partitions(purpose: str) -> NoReturn:
    raise ModelError(
        f"A partitioned table is never in memory, and {purpose} needs its rows there. "
        "For that, fit a sample that fits in memory, such as data.sample(frac=0.01).compute()."
    )


def _on_blocks(
    work: Callable[[RowBlocks], R],
    pack: Callable[[Observations, int], RowBlocks],
    rows: Observations,
) -> R:
    return work(replace(pack(rows, 1), place=rows.place))
