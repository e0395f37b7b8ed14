"""`pmlcore evaluate`: a saved fit against rows whose responses are now known."""

from pathlib import Path
from typing import Annotated

from pmlcore.cli.options import (
    Dayfirst,
    Decimal,
    Encoding,
    FitPath,
    LastYear,
    Sheet,
    TablePath,
    given,
    refuse_other_format,
    refuse_overwriting,
    table_at,
    text,
)
from pmlcore.cli.terminal import WHAT_IT_PREDICTS, show, tell, tell_model
from pmlcore.errors import ModelError


def evaluate(
    saved: FitPath,
    table: TablePath,
    costs: Annotated[
        Path | None, text("FILE", "YAML, as a config's `costs`. Adds what the decisions cost.")
    ] = None,
    time: Annotated[
        float | None, text("T", "When to judge a time to an event. Default: a round one.")
    ] = None,
    out: Annotated[Path | None, text("DIR", "Write evaluation.html and evaluation.csv.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    dayfirst: Dayfirst = None,
    last_year: LastYear = None,
) -> None:
    """Judge a saved fit on rows with known responses.

    It prints the risk, any cost, the calibration and the drift.

    \b
    Examples:
      pmlcore evaluate loans/fit.nc march.csv
      pmlcore evaluate loans/fit.nc march.csv --costs costs.yaml --out march
      pmlcore evaluate relapse/fit.nc followed.csv --time 365
    """
    from pmlcore.io import write_csv
    from pmlcore.loading import load
    from pmlcore.pipeline.costs import read_costs
    from pmlcore.pipeline.evaluation import Evaluation
    from pmlcore.pipeline.scoring import COSTS_NEED_TIME
    from pmlcore.pipeline.sections.evaluation import sections
    from pmlcore.report import write_page
    from pmlcore.report.terminal import as_text
    from pmlcore.shift import drift

    refuse_other_format(out, "a folder")
    refuse_overwriting(out and out / "evaluation.csv", table)
    fitted = load(saved)
    reading = given(sheet=sheet, encoding=encoding, decimal=decimal, dayfirst=dayfirst)
    source = table_at(table, **reading, last_year=last_year)
    prices = None if costs is None else read_costs(costs.expanduser())
    found = Evaluation.of(fitted, source, prices, time)
    if costs is not None and found.decisions is None:
        raise ModelError(
            "`--costs` are for one response's classes, or for an event by a time in exact or "
            "right-censored rows. Leave it out."
        )
    if costs is not None and time is None and found.held.is_censored:
        raise ModelError(COSTS_NEED_TIME)
    parts = sections(found, drift(fitted, found.realized.later.rows))
    tell_model(fitted, WHAT_IT_PREDICTS)
    show(as_text(parts))
    if out:
        name = "standard input" if str(table) == "-" else source.name
        title = f"How the model of {found.held.response} did on {name}"
        write_page(out / "evaluation.html", title, parts, fitted.formula, opening=1)
        write_csv(found.risks(), out / "evaluation.csv")
        tell(f"The page is {out / 'evaluation.html'}")
