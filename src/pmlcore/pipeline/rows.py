"""A table as a rule's setting, and a model fitted to it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pmlcore.fitted import Fit
from pmlcore.loading import load
from pmlcore.pipeline.kinds import Fitted, Options
from pmlcore.pipeline.tables import Table, fit_model, model_rows


class TableRows(NamedTuple):
    """The rows of a table that have a value in each `limiting` column.

    Snakemake knows a setting by its `repr`, and only if it is of a built-in type such as tuple.
    This one shows the table's checksum and not its path, so that moving it reruns nothing.
    """

    table: Table
    checksum: str
    limiting: Sequence[str] = ()

    def __repr__(self) -> str:
        reading = dict(sorted(self.table.options.items()))
        return f"TableRows(checksum={self.checksum}, {reading=}, limiting={list(self.limiting)})"

    def of(self, model: Options) -> pd.DataFrame | None:
        """The columns that a model uses. None for a folder, whose rows are never in memory."""
        return None if self.table.is_folder else model_rows(self.table, model, self.limiting)[0]

    def fit(self, model: Options, threads: int = 1) -> Fitted:
        settings = {**model, "threads": threads, "progress": False}
        return fit_model(self.table, settings, self.limiting)

    def fitted(self, model: Options, saved: Path | None, data: pd.DataFrame | None = None) -> Any:
        """The saved model. A baseline has no file, and its seed gives it again."""
        return self.fit(model) if saved is None else load(saved, data)

    def counting_all(self, model: Options, fitted: Fitted) -> Fitted:
        """The fit, with the rows that other models' missing values cost it among its dropped."""
        if not (self.limiting and isinstance(fitted, Fit) and fitted.design):
            return fitted
        table = model_rows(self.table, model)[0]
        kept = table.index.isin(fitted.design.table.index)
        design = replace(fitted.design, kept=kept, left_out=lambda: table[~kept])
        return replace(fitted, design=design)
