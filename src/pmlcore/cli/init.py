"""`pmlcore init`: a first config."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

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
    refuse_other_format,
    table_at,
    text,
)
from pmlcore.cli.terminal import show, tell
from pmlcore.errors import DataError


def init(
    table: TablePath,
    response: Annotated[str | None, text("COLUMN", "The column to explain.")] = None,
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

    It has a plain model, boosted trees as a baseline, and last the best model that a quick search
    finds. Unless the response is given or obvious, you are asked for it.

    \b
    Examples:
      pmlcore init loans.csv --response default
      pmlcore init survey.xlsx --response vote --out votes.yaml
    """
    from pmlcore.pipeline.starter import write_starter

    reading = given(sheet=sheet, encoding=encoding, decimal=decimal, dayfirst=dayfirst, case=case)
    source = table_at(table, types, **reading, last_year=last_year, na=na)
    refuse_other_format(out, "YAML", ".yaml", ".yml")
    path = (out or Path(f"{table.stem}.yaml")).expanduser()
    proposal = write_starter(source, response, path, _ask)
    show(f"{path}\n")
    tell(f"It explains {proposal.response.name!r}.")
    for name, reason in proposal.leaks.items():
        tell(f"Left out {name!r}, which may give the answer away: {reason}")
    tell(f"Edit it, then: pmlcore run {shlex.quote(str(path))}")


def _ask(likeliest: list[str]) -> str:
    """The response, by its name or its place in the list, from whoever is at the terminal."""
    if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        menu = {str(place): name for place, name in enumerate(likeliest, 1)}
        tell("Which column should the models explain?")
        tell(*(f"  {place}  {name}" for place, name in menu.items()))
        tell("Type its number, or the name of any column:")
        with suppress(EOFError):
            if answer := input().strip():
                return menu.get(answer, answer)
    raise DataError(
        f"Say which column to explain, as in --response {shlex.quote(likeliest[0])}. "
        f"The likeliest are {', '.join(map(repr, likeliest))}."
    )
