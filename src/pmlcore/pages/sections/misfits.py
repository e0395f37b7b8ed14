"""The banners on what the model misses, and on the model to try."""

from collections.abc import Iterator, Sequence

from pmlcore.criticism.misfits import Misfit
from pmlcore.criticism.misfits.score_tests import Candidate
from pmlcore.pages import wording
from pmlcore.pages.rewriting import suggest
from pmlcore.pages.sections.subject import Subject
from pmlcore.posterior import Posterior
from pmlcore.report import Verdict

FAULTS = {  # what is said if the real table has less, and if it has more
    "pattern": ("", "The residuals bend with the prediction, though along no one column."),
    "spread": (
        "The response is less spread out than the model expects.",
        "The response is more spread out than the model allows.",
    ),
    "skewness": (
        "The residuals lean further to the low side than the model expects.",
        "The residuals lean further to the high side than the model expects.",
    ),
    "kurtosis": (
        "Extreme values are rarer than the model expects.",
        "Extreme values are more common than the model expects.",
    ),
    "unevenness": (
        "The spread changes less with the prediction than the model expects.",
        "The spread changes with the prediction, though along no one column.",
    ),
    "zeros": (
        "Zeros are rarer than the model expects.",
        "Zeros are more common than the model expects.",
    ),
    "tail": (
        "The largest amounts lie less far out than a lognormal's.",
        "The largest amounts lie further out than a gamma's.",
    ),
    "scale": ("", "The response is always above 0, and a family for its range fits it better."),
    "counts": ("", "The response looks like a count that trails off from 0."),
    "few": ("", "The response takes only a few values."),
    "pile": ("", "The response has a pile of exact zeros."),
    "limit": ("", "The response piles up at an end of its range, as if it were censored there."),
    "ties": ("", "Many rows have exactly the same response."),
}
NO_REMEDY = (
    "No family or term was found that would cure it. Check the table for slips, and look for a "
    "column that the formula lacks."
)


def concerns(subject: Subject) -> list[Verdict]:
    """A banner for the fit's cautions, and one for its misfit.

    Where both report one fault, the caution's first sentence moves to the misfit's banner.
    """
    misfit, found = subject.misfit, []
    merged = subject.fit.suspicions if misfit.has_remedy else {}
    if cautions := [text for text in subject.fit.cautions if text not in merged.values()]:
        found.append(Verdict("warning", "Take care.", " ".join(cautions)))
    said = {fault: text.split(". ")[0] + "." for fault, text in merged.items()}
    said |= dict.fromkeys(subject.fit.suspicions.keys() - merged.keys(), "")
    if not (detail := " ".join(filter(None, _sentences(misfit, said)))):
        return found
    headline = "The model misses something in the data."
    if not misfit.has_remedy:
        return [*found, Verdict("warning", headline, f"{detail} {NO_REMEDY * (not said)}")]
    advice, formula = _remedy(subject.fit, misfit)
    return [*found, Verdict("warning", headline, f"{detail} {advice}", formula)]


def _remedy(fit: Posterior, misfit: Misfit) -> tuple[str, str]:
    """The advice, and any new formula to follow it."""
    formula, options = suggest(fit, misfit)
    if not fit.formula:
        return f"Put the columns in a table, and try this, with {options}:", formula
    if formula == fit.formula:
        return f"Try the same formula with {options}.", ""
    if misfit.family:
        return f"Try this formula, with {options}:", formula
    return f"Keep {options}, and try this formula:", formula


def _sentences(misfit: Misfit, said: dict[str, str]) -> Iterator[str]:
    if curves := [term for term in misfit.mean if term.is_curve]:
        yield f"It misses a curve in {_columns(curves)}."
    for first, second in (term.names for term in misfit.mean if not term.is_curve):
        yield f"The effect of {first} depends on {second}."
    for fault in dict.fromkeys([*misfit.faults, *said]):
        yield said[fault] if fault in said else FAULTS[fault][misfit.faults[fault]]
    if misfit.spread:
        yield f"The spread changes with {_columns(misfit.spread)}."
    if misfit.zero:
        yield f"It misses how the chance of a zero changes with {_columns(misfit.zero)}."


def _columns(terms: Sequence[Candidate]) -> str:
    return wording.in_turn(dict.fromkeys(term.names[0] for term in terms))
