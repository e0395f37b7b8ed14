"""The analyses and studies that a config file describes."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pmlcore.errors import PmlError
from pmlcore.pipeline.costs import check_costs, cost_table
from pmlcore.pipeline.document import Document
from pmlcore.pipeline.folds import Folds
from pmlcore.pipeline.kinds import check_settings, model_kind
from pmlcore.pipeline.schema import schema, validate
from pmlcore.pipeline.simulation import Simulation
from pmlcore.pipeline.studies import Study, study_names
from pmlcore.pipeline.tables import READING_OPTIONS, Table
from pmlcore.prediction.quantities import TIMED


@dataclass(frozen=True)
class Analysis:
    """Models of one table. Each model is a mapping of its `kind` and that kind's arguments."""

    name: str
    title: str
    root_seed: int
    source: Table | Simulation
    models: dict[str, dict[str, Any]]
    predict: Table | None
    folds: Folds | None
    costs: dict[str, dict[str, float | str]] | None
    time: float | None = None
    focus: str | None = None
    test: Table | None = None
    predict_of: str = "mean"

    @property
    def cost_table(self) -> pd.DataFrame | None:
        return cost_table(self.costs)

    @property
    def source_name(self) -> str:
        """The name of the data's file, as a report gives it."""
        return "simulated.csv" if isinstance(self.source, Simulation) else self.source.name

    def seed(self, *job: str) -> int:
        """A seed for a job of this analysis, which no other job's presence or order changes."""
        text = "/".join([str(self.root_seed), self.name, *job])
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6])


@dataclass(frozen=True)
class Config:
    analyses: list[Analysis]
    studies: list[Study]


def read_config(path: Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read and check a config. `overrides` replace its top-level settings."""
    document = Document(path, schema())
    if isinstance(document.values, dict):
        document.override(overrides or {})
    validate(document)
    values = document.values
    seed, thorough = values.get("seed", 1), values.get("thorough", False)
    return Config(
        [_analysis(name, document) for name in values.get("analyses", [])],
        [Study(name, seed, thorough) for name in study_names(values.get("studies", []))],
    )


def _analysis(name: str, document: Document) -> Analysis:
    given, folder = document.values["analyses"][name], document.path.absolute().parent
    source: Table | Simulation
    if "simulate" in given:
        try:
            source = Simulation(**given["simulate"])
        except PmlError as error:
            raise document.fault(["analyses", name, "simulate"], str(error)) from None
    else:
        source = _table(given, folder)
    _check_models(name, document)
    if isinstance(given.get("predict"), dict):
        _check_quantity(name, document)
    if "costs" in given:
        check_costs(given["costs"], document, ["analyses", name, "costs"])
    # What decisions cost is known only from held-out rows.
    predict, folds = given.get("predict"), given.get("folds", {} if "costs" in given else None)
    if isinstance(source, Table) and source.is_folder:
        _check_folder(name, document)
        folds = None
    folds = {"count": folds} if isinstance(folds, int) else folds
    return Analysis(
        name=name,
        title=given.get("title", name),
        root_seed=document.values.get("seed", 1),
        source=source,
        models=given["models"],
        predict=None if predict is None else _table(predict, folder),
        folds=None if folds is None else Folds(**folds),
        costs=given.get("costs"),
        time=given.get("time"),
        focus=given.get("focus"),
        test=_table(given["test"], folder) if "test" in given else None,
        predict_of=predict.get("of", "mean") if isinstance(predict, dict) else "mean",
    )


def _check_models(name: str, document: Document) -> None:
    given = document.values["analyses"][name]
    for model, settings in given["models"].items():
        place, kind = ["analyses", name, "models", model], model_kind(settings)
        try:
            check_settings(settings)
        except PmlError as error:
            raise document.fault(place, str(error)) from None
        if kind == "mixture" and given.keys() & {"folds", "costs", "test"}:
            advice = "Give it an analysis of its own."
            raise document.fault(
                place, f"A mixture has no response for `folds`, `costs` or `test`. {advice}"
            )
        if kind != "mixture" and "time" in given and "Surv" not in settings["formula"]:
            advice = "Give it an analysis of its own, or leave `time` out."
            raise document.fault(
                place, f"`time` is for a response such as Surv(time, event). {advice}"
            )
        if kind == "labels" and "costs" in given:
            raise document.fault(
                place, "`costs` are for one response. Give each label an analysis."
            )


def _check_quantity(name: str, document: Document) -> None:
    given, place = document.values["analyses"][name], ["analyses", name, "predict", "of"]
    of = given["predict"].get("of", "mean")
    for model, settings in given["models"].items():
        if model_kind(settings) != "regression" and of not in ("mean", "outcome"):
            message = f"Only a regression model can predict {of!r}, and {model!r} is none."
            raise document.fault(place, f"{message} Give it an analysis of its own.")
        is_timed = "costs" in given and "Surv" in settings["formula"]
        if is_timed and of not in ("mean", *TIMED):
            message = f"`costs` are for the event by a time, and {of!r} has none. Leave `of` out."
            raise document.fault(place, message)


def _check_folder(name: str, document: Document) -> None:
    given = document.values["analyses"][name]
    reason = "`data` is a folder, which is never in memory"
    if "folds" in given:
        message = f"{reason}, so it cannot be cross-validated. Leave `folds` out."
        raise document.fault(["analyses", name, "folds"], message)
    for model, settings in given["models"].items():
        if (kind := model_kind(settings)) != "regression":
            message = f"{reason}, so it takes regression models only, and no {kind} model."
            raise document.fault(["analyses", name, "models", model], message)


def _table(given: Any, folder: Path) -> Table:
    settings = given if isinstance(given, dict) else {"data": str(given)}
    path = Path(settings["data"])
    options = {key: settings[key] for key in READING_OPTIONS if key in settings}
    return Table(folder / (path.expanduser() if path.parts[:1] == ("~",) else path), options)
