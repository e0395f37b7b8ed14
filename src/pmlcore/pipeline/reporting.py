"""The report on an analysis: its models' chapters, and what can be said of them together."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pmlcore.classifiers import Learner, MultiLabel
from pmlcore.fitted import Fit
from pmlcore.mixtures import Mixture
from pmlcore.pages import regression
from pmlcore.pages.chapters import Chapter, Lead, write_chapters
from pmlcore.pages.focus import require_focus
from pmlcore.pipeline import leading
from pmlcore.pipeline.config import Analysis
from pmlcore.pipeline.evaluation import cost_rows
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.kinds import Fitted, is_sound, response_of
from pmlcore.pipeline.outputs import read_new_rows
from pmlcore.pipeline.pricing import priced_rows
from pmlcore.pipeline.responses import class_labels
from pmlcore.pipeline.sections import (
    dates,
    decision,
    estimators,
    new_rows,
    ranking,
    test_rows,
    tested,
)
from pmlcore.pipeline.simulation import Simulation
from pmlcore.pipeline.standings import on_shared_rows
from pmlcore.pipeline.tables import Table
from pmlcore.report import Facts, Section, Text


def write_analysis(
    analysis: Analysis,
    models: Mapping[str, Fitted],
    rows: Mapping[str, pd.DataFrame],
    held: Mapping[str, HeldOut],
    path: Path,
    table: Table,
    tests: Mapping[str, HeldOut],
) -> tuple[str, dict[str, list[Chapter]]]:
    """Write the page. Gives its answer, and each model's chapters: several labels have one each.

    `table` is the data's, and `tests` has each model's record on any test rows.
    """
    require_focus((model for model in models.values() if isinstance(model, Fit)), analysis.focus)
    held = on_shared_rows(held)
    rankings = ranking.rankings(models, held)
    chapters = {
        name: _chapters(name, models[name], held.get(name), analysis)
        for each in rankings
        for name in each.models
    }
    every = {heading: chapter for own in chapters.values() for heading, chapter in own.items()}
    failed = [name for name, model in models.items() if not is_sound(model)]
    advice = decision.advise(held, analysis.cost_table, failed, priced_rows(analysis, table))
    shift = _shift(analysis, models, rows)

    why = leading.why_it_decides(advice, rankings) if advice else ""
    chosen = list(leading.choices(rankings, models, analysis.focus))
    retests = _retests(analysis, models, held, tests, [each.model for each in chosen], advice)
    if advice and analysis.focus is None:
        lead = Lead([advice.model], why, advice.answer)
    else:
        headings = [heading for choice in chosen for heading in chapters[choice.model]]
        lead = Lead(headings, leading.why_they_answer(chosen))
    doubts = [
        *(x for each in retests for x in each.doubts),
        *dates.doubts(rankings, models, rows, held),
    ]
    lead = replace(lead, doubts=[*doubts, *new_rows.doubts(shift)])
    extra = [
        _under_each_model(analysis.focus, models, every),
        decision.section(advice, not lead.answer, why) if analysis.costs else None,
        ranking.section(rankings),
        test_rows.section(retests, analysis.test.name) if analysis.test else None,
        estimators.section(models),
        new_rows.section(shift),
    ]
    answer = write_chapters(every, path, analysis.title, list(filter(None, extra)), lead)
    return answer, {name: list(own.values()) for name, own in chapters.items()}


def _retests(
    analysis: Analysis,
    models: Mapping[str, Fitted],
    held: Mapping[str, HeldOut],
    tests: Mapping[str, HeldOut],
    chosen: list[str],
    advice: decision.Advice | None,
) -> list[test_rows.Retest]:
    priced = None
    if advice and analysis.test:
        priced = cost_rows(models[advice.model], analysis.test, advice.models[advice.model].costs)
    advised = advice.models if advice else {}
    return list(test_rows.Retest.among(tests, held, chosen, advised, priced))


def _chapters(
    name: str, model: Fitted, held: HeldOut | None, analysis: Analysis
) -> dict[str, Chapter]:
    """They name the data's file as it is now, since renaming it refits nothing."""
    match model:
        case MultiLabel():
            own: dict[str, Chapter] = {}
            for k, (label, fit) in enumerate(model.fits.items()):
                part = held and held.of_label(k, response_of(fit), class_labels(fit))
                own |= _chapters(f"{name}: {label}", fit, part, analysis)
            return own
        case Mixture() | Learner():
            chapter = model.chapter()
        case _:
            # A simulation's slopes are on the time, and a Cox model's on the hazard.
            source, on_hazard = analysis.source, model.family.has_baseline
            truth = source.truth if isinstance(source, Simulation) and not on_hazard else None
            chapter = regression.chapter(model, truth, analysis.time, analysis.focus)
    chapter = replace(chapter, source=analysis.source_name)
    return {name: chapter if held is None else tested.completed(chapter, held)}


def _under_each_model(
    focus: str | None, models: Mapping[str, Fitted], chapters: Mapping[str, Chapter]
) -> Section | None:
    """How much the answer depends on what is adjusted for."""
    answers = {
        name: chapter.headline + " This model is in doubt." * (chapter.verdict.tone == "warning")
        for name, chapter in chapters.items()
        if focus and name in models and leading.has_focus(models[name], focus) and chapter.passed
    }
    if len(answers) < 2:
        return None
    note = "The model that predicts best need not be the one that adjusts for the right variables."
    return Section(f"The effect of {focus} in each model", [Facts(answers), Text(note, "quiet")])


def _shift(
    analysis: Analysis, models: Mapping[str, Fitted], rows: Mapping[str, pd.DataFrame]
) -> new_rows.Comparison | None:
    table, in_memory = analysis.predict, all(each is not None for each in rows.values())
    if not table or table.is_folder or not in_memory:
        return None
    training = (rows[name][list(m.encoder.predictors)] for name, m in models.items())
    return new_rows.compare(training, (read_new_rows(m, table) for m in models.values()))
