"""What the rules look up for an analysis or a model: its settings, its steps and its resources."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pmlcore.classifiers import BASELINES
from pmlcore.errors import PmlError
from pmlcore.pipeline import memory, state
from pmlcore.pipeline.brief import Brief
from pmlcore.pipeline.config import Analysis
from pmlcore.pipeline.inspection import Inspection, Outline, inspect_data, outline
from pmlcore.pipeline.kinds import model_kind
from pmlcore.pipeline.rows import TableRows
from pmlcore.pipeline.simulation import Simulation
from pmlcore.pipeline.tables import Table

SMALL = 1_000_000  # bytes of data, below which starting Python takes longer than fitting

# A model's files, and the steps that write each.
FILES = {
    "summary.csv": ("fit", "baseline"),
    "predictions.csv": ("predict",),
    "memberships.csv": ("memberships",),
    "folds.csv": ("folds",),
    "test.csv": ("test",),
    "checks.csv": ("diagnostics",),
    "fit.nc": ("fit",),
    "figures/*.png": ("figures",),
}
UNREAD = Inspection("", 0, [], [], {}, {})


def model_steps(analysis: Analysis, model: str) -> list[str]:
    """A model's steps. The first is `fit`, or `baseline` for a kind that cannot be saved."""
    kind = model_kind(analysis.models[model])
    wanted = {
        "baseline" if kind in BASELINES else "fit": True,
        "diagnostics": kind == "regression",
        "figures": kind == "regression",
        "memberships": kind == "mixture",
        "folds": analysis.folds,
        "test": analysis.test,
        "predict": analysis.predict,
    }
    return [step for step, is_wanted in wanted.items() if is_wanted]


class AnalysisPlan:
    """An analysis as its rules see it.

    `fault` is anything that is wrong with its tables. Its only step is then `data`, which fails.
    """

    def __init__(self, analysis: Analysis, results: Path) -> None:
        self.analysis, self.folder = analysis, results / analysis.name
        self.notes = results / state.HIDDEN / analysis.name
        later = {"predict": analysis.predict, "test": analysis.test}
        self.inspection, self.outlines, self.fault = UNREAD, {}, ""
        try:
            outlines = {
                name: outline(table, self.notes / f".{name}.json")
                for name, table in later.items()
                if table
            }
            self.inspection = inspect_data(analysis, self.notes / ".data.json")
            self.outlines = outlines
        except PmlError as error:
            self.fault = str(error)

    @cached_property
    def models(self) -> dict[str, "ModelPlan"]:
        return {name: ModelPlan(self, name) for name in self.inspection.limiting}

    @property
    def is_simulated(self) -> bool:
        return isinstance(self.analysis.source, Simulation)

    @property
    def steps(self) -> list[str]:
        if self.fault:
            return ["data"]
        return ["simulate" if self.is_simulated else "data", "findings", "report"]

    @property
    def rows(self) -> TableRows:
        source = self.analysis.source
        table = source if isinstance(source, Table) else Table(self.folder / "simulated.csv")
        return TableRows(table, self.inspection.checksum)

    @property
    def columns(self) -> list[str]:
        return self.inspection.columns

    @property
    def labels(self) -> list[str]:
        return self.inspection.labels

    @property
    def settings(self) -> dict[str, tuple[TableRows, dict[str, Any]]]:
        """Each model's rows and settings."""
        return {name: (own.rows, own.model) for name, own in self.models.items()}

    @property
    def brief(self) -> Brief:
        return Brief.of(self.analysis)

    def later_rows(self, name: str) -> TableRows | None:
        """The table of `predict` or `test`, if the analysis has one."""
        table = getattr(self.analysis, name)
        return table and TableRows(table, self.outlines[name].checksum)

    @property
    def is_small(self) -> bool:
        return self.inspection.size < SMALL

    @property
    def mem_mb(self) -> int:
        """The findings hold all the models at once."""
        return self.memory_for(*self.models)

    def memory_for(self, *models: str) -> int:
        if not self.fault and self.rows.table.is_folder:
            return memory.FOLDER_MB
        later = max(self.outlines.values(), key=lambda x: x.rows * x.columns, default=Outline())
        known = filter(None, map(self.inspection.footprints.get, models))
        needs = sum(memory.Footprint(*x).megabytes(later.rows, later.columns) for x in known)
        return memory.LIBRARIES_MB + memory.PER_FILE_BYTE * self.inspection.size // 10**6 + needs

    @property
    def minutes(self) -> int:
        return 30 + self.inspection.size // SMALL


@dataclass(frozen=True)
class ModelPlan:
    """One model of an analysis, as its rules see it."""

    within: AnalysisPlan
    name: str

    @property
    def model(self) -> dict[str, Any]:
        """Its settings and its seed. They are sorted, so that reordering them reruns nothing."""
        analysis = self.within.analysis
        return dict(sorted(analysis.models[self.name].items()), seed=analysis.seed(self.name))

    @property
    def rows(self) -> TableRows:
        return self.within.rows._replace(limiting=self.within.inspection.limiting[self.name])

    @property
    def steps(self) -> list[str]:
        return model_steps(self.within.analysis, self.name)

    @property
    def threads(self) -> int:
        return 1 if self.within.is_small else self.model.get("chains", 4)

    @property
    def mem_mb(self) -> int:
        return self.within.memory_for(self.name)

    def remove_strays(self) -> None:
        """Remove an earlier fit's files that no step will replace. They would pass for new."""
        for pattern, steps in FILES.items():
            if not {*steps} & {*self.steps}:
                for path in (self.within.folder / self.name).glob(pattern):
                    path.unlink()
