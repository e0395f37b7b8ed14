"""`pmlcore predict`: a saved fit on new rows."""

from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from pmlcore.cli.options import (
    Dayfirst,
    Decimal,
    Encoding,
    FitPath,
    LastYear,
    Level,
    Sheet,
    TablePath,
    given,
    refuse_other_format,
    refuse_overwriting,
    table_at,
    text,
    times,
)
from pmlcore.cli.terminal import WHAT_IT_PREDICTS, show, tell_model


def predict(
    saved: FitPath,
    table: TablePath,
    out: Annotated[Path | None, text("FILE", "Write the CSV here. Default: print it.")] = None,
    of: Annotated[
        str,
        text(
            "WHAT",
            "mean (the default), median, outcome, link, or a parameter such as sigma. "
            "With --time, survival (the default) or restricted_mean.",
        ),
    ] = "mean",
    time: Annotated[
        list[str] | None, text("T[,T...]", "For a time to an event. Several give a row for each.")
    ] = None,
    groups: Annotated[
        Literal["own", "typical", "population"],
        Option(help="Each row's own group, one with no effects, or the average over all groups."),
    ] = "own",
    level: Level = 0.95,
    costs: Annotated[
        Path | None, text("FILE", "YAML, as a config's `costs`. Adds each row's best action.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add what each variable adds to the linear predictor.")
    ] = False,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    dayfirst: Dayfirst = None,
    last_year: LastYear = None,
) -> None:
    """Write a table's own columns with predictions beside them.

    \b
    Examples:
      pmlcore predict loans/fit.nc applicants.csv
      pmlcore predict loans/fit.nc applicants.csv --costs costs.yaml --explain
      pmlcore predict prices/fit.nc houses.xlsx --of outcome --level 0.8 --out offers.csv
      pmlcore predict relapse/fit.nc patients.csv --time 365,730
    """
    from pmlcore.loading import load, saved_file
    from pmlcore.pipeline.costs import read_costs
    from pmlcore.pipeline.outputs import prediction_csv, write_pieces
    from pmlcore.pipeline.scoring import Asked

    refuse_overwriting(out, saved_file(saved), table, *filter(None, [costs]))
    refuse_other_format(out, "CSV", ".csv")
    fitted = load(saved)
    reading = given(sheet=sheet, encoding=encoding, decimal=decimal, dayfirst=dayfirst)
    source = table_at(table, **reading, last_year=last_year)
    loss = None if costs is None else read_costs(costs.expanduser())
    asked = Asked(of, level, loss, groups, times(time), explain)
    pieces = prediction_csv(fitted, source, asked)
    first = next(pieces)  # A mistake shows before anything else is said.
    tell_model(fitted, WHAT_IT_PREDICTS)
    if out:
        write_pieces(chain([first], pieces), out)
    else:
        for piece in chain([first], pieces):
            show(piece)
