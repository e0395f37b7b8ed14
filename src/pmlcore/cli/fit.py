"""`pmlcore fit`: one model."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pmlcore.cli.options import (
    Case,
    Dayfirst,
    Decimal,
    Encoding,
    LastYear,
    Na,
    Sheet,
    TablePath,
    Types,
    given,
    named,
    refuse_other_format,
    refuse_overwriting,
    table_at,
    text,
)
from pmlcore.cli.terminal import show, tell, tell_model
from pmlcore.errors import ModelError


def fit(
    table: TablePath,
    formula: Annotated[str, Argument(metavar="FORMULA", help='In quotes, such as "y ~ x + z".')],
    family: Annotated[
        str | None, text("NAME", "Such as gaussian, logit or cox. Default: by the response.")
    ] = None,
    method: Annotated[
        str | None,
        text("NAME", "auto (the default), gibbs, exact, mle, reml, map, em, vb or bootstrap."),
    ] = None,
    prior: Annotated[str | None, text("NAME", "On the coefficients. Default: a weak one.")] = None,
    scale_prior: Annotated[str | None, text("NAME", "On the residual sd.")] = None,
    group_prior: Annotated[str | None, text("NAME", "On each group sd.")] = None,
    event: Annotated[str | None, text("LABEL", "The label that counts as the event.")] = None,
    trials: Annotated[str | None, text("COLUMN", "Binomial trials in each row.")] = None,
    frequency: Annotated[str | None, text("COLUMN", "How many times each row occurred.")] = None,
    offset: Annotated[str | None, text("COLUMN", "A known part of the linear predictor.")] = None,
    weights: Annotated[str | None, text("COLUMN", "Sampling weights, on any scale.")] = None,
    cluster: Annotated[str | None, text("COLUMN", "Units whose rows may be alike.")] = None,
    strata: Annotated[str | None, text("COLUMN", "Those in which units were sampled.")] = None,
    missing: Annotated[
        str | None, text("drop|impute|indicate", "For rows that lack a predictor. Default: drop.")
    ] = None,
    focus: Annotated[str | None, text("COLUMN", "The variable that the report is about.")] = None,
    time: Annotated[
        float | None, text("T", "When the report states survival. Default: a round one.")
    ] = None,
    draws: Annotated[int | None, text("N", "Per chain. Default: until the checks pass.")] = None,
    chains: Annotated[int | None, text("N", "Default: 4.")] = None,
    seed: Annotated[int | None, text("N", "The same seed gives the same draws.")] = None,
    threads: Annotated[int | None, text("N", "Default: all cores.")] = None,
    layout: Annotated[
        Literal["table", "csv", "json"], Option("--format", help="Of the printed estimates.")
    ] = "table",
    out: Annotated[Path | None, text("DIR", "Write fit.nc, summary.csv and report.html.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    dayfirst: Dayfirst = None,
    last_year: LastYear = None,
    case: Case = None,
    na: Na = None,
    types: Types = None,
) -> None:
    """Fit one model, and print its estimates and checks.

    \b
    Examples:
      pmlcore fit loans.csv "default ~ log(income) + region"
      pmlcore fit loans.csv "default ~ ." --family probit --seed 1 --out loans
      pmlcore fit loans.csv "default ~ age" --method mle --format csv
      pmlcore fit loans.csv "amount ~ s(age) + (1 | branch)" --method reml
      pmlcore fit loans.csv "amount ~ age; sigma ~ region" --family lognormal
      pmlcore fit loans.csv "Surv(months, default) ~ age" --family weibull
      pmlcore fit loans.xlsx "amount ~ zip" --sheet 2024 --types zip=factor
      pmlcore fit loans.csv "default ~ age" --prior "normal(mean=0, sd=2.5)"
    """
    from pmlcore.files import replacing
    from pmlcore.io import csv_text, write_csv
    from pmlcore.pipeline.outputs import summary_table
    from pmlcore.pipeline.tables import fit_model

    reading = given(sheet=sheet, encoding=encoding, decimal=decimal, dayfirst=dayfirst, case=case)
    source = table_at(table, types, **reading, last_year=last_year, na=na)
    refuse_other_format(out, "a folder")
    refuse_overwriting(out and out / "summary.csv", table)
    model = given(
        formula=formula,
        family=named(family),
        method=method,
        prior=named(prior),
        scale_prior=named(scale_prior),
        group_prior=named(group_prior),
        event=event,
        trials=trials,
        frequency=frequency,
        offset=offset,
        weights=weights,
        cluster=cluster,
        strata=strata,
        missing=missing,
        draws=draws,
        chains=chains,
        seed=seed,
        threads=threads,
    )
    if time is not None and not out:
        raise ModelError("--time is for the report, so give --out too. Or use pmlcore predict.")
    if focus is not None and not out:
        raise ModelError("--focus is for the report, so give --out too.")
    fitted = fit_model(source, model)
    summary = summary_table(fitted)
    if out:
        # No file takes its place until all three are whole.
        with replacing(out / "fit.nc") as saved, replacing(out / "report.html") as page:
            fitted.save(saved)
            fitted.report(page, focus=focus, time=time)
            write_csv(summary, out / "summary.csv")
    if layout == "table":
        show(f"{fitted}\n")
    else:
        tell_model(fitted)
        records = summary.astype(object).where(summary.notna(), None).to_dict("records")
        show(csv_text(summary) if layout == "csv" else json.dumps(records, indent=2) + "\n")
    if out:
        tell(f"The report is {out / 'report.html'}")
