"""How far the mean prediction moves along a variable whose curve no slope sums up."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from pmlcore.posterior import Posterior
from pmlcore.prediction.averaged_rows import AveragedRows
from pmlcore.prediction.averages import REPORT, average, outcomes
from pmlcore.prediction.changes import Change, in_ratios
from pmlcore.prediction.curves import Curves
from pmlcore.prediction.days import as_dates, as_days
from pmlcore.prediction.measuring import Quantities
from pmlcore.prediction.population import default_groups
from pmlcore.prediction.quantities import Of
from pmlcore.prediction.variables import Variable
from pmlcore.report.digits import format_number, with_minus

STRAIGHT = 0.08  # of its range: the most that a curve which passes for a line may stray from one
# A curve's extremes are picked for being far apart. This many sds part them in about 1 in 20 fits
# to pure noise.
CLEAR = 2.6
DRAWS = 1000


@dataclass(frozen=True, eq=False)
class Span(Change):
    """The change from where a curve is `lowest` to where it is `highest`, which are in words.

    It `peaks` if it is clearly higher there than at both ends, and `dips` if clearly lower.
    """

    lowest: str
    highest: str
    peaks: bool
    dips: bool

    @property
    def is_clear(self) -> bool:
        return self.lower > 0 and self.clarity > CLEAR


def spans(fit: Posterior, curves: Mapping[Variable, Curves], of: Of = "mean") -> list[Span]:
    """One for each outcome of each variable whose curve bends. They are scaled as `changes` are."""
    bent = [v for v, own in curves.items() if any(map(_bends, own.values()))]
    pairs = list(product(bent, outcomes(fit)))
    if not pairs:
        return []
    marks = [_marks(curves[variable][outcome]) for variable, outcome in pairs]
    wanted = [_gaps(variable, own) for (variable, _), own in zip(pairs, marks, strict=True)]
    of = "log_mean" if in_ratios(fit, of) else of
    table = average(fit, wanted, default_groups(fit), REPORT._replace(draws=DRAWS), of)
    gaps = table.to_numpy()[:, :4].reshape(len(outcomes(fit)), len(pairs), -1, 4)
    found = []
    for k, (variable, outcome) in enumerate(pairs):
        own = gaps[outcomes(fit).index(outcome), k]
        grid = as_days(curves[variable][outcome].index)
        low, high = (_in_words(variable, x, grid) for x in marks[k][:2])
        words, clear = f"{variable.name} = {high} rather than {low}", own[:, 2] > 0
        estimate, sd, lower, upper = own[0]
        shape = bool(clear[1:3].all()), bool(clear[3:].all())
        found.append(Span(outcome, variable, words, estimate, sd, lower, upper, low, high, *shape))
    return found


def _bends(curve: pd.DataFrame) -> bool:
    x, y = as_days(curve.index), curve["estimate"].to_numpy()
    if not np.isfinite(y).all():
        return False
    line = np.polynomial.Polynomial.fit(x, y, 1)
    return bool(np.abs(y - line(x)).max() > STRAIGHT * np.ptp(y) > 0)


def _marks(curve: pd.DataFrame) -> np.ndarray:
    """The variable where the curve is lowest and highest, and at its two ends."""
    y = curve["estimate"].to_numpy()
    return as_days(curve.index)[[y.argmin(), y.argmax(), 0, -1]]


def _gaps(variable: Variable, marks: np.ndarray) -> Quantities:
    def measure(rows: AveragedRows) -> np.ndarray:
        low, high, first, last = rows.means_at(variable, marks)
        return np.array([high - low, high - first, high - last, first - low, last - low])

    return Quantities([variable.name] * 5, measure, cost=5)


def _in_words(variable: Variable, x: float, grid: np.ndarray) -> str:
    """A point of the grid, to the digits that the spacing there supports."""
    place = np.searchsorted(grid, x)
    spacing = np.diff(grid[max(place - 1, 0) : place + 2]).max()
    if variable.kind == "date":
        date = as_dates(x).round("D" if np.ptp(grid) > 10 else "min")
        return str(date).removesuffix(":00").removesuffix(" 00:00")
    if variable.is_whole and abs(x) < 10_000:  # A year has no comma.
        return with_minus(f"{x:z.0f}")
    return with_minus(format_number(x, spacing))
