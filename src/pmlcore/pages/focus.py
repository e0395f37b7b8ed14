"""The variable that a report is about."""

from collections.abc import Iterable

from pmlcore.errors import ModelError, shown, suggestion
from pmlcore.formula.expressions import columns_of
from pmlcore.posterior import Posterior


def require_focus(fits: Iterable[Posterior], focus: str | None) -> None:
    """One of the fits must have an effect of it."""
    known = [*dict.fromkeys(name for fit in fits for name in with_effects(fit))]
    if focus is None or (isinstance(focus, str) and focus in known):
        return
    advice = suggestion(focus, known) if known else "Leave it out."
    raise ModelError(
        f"`focus` must name one column whose effect is estimated, not {shown(focus)}. {advice}"
    )


def terms_of(fit: Posterior, column: str) -> list[str]:
    """The summary's rows for the coefficients that a column has a part in."""
    names = [column]
    if layout := fit.encoder.layout:
        own = (term for term in layout.terms if column in columns_of(*term.term))
        names = [layout.names[j] for term in own for j in term.columns]
    classes = fit.family.linear_predictors
    return [f"{label}: {name}" for label in classes for name in names] or names


def with_effects(fit: Posterior) -> list[str]:
    """The columns of a fit's terms and group slopes. Groups, strata and offsets have no effect."""
    encoder = fit.encoder
    if encoder.layout is None:
        return list(encoder.terms[int(encoder.adds_intercept) :])
    layouts = [encoder.layout, *(group.layout for group in encoder.groups)]
    strata = columns_of(*encoder.parsed.strata) if encoder.parsed else []
    names = columns_of(*(part for each in layouts for term in each.terms for part in term.term))
    return [name for name in names if name not in strata]
