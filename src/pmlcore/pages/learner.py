"""The report on a discriminant function, a generative classifier or a baseline."""

from dataclasses import dataclass

import pandas as pd

from pmlcore.pages.chapters import Chapter, plain_table
from pmlcore.report import Block, Facts, Section, Text

MOST_ROWS = 60


@dataclass(frozen=True, eq=False)
class LearnerRecord:
    """What the report needs of a `Learner`. `description` has the printout's labelled lines."""

    kind: str
    formula: str
    response_name: str | None
    rows: int
    has_probabilities: bool
    description: dict[str, str]
    summary: pd.DataFrame


def chapter(learner: LearnerRecord) -> Chapter:
    lines, summary = learner.description, learner.summary.dropna(how="all")
    gives = "probabilities" if learner.has_probabilities else "predictions but no probabilities"
    finding = (
        f"This model uses {lines['Method']}. It gives {gives}, and has no intervals for its "
        "estimates, so judge it by cross-validation."
    )
    blocks: list[Block] = [Facts(lines)]
    if not summary.empty:
        cut = f"The first {MOST_ROWS} of {len(summary):,} rows." * (len(summary) > MOST_ROWS)
        blocks.append(plain_table(summary.head(MOST_ROWS), cut))
    return Chapter(
        title=f"What predicts {learner.response_name}",
        formula=learner.formula,
        family=learner.kind,
        method=lines["Method"],
        rows=learner.rows,
        answer=[Text(finding)],
        verdict=None,
        findings=[],
        details=[Section("Model", blocks)],
    )
