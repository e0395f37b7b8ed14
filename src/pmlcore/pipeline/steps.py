"""What each rule does. A step's arguments are its rule's files and settings, by their names.

`saved` is a model's fit.nc, which a baseline lacks.
"""

import warnings
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from pmlcore.errors import DataError, FitWarning
from pmlcore.files import replacing
from pmlcore.io import kind_of, write_csv
from pmlcore.loading import load
from pmlcore.pages.drafts import Draft
from pmlcore.pipeline import state
from pmlcore.pipeline.brief import Brief
from pmlcore.pipeline.costs import CostLines, cost_table
from pmlcore.pipeline.evaluation import Evaluation
from pmlcore.pipeline.folders import describe_columns
from pmlcore.pipeline.folds import Folds, hold_out
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.index import analysis_card
from pmlcore.pipeline.kinds import Options
from pmlcore.pipeline.outputs import (
    prediction_csv,
    prediction_table,
    summary_table,
    warn_of_drift,
    write_pieces,
)
from pmlcore.pipeline.rows import TableRows
from pmlcore.pipeline.scoring import Asked, asked_of
from pmlcore.pipeline.sections import new_rows
from pmlcore.pipeline.simulation import Simulation
from pmlcore.prediction.survival import usual_time
from pmlcore.shift import Shift


def data(
    rows: TableRows, columns: list[str], labels: list[str], fault: str, described: Path
) -> None:
    """Describe the used columns, or report what is wrong. No copy of the rows is kept."""
    if fault:
        raise DataError(fault)
    if rows.table.is_folder:
        found = describe_columns(rows.table.partitions(), columns)
    else:
        table = rows.table.read(columns, labels)
        lines = [(name, kind_of(x), len(x), x.isna().sum()) for name, x in table.items()]
        found = pd.DataFrame(lines, columns=["column", "type", "rows", "missing"])
    write_csv(found, described)


def simulate(simulation: Options, seed: int, table: Path, truth: Path) -> None:
    write_csv(Simulation(**simulation).draw(seed), table)
    write_csv(pd.DataFrame(simulation["truth"].items(), columns=["parameter", "truth"]), truth)


def fit(rows: TableRows, model: Options, threads: int, saved: Path, summary: Path) -> None:
    fitted = rows.fit(model, threads)
    with replacing(saved) as scratch:
        fitted.save(scratch)
        write_csv(summary_table(fitted), summary)


def baseline(rows: TableRows, model: Options, seal: state.Seal) -> None:
    write_csv(summary_table(rows.fit(model)), seal.file)


def diagnostics(saved: Path, checks: Path) -> None:
    lines = [(check.name, check.passed, check.detail) for check in load(saved).checks]
    write_csv(pd.DataFrame(lines, columns=["check", "passed", "detail"]), checks)


def figures(rows: TableRows, model: Options, saved: Path, figure: Path) -> None:
    """Draw all of a fit's figures. The rule names only `figure`, which every fit has."""
    from pmlcore.pages.plots import KINDS, available
    from pmlcore.report.canvas import write_png

    fitted = rows.fitted(model, saved, rows.of(model))
    kinds = available(fitted)
    for kind in kinds:
        with replacing(figure.with_stem(kind)) as scratch:
            write_png(fitted.plot(kind), scratch)
    for kind in KINDS.keys() - kinds:  # An earlier fit's would pass for this one's.
        figure.with_stem(kind).unlink(missing_ok=True)


def memberships(rows: TableRows, model: Options, saved: Path, memberships: Path) -> None:
    write_csv(prediction_table(rows.fitted(model, saved), rows.table), memberships)


def folds(
    rows: TableRows,
    model: Options,
    folds: Options,
    time: float | None,
    seed: int,
    threads: int,
    risks: Path,
    held_out: Path,
    saved: Path | None = None,
) -> None:
    """Cross-validate. The seed is the analysis's, so all its models meet the same folds."""
    data = rows.of(model)
    fitted = rows.fitted(model, saved, data)
    held = hold_out(fitted, rows.table, data, Folds(**folds), seed, threads, time)
    held.save(held_out)
    write_csv(held.by_fold(), risks)


def test(
    rows: TableRows,
    model: Options,
    later: TableRows,
    folds: Options | None,
    costs: CostLines | None,
    time: float | None,
    risks: Path,
    tested: Path,
    saved: Path | None = None,
) -> None:
    """Judge a model on later rows. Its training rows give it the same horizon as its folds."""
    fitted = rows.fitted(model, saved, rows.of(model))
    found = Evaluation.of(fitted, later.table, cost_table(costs), time, Folds(**folds or {}))
    seen = (
        "The model was fitted to these very rows, so they flatter it." * found.is_of_training_rows
    )
    for text in filter(None, [seen, found.realized.left_out, *found.realized.cautions]):
        warnings.warn(f"In the test table: {text}", FitWarning, stacklevel=2)
    found.held.save(tested)
    write_csv(found.risks(), risks)


def predict(
    rows: TableRows,
    model: Options,
    later: TableRows,
    of: str,
    costs: CostLines | None,
    time: float | None,
    predictions: Path,
    drift: Path,
    saved: Path | None = None,
) -> None:
    fitted, shifts = rows.fitted(model, saved), list[Shift | None]()
    asked = Asked(of, costs=cost_table(costs), time=time)
    asked = asked_of(fitted, asked, lambda: _horizon(rows, model, saved))
    write_pieces(prediction_csv(fitted, later.table, asked, shifts.append), predictions)
    state.write_note(drift, [shift.to_plain() for shift in shifts if shift is not None])
    warn_of_drift(*shifts)


def findings(
    rows: TableRows,
    models: dict[str, tuple[TableRows, Options]],
    later: TableRows | None,
    brief: Brief,
    saved: list[Path],
    held_out: list[Path],
    tested: list[Path],
    draft: Path,
    card: Path,
) -> None:
    """Draft all of the report but its part on the rows to predict, and its card in the index."""
    from pmlcore.pipeline.reporting import draft_analysis

    files, data, fits = _by_model(saved), {}, {}
    for name, (own, model) in models.items():
        data[name] = own.of(model)
        fits[name] = own.counting_all(model, own.fitted(model, files.get(name), data[name]))
    held, tests = (_by_model(paths, HeldOut.read) for paths in (held_out, tested))
    test = later and later.table
    page, chapters = draft_analysis(brief, fits, data, held, rows.table, test, tests)
    state.write_note(draft, asdict(page))
    state.write_note(card, analysis_card(state.subject(card), brief, page.answer, chapters))


def report(draft: Path, drifts: list[Path], page: Path) -> None:
    """Write the draft as a page, with any drift in the rows to predict."""
    shift = new_rows.joined(Shift.from_plain(x) for path in drifts for x in state.read_note(path))
    slots = {new_rows.SLOT: new_rows.blocks(shift)}
    Draft.from_plain(state.read_note(draft)).write(page, new_rows.doubts(shift), slots)


def _by_model(files: list[Path], read: Callable[[Path], Any] = Path) -> dict[str, Any]:
    return {path.parent.name: read(path) for path in files}


def _horizon(rows: TableRows, model: Options, saved: Path | None) -> float:
    """The default time at which to predict survival, which the training rows decide."""
    if rows.table.is_folder:
        raise DataError("`data` is a folder, so set the `time` at which to predict survival.")
    return usual_time(rows.fitted(model, saved, rows.of(model)))
