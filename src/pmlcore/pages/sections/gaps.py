"""What the rows that were used lacked, and what was done about it."""

import pandas as pd

from pmlcore.pages.printout import treatment_of_gaps
from pmlcore.pages.sections.subject import Subject
from pmlcore.posterior import Posterior
from pmlcore.report import Section, Table, Text
from pmlcore.report.digits import counted, significant

MOST_COLUMNS = 30
INDICATORS = (
    "The typical value is the median or the commonest label, and an indicator's effect is how "
    "rows with a gap differ from those with that value. This suits prediction, as long as gaps "
    "keep arising as they did here. It can bias the other effects: to interpret those, fit with "
    'missing="impute".'
)


def section(subject: Subject) -> Section | None:
    if not (fit := subject.fit).gaps:
        return None
    names = sorted(fit.gaps, key=lambda name: -fit.gaps[name])[:MOST_COLUMNS]
    cells = {
        "Missing": [f"{fit.gaps[name]:,}" for name in names],
        "Share": [_percent(fit.gaps[name] / fit.rows) for name in names],
        "What was done": [treatment_of_gaps(fit, name).capitalize() for name in names],
    }
    caption = f"{len(names)} of {len(fit.gaps):,} columns." if len(fit.gaps) > len(names) else ""
    table = Table(
        pd.DataFrame(cells, pd.Index(names, name="Column")), caption, words=["What was done"]
    )
    method = _imputation(subject) if fit.imputations else INDICATORS
    return Section("Missing values", [Text(f"{_extent(fit)} {method}"), table])


def _percent(share: float) -> str:
    return f"{significant(100 * share, 2)}%"


def _extent(fit: Posterior) -> str:
    if fit.design is None:
        return "Some of the rows used lack a predictor."
    count = int(fit.design.given_table[list(fit.gaps)].isna().any(axis=1).sum())
    verb = "lacks" if count == 1 else "lack"
    return f"Of the rows used, {count:,} ({_percent(count / fit.rows)}) {verb} a predictor."


def _imputation(subject: Subject) -> str:
    fit, shares = subject.fit, subject.summary["fmi"]
    text = (
        f"The gaps were imputed {counted(fit.imputations, 'time')} from the other predictors and "
        "the response, and the fits were pooled, so the intervals allow for what is unknown."
    )
    if len(shares):
        text += (
            f" The gaps account for at most {_percent(shares.max())} of an estimate's variance, "
            f"that of {shares.idxmax()}."
        )
    return (
        f"{text} This assumes that whether a value is missing depends only on what was observed, "
        "which the data cannot show. The checks and scores of rows on this page use one "
        "completed table, which suits the model a little better than new rows would."
    )
