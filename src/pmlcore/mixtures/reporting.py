"""The report on a mixture. It is drawn from the components, and shows none of the rows."""

from itertools import combinations

import numpy as np
import pandas as pd

from pmlcore.errors import listing
from pmlcore.fitted import display
from pmlcore.fitted.reporting import Chapter, plain_table
from pmlcore.fitted.sections.subject import counted, rounded
from pmlcore.fitted.variables import as_dates
from pmlcore.mixtures.mixture import Mixture
from pmlcore.report import (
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

MOST_FINDINGS, MOST_DRAWN, MOST_COLUMNS, MOST_PARAMETERS = 8, 6, 30, 5000
# A cluster stands out in a column if its mean is this many of the column's sds from the overall.
STANDS_OUT = 0.3
SIMULATED_ROWS = 4000
SHAPES = {
    "full": "Each cluster has its own spreads and correlations.",
    "shared": "The clusters share their spreads and correlations.",
    "diagonal": "Each cluster has its own spreads, and no correlations.",
    "shared_diagonal": "The clusters share their spreads, and have no correlations.",
}


def chapter(mixture: Mixture) -> Chapter:
    details = [_clusters(mixture), *_choice(mixture), _model(mixture)]
    return Chapter(
        title=f"Clusters in {listing(mixture.columns)}",
        formula=listing(mixture.columns, most=8),
        family=f"mixture of {counted(mixture.components, 'Gaussian')}",
        method=mixture.method,
        rows=mixture.rows,
        passed=all(check.passed for check in mixture.checks),
        findings=_findings(mixture),
        details=details,
    )


def _findings(mixture: Mixture) -> list[Block]:
    headline = f"The rows are described by {counted(mixture.components, 'cluster')}."
    detail = "That number was given, not chosen from the data."
    if mixture.scores is not None:
        tried = listing(mixture.scores.index, most=10)
        detail = f"It was chosen from {tried}, and no smaller number predicts unseen rows as well."
    detail += f" {SHAPES[mixture.covariance]}" * (mixture.components > 1)
    blocks: list[Block] = [Verdict("plain", headline, detail)]
    if faults := " ".join(f"{c.name}: {c.detail}." for c in mixture.checks if not c.passed):
        blocks.insert(0, Verdict("bad", "The fit failed its checks, so do not rely on it.", faults))
    if mixture.components == 1:
        return blocks
    largest = np.sort(np.argsort(-mixture.weights)[:MOST_FINDINGS])
    items = [Finding(f"{mixture.weights[k]:.0%}", _portrait(mixture, k)) for k in largest]
    sure = mixture.predict(mixture.sample(SIMULATED_ROWS, mixture.seed))["probability"].mean()
    overlap = f"If the model is right, a row's likeliest cluster is its own {sure:.0%} of the time."
    caveat = (
        "Clusters summarize the shape of the data, and need not be real kinds of thing: one skewed "
        "or curved group can take several Gaussians to describe."
    )
    return [*blocks, Findings(items), Text(overlap), Text(caveat, "quiet")]


def _portrait(mixture: Mixture, k: int) -> str:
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
    return f"Cluster {k} has {' and '.join(traits)}."


def _clusters(mixture: Mixture) -> Section:
    means, covariances, names = mixture.means, mixture.covariances, mixture.columns
    sds = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    telling = np.argsort(-mixture.weights @ _standard_scores(mixture) ** 2, kind="stable")
    cells = {"Share of rows": [f"{weight:.1%}" for weight in mixture.weights]}
    for j in np.sort(telling[:MOST_COLUMNS]):
        spreads = (rounded([sd], _overall(mixture)[1][j])[0] for sd in sds[:, j])
        pairs = zip(means[:, j], spreads, strict=True)
        cells[names[j]] = [f"{_shown(mixture, j, mean)} ({sd})" for mean, sd in pairs]
    table = pd.DataFrame(cells).rename(index="Cluster {}".format).T
    blocks: list[Block] = [Table(table, "Each cluster's mean, with its SD in brackets.")]

    drawn = [j for j in telling if names[j] not in mixture.redundant][:MOST_DRAWN]
    if planes := [list(pair) for pair in combinations(drawn[:3], 2)][:2]:
        panels = [
            curves.ellipses([names[j] for j in at], means[:, at], covariances[:, at][:, :, at])
            for at in planes
        ]
        caption = "In the columns that separate them best, the rings hold 50% and 90% of a cluster."
        blocks.append(Figures(panels, caption))
    panels = [curves.densities(names[j], mixture.weights, means[:, j], sds[:, j]) for j in drawn]
    blocks.append(
        Figures(panels, "The clusters along one column at a time. Area is share of rows.")
    )
    return Section("Clusters", blocks)


def _choice(mixture: Mixture) -> list[Section]:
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
            "The choice has the least BIC among the numbers that predict unseen rows better, by a "
            "standard error, than every smaller one. A decisive lead rules smaller ones out."
        )
        table = pd.DataFrame(cells).rename_axis("Clusters")
        blocks.append(Table(table, rule, words=["Covariance"]))
    return [Section("How many clusters", blocks)]


def _model(mixture: Mixture) -> Section:
    blocks: list[Block] = [Facts(mixture.describe()), Checks(mixture.checks)]
    if mixture.covariances.size <= 2 * MOST_PARAMETERS:
        summary = mixture.summary()
        cells = display.format_summary(summary) if "sd" in summary else summary
        blocks.append(Folded(f"All {len(summary):,} parameters", [plain_table(cells)]))
    return Section("Model", blocks)


def _overall(mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and sd over all the clusters."""
    centre = mixture.weights @ mixture.means
    within = np.diagonal(mixture.covariances, axis1=1, axis2=2)
    return centre, np.sqrt(mixture.weights @ (within + (mixture.means - centre) ** 2))


def _standard_scores(mixture: Mixture) -> np.ndarray:
    """(component, column). A constant column scores 0."""
    centre, sd = _overall(mixture)
    varies = mixture.frame.loadings.any(axis=0)
    return (mixture.means - centre) / np.where(varies & (sd > 0), sd, np.inf)


def _shown(mixture: Mixture, column: int, value: float) -> str:
    if mixture.encoder.types.get(mixture.columns[column]) == "date":
        return f"{as_dates(value):%Y-%m-%d}"
    return rounded([value], _overall(mixture)[1][column])[0]
