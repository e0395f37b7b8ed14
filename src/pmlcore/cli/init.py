"""`pmlcore init`: a first config."""

import shlex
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
