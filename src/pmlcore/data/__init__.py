"""From a file to a typed table, and from a table and a formula to a design and its response."""

from pmlcore.data.cells import Cells, Slopes
from pmlcore.data.columns import kind_of, match_names
from pmlcore.data.design import Design, build_design, design_from_arrays, formula_columns
from pmlcore.data.encoder import Encoder, Rows
from pmlcore.data.groups import Grouping
from pmlcore.data.labels import match_levels
from pmlcore.data.reading import as_table, as_written, column_names, read_table
from pmlcore.data.response import Classes, count_response, numeric_response
from pmlcore.data.roles import Beside
from pmlcore.data.tables.files import name_rows, without_file
from pmlcore.data.tables.labels import is_yes
from pmlcore.data.writing import csv_text, write_csv

__all__ = [
    "Beside",
    "Cells",
    "Classes",
    "Design",
    "Encoder",
    "Grouping",
    "Rows",
    "Slopes",
    "as_table",
    "as_written",
    "build_design",
    "column_names",
    "count_response",
    "csv_text",
    "design_from_arrays",
    "formula_columns",
    "is_yes",
    "kind_of",
    "match_levels",
    "match_names",
    "name_rows",
    "numeric_response",
    "read_table",
    "without_file",
    "write_csv",
]
