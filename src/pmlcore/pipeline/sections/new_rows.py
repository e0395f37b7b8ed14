"""Whether the rows to predict look like those that the models learned from."""

from collections.abc import Iterable

import pandas as pd

from pmlcore.errors import listing
from pmlcore.report import Section, Table, Verdict
from pmlcore.shift import detect_shift

TITLE = "New rows"
# A sample of this size shows any difference that is large enough to matter.
MOST_ROWS, MOST_FINDINGS, FEW_ROWS = 100_000, 30, 30


def section(training: Iterable[pd.DataFrame], new: Iterable[pd.DataFrame]) -> Section | None:
    """Each is given as the predictors of every model."""
    before, after = _joined(training), _joined(new)
    if before.empty or after.empty:
        return None
    shift = detect_shift(_sample(before), _sample(after))
    if not shift:
        detail = "They are so few that only a large one would show." * (len(after) < FEW_ROWS)
        headline = "The rows to predict show no clear difference from the training rows."
        return Section(TITLE, [Verdict("quiet", headline, detail)])
    columns = listing(shift.columns, most=10)
    headline = f"The rows to predict look unlike the training rows in {columns}."
    detail = "What is found here holds for rows like the training ones, and may not carry over."
    found = shift.findings.head(MOST_FINDINGS)
    cells = found.set_index("column")[["kind", "detail"]].rename_axis("Column")
    cells = cells.set_axis(["Differs in", "Among the new rows"], axis=1)
    caption = "Differences that are beyond chance, and large enough to matter."
    return Section(
        TITLE, [Verdict("warning", headline, detail), Table(cells, caption, list(cells))]
    )


def _joined(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.DataFrame({name: column for table in tables for name, column in table.items()})


def _sample(table: pd.DataFrame) -> pd.DataFrame:
    return table.sample(min(len(table), MOST_ROWS), random_state=0)
