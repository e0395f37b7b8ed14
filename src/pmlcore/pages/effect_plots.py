"""The panels of the average prediction along a variable."""

from collections.abc import Mapping

from pmlcore.errors import ModelError, shown, suggestion
from pmlcore.io.labels import Label
from pmlcore.pages.horizon import stated_quantity
from pmlcore.pages.wording import event_name, predicts_probability, target
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import has_classes, is_binary
from pmlcore.prediction.averages import outcomes
from pmlcore.prediction.changes import MOST_LEVELS, clearest_variables
from pmlcore.prediction.curves import Curves, curves
from pmlcore.prediction.interactions import Interaction
from pmlcore.prediction.quantities import Of, Timed
from pmlcore.prediction.variables import Variable, variables_of
from pmlcore.report import Panel
from pmlcore.report.effects import effect, interaction

MOST_PANELS = 16


def panels(fit: Posterior) -> list[Panel]:
    """The panels for the mean, and then for each parameter that has a formula."""
    found = []
    for of in (quantities := _quantities(fit)):
        variables = clearest_variables(fit, MOST_PANELS // len(quantities), of).clarity
        found += of_curves(fit, curves(fit, [*variables], of), of)
    return found


def along(fit: Posterior, x: str, by: str | None) -> list[Panel]:
    """Along one variable, perhaps at some values of another, for each quantity that has it."""
    known = {of: {v.name: v for v in variables_of(fit, of)} for of in _quantities(fit)}
    every = {name: variable for own in known.values() for name, variable in own.items()}
    _require("x", x, [*every])
    if by is not None:
        every |= {v.name: v for v in variables_of(fit, with_strata=True)}
        _require("by", by, [name for name in every if name != x and name in fit.encoder.types])
    found = []
    for of in (of for of in known if x in known[of]):
        variable = known[of][x].commonest(MOST_LEVELS)
        if by is None:
            found += of_curves(fit, curves(fit, [variable], of), of)
        else:
            each = (pair := Interaction(fit, variable, every[by])).curves(of)
            found += [of_interaction(pair, each, of, outcome) for outcome in outcomes(fit, of)]
    return found


def _require(argument: str, name: object, known: list[str]) -> None:
    if not (isinstance(name, str) and name in known):
        advice = suggestion(name, known) if known else "Leave it out."
        other = " other than `x`" * (argument == "by")
        raise ModelError(
            f"`{argument}` must name a predictor that varies{other}, not {shown(name)}. {advice}"
        )


def of_curves(fit: Posterior, found: Mapping[Variable, Curves], of: Of) -> list[Panel]:
    share, response = predicts_probability(fit, of), _response(fit, of)
    return [
        effect(variable.name, response, tables, variable.levels is not None, share)
        for variable, tables in found.items()
    ]


def of_interaction(
    pair: Interaction, found: Mapping[str, Curves], of: Of, outcome: Label | None
) -> Panel:
    names = pair.x.name, pair.by.name, _response(pair.fit, of, outcome)
    tables = {label: own[outcome] for label, own in found.items()}
    return interaction(names, tables, pair.x.levels is not None, predicts_probability(pair.fit, of))


def _quantities(fit: Posterior) -> tuple[Of, ...]:
    return stated_quantity(fit), *fit.encoder.modelled


def _response(fit: Posterior, of: Of, outcome: Label | None = None) -> str:
    """A quantity, in few enough words for an axis."""
    share, name = predicts_probability(fit, of), str(fit.encoder.response_name)
    if isinstance(of, Timed):
        return f"Without the event at {of.time:,.6g}"
    if of != "mean":
        return target(fit, of) if share else of
    if share and has_classes(fit):
        return f"P({event_name(fit, outcome) if is_binary(fit) or outcome is not None else name})"
    return name if has_classes(fit) or fit.family.log_link else target(fit)
