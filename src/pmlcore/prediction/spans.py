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
from pmlcore.prediction.contrasts import Contrast, number_in_words
from pmlcore.prediction.curves import Curves
from pmlcore.prediction.days import as_dates, as_days
from pmlcore.prediction.measuring import Quantities
from pmlcore.prediction.population import default_groups
from pmlcore.prediction.quantities import Of
from pmlcore.prediction.subgroups import Subgroups
from pmlcore.prediction.variables import Variable

STRAIGHT = 0.08  # of its range: the most that a curve which passes for a line may stray from one
# A curve's extremes are picked for being far apart. This many sds part them in about 1 in 20 fits
# to pure noise.
CLEAR = 2.6
TURN = 0.05  # of its range: the least that a curve must turn back by
SWING = 0.1  # of its range: the least that a rise or a fall must cover to be counted
DRAWS = 1000
MINUTES = 1440  # in a day


@dataclass(frozen=True, eq=False)
class Span(Change):
    """The change from where a curve is `lowest` to where it is `highest`, which are in words.

    Those two `marks` are round. It `peaks` if it is clearly higher there than at both ends, and
    `dips` if clearly lower. `early` is the share of the change that comes in its first half,
    and `turns` is how often the curve clearly changes direction.
    """

    lowest: str
    highest: str
    marks: tuple[float, float]
    peaks: bool
    dips: bool
    early: float
    turns: int

    @property
    def rises(self) -> bool:
        return self.marks[1] > self.marks[0]

    @property
    def contrast(self) -> Contrast:
        ends = (np.broadcast_to(x, len(self.variable.values)) for x in self.marks)
        return Contrast(self.words, *ends)

    @property
    def is_clear(self) -> bool:
        return self.lower > 0 and self.clarity > CLEAR


def spans(
    fit: Posterior,
    curves: Mapping[Variable, Curves],
    of: Of = "mean",
    over: Subgroups | None = None,
) -> list[Span]:
    """A span for each outcome of each variable, scaled as `changes` are."""
    pairs = list(product(curves, outcomes(fit)))
    if not pairs:
        return []
    lines = [curves[variable][outcome]["estimate"] for variable, outcome in pairs]
    marks = [_marks(variable, line) for (variable, _), line in zip(pairs, lines, strict=True)]
    wanted = [_gaps(variable, own) for (variable, _), own in zip(pairs, marks, strict=True)]
    of = "log_mean" if in_ratios(fit, of) else of
    table = average(fit, wanted, default_groups(fit), REPORT._replace(draws=DRAWS), of, over)
    gaps = table.to_numpy()[:, :4].reshape(len(outcomes(fit)), len(pairs), -1, 4)
    found = []
    for k, (variable, outcome) in enumerate(pairs):
        own, (least, most) = gaps[outcomes(fit).index(outcome), k], marks[k][:2]
        low, high = _in_words(variable, least), _in_words(variable, most)
        words = f"{variable.name} = {high} rather than {low}"
        clear = (own[:, 2] > 0) & (own[:, 0] > TURN * own[0, 0])
        estimate, sd, lower, upper = own[0]
        change = outcome, variable, words, estimate, sd, lower, upper
        shape = bool(clear[1:3].all()), bool(clear[3:].all()), _early(lines[k], most > least)
        turns = _turns(curves[variable][outcome])
        found.append(Span(*change, low, high, (least, most), *shape, turns))
    return found


def bends(curves: Curves) -> bool:
    """Whether the curve of some outcome strays from a line."""
    return any(_bends(curve["estimate"]) for curve in curves.values())


def _bends(curve: pd.Series) -> bool:
    x, y = as_days(curve.index), curve.to_numpy()
    if not np.isfinite(y).all():
        return False
    line = np.polynomial.Polynomial.fit(x, y, 1)
    return bool(np.abs(y - line(x)).max() > STRAIGHT * np.ptp(y) > 0)


def _early(curve: pd.Series, rises: bool) -> float:
    x, y = as_days(curve.index), curve.to_numpy()
    middle = np.interp((x[0] + x[-1]) / 2, x, y)
    return abs(middle - (y.min() if rises else y.max())) / (np.ptp(y) or 1)


def _turns(curve: pd.DataFrame) -> int:
    """A rise or a fall counts once the band has left that of the extreme which it started from."""
    y, lower, upper = curve[["estimate", "lower", "upper"]].dropna().to_numpy().T
    least, directions, start = SWING * (curve["estimate"].max() - curve["estimate"].min()), [0], 0
    for k in range(len(y)):
        since = y[start : k + 1]
        low, high = start + since.argmin(), start + since.argmax()
        for direction, bottom, top in ((1, low, k), (-1, k, high)):
            is_clear = lower[top] > upper[bottom] and y[top] - y[bottom] > least
            if is_clear and direction != directions[-1]:
                directions, start = [*directions, direction], k
                break
    return max(len(directions) - 2, 0)


def _marks(variable: Variable, curve: pd.Series) -> np.ndarray:
    """The variable where the curve is lowest and highest, rounded and not, and at its two ends.

    Of a flat stretch the middle is taken, so that rounding crosses no jump.
    """
    grid, y = as_days(curve.index), np.nan_to_num(curve.to_numpy())
    flats = (np.flatnonzero(y == extreme) for extreme in (y.min(), y.max()))
    places = [flat[len(flat) // 2] for flat in flats]
    return np.array([*(_rounded(variable, grid, k) for k in places), *grid[[*places, 0, -1]]])


def _rounded(variable: Variable, grid: np.ndarray, place: int) -> float:
    """A point of the grid, to the digits that the spacing there supports, and within the data."""
    x, spacing = grid[place], np.diff(grid[max(place - 1, 0) : place + 2]).max()
    if variable.kind == "date":
        return round(x) if np.ptp(grid) > 10 else round(x * MINUTES) / MINUTES
    digits = -int(np.floor(np.log10(max(spacing, 1) if variable.is_whole else spacing)))
    least, most = min(x, variable.bounds[0]), max(x, variable.bounds[1])
    return next((y for k in range(digits, digits + 17) if least <= (y := round(x, k)) <= most), x)


def _gaps(variable: Variable, marks: np.ndarray) -> Quantities:
    def measure(rows: AveragedRows) -> np.ndarray:
        near_low, near_high, low, high, first, last = rows.means_at(variable, marks)
        return np.array([near_high - near_low, high - first, high - last, first - low, last - low])

    return Quantities([variable.name] * 5, measure, cost=7)


def _in_words(variable: Variable, x: float) -> str:
    if variable.kind == "date":
        return str(as_dates(x)).removesuffix(":00").removesuffix(" 00:00")
    return number_in_words(variable, x)
