"""The rows of a fit: a design matrix, its response and its encoder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from pmlcore.design.arrays import (
    after_ones,
)
from pmlcore.design.cells import Cells, Slopes, crossed_codes, within
from pmlcore.design.column_matrix import ColumnMatrix
from pmlcore.design.encoder import Encoder
from pmlcore.design.evaluation import operand
from pmlcore.design.groups import Grouping
from pmlcore.design.rows import DesignRows
from pmlcore.design.selection import Selection
from pmlcore.design.smooths import Curve
from pmlcore.design.survey import Survey, Weights, times
from pmlcore.design.times import Response
from pmlcore.formula.transforms import SmoothBasis
from pmlcore.io.digests import column_bytes, sha256, table_digest

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Design:
    """The rows of a fit as numbers: the design matrix, the response, and their encoder.

    `matrix` has a row for each kept row, and a column for each of `encoder.terms` and then for each
    penalized function of a smooth. With a wide factor it is an `IndexedMatrix`, and if it is large
    a `ColumnMatrix`. `kept` marks the rows among the input's, and `dropped` counts the missing
    values by column. `cells` lists the terms made only of factors and two-valued numbers, and
    `slopes` the others. A row with no trials, or a frequency of 0, is not kept. `groups` has an
    entry for each group term. A run of a partitioned table has the `place` (partition, first row).
    The `offset` has a column for each linear predictor, if a further one has any.
    `left_out` makes the table of the rows that a formula's design did not keep. A `survey`
    says how the rows were sampled.
    """

    matrix: Any
    response: Response | None
    kept: np.ndarray
    dropped: dict[str, int]
    encoder: Encoder
    cells: tuple[Cells, ...]
    _make_table: Callable[[], pd.DataFrame] = field(repr=False)
    frequency: np.ndarray | None = None
    trials: np.ndarray | None = None
    known_sd: np.ndarray | None = None
    offset: np.ndarray | None = None
    groups: tuple[Grouping, ...] = ()
    slopes: tuple[Slopes, ...] = ()
    place: tuple[int, ...] = ()
    strata: np.ndarray | None = None
    left_out: Callable[[], pd.DataFrame] | None = field(default=None, repr=False)
    survey: Survey | None = None

    @cached_property
    def X(self) -> np.ndarray:
        """The `matrix`, with its columns copied together if they were apart."""
        return np.asarray(self.matrix) if isinstance(self.matrix, ColumnMatrix) else self.matrix

    @property
    def rows(self) -> int:
        return len(self.matrix)

    @property
    def given_rows(self) -> int:
        """The rows of the user's table, kept or not."""
        return len(self.kept)

    @property
    def known(self) -> np.ndarray | None:
        """Each row's trials, its sd or its stratum."""
        return next((x for x in (self.trials, self.known_sd) if x is not None), self.strata)

    @cached_property
    def weights(self) -> np.ndarray | None:
        """What each row counts for in an average: its frequency times its sampling weight."""
        return times(self.frequency, self.survey.weights if self.survey else None)

    @cached_property
    def likelihood_weights(self) -> Weights:
        """The sampling weights, on the scale that a model of these terms needs."""
        if self.survey is None:
            return Weights(None, [None] * len(self.groups))
        penalized = bool(self.groups or self.encoder.curves)
        return self.survey.in_likelihood(self.groups, self.frequency, penalized)

    @property
    def fitted_counts(self) -> np.ndarray | None:
        """What the likelihood multiplies each row's by."""
        return times(self.frequency, self.likelihood_weights.rows)

    def total(self, work: Callable[["Design"], R]) -> R:
        """The sum of `work` over designs that hold each row once. In memory there is only one."""
        return work(self)

    def row_weights(self, counts: np.ndarray | None) -> np.ndarray | None:
        """The observations that each row at hand stands for, if it holds `counts` itself."""
        return counts

    @property
    def inputs(self) -> DesignRows:
        """What the model predicts these rows from."""
        return DesignRows(self.X, self.offset, self.known, self.groups)

    def of_predictor(self, position: int) -> Self:
        """The rows at hand, with only one linear predictor's unpenalized columns described."""
        span = self.encoder.spans[position]
        encoder = replace(self.encoder, terms=self.encoder.terms[span], further={})
        cells, slopes = within(self.cells, span), within(self.slopes, span)
        return replace(self, encoder=encoder, cells=cells, slopes=slopes)

    def smooth_inputs(self, curve: Curve) -> np.ndarray:
        """(row, input)."""
        assert self.encoder.layout is not None
        learned = self.encoder.layout.learned
        return operand(curve.smooth.call, Selection.of(self.table), learned)

    def by_values(self, curve: Curve) -> np.ndarray:
        """What multiplies a curve in each row: 1, a level's indicator, or a number."""
        if curve.smooth.by is None:
            return np.ones(len(self.matrix))
        assert self.encoder.layout is not None
        values = self.encoder.layout.values(curve.smooth.by, Selection.of(self.table)).ravel()
        return values if curve.level is None else 1.0 * (values == curve.level)

    def with_bases(self, bases: Mapping[str, SmoothBasis]) -> Self:
        """The design in which some smooths, by name, have other bases."""
        encoder = self.encoder.with_learned(bases)
        assert encoder.layout is not None
        X = encoder.layout.matrix(Selection.of(self.table))
        return replace(self, matrix=after_ones(X) if encoder.adds_intercept else X, encoder=encoder)

    def with_intercept(self) -> Self:
        """The design with an intercept for its first term, whether or not one was asked for."""
        if self.encoder.adds_intercept or (self.encoder.parsed and () in self.encoder.parsed.terms):
            return self
        ones = Cells((0,), crossed_codes([], len(self.matrix)))
        return replace(
            self,
            matrix=after_ones(self.matrix),
            encoder=self.encoder.with_intercept(),
            cells=(ones, *(term.shifted() for term in self.cells)),
            slopes=tuple(term.shifted() for term in self.slopes),
        )

    @property
    def table(self) -> pd.DataFrame:
        """The used columns and kept rows, on the user's index. Each call may make a copy."""
        return self._make_table()

    @property
    def given_table(self) -> pd.DataFrame:
        """The `table` without any imputed values."""
        return self.table

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the used columns' names and kept values."""
        return table_digest(self.given_table)

    @cached_property
    def response_digest(self) -> str:
        """SHA-256 of the kept rows' index labels and of what was observed there, however named."""
        index = self.table.index if self.response is None else self.response.index
        rows = pd.util.hash_pandas_object(index).to_numpy().tobytes()
        columns: Any = () if self.response is None else pd.DataFrame(self.response).items()
        response = (part for _, column in columns for part in column_bytes("", column))
        counts = (part.tobytes() for part in (self.weights, self.trials) if part is not None)
        return sha256([rows, *response, *counts])
