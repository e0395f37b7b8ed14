"""The report on a discriminant function, a generative classifier or a baseline."""

from dataclasses import dataclass

import pandas as pd

from pmlcore.pages.chapters import Chapter, plain_table
from pmlcore.report import Answer, Block, Facts, Figures, Section, Verdict, curves

MOST_ROWS, MOST_DRAWN = 60, 6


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
    influence: pd.Series | None
    source: str


def chapter(learner: LearnerRecord) -> Chapter:
    lines, summary = learner.description, learner.summary.dropna(how="all")
    gives = "probabilities" if learner.has_probabilities else "predictions but no probabilities"
    detail = f"It gives {gives}, and has no intervals. Only rows that it has not seen can test it."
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
        answer=_answer(learner),
        verdict=Verdict("quiet", "This kind of model has no checks of its fit.", detail),
        findings=[],
        details=[Section("Model", blocks)],
        source=learner.source,
    )


def _answer(learner: LearnerRecord) -> list[Block]:
    method, influence = f"The model uses {learner.description['Method']}.", learner.influence
    if influence is None or not (influence.abs() > 0).any():
        headline = f"The model predicts {learner.response_name}, without saying from what."
        return [Answer(headline, f"{method} That has no measure of which variables matter.")]
    ranked = influence[influence.abs() > 0].sort_values(key=abs, ascending=False)
    first, *others = map(str, ranked.index[:3])
    headline = f"{learner.response_name} is tied most closely to {first}"
    headline += f", and then to {' and '.join(others)}." if others else "."
    caption = "These are associations in the data, and need not be causes."
    if len(ranked) > MOST_DRAWN:
        caption = f"The {MOST_DRAWN} largest of {len(ranked):,}. {caption}"
    panel = curves.bars(ranked.head(MOST_DRAWN), str(influence.name))
    return [Answer(f"In this model, {headline}", method), Figures([panel], caption)]
