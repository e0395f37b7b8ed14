"""The subcommands. Each loads the library only once its arguments have been read."""

from typing import Annotated

from typer import Exit, Option, Typer

from pmlcore.cli.evaluate import evaluate
from pmlcore.cli.fit import fit
from pmlcore.cli.init import init
from pmlcore.cli.predict import predict
from pmlcore.cli.run import run
from pmlcore.cli.terminal import show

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
    One model, predictions from it, and later how they turned out:
      pmlcore fit loans.csv "default ~ log(income) + age" --out loans
      pmlcore predict loans/fit.nc applicants.csv --out predictions.csv
      pmlcore evaluate loans/fit.nc repaid.csv

    \b
    Several models, refitted only when something changes:
      pmlcore init loans.csv
      pmlcore run loans.yaml
    """


for command in (fit, predict, evaluate, init, run):
    app.command()(command)
