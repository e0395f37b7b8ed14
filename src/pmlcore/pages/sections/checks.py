"""Whether the computation converged, and whether the model describes the data."""

import pandas as pd

from pmlcore.pages import plots, wording
from pmlcore.pages.sections.subject import NEEDS_ROWS, Subject
from pmlcore.report import Block, Checks, Figures, Section, Table, Text
from pmlcore.report.digits import rounded

SOUND_TRACES = 2  # the parameters whose chains are drawn if all the checks passed
CALIBRATION = "Calibration"
CALIBRATED = "Of the cases given a probability of 30%, about 30% should come true."


def computation(subject: Subject) -> Section:
    fit = subject.fit
    blocks: list[Block] = [Checks(fit.checks)]
    if not fit.checks:
        blocks = [Text("The answer has a closed form, so nothing had to converge.")]
    if fit.result.failures and fit.result.advice:
        blocks.append(Text(fit.result.advice))
    if fit.result.diagnostics and len(subject.summary):
        traces = plots.trace(fit) if fit.result.failures else plots.trace(fit, SOUND_TRACES)
        caption = "Each colour is a chain. They should overlap, with no drift and no flat stretch."
        if len(traces) < len(subject.summary):
            caption += f" These {len(traces)} of {len(subject.summary):,} have the highest R-hat."
        blocks.append(Figures(traces, caption))
    return Section("Convergence", blocks)


def predictive(subject: Subject) -> Section | None:
    if subject.fit.follow_up:
        return None
    if not subject.has_rows:
        return Section("Predictive checks", [NEEDS_ROWS])
    if reason := wording.without_outcomes(subject.fit):
        return Section("Predictive checks", [Text(f"There are none, because {reason}.")])
    tables, rows = subject.replicates.simulated.shape
    lead = f"If the model is right, the real table looks like the {tables} simulated from the fit."
    if "weights" in subject.fit.encoder.roles:
        lead += " This check draws rows in proportion to their weights."
    elif rows < subject.fit.rows:
        lead += f" This check uses a random {rows:,} of the rows."
    if subject.replicates.rates is not None:
        lead += (
            " No row has two events, so an exposure may have ended with its event. Only the mean "
            "residuals can be compared then."
        )
    figures = Figures(
        plots.predictive(subject.fit, subject.replicates),
        "Residuals are averaged in groups of rows with like predictions. Pale bars hold 95% of the "
        "simulated averages, so about 1 dot in 20 should fall outside.",
    )
    statistics, lines = subject.replicates.statistics, []
    for row in statistics.itertuples():
        observed, *ends = rounded([row.observed, row.lower, row.upper], row.upper - row.lower)
        verdict = "borderline" if row.observed < row.lower or row.observed > row.upper else "agrees"
        lines.append([observed, " to ".join(ends), "differs" if row.differs else verdict])
    cells = pd.DataFrame(
        lines, statistics.index.rename("Statistic"), ["Observed", "Simulated (95%)", "Verdict"]
    )
    caption = "A statistic differs when it lies well beyond every simulated table."
    if "borderline" in cells["Verdict"].to_numpy():
        caption += " A borderline one is outside the 95%, as 1 in 20 are by chance."
    if subject.misfit.mean or subject.misfit.spread or subject.misfit.zero:
        caption += " Tests along each column found more: see the findings."
    table = [Table(cells, caption)] if lines else []
    return Section("Predictive checks", [Text(lead), figures, *table])


def calibration(subject: Subject) -> Section | None:
    if not subject.fit.family.scores:
        return None
    if not subject.has_rows:
        return Section(CALIBRATION, [NEEDS_ROWS])
    text = CALIBRATED
    first, *others = subject.calibration.values()
    if not others:
        share = first.happened.mean()
        text += (
            f" The Brier score, or mean squared error, is {first.brier():.3g}, against "
            f"{share * (1 - share):.3g} for always predicting the overall share."
        )
    count = len(first.happened)
    which = f"a random {count:,} of the rows" if count < subject.fit.rows else "the rows"
    caption = (
        "Each dot is a group of cases, with a 95% confidence interval, and should lie near the "
        f"dashed line. These are {which} that the model was fitted to, which flatter it."
    )
    figures = Figures(plots.calibration(subject.fit, subject.calibration), caption)
    return Section(CALIBRATION, [Text(text), figures])
