"""What each rule does. A step takes its job, its threads, and its rule's outputs by name."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pmlcore.errors import DataError
from pmlcore.files import replacing
from pmlcore.fitted import Fit
from pmlcore.io import kind_of, write_csv
from pmlcore.loading import load
from pmlcore.pipeline.evaluation import write_test
from pmlcore.pipeline.folders import describe_columns
from pmlcore.pipeline.folds import hold_out
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.index import leave_card
from pmlcore.pipeline.kinds import Fitted, model_kind
from pmlcore.pipeline.outputs import (
    prediction_csv,
    prediction_table,
    summary_table,
    write_pieces,
)
from pmlcore.pipeline.plan import HELD_OUT, TESTED, Job
from pmlcore.pipeline.pricing import require_costs
from pmlcore.pipeline.scoring import asked_by
from pmlcore.pipeline.simulation import Simulation
from pmlcore.pipeline.tables import (
    fit_model,
    label_columns,
    model_columns,
    model_rows,
)
from pmlcore.prediction.survival import usual_time


def data(job: Job, threads: int, columns: Path) -> None:
    """Read and check the used columns, and describe them. No copy of the rows is kept."""
    if job.fault:
        raise DataError(job.fault)
    header, models = job.table.header(), job.analysis.models.values()
    used = {name for model in models for name in model_columns(model, header)}
    names = [name for name in header if name in used]
    if job.table.is_folder:
        described = describe_columns(job.table.partitions(), names)
    else:
        table = job.table.read(names, label_columns(models, header))
        lines = [(name, kind_of(x), len(x), x.isna().sum()) for name, x in table.items()]
        described = pd.DataFrame(lines, columns=["column", "type", "rows", "missing"])
    require_costs(job.analysis, job.table, job.limiting)
    write_csv(described, columns)


def simulate(job: Job, threads: int, table: Path, truth: Path) -> None:
    source = job.analysis.source
    assert isinstance(source, Simulation)
    write_csv(source.draw(job.analysis.seed()), table)
    write_csv(pd.DataFrame(source.truth.items(), columns=["parameter", "truth"]), truth)


def fit(job: Job, threads: int, saved: Path, summary: Path) -> None:
    fitted = _fit_anew(job, threads)
    with replacing(saved) as scratch:
        fitted.save(scratch)
        write_csv(summary_table(fitted), summary)
    _remove_strays(job)


def baseline(job: Job, threads: int) -> None:
    write_csv(summary_table(_fit_anew(job, threads)), job.results / job.name / "summary.csv")
    _remove_strays(job)


def diagnostics(job: Job, threads: int, checks: Path, figure: Path) -> None:
    """List the checks, and draw every figure that the fit has beside the one that all have."""
    from pmlcore.pages.plots import KINDS, available
    from pmlcore.report.canvas import write_png

    fitted = _fitted(job, _rows(job))
    kinds = available(fitted)
    for kind in kinds:
        with replacing(figure.with_stem(kind)) as scratch:
            write_png(fitted.plot(kind), scratch)
    for kind in KINDS.keys() - kinds:  # An earlier fit's would pass for this one's.
        figure.with_stem(kind).unlink(missing_ok=True)
    lines = [(check.name, check.passed, check.detail) for check in fitted.checks]
    write_csv(pd.DataFrame(lines, columns=["check", "passed", "detail"]), checks)


def folds(job: Job, threads: int, risks: Path, held_out: Path) -> None:
    """Cross-validate. The seed is the analysis's, so all its models meet the same folds."""
    wanted, rows = job.analysis.folds, _rows(job)
    assert wanted is not None
    seed, horizon = job.analysis.seed("", "folds"), job.analysis.time
    held = hold_out(_fitted(job, rows), job.table, rows, wanted, seed, threads, horizon)
    held.save(held_out)
    write_csv(held.by_fold(), risks)


def test(job: Job, threads: int, risks: Path, held_out: Path) -> None:
    write_test(_fitted(job, _rows(job)), job.analysis, risks, held_out)


def predict(job: Job, threads: int, predictions: Path) -> None:
    table, fitted = job.analysis.predict, _fitted(job)
    assert table is not None
    asked = asked_by(job.analysis, fitted, lambda: _horizon(job))
    write_pieces(prediction_csv(fitted, table, asked), predictions)


def memberships(job: Job, threads: int, table: Path) -> None:
    write_csv(prediction_table(_fitted(job), job.table), table)


def report(job: Job, threads: int, page: Path) -> None:
    from pmlcore.pipeline.reporting import write_analysis

    analysis = job.analysis
    jobs = {name: replace(job, model=name) for name in analysis.models}
    rows = {name: _rows(own) for name, own in jobs.items()}
    models = {name: _among_all_rows(own, _fitted(own, rows[name])) for name, own in jobs.items()}
    kept = {name: own.receipt.with_name(HELD_OUT) for name, own in jobs.items() if analysis.folds}
    held = {name: HeldOut.read(path) for name, path in kept.items()}
    kept = {name: own.receipt.with_name(TESTED) for name, own in jobs.items() if analysis.test}
    tests = {name: HeldOut.read(path) for name, path in kept.items()}
    leave_card(job, *write_analysis(analysis, models, rows, held, page, job.table, tests))


def _horizon(job: Job) -> float:
    """The time that cross-validation chooses too, unless a stratum's follow-up ends before it."""
    if job.table.is_folder:
        raise DataError("`data` is a folder, so set the `time` at which to predict survival.")
    return usual_time(_fitted(job, _rows(job)))


def _rows(job: Job) -> pd.DataFrame | None:
    """None for a folder, whose rows are never in memory."""
    if job.table.is_folder:
        return None
    return model_rows(job.table, job.analysis.models[job.model], job.limiting[job.model])[0]


def _fit_anew(job: Job, threads: int) -> Fitted:
    settings = {"seed": job.analysis.seed(job.model), "threads": threads, "progress": False}
    return fit_model(job.table, job.analysis.models[job.model] | settings, job.limiting[job.model])


def _fitted(job: Job, rows: pd.DataFrame | None = None) -> Any:
    """The saved model. A baseline has no file, and its seed gives it again."""
    if job.fitting_step == "baseline":
        return _fit_anew(job, 1)
    return load(job.results / job.name / "fit.nc", rows)


def _among_all_rows(job: Job, fitted: Fitted) -> Fitted:
    """A fit that counts as left out the rows that the other models' columns cost it too."""
    if not (job.limiting[job.model] and isinstance(fitted, Fit) and fitted.design):
        return fitted
    table = model_rows(job.table, job.analysis.models[job.model])[0]
    kept = table.index.isin(fitted.design.table.index)
    return replace(fitted, design=replace(fitted.design, kept=kept, left_out=lambda: table[~kept]))


def _remove_strays(job: Job) -> None:
    """Remove earlier settings' files that no job will replace. They would pass for this fit's."""
    analysis, kind = job.analysis, model_kind(job.analysis.models[job.model])
    wanted = {
        "fit.nc": job.step == "fit",
        "checks.csv": kind == "regression",
        "figures/*.png": kind == "regression",
        "memberships.csv": kind == "mixture",
        "folds.csv": analysis.folds,
        "test.csv": analysis.test,
        "predictions.csv": analysis.predict,
    }
    for pattern in (pattern for pattern, is_wanted in wanted.items() if not is_wanted):
        for path in (job.results / job.name).glob(pattern):
            path.unlink()


STEPS: dict[str, Callable[..., None]] = {
    step.__name__: step
    for step in (
        data,
        simulate,
        fit,
        baseline,
        diagnostics,
        folds,
        test,
        predict,
        memberships,
        report,
    )
}
