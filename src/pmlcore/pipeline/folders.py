"""What the command and the pipeline need to know of a folder of Parquet files, from scans."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from pmlcore.formula.parsing import Formula
from pmlcore.io.partitions import Partitions
from pmlcore.io.schema import Schema
from pmlcore.parallel import usable_cores


def describe_columns(table: Partitions, columns: Sequence[str]) -> pd.DataFrame:
    """Each column's `type`, `rows` and `missing`."""
    schema = Schema.learn(table, columns, usable_cores())
    rows, missing = _scan(table, schema, {"all": []})["all"]
    lines = [(name, schema.types[name], rows, missing[name]) for name in columns]
    return pd.DataFrame(lines, columns=["column", "type", "rows", "missing"])


def limiting_flags(table: Partitions, columns: Mapping[str, list[str]]) -> dict[str, pd.Series]:
    """For each model, which columns have a missing value in rows that are complete in its own."""
    union = sorted({name for names in columns.values() for name in names})
    found = _scan(table, Schema.learn(table, union, usable_cores()), columns)
    return {model: missing > 0 for model, (_, missing) in found.items()}


def model_rows(
    table: Partitions, formula: Formula, limiting: Sequence[str]
) -> tuple[Partitions, dict[str, int]]:
    """The rows with a value in every `limiting` column, and the missing values among all."""
    if not limiting:
        return table, {}
    columns = list(dict.fromkeys([*formula.columns, *limiting]))
    counts = describe_columns(table, columns).set_index("column")["missing"]
    schema = Schema.learn(table, limiting, usable_cores())
    named = [*formula.columns, *formula.mentioned]
    frame = table.select([*named, *limiting])
    kept = frame.map_partitions(
        partial(_complete, schema), meta=frame._meta, enforce_metadata=False
    )
    missing = {name: int(count) for name, count in counts.items() if count}
    return replace(table, frame=Partitions(kept).select(named)), missing


def _scan(
    table: Partitions, schema: Schema, required: Mapping[str, list[str]]
) -> dict[str, tuple[int, pd.Series]]:
    """The rows that are complete in each set of columns, and the missing values among them."""
    found = table.scan(partial(_count, schema, required), schema.types, usable_cores())
    return found or dict.fromkeys(required, (0, pd.Series(0, list(schema.types))))


def _count(
    schema: Schema, required: Mapping[str, list[str]], partition: pd.DataFrame, _: int
) -> dict[str, tuple[int, pd.Series]]:
    missing = schema.read(partition).isna()
    among = {key: missing[~missing[own].any(axis=1)] for key, own in required.items()}
    return {key: (len(rows), rows.sum()) for key, rows in among.items()}


def _complete(schema: Schema, partition: pd.DataFrame) -> pd.DataFrame:
    return partition[schema.read(partition).notna().all(axis=1).to_numpy()]
