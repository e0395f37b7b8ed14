"""What a report is asked for, apart from its models."""

from typing import NamedTuple, Self

import pandas as pd

from pmlcore.pipeline.config import Analysis
from pmlcore.pipeline.costs import CostLines, cost_table
from pmlcore.pipeline.folds import Folds
from pmlcore.pipeline.simulation import Simulation


class Brief(NamedTuple):
    """An analysis's settings that its findings depend on. A change to any of them redoes those.

    `truth` is a simulation's parameters, and the two names are of the files that the page mentions.
    """

    title: str
    focus: str | None
    source_name: str
    truth: dict[str, float] | None
    folds: Folds | None
    costs: CostLines | None
    time: float | None
    test_name: str | None
    predicts: bool

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        source = analysis.source
        return cls(
            analysis.title,
            analysis.focus,
            analysis.source_name,
            source.truth if isinstance(source, Simulation) else None,
            analysis.folds,
            analysis.costs,
            analysis.time,
            analysis.test.name if analysis.test else None,
            analysis.predict is not None,
        )

    @property
    def cost_table(self) -> pd.DataFrame | None:
        return cost_table(self.costs)
