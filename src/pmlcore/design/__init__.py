"""A parsed formula and a table, or arrays, to a design matrix and its response."""

from pmlcore.design.building import build_design, design_from_arrays, formula_columns
from pmlcore.design.cells import Cells, Slopes
from pmlcore.design.design import Design
from pmlcore.design.encoder import Encoder
from pmlcore.design.encoding import Rows
from pmlcore.design.groups import Grouping
from pmlcore.design.response import Classes, count_response, numeric_response
from pmlcore.design.rows import DesignRows
from pmlcore.design.times import Response, Times

__all__ = [
    "Cells",
    "Classes",
    "Design",
    "DesignRows",
    "Encoder",
    "Grouping",
    "Response",
    "Rows",
    "Slopes",
    "Times",
    "build_design",
    "count_response",
    "design_from_arrays",
    "formula_columns",
    "numeric_response",
]
