"""The report on an analysis: its models' chapters, and what can be said of them together."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from pmlcore.classifiers import Learner, MultiLabel
from pmlcore.fitted import Fit
from pmlcore.mixtures import Mixture
from pmlcore.pages import regression
from pmlcore.pages.chapters import Chapter, Lead, draft_page
from pmlcore.pages.drafts import Draft
from pmlcore.pages.focus import require_focus
from pmlcore.pipeline import leading
from pmlcore.pipeline.brief import Brief
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.kinds import Fitted, is_sound, response_of
from pmlcore.pipeline.later_rows import cost_rows
from pmlcore.pipeline.pricing import priced_rows
from pmlcore.pipeline.responses import class_labels
from pmlcore.pipeline.sections import (
    dates,
    decision,
    estimators,
    new_rows,
    ranking,
    scores,
    test_rows,
)
from pmlcore.pipeline.standings import on_shared_rows
from pmlcore.pipeline.tables import Table
from pmlcore.report import Facts, Section, Text


def draft_analysis(
    brief: Brief,
    models: Mapping[str, Fitted],
    rows: Mapping[str, pd.DataFrame],
    held: Mapping[str, HeldOut],
    table: Table,
    test: Table | None,
    tests: Mapping[str, HeldOut],
) -> tuple[Draft, dict[str, list[Chapter]]]:
    """The page, and each model's chapters: several labels have one each.

    `table` is the data's, and `tests` has each model's record on any `test` rows.
    """
    require_focus((model for model in models.values() if isinstance(model, Fit)), brief.focus)
    held = on_shared_rows(held)
    rankings = ranking.rankings(models, held)
    chapters = {
        name: _chapters(name, models[name], held.get(name), brief)
        for each in rankings
        for name in each.models
    }
    every = {heading: chapter for own in chapters.values() for heading, chapter in own.items()}
    failed = [name for name, model in models.items() if not is_sound(model)]
    advice = decision.advise(held, brief.cost_table, failed, priced_rows(brief.cost_table, table))

    why = leading.why_it_decides(advice, rankings) if advice else ""
    chosen = list(leading.choices(rankings, models, brief.focus))
    retests = _retests(test, models, held, tests, [each.model for each in chosen], advice)
    if advice and brief.focus is None:
        lead = Lead([advice.model], why, advice.answer)
    else:
        headings = [heading for choice in chosen for heading in chapters[choice.model]]
        lead = Lead(headings, leading.why_they_answer(chosen))
    doubts = [
        *(x for each in retests for x in each.doubts),
        *dates.doubts(rankings, models, rows, held),
    ]
    lead = replace(lead, doubts=doubts)
    extra = [
        _under_each_model(brief.focus, models, every),
        decision.section(advice, not lead.answer, why) if brief.costs else None,
        ranking.section(rankings),
        test_rows.section(retests, test.name) if test else None,
        estimators.section(models),
        new_rows.SECTION if brief.predicts else None,
    ]
    draft = draft_page(every, brief.title, list(filter(None, extra)), lead)
    return draft, {name: list(own.values()) for name, own in chapters.items()}


def _retests(
    test: Table | None,
    models: Mapping[str, Fitted],
    held: Mapping[str, HeldOut],
    tests: Mapping[str, HeldOut],
    chosen: list[str],
    advice: decision.Advice | None,
) -> list[test_rows.Retest]:
    priced = None
    if advice and test:
        priced = cost_rows(models[advice.model], test, advice.models[advice.model].costs)
    advised = advice.models if advice else {}
    return list(test_rows.Retest.among(tests, held, chosen, advised, priced))


def _chapters(name: str, model: Fitted, held: HeldOut | None, brief: Brief) -> dict[str, Chapter]:
    """A model's chapters by heading. They give the data file's present name, not the fit's."""
    match model:
        case MultiLabel():
            own: dict[str, Chapter] = {}
            for k, (label, fit) in enumerate(model.fits.items()):
                part = held and held.of_label(k, response_of(fit), class_labels(fit))
                own |= _chapters(f"{name}: {label}", fit, part, brief)
            return own
        case Mixture() | Learner():
            chapter = model.chapter()
        case _:
            # A simulation's slopes are on the time, and a Cox model's on the hazard.
            truth = None if model.family.has_baseline else brief.truth
            chapter = regression.chapter(model, truth, brief.time, brief.focus)
    chapter = replace(chapter, source=brief.source_name)
    return {name: chapter if held is None else scores.completed(chapter, held)}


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
