"""What must be known of an analysis's tables before any job starts.

Snakemake decides what to rerun before it runs anything. Whether a change to one model changes
the rows of the others is therefore settled here, and not by a job. What is found is kept in a note,
and a table is read again only when its files or settings change.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pmlcore.errors import PmlError
from pmlcore.formula.parsing import Formula
from pmlcore.io import match_names
from pmlcore.pipeline import memory, state
from pmlcore.pipeline.bundle import software
from pmlcore.pipeline.config import Analysis
from pmlcore.pipeline.pricing import require_costs
from pmlcore.pipeline.simulation import Simulation
from pmlcore.pipeline.state import checksum
from pmlcore.pipeline.tables import Table, label_columns, limiting_columns, parse_model


class Inspection(NamedTuple):
    """What is known of the table that the models are fitted to.

    Attributes:
        size: in bytes.
        columns: those that any model uses, in the table's order.
        labels: those that any model makes into levels or groups.
        limiting: for each model, the other models' columns that cost it rows.
        footprints: for each model, the fields of its `memory.Footprint`.
    """

    checksum: str
    size: int
    columns: list[str]
    labels: list[str]
    limiting: dict[str, list[str]]
    footprints: dict[str, list[int]]


class Outline(NamedTuple):
    """The checksum and shape of a `predict` or `test` table. A folder's rows are not counted."""

    checksum: str = ""
    rows: int = 0
    columns: int = 0


def inspect_data(analysis: Analysis, note: Path) -> Inspection:
    """Raises what is wrong with the table, with a model's columns or with the costs."""
    source = analysis.source
    files = source.files() if isinstance(source, Table) else []
    asked = source, analysis.seed(), analysis.models, analysis.folds, analysis.costs
    return Inspection(*_remembered(note, files, asked, lambda: _inspect(analysis)))


def outline(table: Table, note: Path) -> Outline:
    return Outline(*_remembered(note, table.files(), table, lambda: _outline(table)))


def _remembered(note: Path, files: list[Path], asked: object, look: Callable[[], Any]) -> Any:
    """What `look` finds, from the note if the software, `files` and `asked` are as they were."""
    key = checksum([software(), asked, *((file, _status(file)) for file in files)])
    if (kept := state.read_note(note)).get("key") == key:
        return kept["found"]
    found = look()
    if state.hidden_folder(note).is_dir():  # A dry run makes no folder of results.
        state.write_note(note, {"key": key, "found": found})
    return found


def _inspect(analysis: Analysis) -> Inspection:
    source = analysis.source
    header = source.header()
    formulas = {name: _formula(analysis, name, header) for name in analysis.models}
    if folds := analysis.folds:
        match_names(filter(None, [folds.groups, folds.time]), header)
    used = {name for formula in formulas.values() for name in formula.columns}
    columns = [name for name in header if name in used]
    labels = label_columns(analysis.models.values(), header)
    required = {name: list(formula.required_columns) for name, formula in formulas.items()}
    if isinstance(source, Simulation):
        content, size = checksum([source, analysis.seed()]), 20 * source.rows * len(header)
        limiting: dict[str, list[str]] = {name: [] for name in formulas}
    else:
        content, size = _content(source), sum(file.stat().st_size for file in source.files())
        limiting = limiting_columns(source, required, columns, labels)
        require_costs(analysis, source, limiting)
    return Inspection(
        content, size, columns, labels, limiting, memory.footprints(analysis, formulas)
    )


def _formula(analysis: Analysis, model: str, header: list[str]) -> Formula:
    try:
        return parse_model(analysis.models[model], header)
    except PmlError as error:
        raise type(error)(f"In model {model!r}: {error}") from None


def _outline(table: Table) -> Outline:
    header, rows = table.header(), 0
    if not table.is_folder:
        with suppress(PmlError):  # The job that reads it will say what is wrong.
            rows = len(table.labels(header[0]))
    return Outline(_content(table), rows, len(header))


def _content(table: Table) -> str:
    """A checksum of its bytes, and of the names in a folder, since region=east is a column."""
    return checksum((str(p.relative_to(table.path)), state.fingerprint(p)) for p in table.files())


def _status(path: Path) -> tuple[int, ...]:
    if not os.path.isfile(path):  # noqa: PTH113 (Path's own raises on a name that is too long)
        return ()
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
