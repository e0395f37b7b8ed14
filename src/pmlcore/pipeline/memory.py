"""The memory that a model's jobs ask a cluster for, from the rows and columns that they hold.

The multiples are above the peaks measured on tall, wide, sparse and grouped tables.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import pandas as pd

from pmlcore.design.building import design_shape
from pmlcore.design.groups import read_with_ids
from pmlcore.errors import PmlError
from pmlcore.families import FAMILIES, Multinomial
from pmlcore.formula.parsing import Formula
from pmlcore.inference.draws import MOST_EFFECTS
from pmlcore.inference.methods import find_method
from pmlcore.inference.resolution import MOST_COLUMNS
from pmlcore.inference.result import COPIES_OF_DRAWS, DEFAULT_DRAWS
from pmlcore.pipeline.config import Analysis
from pmlcore.pipeline.kinds import Options, model_kind
from pmlcore.pipeline.tables import Table

LIBRARIES_MB = 1000
FOLDER_MB = 4000  # A folder of any size is read a few partitions at a time.
# How many numbers are held at the peak: for each row, for each cell of the design and of the
# table, and for each pair of coefficients.
PER_ROW, PER_DESIGN_CELL, PER_TABLE_CELL, PER_PAIR = 40, 4, 8, 12
PER_FILE_BYTE = 3  # bytes, to read the file
MOST_CLASSES = 100
GROWTH = 4  # of a smooth's first basis, which is refined if the rows have finer detail


class Footprint(NamedTuple):
    """The numbers that a model holds: `per_row`, for the `cells` of its table, and the `rest`."""

    rows: int
    per_row: int
    cells: int
    rest: int

    def megabytes(self, rows: int, columns: int) -> int:
        """The peak, given the shape of the table to predict, which is written out again whole."""
        cells = PER_TABLE_CELL * max(self.cells, rows * columns)
        return 8 * (max(self.rows, rows) * self.per_row + cells + self.rest) // 10**6


def footprints(analysis: Analysis, formulas: Mapping[str, Formula]) -> dict[str, list[int]]:
    """Each model's `Footprint`. One whose design cannot be built has none, and fails in its job."""
    if isinstance(analysis.source, Table) and analysis.source.is_folder:
        return {}
    found = {}
    for name, formula in formulas.items():
        with suppress(PmlError):
            footprint = _footprint(analysis.models[name], formula, _table(analysis, formula))
            found[name] = list(map(int, footprint))
    return found


def _table(analysis: Analysis, formula: Formula) -> pd.DataFrame:
    source, columns = analysis.source, list(formula.columns)
    if isinstance(source, Table):
        return read_with_ids(formula, source.path, columns, **source.options)
    return read_with_ids(formula, source.draw(analysis.seed()), columns)


def _footprint(model: Options, formula: Formula, table: pd.DataFrame) -> Footprint:
    rows, columns, effects, refinable, wide = design_shape(formula, table)
    columns += max(0, min(GROWTH * refinable, MOST_COLUMNS) - refinable)
    dense = columns - wide * (wide < rows / 2 and _takes_indexed(model, formula))
    response = table.get(formula.response.name) if formula.response else None
    linear_predictors = 1
    if response is not None and (response.dtype == "category" or _is_multinomial(model)):
        linear_predictors = min(max(response.nunique() - 1, 1), MOST_CLASSES)
    draws = model.get("chains", 4) * model.get("draws", DEFAULT_DRAWS)

    row = PER_ROW * (linear_predictors + len(formula.further)) + PER_DESIGN_CELL * dense
    kept = draws * columns * linear_predictors + min(draws * effects, MOST_EFFECTS)
    pairs = (columns * linear_predictors) ** 2
    return Footprint(rows, row, table.size, PER_PAIR * pairs + COPIES_OF_DRAWS * kept)


def _takes_indexed(model: Options, formula: Formula) -> bool:
    """Whether the fit is sure to keep its widest factor as one index for each row."""
    if model_kind(model) != "regression" or "prior" in model or () not in formula.terms:
        return False
    method = find_method(model.get("method", "auto"))
    resistant = "family" in model and FAMILIES.resolve(model["family"]).resistant
    return method.indexed and not resistant


def _is_multinomial(model: Options) -> bool:
    return "family" in model and isinstance(FAMILIES.resolve(model["family"]), Multinomial)
