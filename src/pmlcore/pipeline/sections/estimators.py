"""One formula under several methods, side by side."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pmlcore.fitted import Fit
from pmlcore.pages.printout import formula_line
from pmlcore.pages.wording import smooth_names
from pmlcore.report import Block, Section, Table, Verdict
from pmlcore.report.digits import rounded

MOST_ROWS = 30
# Estimators agree within this many of the widest one's sds, and this ratio between their sds.
CLOSE, ALIKE = 0.25, 1.25


def section(models: Mapping[str, Any]) -> Section | None:
    versions: dict[str, dict[str, Fit]] = {}
    for name, fit in models.items():
        if isinstance(fit, Fit):
            response = fit.encoder.response_name, fit.family, fit.event
            key = response, sorted(fit.layout.names), fit.encoder.expressions
            versions.setdefault(repr(key), {})[name] = fit
    blocks = [
        block
        for fits in versions.values()
        if len({fit.specification.method for fit in fits.values()}) > 1
        for block in _side_by_side(fits)
    ]
    return Section("Estimators", blocks) if blocks else None


def _side_by_side(fits: Mapping[str, Fit]) -> list[Block]:
    summaries = {
        f"{name} ({fit.specification.method})": fit.summary().drop(smooth_names(fit))
        for name, fit in fits.items()
    }
    estimates, sds = (
        pd.DataFrame({name: summary[column] for name, summary in summaries.items()})
        for column in ("estimate", "sd")
    )
    if estimates.empty:
        return []
    widest, formula = sds.max(axis=1), formula_line(next(iter(fits.values())))
    gaps = ((estimates.max(axis=1) - estimates.min(axis=1)) / widest).fillna(0)
    ratios = (widest / sds.min(axis=1)).fillna(1)
    lines = {
        name: [
            "{} ({})".format(*rounded([estimate, sd], widest[name]))
            for estimate, sd in zip(estimates.loc[name], sds.loc[name], strict=True)
        ]
        for name in estimates.index[estimates.index.isin(gaps.nlargest(MOST_ROWS).index)]
    }
    cells = pd.DataFrame.from_dict(lines, "index", columns=list(summaries))
    caption = "Each estimate, with its SD or standard error in brackets."
    caption += " Smooths are not compared." * any(map(smooth_names, fits.values()))
    if len(gaps) > MOST_ROWS:
        caption += f" These {MOST_ROWS} of {len(gaps):,} parameters differ most."

    detail = f"The widest gap, for {gaps.idxmax()}, is {gaps.max():.2f} of its SD."
    if gaps.max() >= CLOSE:
        verdict = Verdict("warning", f"The estimators of {formula} differ.", detail)
    elif ratios.max() >= ALIKE:
        detail = f"For {ratios.idxmax()}, one SD is {ratios.max():.1f} times another."
        verdict = Verdict("warning", f"The estimators of {formula} differ in their errors.", detail)
    else:
        verdict = Verdict("plain", f"The estimators of {formula} agree.", detail)
    return [verdict, Table(cells.rename_axis("Parameter"), caption)]
