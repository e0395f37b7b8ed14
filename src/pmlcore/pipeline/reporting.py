"""The report on an analysis: its models' chapters, and what can be said of them together."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pmlcore.classifiers import Learner, MultiLabel
from pmlcore.fitted import Fit
from pmlcore.mixtures import Mixture
from pmlcore.pages import regression
from pmlcore.pages.chapters import Chapter, write_chapters
from pmlcore.pages.focus import require_focus
from pmlcore.pipeline.config import Analysis
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.kinds import Fitted
from pmlcore.pipeline.outputs import read_new_rows
from pmlcore.pipeline.sections import decision, estimators, new_rows, ranking
from pmlcore.pipeline.simulation import Simulation


def write_analysis(
    analysis: Analysis,
    models: Mapping[str, Fitted],
    rows: Mapping[str, pd.DataFrame],
    held: Mapping[str, HeldOut],
    path: Path,
) -> dict[str, list[Chapter]]:
    """Write the page, and give each model's chapters. Several labels have one each."""
    truth = analysis.source.truth if isinstance(analysis.source, Simulation) else None
    require_focus((model for model in models.values() if isinstance(model, Fit)), analysis.focus)
    chapters = {name: _chapters(name, model, truth, analysis) for name, model in models.items()}
    extra = [
        ranking.section(models, held),
        estimators.section(models),
        decision.section(held, analysis.cost_table) if held else None,
    ]
    in_memory = all(each is not None for each in rows.values())
    if (table := analysis.predict) and in_memory and not table.is_folder:
        training = (rows[name][list(m.encoder.predictors)] for name, m in models.items())
        extra.append(new_rows.section(training, (read_new_rows(m, table) for m in models.values())))
    every = {heading: chapter for own in chapters.values() for heading, chapter in own.items()}
    write_chapters(every, path, analysis.title, list(filter(None, extra)))
    return {name: list(own.values()) for name, own in chapters.items()}


def _chapters(
    name: str, model: Fitted, truth: Mapping[str, float] | None, analysis: Analysis
) -> dict[str, Chapter]:
    match model:
        case MultiLabel():
            return {
                f"{name}: {label}": regression.chapter(fit) for label, fit in model.fits.items()
            }
        case Mixture() | Learner():
            return {name: model.chapter()}
    # A simulation's slopes are on the time, and a Cox model's on the hazard.
    truth = None if model.family.has_baseline else truth
    return {name: regression.chapter(model, truth, analysis.time, analysis.focus)}
