"""The finding on whether a model found the parameters of a simulated table."""

from pmlcore.errors import listing
from pmlcore.pages.sections.subject import Subject
from pmlcore.report import Finding
from pmlcore.report.digits import counted


def findings(subject: Subject) -> list[Finding]:
    held = subject.holds_truth
    if held.empty:
        return []
    text = f"The table was simulated, and {held.sum():,} of {counted(len(held), 'interval')} "
    text += f"{'holds' if held.sum() == 1 else 'hold'} the true value."
    if not held.all():
        text += f" Missed: {listing(held.index[~held])}. About 1 in 20 should miss by chance."
    return [Finding(f"{held.sum():,} of {len(held):,}", text, "good" if held.all() else "plain")]
