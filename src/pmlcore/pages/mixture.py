"""The report on a mixture. It is drawn from the components, and shows none of the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from pmlcore.diagnostics import Check
from pmlcore.errors import listing
from pmlcore.pages.chapters import Chapter, plain_table
from pmlcore.prediction.days import as_dates
from pmlcore.report import (
    Answer,
    Block,
    Checks,
    Facts,
    Figures,
    Finding,
    Findings,
    Folded,
    Section,
    Table,
    Text,
    Verdict,
    curves,
)
from pmlcore.report.digits import counted, format_summary, rounded

MOST_FINDINGS, MOST_DRAWN, MOST_COLUMNS, MOST_PARAMETERS = 8, 6, 30, 5000
# A cluster stands out in a column if its mean is this many of the column's sds from the overall.
STANDS_OUT = 0.3
SHAPES = {
    "full": "Each cluster has its own spreads and correlations.",
    "shared": "The clusters share their spreads and correlations.",
    "diagonal": "Each cluster has its own spreads, and no correlations.",
    "shared_diagonal": "The clusters share their spreads, and have no correlations.",
}


@dataclass(frozen=True, eq=False)
class MixtureRecord:
    """What the report needs of a `Mixture`. Most fields are its attributes of the same name.

    Attributes:
        dates: the columns that count days.
        varies: for each column, whether it is not constant.
        certainty: the mean probability of the likeliest cluster, over rows drawn from the mixture.
        description: the labelled lines of the printout.
        summary: makes the table of parameters, which may be too large to show.
    """

    columns: list[str]
    redundant: list[str]
    dates: list[str]
    varies: np.ndarray
    rows: int
    method: str
    covariance: str
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    scores: pd.DataFrame | None
    checks: tuple[Check, ...]
    certainty: float
    description: dict[str, str]
    summary: Callable[[], pd.DataFrame]
    source: str

    @property
    def components(self) -> int:
        return len(self.weights)

    @property
    def sds(self) -> np.ndarray:
        """The standard deviations, as (component, column)."""
        return np.sqrt(np.diagonal(self.covariances, axis1=1, axis2=2))


def chapter(mixture: MixtureRecord) -> Chapter:
    first, *figures = _figures(mixture)
    details = [Section("Clusters", [_means(mixture), *figures]), *_choice(mixture), _model(mixture)]
    return Chapter(
        title=f"Clusters in {listing(mixture.columns)}",
        formula=listing(mixture.columns, most=8),
        family=f"mixture of {counted(mixture.components, 'Gaussian')}",
        method=mixture.method,
        rows=mixture.rows,
        answer=[_answer(mixture), first],
        verdict=_verdict(mixture),
        findings=_findings(mixture),
        details=details,
        source=mixture.source,
    )


def _answer(mixture: MixtureRecord) -> Answer:
    headline = f"The rows are described by {counted(mixture.components, 'cluster')}."
    detail = "That number was given, not chosen from the data."
    if mixture.scores is not None:
        tried = listing(mixture.scores.index, most=10)
        why = "no smaller one predicts unseen rows as well"
        if mixture.components == mixture.scores.index.min():
            why = "no larger one does enough better to justify its extra parameters"
        detail = f"Of the numbers tried ({tried}), {why}."
    detail += f" {SHAPES[mixture.covariance]}" * (mixture.components > 1)
    return Answer(headline, detail)


def _verdict(mixture: MixtureRecord) -> Verdict:
    if faults := " ".join(f"{c.name}: {c.detail}." for c in mixture.checks if not c.passed):
        return Verdict("bad", "The fit failed its checks, so do not rely on it.", faults)
    caveat = (
        "Clusters summarize the shape of the data, and need not be real kinds of thing: one skewed "
        "or curved group can take several Gaussians to describe."
    )
    return Verdict("quiet", "The computation passed its checks.", caveat * (mixture.components > 1))


def _findings(mixture: MixtureRecord) -> list[Block]:
    if mixture.components == 1:
        return []
    largest = np.sort(np.argsort(-mixture.weights)[:MOST_FINDINGS])
    items = [Finding(f"{mixture.weights[k]:.0%}", _portrait(mixture, k)) for k in largest]
    sure = mixture.certainty
    overlap = f"If the model is right, a row's likeliest cluster is its own {sure:.0%} of the time."
    return [Findings(items), Text(overlap)]


def _portrait(mixture: MixtureRecord, k: int) -> str:
    scores, (centre, _) = _standard_scores(mixture)[k], _overall(mixture)
    means = mixture.means[k]
    traits = [
        f"{'high' if scores[j] > 0 else 'low'} {mixture.columns[j]} "
        f"({_shown(mixture, j, means[j])} against {_shown(mixture, j, centre[j])} overall)"
        for j in np.argsort(-np.abs(scores))[:3]
        if abs(scores[j]) >= STANDS_OUT
    ]
    if not traits:
        return f"Cluster {k} lies near the overall average in every column."
    return f"Cluster {k} has {', '.join(traits)}."


def _means(mixture: MixtureRecord) -> Table:
    cells, sds = {"Share of rows": [f"{weight:.1%}" for weight in mixture.weights]}, mixture.sds
    for j in np.sort(_telling(mixture)[:MOST_COLUMNS]):
        spreads = (rounded([sd], _overall(mixture)[1][j])[0] for sd in sds[:, j])
        pairs = zip(mixture.means[:, j], spreads, strict=True)
        cells[mixture.columns[j]] = [f"{_shown(mixture, j, mean)} ({sd})" for mean, sd in pairs]
    table = pd.DataFrame(cells).rename(index="Cluster {}".format).T
    return Table(table, "Each cluster's mean, with its SD in brackets.")


def _figures(mixture: MixtureRecord) -> list[Figures]:
    """The clusters in pairs of columns, the most telling pair first, and then along each one."""
    means, covariances, names = mixture.means, mixture.covariances, mixture.columns
    drawn = [j for j in _telling(mixture) if names[j] not in mixture.redundant][:MOST_DRAWN]
    planes = [
        curves.ellipses([names[j] for j in at], means[:, at], covariances[:, at][:, :, at])
        for at in map(list, combinations(drawn[:3], 2))
    ]
    rings = "The rings hold 50% and 90% of a cluster."
    figures = [Figures(some, rings) for some in (planes[:1], planes[1:]) if some]
    along = [
        curves.densities(names[j], mixture.weights, means[:, j], mixture.sds[:, j]) for j in drawn
    ]
    return [*figures, Figures(along, "The clusters along one column. Area is share of rows.")]


def _telling(mixture: MixtureRecord) -> np.ndarray:
    """The columns, from that in which the clusters differ most."""
    return np.argsort(-mixture.weights @ _standard_scores(mixture) ** 2, kind="stable")


def _choice(mixture: MixtureRecord) -> list[Section]:
    if mixture.scores is None:
        return []
    caption = (
        "How well each number of clusters predicts rows that it was not fitted to. Higher is "
        "better, bars reach two standard errors, and the chosen number is orange."
    )
    scores = mixture.scores
    blocks: list[Block] = [Figures([curves.scores(scores)], caption)]
    if "bic" in scores:
        cells = {
            "Covariance": scores["covariance"].str.replace("_", " "),
            "BIC, less the least": (scores["bic"] - scores["bic"].min()).map("{:,.1f}".format),
        }
        rule = (
            "A number is a candidate only if it predicts unseen rows better, by a standard error, "
            "than every smaller one, and a decisive lead rules those out. The candidate with the "
            "least BIC is chosen, so the least BIC of all need not be."
        )
        table = pd.DataFrame(cells).rename_axis("Clusters")
        blocks.append(Table(table, rule, words=["Covariance"]))
    return [Section("How many clusters", blocks)]


def _model(mixture: MixtureRecord) -> Section:
    blocks: list[Block] = [Facts(mixture.description), Checks(mixture.checks)]
    if mixture.covariances.size <= 2 * MOST_PARAMETERS:
        summary = mixture.summary()
        cells = format_summary(summary) if "sd" in summary else summary
        blocks.append(Folded(f"All {len(summary):,} parameters", [plain_table(cells)]))
    return Section("Model", blocks)


def _overall(mixture: MixtureRecord) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and sd over all the clusters."""
    centre = mixture.weights @ mixture.means
    return centre, np.sqrt(mixture.weights @ (mixture.sds**2 + (mixture.means - centre) ** 2))


def _standard_scores(mixture: MixtureRecord) -> np.ndarray:
    """Each mean's sds from the overall mean, as (component, column). A constant column has 0."""
    centre, sd = _overall(mixture)
    return (mixture.means - centre) / np.where(mixture.varies & (sd > 0), sd, np.inf)


def _shown(mixture: MixtureRecord, column: int, value: float) -> str:
    if mixture.columns[column] in mixture.dates:
        return f"{as_dates(value):%Y-%m-%d}"
    return rounded([value], _overall(mixture)[1][column])[0]
