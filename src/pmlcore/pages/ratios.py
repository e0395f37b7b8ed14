"""The changes in times to an event that a report states, so that each has a true ratio."""

from collections.abc import Mapping

import numpy as np

from pmlcore.criticism.survival.contrasts import Contrast
from pmlcore.formula.expressions import columns_of
from pmlcore.formula.owners import MEAN
from pmlcore.posterior import Posterior
from pmlcore.prediction.averaged_rows import AveragedRows
from pmlcore.prediction.averages import Quantities, average
from pmlcore.prediction.effects import REPORT_BUDGET, Change, default_groups
from pmlcore.prediction.quantities import Of
from pmlcore.prediction.variables import Variable


def changes(fit: Posterior, contrasts: Mapping[Variable, Contrast], of: Of) -> list[Change]:
    """The mean change that each contrast brings."""
    wanted = [_difference(*pair) for pair in contrasts.items()]
    table = average(fit, wanted, 0.95, default_groups(fit), REPORT_BUDGET, draws=4000, of=of)
    pairs = zip(contrasts, table.itertuples(), strict=True)
    return [Change(None, variable, *row[:5]) for variable, row in pairs]


def varies_by_row(variable: Variable) -> bool:
    """Whether its ratio depends on a row's other columns, or on its group."""
    return variable.interacts or bool(variable.slopes)


def changes_shape(fit: Posterior, variable: Variable) -> bool:
    """Whether it is in a formula for the spread, so that no one ratio holds for all times."""
    terms = fit.encoder.layout.terms if fit.encoder.layout else ()
    return any(variable.name in columns_of(*each.term) for each in terms if each.owner != MEAN)


def _difference(variable: Variable, contrast: Contrast) -> Quantities:
    def measure(rows: AveragedRows) -> np.ndarray:
        ends = (x[rows.positions] for x in (contrast.before, contrast.after))
        return np.diff(rows.means(variable, ends), axis=0)

    return Quantities([contrast.words], measure, cost=3)
