"""A table in a file, and the columns and rows of it that models use."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pmlcore.classifiers.labels import one_sided
from pmlcore.design import Classes, Design, build_design
from pmlcore.design.groups import read_with_ids
from pmlcore.design.partitioned import first_pass
from pmlcore.design.times import events_of
from pmlcore.errors import ModelError, RowError
from pmlcore.families import FAMILIES
from pmlcore.fitting import chosen_family, match_family
from pmlcore.formula.parsing import Formula, parse_formula
from pmlcore.io import as_table, column_names, match_names
from pmlcore.io.files import table_name
from pmlcore.io.folders import Folder, parquet_files
from pmlcore.io.labels import Label
from pmlcore.io.partitions import Partitions, as_partitions, is_partitioned
from pmlcore.pipeline import folders
from pmlcore.pipeline.kinds import Fitted, Options, fit_kind, model_kind, parts_of

READING_OPTIONS = ("sheet", "encoding", "decimal", "dayfirst", "last_year", "case", "na", "types")

# The arguments of `pml.fit` that name columns.
ROLES = ("trials", "frequency", "offset", "weights", "cluster", "strata")


@dataclass(frozen=True)
class Table:
    """A file or a folder of Parquet files, and the options that settle how it is read."""

    path: Path
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_folder(self) -> bool:
        return is_partitioned(self.path)

    @property
    def name(self) -> str:
        """The name of its file and any sheet, as a report gives it."""
        return table_name(self.path, self.options.get("sheet"))

    def partitions(self) -> Partitions:
        return as_partitions(self.path, **self.options)

    def files(self) -> list[Path]:
        return parquet_files(self.path) if self.is_folder else [self.path]

    def header(self) -> list[str]:
        if self.is_folder:
            return self.partitions().header
        return column_names(self.path, **self.options)

    def read(self, columns: Iterable[str] | None, factors: Iterable[str] = ()) -> pd.DataFrame:
        return uniquely_labelled(as_table(self.path, columns, factors=factors, **self.options))

    def labels(self, column: str) -> pd.Series:
        """One column as labels, whatever it looks like."""
        name = match_names([column], self.header())[column]
        return Table(self.path, self.options | {"types": {name: "factor"}}).read([name])[name]

    def header_for(self, fitted: Fitted) -> list[str]:
        """The columns that `read_for` can give."""
        return column_names(self._whole(), keeps_ragged=True, **self._options_for(fitted))

    def read_for(
        self, fitted: Fitted, columns: Iterable[str], faults: list[RowError]
    ) -> pd.DataFrame:
        """New rows for a model, with the types of its own, so that a level 007 stays 007.

        A cell that cannot be read is left empty, and is added to the `faults`.
        """
        known = {name: x for part in parts_of(fitted) for name, x in part.encoder.types.items()}
        names = list(dict.fromkeys(columns))
        types = {name: known[name] for name in names if name in known}
        return as_table(self._whole(), names, types, faults=faults, **self._options_for(fitted))

    def _whole(self) -> Any:
        return Folder.open(self.path).source() if self.is_folder else self.path

    def _options_for(self, fitted: Fitted) -> dict[str, Any]:
        return {"case": "keep", "na": "label", **fitted.encoder.reading, **self.options}


def uniquely_labelled(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows are numbered if their names repeat, so that the index says which row each is."""
    return rows if rows.index.is_unique else rows.reset_index(drop=True)


def label_columns(models: Iterable[Options], header: Sequence[str]) -> list[str]:
    """The columns that any of the models makes into levels or groups."""
    return [name for model in models for name in parse_model(model, header).label_columns]


def limiting_columns(
    table: Table, required: Mapping[str, list[str]], used: Iterable[str], factors: Iterable[str]
) -> dict[str, list[str]]:
    """For each model, the columns that others require and whose missing values cost it rows.

    All the `used` columns of a file are read, so that a fault in one is found before any fit.
    """
    union = sorted({name for names in required.values() for name in names})
    if not table.is_folder:
        missing = table.read(used, factors)[union].isna()
        flags = {model: missing[~missing[own].any(axis=1)].any() for model, own in required.items()}
    elif any(len(names) < len(union) for names in required.values()):
        flags = folders.limiting_flags(table.partitions(), required)
    else:
        return {model: [] for model in required}
    return {model: list(own.index[own]) for model, own in flags.items()}


def model_rows(
    table: Table, model: Options, limiting: Sequence[str] = ()
) -> tuple[Any, dict[str, int]]:
    """What a model is fitted to, and the missing values in each column before any were dropped."""
    header = table.header()
    formula = parse_model(model, header)
    if table.is_folder:
        return folders.model_rows(table.partitions(), formula, limiting)
    names = [*dict.fromkeys([*formula.columns, *limiting])]
    rows = uniquely_labelled(read_with_ids(formula, table.path, names, **table.options))
    missing = {name: int(count) for name, count in rows.isna().sum().items() if count}
    if limiting:
        rows = rows.dropna(subset=limiting).drop(columns=list({*limiting} - {*formula.columns}))
    # `y ~ . - id` needs a column `id` to exist, and nothing of what it holds.
    sources = match_names([*formula.columns, *formula.mentioned], header)
    places = {name: place for place, name in enumerate(header)}
    return rows.reindex(columns=sorted(sources, key=lambda name: places[sources[name]])), missing


def fit_model(table: Table, model: Options, limiting: Sequence[str] = ()) -> Any:
    """The one place where the command's and the config's options reach the library."""
    rows, missing = model_rows(table, model, limiting)
    fit = fit_kind(model, rows)
    spared = parse_model(model, table.header()).spared if limiting else ()
    missing = {name: n for name, n in missing.items() if name in limiting or name not in spared}
    return replace(fit, dropped=fit.dropped | missing) if limiting else fit


def response_labels(table: Table, model: Options, limiting: Sequence[str]) -> Sequence[Label]:
    """The classes of a model's response, found without fitting it."""
    rows, _ = model_rows(table, model, limiting)
    in_memory = partial(build_design, missing=model.get("missing", "drop"))
    make: Callable[..., Design] = partial(first_pass, threads=1) if table.is_folder else in_memory
    design = make(model["formula"], rows, roles=_roles(model))
    assert design.response is not None
    if model_kind(model) != "regression":
        return Classes.learn(events_of(design.response)).labels
    given = FAMILIES.resolve(model["family"]) if "family" in model else chosen_family(design)
    family = match_family(design, given, model.get("event"))[1]
    if design.encoder.has_times and family.classes:
        return family.classes.labels
    if not family.scores:
        raise ModelError(
            f"`costs` are for classes, and the {family.name} family takes {design.response.name!r} "
            "for a number. Set `family` to logit, ordinal or multinomial, or leave `costs` out."
        )
    return list(family.scores)


def parse_model(model: Options, header: Sequence[str]) -> Formula:
    """The formula of any kind of model. That of labels or a mixture only lists its columns."""
    missing = model.get("missing", "drop")
    match model_kind(model):
        case "mixture":
            names = match_names(model.get("columns", header), header).values()
            text = "~ " + " + ".join(f"`{name}`" for name in names)
        case "labels":
            text = one_sided(model["formula"], pd.DataFrame(columns=header))
        case _:
            return parse_formula(model["formula"], header, roles=_roles(model), missing=missing)
    return parse_formula(text, header, response=False, roles=_roles(model), missing=missing)


def _roles(model: Options) -> dict[str, str]:
    roles = {role: model[role] for role in ROLES if role in model}
    return roles | (FAMILIES.resolve(model["family"]).roles if "family" in model else {})
