"""The parameters, as a plot and a table."""

import pandas as pd

from pmlcore.pages import plots, wording
from pmlcore.pages.sections import survival
from pmlcore.pages.sections.subject import Subject
from pmlcore.report import Block, Figures, Folded, Section, Table
from pmlcore.report.digits import format_summary, ratios, with_minus

MOST_ROWS, MOST_FOLDED = 40, 5000
HEADINGS = {
    "estimate": "Estimate",
    "sd": "SD",
    "lower": "2.5%",
    "upper": "97.5%",
    "mcse": "MCSE",
    "ess_bulk": "Bulk ESS",
    "ess_tail": "Tail ESS",
    "r_hat": "R-hat",
    "p_value": "p-value",
    "fmi": "FMI",
}


def section(subject: Subject) -> Section | None:
    if (summary := subject.summary).empty:
        return None
    caption = (
        f"Coefficients with {subject.intervals}, in grey where those include zero. Each is per "
        "unit of its own term, so a larger one need not matter more."
    )
    if survival.ratio_names(subject.fit) and not subject.fit.encoder.modelled:
        caption += f" Each is the logarithm of a {wording.ratio(subject.fit)}."
    blocks: list[Block] = []
    is_drawn = subject.partial_effects or subject.studies
    if subject.truth or wording.slope_names(subject.fit) or not is_drawn:
        blocks.append(Figures(plots.coefficients(subject.fit, subject.truth), caption))
    if names := survival.ratio_names(subject.fit):
        blocks.append(_ratios(subject, wording.clearest(summary.loc[names], MOST_ROWS)))
    if len(summary) <= MOST_ROWS:
        return Section("Estimates", [*blocks, _table(subject, summary)])
    note = f"The {MOST_ROWS} of {len(summary):,} parameters that lie the most SDs from zero."
    blocks.append(_table(subject, wording.clearest(summary, MOST_ROWS), note))
    if len(summary) <= MOST_FOLDED:
        blocks.append(Folded(f"All {len(summary):,} parameters", [_table(subject, summary)]))
    return Section("Estimates", blocks)


def _ratios(subject: Subject, summary: pd.DataFrame) -> Table:
    logs, name = summary[["estimate", "lower", "upper"]], str(wording.ratio(subject.fit))
    columns = [name.capitalize(), HEADINGS["lower"], HEADINGS["upper"]]
    cells = pd.DataFrame([*map(ratios, logs.to_numpy().tolist())], summary.index, columns)
    caption = "That of a number is for one unit more. The next table has their logarithms."
    return Table(cells.rename_axis("Term"), f"{survival.reading(subject.fit)} {caption}")


def _table(subject: Subject, summary: pd.DataFrame, note: str = "") -> Table:
    cells = format_summary(summary).rename(columns=HEADINGS).rename_axis("Parameter")
    notes = [note, *wording.further_scales(subject.fit)]
    if "p_value" in summary:
        cells.loc[summary["p_value"] < 1e-4, "p-value"] = "< 0.0001"
    if not subject.uses_prior:
        cells = cells.rename(columns={"SD": "Standard error"})
    if summary.index.isin(wording.smooth_names(subject.fit)).any():
        notes.append(
            "A smooth's rows give only its straight part and the scales of its bends, so read it "
            "from its plot."
        )
    if "fmi" in summary:
        notes.append("FMI is the share of an estimate's variance that is due to missing values.")
    if "mcse" in summary:
        notes.append(
            "MCSE is the error in an estimate that comes from sampling, ESS the number of "
            "independent draws that the chains are worth, and R-hat is 1 when they agree."
        )
        notes += ["ESS and R-hat are the worst of any imputation."] * ("fmi" in summary)
    if len(held := subject.holds_truth):
        true = [f"{subject.truth[name]:.4g}" if name in held else "" for name in summary.index]
        cells.insert(4, "Truth", true)
        cells.insert(5, "Inside", held.map({True: "yes", False: "no"}).reindex(summary.index))
    return Table(cells.fillna("").replace("nan", "").map(with_minus), " ".join(notes).strip())
