"""A first config for a table."""

import json
import keyword
import os
import re
import textwrap
from pathlib import Path

import pandas as pd

from pmlcore.errors import DataError
from pmlcore.files import replacing
from pmlcore.io import kind_of, match_names
from pmlcore.io.contents import STANDARD_INPUT
from pmlcore.pipeline.tables import Table

MAX_LEVELS, MAX_CLASSES = 20, 5
MAX_PREDICTORS = 30
ROWS_PER_TERM = 3

TEMPLATE = """\
# Build the results with `pmlcore run` and this file. A later run redoes only what has changed.
seed: 1
analyses:
  {name}:
    data: {data}  # relative to this file
{options}\
    # predict: new_rows.csv  # writes predictions.csv for each model
    # folds: 10              # ranks the models by cross-validation; or {{count: 5, groups: COLUMN}}
    # costs:                 # for classes: what each action costs when each class is true
    #   "no": {{accept: 0, refuse: 1}}
    #   "yes": {{accept: 5, refuse: 0}}
    models:
      full:
        # What to explain ~ what explains it. Try log(x), the curve s(x), or the interaction a:b.
{left_out}\
        formula: {formula}
        # family: probit  # by default it follows from the response
        # event: "yes"    # the label whose probability a binary model gives
        # method: mle     # or reml; by default, draws from the posterior
        # prior: {{normal: {{mean: 0, sd: 2.5}}}}
      # Further models are fitted to the same rows, and share the report.
      # baseline:
      #   formula: {baseline}
      # Other `kind`s are boosting, tree, neural_net, generative, discriminant, labels and mixture:
      # clusters: {{kind: mixture, columns: [A, B], components: [1, 2, 3, 4]}}
"""


def write_starter(table: Table, response: str | None, path: Path) -> str:
    """Write a config that explains one column by the others that can serve. Give its formula."""
    if os.path.lexists(path):
        raise DataError(f"{path} exists, and was left as it is. Name another file with --out.")
    if str(table.path) == STANDARD_INPUT:
        raise DataError("A config names a file, so it cannot read standard input. Save the table.")
    columns, left_out = _usable_columns(table)
    response = _response(table, columns, response)
    predictors = _predictors(columns, response, left_out)
    formula = f"{_term(response)} ~ {' + '.join(map(_term, predictors)) or 1}"
    notes = (f"Left out {name!r}: {reason}" for name, reason in left_out.items())
    comment = textwrap.TextWrapper(
        100, initial_indent=" " * 8 + "# ", subsequent_indent=" " * 8 + "#   "
    )
    name = re.sub(r"\W+", "_", table.path.name.split(".")[0]).strip("_")[:24] or "analysis"
    text = TEMPLATE.format(
        name=_quoted("my_studies" if name.casefold() == "studies" else name),
        data=_quoted(os.path.relpath(table.path.resolve(), path.resolve().parent)),
        options="".join(f"    {key}: {_quoted(value)}\n" for key, value in table.options.items()),
        left_out="".join(comment.fill(note) + "\n" for note in notes),
        formula=_quoted(formula),
        baseline=_quoted(f"{_term(response)} ~ 1"),
    )
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return formula


def _usable_columns(table: Table) -> tuple[dict[str, pd.Series], dict[str, str]]:
    """The columns that a model could use, and why each of the others could not."""
    header, columns, left_out = table.header(), {}, {}
    try:
        whole = table.read(header)
    except DataError:
        whole = None
    for name in header:
        try:
            column = (table.read([name]) if whole is None else whole)[name]
        except DataError as error:
            left_out[name] = str(error).removeprefix(str(table.path)).lstrip(",: ")
            continue
        if reason := _objection(name, column):
            left_out[name] = reason
        else:
            columns[name] = column
    return columns, left_out


def _objection(name: str, column: pd.Series) -> str | None:
    distinct = column.nunique()
    if "`" in name or not name.isprintable() or not name:
        return "a formula cannot spell its name."
    if distinct < 2:
        return "it does not vary."
    if kind_of(column) == "factor" and distinct > max(2, min(MAX_LEVELS, len(column) // 2)):
        return f"it has {distinct:,} labels."
    if column.isin([float("inf"), -float("inf")]).any():
        return "it has infinite values."
    if distinct == len(column) and re.search(r"(?i:^id|[\W_]id)$|[a-z]I[dD]$", name):
        return "it looks like an ID."
    return None


def _response(table: Table, columns: dict[str, pd.Series], wanted: str | None) -> str:
    """The column asked for, or else the last of numbers or of a few labels."""
    if wanted is not None:
        name = match_names([wanted], table.header())[wanted]
        columns[name] = table.read([name])[name]
        return name
    for name, column in reversed(columns.items()):
        kind = kind_of(column)
        if kind == "number" or (kind != "date" and column.nunique() <= MAX_CLASSES):
            return name
    table.read(None)  # A flaw of the whole file is the better message.
    raise DataError(f"{table.path} has no column of numbers or of a few labels. Give --response.")


def _predictors(
    columns: dict[str, pd.Series], response: str, left_out: dict[str, str]
) -> list[str]:
    """Add columns in order, while enough complete rows remain for their terms."""
    chosen: list[str] = []
    complete, terms = columns[response].notna(), 1
    enough = complete.sum() / 2
    for name, column in columns.items():
        if name == response:
            continue
        kept = complete & column.notna()
        width = column.nunique() - 1 if kind_of(column) == "factor" else 1
        if kept.sum() < enough or any(
            columns[x][kept].nunique() < 2 for x in [response, name, *chosen]
        ):
            left_out[name] = "too many rows lack it."
        elif len(chosen) == MAX_PREDICTORS or ROWS_PER_TERM * (terms + width) > kept.sum():
            left_out[name] = "a first model has enough terms."
        else:
            complete, chosen, terms = kept, [*chosen, name], terms + width
    return chosen


def _term(name: str) -> str:
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
