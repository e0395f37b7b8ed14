"""How much the conclusions owe to the prior."""

import numpy as np
import pandas as pd

from pmlcore.criticism.sensitivity import POWERS
from pmlcore.errors import listing
from pmlcore.pages import wording
from pmlcore.pages.sections.subject import NEEDS_ROWS, Subject
from pmlcore.report import Section, Table, Text, Verdict
from pmlcore.report.digits import rounded

MOST_ROWS = 20


def section(subject: Subject) -> Section | None:
    title = "Influence of the prior"
    if not subject.uses_prior or subject.summary.empty:
        return None
    if not subject.has_rows:
        return Section(title, [NEEDS_ROWS])
    if isinstance(table := subject.sensitivity, str):
        return Section(title, [Text(table, "quiet")])
    moves = table[["weaker_sds", "stronger_sds"]].abs().max(axis=1)
    lead = "The prior was made weaker, and then stronger, to see what depends on it. "
    if moves.max() < 0.05:
        lead += "No estimate moved by a twentieth of its SD."
    else:
        lead += f"The estimate of {moves.idxmax()} moved most, by {moves.max():.2f} of its SD."
    caption = (
        f"The prior's density is raised to the powers {POWERS['weaker']} and {POWERS['stronger']}. "
        "Its share is the part of an estimate's precision that it supplies. Bits measure how far "
        "the posterior moved from the prior: each is worth about a halving of the range."
    )
    if len(table) > MOST_ROWS:
        caption += f" These {MOST_ROWS} of {len(table):,} parameters moved most."
    shown = table[table.index.isin(moves.nlargest(MOST_ROWS).index)]
    return Section(title, [Text(lead), Table(_cells(subject, shown), caption, words=["Note"])])


def concerns(subject: Subject) -> list[Verdict]:
    if not (conflicts := _diagnosed(subject, "conflict")):
        return []
    detail = (
        f"They point to different values of {listing(conflicts)}, and the estimates are a "
        "compromise. Check the prior's centre and units, or widen it."
    )
    return [Verdict("warning", "The prior conflicts with the data.", detail)]


def notices(subject: Subject) -> list[Text]:
    slopes = wording.slope_names(subject.fit)
    weak = [name for name in _diagnosed(subject, "prior dominates") if name in slopes]
    text = f"The prior says more than the data about {listing(weak)}."
    return [Text(text, "quiet")] if weak else []


def _diagnosed(subject: Subject, diagnosis: str) -> list[str]:
    is_measured = subject.uses_prior and subject.has_rows and len(subject.summary)
    if not is_measured or isinstance(subject.sensitivity, str):
        return []
    found = subject.sensitivity["diagnosis"].drop(wording.smooth_names(subject.fit))
    return list(found.index[found == diagnosis])


def _cells(subject: Subject, table: pd.DataFrame) -> pd.DataFrame:
    lines = [
        [
            *rounded([row.estimate, row.weaker, row.stronger], subject.summary["sd"][row.Index]),
            f"{row.prior_share:.0%}",
            f"{row.bits:.1f}" if np.isfinite(row.bits) else "",
            row.diagnosis,
        ]
        for row in table.itertuples()
    ]
    columns = ["Estimate", "Weaker prior", "Stronger prior", "Prior's share", "Bits gained", "Note"]
    cells = pd.DataFrame(lines, table.index.rename("Parameter"), columns)
    return cells.loc[:, (cells != "").any()]
