"""Whether the rows to predict look like those that the models learned from."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from pmlcore.errors import listing
from pmlcore.report import Section, Table, Text, Verdict
from pmlcore.shift import Shift, detect_shift

TITLE = "New rows"
# A sample of this size shows any difference that is large enough to matter.
MOST_ROWS, MOST_FINDINGS, FEW_ROWS = 100_000, 30, 30


class Comparison(NamedTuple):
    shift: Shift
    new_rows: int


def compare(training: Iterable[pd.DataFrame], new: Iterable[pd.DataFrame]) -> Comparison | None:
    """Each is given as the predictors of every model."""
    before, after = _joined(training), _joined(new)
    if before.empty or after.empty:
        return None
    return Comparison(detect_shift(_sample(before), _sample(after)), len(after))


def doubts(found: Comparison | None) -> list[Verdict]:
    """What the page's verdict says of it."""
    if found is None or not found.shift:
        return []
    columns = listing(found.shift.columns, most=10)
    headline = f"The rows to predict look unlike the training rows in {columns}."
    detail = "What is found here holds for rows like the training ones, and may not carry over."
    return [Verdict("warning", headline, detail)]


def section(found: Comparison | None) -> Section | None:
    if found is None:
        return None
    if not found.shift:
        text = "The rows to predict show no clear difference from the training rows."
        text += " They are so few that only a large one would show." * (found.new_rows < FEW_ROWS)
        return Section(TITLE, [Text(text)])
    findings = found.shift.findings.head(MOST_FINDINGS)
    cells = findings.set_index("column")[["kind", "detail"]].rename_axis("Column")
    cells = cells.set_axis(["Differs in", "Among the rows to predict"], axis=1)
    caption = "Differences that are beyond chance, and large enough to matter."
    return Section(TITLE, [Table(cells, caption, list(cells))])


def _joined(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.DataFrame({name: column for table in tables for name, column in table.items()})


def _sample(table: pd.DataFrame) -> pd.DataFrame:
    return table.sample(min(len(table), MOST_ROWS), random_state=0)
