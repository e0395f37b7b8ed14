"""What a model's chapter says of its predictions for the rows that it had not seen."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pmlcore.pages.chapters import Chapter
from pmlcore.pages.sections.checks import CALIBRATED, CALIBRATION
from pmlcore.pipeline.calibration import Calibration
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.measures import measure
from pmlcore.report import Figures, Finding, Section, Text, curves, panels
from pmlcore.report.digits import percent, score
from pmlcore.selection.censored import CONCORDANCE


def completed(chapter: Chapter, held: HeldOut) -> Chapter:
    """The chapter with held-out scores and calibration, in place of the training rows'."""
    details = [section for section in chapter.details if section.title != CALIBRATION]
    if held.has_probabilities:
        details.insert(max(1, len(details) - 1), _calibration(held))
    return replace(chapter, scores=list(_scores(held)), details=details)


def _scores(held: HeldOut) -> Iterator[Finding]:
    if held.is_censored:
        if CONCORDANCE in held.losses:
            share = measure(CONCORDANCE, held).level(held)[0]
            text = (
                "Of two held-out rows whose order is known, the model picks the one with the "
                f"earlier event {percent(share)} of the time. Guessing gives 50%."
            )
            yield Finding(f"C {score(share)}", text)
        return
    if held.has_probabilities and len(held.labels) == 2:
        area = held.roc(1)[1]
        text = (
            f"Of two held-out cases, one with {held.event} and one without, the model gives the "
            f"first the higher probability {percent(area)} of the time. Guessing gives 50%."
        )
        yield Finding(f"AUC {score(area)}", text)
    elif held.labels:
        yield _accuracy(held)
    if held.explained is not None:
        yield _explained(held.explained, held.response, bool(held.time))
    for by in (measure(loss, held) for loss in held.losses):
        if by.in_units:
            size = by.text(by.level(held))
            text = f"The held-out {by.name} is {size}. It {by.meaning}."
            yield Finding(size.partition("\N{NO-BREAK SPACE}±")[0], text)


def _accuracy(held: HeldOut) -> Finding:
    counts = held.counts
    right = counts[np.arange(len(counts)), held.beliefs.argmax(axis=1)].sum() / counts.sum()
    guesses = held.base_rates.argmax(axis=1)
    blind = counts[np.arange(len(counts)), guesses].sum() / counts.sum()
    guess = (
        "the commonest class of earlier rows" if np.ptp(guesses) else f"“{held.labels[guesses[0]]}”"
    )
    text = (
        f"Its likeliest class is the true one in {percent(right)} of held-out cases. Always saying "
        f"{guess} is right in {percent(blind)}."
    )
    return Finding(percent(right), text)


def _explained(share: float, response: str, in_time: bool) -> Finding:
    figure = f"R² {score(share)}"
    average = "the average of the earlier rows" if in_time else "its plain average"
    if share < 0.005:
        text = f"In held-out rows the model comes no closer to {response} than {average}."
        return Finding(figure, text, "warning")
    text = f"The model explains {percent(share)} of the variance of {response} in held-out rows"
    return Finding(figure, f"{text}, around {average}." if in_time else f"{text}.")


def _calibration(held: HeldOut) -> Section:
    events = held.events(len(curves.SERIES)).items()
    plots = [panels.calibration(name, Calibration.of_class(held, k).table) for k, name in events]
    caption = (
        "Each dot is a group of held-out cases, with a 95% confidence interval, and should lie "
        "near the dashed line."
    )
    caption += " Cases are weighted to stand in for the censored ones." * held.is_censored
    return Section(CALIBRATION, [Text(CALIBRATED), Figures(plots, caption)])
