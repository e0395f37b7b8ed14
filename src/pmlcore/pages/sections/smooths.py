"""The curves and surfaces of the smooth terms."""

from collections.abc import Sequence

from pmlcore.errors import listing
from pmlcore.pages import smooths, wording
from pmlcore.pages.sections.subject import Subject
from pmlcore.posterior import Posterior
from pmlcore.prediction.smooths import PartialEffect
from pmlcore.report import Figures, Finding, Section, Text
from pmlcore.report.digits import rounded


def section(subject: Subject) -> Section | None:
    fit, effects = subject.fit, subject.partial_effects
    if not effects:
        return None
    scales = dict.fromkeys(wording.link_scale(fit, "the ", e.smooth.owner) for e in effects)
    lead = (
        f"What each smooth term adds to {' or to '.join(scales)}. The edf, or effective "
        "degrees of freedom, says how much it bends: a straight line has 1."
    )
    if fit.family.linear_predictors:
        lead += " The classes share one edf, which is their average."
    if len(effects) < len(fit.edf):
        lead += f" These are the first {len(effects)} of {len(fit.edf):,} curves."
    figures = Figures(smooths.panels(fit, effects), " ".join(_caption(subject, effects)))
    return Section("Smooths", [Text(lead), figures])


def _caption(subject: Subject, effects: Sequence[PartialEffect]) -> list[str]:
    sentences, kinds = [], {effect.is_surface for effect in effects}
    if not all(effect.is_slope for effect in effects):
        sentences.append("An effect is centred on zero, so only its shape counts.")
    if any(effect.level is not None for effect in effects):
        sentences.append("That hides any constant difference between the levels of a factor.")
    if any(effect.is_slope for effect in effects):
        sentences.append("A slope is the change for one unit more of the variable that it names.")
    if False in kinds:
        sentences.append(f"Bands are {subject.intervals} at each point.")
        sentences += ["The bars below a curve show where its rows lie."] * subject.has_rows
    if True in kinds:
        blank = (
            "far from the rows, which the dots count" if subject.has_rows else "where least sure"
        )
        sentences.append(
            f"A map is hatched where its 95% interval includes zero, and is blank {blank}."
        )
    if shared := dict.fromkeys(effect.smooth.title for effect in effects if effect.overlaps):
        sentences.append(
            f"Other terms hold some of the straight part of {listing(shared)}, which is left out."
        )
    return sentences


def finding(fit: Posterior, effect: PartialEffect) -> Finding:
    """The term's own range, for a fit that has no average predictions. A surface may run off."""
    name = effect.smooth.title + ("" if effect.level is None else f" for {effect.level}")
    text, tables = f"{name} is a {'surface' if effect.is_surface else 'curve'}", effect.among_rows()
    if None in tables and (fit.design is not None or not effect.is_surface):
        low, high = tables[None]["estimate"].agg(["min", "max"])
        scale = wording.link_scale(fit, "the ", effect.smooth.owner)
        what = "slope" if effect.is_slope else f"effect on {scale}"
        text += f" whose {what} runs between {' and '.join(rounded([low, high], high - low))}"
    clear = any(table["lower"].max() > table["upper"].min() for table in tables.values())
    text += "." if clear else ", and it may be flat."
    return Finding(f"edf {effect.edf:.1f}", text, "plain" if clear else "quiet")
