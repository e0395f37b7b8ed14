"""Rows as a family reads them, and the sums over them from which a model is built.

A design in memory is one block. A partitioned one is many, and each `total` is a scan.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from pmlcore._native.likelihoods.likelihood import Likelihood
from pmlcore.design import Cells, Design
from pmlcore.design.partitioned import PartitionedDesign
from pmlcore.families import Family
from pmlcore.model.row_blocks import RowBlocks

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Observations:
    """`counts` gives the observations in each row. A linear model's y has its offset taken off."""

    family: Family
    X: np.ndarray
    y: np.ndarray
    offset: np.ndarray | None
    frequency: np.ndarray | None
    counts: np.ndarray | None
    cells: tuple[Cells, ...]

    @classmethod
    def of(cls, design: Design, family: Family) -> Self:
        assert design.response is not None
        y, offset = (
            family.columns(family.encode(design.response), design.beside.known),
            design.offset,
        )
        if family.linear and offset is not None:
            y, offset = y - offset, None
        counts = family.observations(y, design.frequency)
        return cls(family, design.X, y, offset, design.frequency, counts, design.cells)

    def total(self, work: Callable[["Observations"], R]) -> R:
        return work(self)

    def statistics(self) -> tuple[Any, ...]:
        return self.family.statistics(self.y, self.frequency, self.offset)

    def row_blocks(self, kernel: Likelihood, basis: np.ndarray | None, threads: int) -> RowBlocks:
        row_blocks = RowBlocks.pack(kernel, self.X, self.y, basis, threads, self.offset)
        return row_blocks if self.frequency is None else row_blocks.weighted(self.frequency)


@dataclass(frozen=True, eq=False)
class PartitionedObservations:
    """The blocks of a partitioned design. `work` goes to other processes, so it must pickle."""

    design: PartitionedDesign
    family: Family

    def total(self, work: Callable[[Observations], R]) -> R:
        return self.design.total(partial(_on_block, work, self.family))

    def block_total(self, symmetric: bool, basis: np.ndarray, work: Callable[[RowBlocks], R]) -> R:
        return self.total(partial(_on_blocks, work, symmetric, basis))


def _on_block(work: Callable[[Observations], R], family: Family, design: Design) -> R:
    return work(Observations.of(design, family))


def _on_blocks(
    work: Callable[[RowBlocks], R], symmetric: bool, basis: np.ndarray, block: Observations
) -> R:
    return work(block.row_blocks(block.family.contrasts(symmetric)[1], basis, threads=1))
