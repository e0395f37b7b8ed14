"""When a change in a variable has no one ratio of odds, rates, hazards or times."""

from pmlcore.formula.expressions import columns_of
from pmlcore.formula.owners import MEAN
from pmlcore.posterior import Posterior
from pmlcore.prediction.variables import Variable


def varies_by_row(variable: Variable) -> bool:
    """Whether its ratio depends on a row's other columns, or on its group."""
    return variable.interacts or bool(variable.slopes)


def changes_shape(fit: Posterior, variable: Variable) -> bool:
    """Whether it is in a formula for the spread of times, so that no one ratio holds."""
    terms = fit.encoder.layout.terms if fit.encoder.layout and fit.follow_up else ()
    return any(variable.name in columns_of(*each.term) for each in terms if each.owner != MEAN)
