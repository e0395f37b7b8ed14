"""The differences between two tables that are both beyond chance and large enough to matter."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import pandas as pd

from pmlcore.errors import DataError
from pmlcore.report.display import printable
from pmlcore.shift.differences import Difference
from pmlcore.shift.weights import density_ratio

# Two tables from one distribution are flagged at most this often, over all their columns.
FALSE_ALARMS = 0.02
COLUMNS = ["column", "kind", "detail", "p_value"]


@dataclass(frozen=True, eq=False, repr=False)
class Shift:
    """What `detect_shift` and `drift` return. It is true if any column has shifted.

    `findings` has a row for each difference found: its `column`, `kind`, `detail` and `p_value`,
    which is a bound that allows for all the comparisons made. `pairs` are the columns whose
    correlation changed. `sizes` counts the training rows and the new ones. Only `detect_shift`
    keeps the tables themselves.
    """

    findings: pd.DataFrame
    sizes: tuple[int, int]
    training: pd.DataFrame | None = None
    new: pd.DataFrame | None = None
    pairs: list[tuple[str, str]] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        """The columns that have shifted."""
        return list(dict.fromkeys(self.findings["column"]))

    def __bool__(self) -> bool:
        return not self.findings.empty

    @cached_property
    def weights(self) -> pd.Series:
        """For each training row, p(new) / p(training) of the columns compared, with mean 1.

        They are the odds from a ridge logistic regression that tells the tables apart (Bickel,
        Brueckner and Scheffer 2009), on each number, a skewed number's normal scores, their
        squares, each common level, and the products of `pairs`.
        """
        if self.training is None or self.new is None:
            raise DataError("Weights need the training rows. Give those to pml.detect_shift.")
        return density_ratio(self.training, self.new, self.pairs)

    @property
    def effective_size(self) -> float:
        """The number of unweighted rows that are worth as much: sum(w)^2 / sum(w^2)."""
        return float(self.weights.sum() ** 2 / (self.weights**2).sum())

    def to_plain(self) -> dict[str, Any]:
        """The findings and the sizes, as values that JSON keeps."""
        return {"findings": self.findings.to_dict("records"), "sizes": list(self.sizes)}

    @classmethod
    def from_plain(cls, state: Mapping[str, Any]) -> Self:
        return cls(pd.DataFrame(state["findings"], columns=COLUMNS), tuple(state["sizes"]))

    def __repr__(self) -> str:
        sizes = f"The {self.sizes[1]:,} new rows {{}} the {self.sizes[0]:,} training rows"
        if not self:
            return sizes.format("show no clear difference from") + "."
        lines = (f"  {row.column}: {row.detail}" for row in self.findings.itertuples())
        return "\n".join([sizes.format("look unlike") + ":", *map(printable, lines)])


def is_clear(found: Difference, count: int) -> bool:
    """Whether it matters, and is beyond chance among a `count` of tests."""
    return bool(found.matters and found.p_value * count <= FALSE_ALARMS)


def findings_table(tests: list[tuple[str, Difference]], count: int) -> pd.DataFrame:
    rows = [(name, found.kind, found.detail, found.p_value * count) for name, found in tests]
    table = pd.DataFrame(rows, columns=COLUMNS)
    table = table[(table["kind"] != "shape") | ~table.duplicated("column")]
    return table.reset_index(drop=True)
