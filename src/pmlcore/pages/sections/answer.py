"""What a report opens with: its main finding, and one figure."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pmlcore.pages import plots, sentences, sizes, smooths, survival_plots, wording
from pmlcore.pages.sections import effects as effects_section
from pmlcore.pages.sections import findings, meta_analysis
from pmlcore.pages.sections.subject import Subject
from pmlcore.pages.stated_effects import StatedEffects
from pmlcore.prediction.changes import Change
from pmlcore.report import Answer, Block, Figures, Panel, Text, forests
from pmlcore.report.canvas import WIDE
from pmlcore.report.digits import interval
from pmlcore.report.panels import ENDS, intervals

MOST_WORDS = 70
GROWTH = 1.1  # of the height of a panel that opens a page


def blocks(subject: Subject) -> list[Block]:
    """The answer and its figure. Sentences that would push that off a phone's screen follow it."""
    answer, figures = _answer(subject)
    if subject.focus and not subject.is_focused:
        lack = f"This model estimates no effect of {subject.focus}."
        answer = replace(answer, detail=sentences.joined(answer.detail, lack))
    parts = re.split(r"(?<=\.) ", answer.detail)
    words = np.cumsum([len(part.split()) for part in (answer.headline, *parts)])[1:]
    above = max(1, int(np.sum(words <= MOST_WORDS)))
    below = [Text(" ".join(parts[above:]))] if parts[above:] else []
    return [replace(answer, detail=" ".join(parts[:above])), *figures, *below]


def _answer(subject: Subject) -> tuple[Answer, list[Figures]]:
    if subject.stated:
        return _from_effects(subject.stated[0])
    if subject.studies:
        pooled = meta_analysis.pooled(subject.studies)
        return Answer(pooled.headline, pooled.detail), [meta_analysis.figure(subject.studies)]
    if found := findings.without_effects(subject):
        headline = found[0].text
    elif subject.summary.empty:
        headline = "The model has no coefficients, only baseline hazards."
    else:
        name, row = next(subject.summary[ENDS].iterrows())
        headline = "With no predictors, {} is {} ({} to {}).".format(name, *interval(*row))
    return Answer(headline), _plain_figure(subject)


def _from_effects(effects: StatedEffects) -> tuple[Answer, list[Figures]]:
    if first := effects.first:
        said = sentences.statement(effects, first)
        answer = Answer(said.headline, sentences.joined(said.detail, _standing(effects, first)))
    else:
        answer = Answer(f"No variable has a clear effect on the {effects_section.target(effects)}.")
    if effects.drawn_first:
        figure = effects_section.curves(effects, [effects.drawn_first])
        return answer, [_enlarged(figure.panels, figure.caption)]
    return answer, _ranking(effects)


def _standing(effects: StatedEffects, first: Change) -> str:
    """A sentence on why the `first` change opens the page, or on what it is adjusted for."""
    total = effects.variables.total
    split = effects.split(first.variable)
    named = {first.variable.name}
    if split and split.is_clear:
        named |= {split.pair.by.name, *split.others}
    others = [name for name in effects.names if name not in named]
    if not (others and (split or effects.is_plausible(first))):
        return ""
    if effects.focused:
        return f"This is adjusted for {wording.in_turn(others)}."
    if first.variable.absence_of:
        return "No variable's known values have a clear effect."
    count, name = len(effects.names), first.variable.name
    text = f"Of the {count:,} variables, {name} has the largest clear effect"
    rivals = (c.variable.levels for c in effects.leading[1:])
    if any(levels is not None and len(levels) > 2 for levels in rivals):
        text += " in the contrasts given here"  # Two other levels may lie further apart.
    text += ", where their values are known." if total > count else "."
    if total >= findings.MANY and not split and sentences.may_be_chance(first, total):
        text += " Among so many, it may stand out by chance."
    return text


def _ranking(effects: StatedEffects) -> list[Figures]:
    """The leading variables, each over its usual range, or all the changes in one alone."""
    if len(effects.leading) > 1:
        shown = [effects.reaches[change.variable] for change in effects.leading]
    elif split := effects.split(effects.leading[0].variable):
        shown = [split.labelled(*item) for item in split.stated.items()]
    else:
        shown = [c for c in effects.changes if c.variable is effects.leading[0].variable]
    if not (shown := [change for change in shown if effects.is_plausible(change)]):
        return []
    scale = 100 if effects.in_points else 1
    rows = [
        (
            scale * c.estimate,
            scale * c.lower,
            scale * c.upper,
            c.is_clear,
            sizes.figure(effects, c),
        )
        for c in shown
    ]
    words = [_label(effects, change) for change in shown]
    table = pd.DataFrame(rows, words, ["estimate", "lower", "upper", "clear", "figure"])
    label = (
        f"{'Ratio of' if effects.in_ratios else 'Change in'} the {effects_section.target(effects)}"
    )
    caption = f"Lines are {wording.intervals(effects.fit)}"
    caption += ", in grey where the effect is unclear." if not table["clear"].all() else "."
    if len(effects.leading) > 1 and any(change.variable.levels is None for change in shown):
        caption = f"A number goes from about its 10th to its 90th percentile. {caption}"
    panel = forests.ranked(table, label + ", in points" * effects.in_points, effects.in_ratios)
    return [Figures([panel], caption)]


def _label(effects: StatedEffects, change: Change) -> str:
    words = change.words.replace(" rather than ", " vs ")
    if change.outcome is None:
        return words
    return f"{words}, on {wording.event_name(effects.fit, change.outcome)}"


def _plain_figure(subject: Subject) -> list[Figures]:
    """For a fit that has no effects to draw."""
    fit, bands = subject.fit, f"with {subject.intervals}"
    if subject.review:
        panels = survival_plots.curves(fit, subject.review)
        return [Figures(panels[:1], f"The fitted curves, {bands}, over the observed steps.")]
    if curves := findings.leading_smooths(subject):
        panels = smooths.panels(fit, curves[:1])
        return [_enlarged(panels, f"What the term adds, {bands}.")]
    if fit.groups and not wording.slope_names(fit):
        return [Figures(plots.groups(fit)[:1], f"Each group against the average one, {bands}.")]
    if subject.summary.empty:
        return []
    terms = findings.leading_terms(subject)
    panel = intervals(subject.summary if terms.empty else terms, "Estimate")
    return [Figures([panel], f"The estimates, {bands}.")]


def _enlarged(panels: Sequence[Panel], caption: str) -> Figures:
    first = panels[0]
    return Figures([replace(first, size=(WIDE, GROWTH * first.size[1]))], caption)
