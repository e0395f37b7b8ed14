"""Rows as a family reads them, and the sums over them from which a model is built.

For a partitioned design each `total` is a scan.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from pmlcore._native.likelihoods.likelihood import Likelihood
from pmlcore.design import Cells, Design
from pmlcore.design.cells import within
from pmlcore.design.partitioned import PartitionedDesign
from pmlcore.design.survey import Survey
from pmlcore.families import Family
from pmlcore.model.risk_blocks import RiskBlocks
from pmlcore.model.row_blocks import RowBlocks

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows as a family reads them.

    X has the mean's unpenalized columns, and `counts` gives the observations in each row. `further`
    has the X and the `cells` of each other linear predictor, and `owners` gives that of each
    `penalized` column. Any of these matrices may be a `ColumnMatrix`. A linear model's y has its
    offset taken off. A row's `frequency` is its `repeats` times the `weights` that a `survey` gives
    it, and `counts` has those too.
    """

    family: Family
    X: np.ndarray
    y: np.ndarray
    offset: np.ndarray | None
    frequency: np.ndarray | None
    counts: np.ndarray | None
    cells: tuple[Cells, ...]
    penalized: np.ndarray
    place: tuple[int, ...] = ()
    further: tuple[tuple[np.ndarray, tuple[Cells, ...]], ...] = ()
    owners: tuple[int, ...] = ()
    survey: Survey | None = None
    repeats: np.ndarray | None = None
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, design: Design, family: Family) -> Self:
        assert design.response is not None
        y, offset = family.columns(family.encode(design.response), design.known), design.offset
        if family.linear and offset is not None:
            y, offset = y - offset, None
        frequency, weights = design.fitted_counts, design.likelihood_weights.rows
        counts, width = family.observations(y, frequency), len(design.encoder.terms)
        spans = design.encoder.spans
        (X, cells), *further = ((design.matrix[:, s], within(design.cells, s)) for s in spans)
        penalized, owners = design.matrix[:, width:], design.encoder.owners[width:].tolist()
        rest = penalized, design.place, tuple(further), tuple(owners)
        sampling = design.survey, design.frequency, weights
        return cls(family, X, y, offset, frequency, counts, cells, *rest, *sampling)

    def of_predictor(self, position: int) -> Self:
        """The rows with a further linear predictor's columns in place of the mean's."""
        X, cells = self.further[position - 1]
        return replace(self, X=X, cells=cells)

    def total(self, work: Callable[["Observations"], R]) -> R:
        return work(self)

    def statistics(self) -> tuple[Any, ...]:
        return self.family.statistics(self.y, self.frequency, self.offset)

    def row_blocks(self, kernel: Likelihood, basis: np.ndarray | None, threads: int) -> RowBlocks:
        row_blocks = RowBlocks.pack(kernel, self.X, self.y, basis, threads, self.offset)
        row_blocks = row_blocks if self.frequency is None else row_blocks.weighted(self.frequency)
        return RiskBlocks.of(row_blocks, self.repeats) if self.family.has_baseline else row_blocks


@dataclass(frozen=True, eq=False)
class PartitionedObservations:
    """The observations of a partitioned design.

    `work` goes to other processes, so it must pickle.
    """

    design: PartitionedDesign
    family: Family

    def total(self, work: Callable[[Observations], R]) -> R:
        return self.design.total(partial(_on_design, work, self.family))


def _on_design(work: Callable[[Observations], R], family: Family, design: Design) -> R:
    return work(Observations.of(design, family))
