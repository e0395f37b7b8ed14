"""Files to typed tables and back, whole or in partitions."""

from pmlcore.io.columns import kind_of, match_names
from pmlcore.io.files import name_rows, without_file
from pmlcore.io.labels import match_levels
from pmlcore.io.reading import as_table, as_written, column_names, read_table
from pmlcore.io.spellings import is_yes
from pmlcore.io.writing import csv_text, write_csv

__all__ = [
    "as_table",
    "as_written",
    "column_names",
    "csv_text",
    "is_yes",
    "kind_of",
    "match_levels",
    "match_names",
    "name_rows",
    "read_table",
    "without_file",
    "write_csv",
]
