"""Whether the rows to predict look like those that the models learned from.

It goes into a slot of the report's draft, so that new rows redraw nothing.
"""

from collections.abc import Iterable

import pandas as pd

from pmlcore.errors import listing
from pmlcore.pages.drift import drift_table
from pmlcore.report.blocks import Block, Section, Slot, Text, Verdict
from pmlcore.shift import Shift

SLOT = Slot("new rows")
SECTION = Section("New rows", [SLOT])
FEW_ROWS = 30


def joined(shifts: Iterable[Shift]) -> Shift | None:
    """What was found in any model's predictors."""
    if not (shifts := list(shifts)):
        return None
    findings = pd.concat([shift.findings for shift in shifts if shift] or [shifts[0].findings])
    return Shift(findings.drop_duplicates(["column", "kind"]), shifts[0].sizes)


def doubts(shift: Shift | None) -> list[Verdict]:
    """What the page's verdict says of it."""
    if not shift:
        return []
    columns = listing(shift.columns, most=10)
    headline = f"The rows to predict look unlike the training rows in {columns}."
    detail = "What is found here holds for rows like the training ones, and may not carry over."
    return [Verdict("warning", headline, detail)]


def blocks(shift: Shift | None) -> list[Block]:
    if shift is None:
        return [Text("The rows to predict have no predictor to compare with the training rows.")]
    if not shift:
        text = "The rows to predict show no clear difference from the training rows."
        text += " They are so few that only a large one would show." * (shift.sizes[1] < FEW_ROWS)
        return [Text(text)]
    return [drift_table(shift, "Among the rows to predict")]
