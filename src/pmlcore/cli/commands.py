"""fit, predict, init and run. Each loads the library only once its arguments have been read."""

import json
import shlex
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from pmlcore.cli.options import (
    Case,
    Dayfirst,
    Decimal,
    Encoding,
    LastYear,
    Level,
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
    times,
)
from pmlcore.cli.terminal import show, tell, tell_model
from pmlcore.errors import ModelError

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        show(f"pmlcore {version('pmlcore')}\n")
        raise Exit


@app.callback()
def pmlcore(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Probabilistic machine learning for tables.

    \b
    One model, then predictions from it:
      pmlcore fit loans.csv "default ~ log(income) + age" --out loans
      pmlcore predict loans/fit.nc applicants.csv --out predictions.csv

    \b
    Several models, refitted only when something changes:
      pmlcore init loans.csv
      pmlcore run loans.yaml
    """


@app.command()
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


@app.command()
def predict(
    saved: Annotated[Path, Argument(metavar="FIT", help="A fit.nc, or the folder that holds it.")],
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
    from pmlcore.pipeline.outputs import Asked, prediction_csv, write_pieces

    refuse_overwriting(out, saved_file(saved), table, *filter(None, [costs]))
    refuse_other_format(out, "CSV", ".csv")
    fitted = load(saved)
    reading = given(sheet=sheet, encoding=encoding, decimal=decimal, dayfirst=dayfirst)
    source = table_at(table, **reading, last_year=last_year)
    loss = None if costs is None else read_costs(costs.expanduser())
    asked = Asked(of, level, loss, groups, times(time), explain)
    pieces = prediction_csv(fitted, source, asked)
    first = next(pieces)  # A mistake shows before anything else is said.
    tell_model(fitted, "Model", "Family", "Event", "Events", "Values")
    if out:
        write_pieces(chain([first], pieces), out)
    else:
        for piece in chain([first], pieces):
            show(piece)


@app.command()
def init(
    table: TablePath,
    response: Annotated[str | None, text("COLUMN", "What to explain. Default: the last.")] = None,
    out: Annotated[Path | None, text("FILE", "Default: the table's name, with .yaml.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    dayfirst: Dayfirst = None,
    last_year: LastYear = None,
    case: Case = None,
    na: Na = None,
    types: Types = None,
) -> None:
    """Write a commented config for a table, which runs as it stands.

    \b
    Examples:
      pmlcore init loans.csv
      pmlcore init survey.xlsx --response vote --out votes.yaml
    """
    from pmlcore.pipeline.starter import write_starter

    reading = given(sheet=sheet, encoding=encoding, decimal=decimal, dayfirst=dayfirst, case=case)
    source = table_at(table, types, **reading, last_year=last_year, na=na)
    refuse_other_format(out, "YAML", ".yaml", ".yml")
    path = (out or Path(f"{table.stem}.yaml")).expanduser()
    formula = write_starter(source, response, path)
    show(f"{path}\n")
    tell(f"It fits {formula}", f"Edit it, then: pmlcore run {shlex.quote(str(path))}")


@app.command()
def run(
    config: Annotated[Path, Argument(metavar="CONFIG", help="A YAML file, as init writes it.")],
    further: Annotated[
        list[str] | None, Argument(metavar="[-- ARGUMENTS]", help="For Snakemake.")
    ] = None,
    cores: Annotated[int | None, Option(metavar="N", min=1, help="Default: all.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder of results.")] = Path("results"),
    slurm: Annotated[bool, Option("--slurm", help="Submit the jobs to a Slurm cluster.")] = False,
) -> None:
    """Fit and report what a config names, redoing only what has changed.

    \b
    Examples:
      pmlcore run loans.yaml
      pmlcore run loans.yaml --cores 4 --out march
      pmlcore run loans.yaml -- --dry-run
      pmlcore run loans.yaml --slurm -- --jobs 20
    """
    from pmlcore.pipeline import launch

    pages = launch.run(config.expanduser(), out.expanduser(), cores, further or (), slurm)
    show("".join(f"{page}\n" for page in pages))
