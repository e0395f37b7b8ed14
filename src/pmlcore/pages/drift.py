"""The columns in which new rows differ from a model's training rows."""

from typing import Protocol

import pandas as pd

from pmlcore.report import Table

MOST_FINDINGS = 30


class Drifted(Protocol):
    """A `Shift`, which the layers above this one make."""

    @property
    def findings(self) -> pd.DataFrame: ...


def drift_table(shift: Drifted, heading: str) -> Table:
    """The `heading` says which rows the new ones are, as in "Among the rows to predict"."""
    findings = shift.findings.head(MOST_FINDINGS)
    cells = findings.set_index("column")[["kind", "detail"]].rename_axis("Column")
    cells = cells.set_axis(["Differs in", heading], axis=1)
    caption = "Differences that are beyond chance, and large enough to matter."
    if more := len(shift.findings) - len(findings):
        caption += f" There are {more:,} more."
    return Table(cells, caption, list(cells))
